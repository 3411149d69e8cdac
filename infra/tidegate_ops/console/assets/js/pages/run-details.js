// The panel beside a run's graph: the run as a whole, or one node with its logs.

import { path } from "../api.js";
import { h } from "../dom.js";
import { counted, message, sentence, time } from "../format.js";
import {
  actions,
  badge,
  button,
  empty,
  facts,
  link,
  logBlock,
  muted,
  note,
  titled,
  valueBlock,
} from "../widgets.js";

const CHILD_RUNS_MAX = 200;

export function drawRun(
  { kind, scheduled_time: at, started, ended, caller, params, input, periods },
  loadInput,
) {
  const spelled = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const named = Object.entries(params).map(([name, value]) => [
    name,
    h("code", {}, spelled(value)),
  ]);
  const read = Object.entries(periods).map(([sink, revisions]) => [
    link("sink", sink),
    drawPeriods(revisions),
  ]);
  return [
    titled(
      "Run",
      facts([
        ["Kind", kind],
        ["Scheduled", time(at)],
        ["Started", time(started)],
        ["Ended", time(ended)],
        caller && ["Called by", link("run", caller)],
      ]),
    ),
    named.length > 0 && titled("Parameters", facts(named)),
    read.length > 0 && titled("Periods", facts(read)),
    input !== null && titled("Input", drawValue(input, loadInput)),
  ];
}

function drawPeriods(revisions) {
  const revised = Object.values(revisions).filter((revision) => revision > 1).length;
  return `${counted(Object.keys(revisions).length, "period")}${revised ? `, ${revised} revised` : ""}`;
}

export function drawReasons(reasons) {
  const item = (reason) =>
    h(
      "li",
      {},
      // A node's error is the user's own text.
      reason.node && reason.needs === "person" ? sentence(reason.text) : message(reason.text),
      " ",
      linkOf(reason),
      reason.because.length > 0 && drawReasons(reason.because),
    );
  return h("ul", { class: "reasons" }, reasons.map(item));
}

function linkOf({ sink, run, node }) {
  if (sink) return link("sink", sink, "Open");
  return run && h("a", { href: path`#/runs/${run}/${node ?? ""}` }, "Open");
}

export function drawNode(name, node, buttons, loadOutput) {
  const children = node.runs?.slice(0, CHILD_RUNS_MAX) ?? [];
  const child = (id, index) => link("run", id, node.kind === "foreach" ? `#${index}` : id);
  return [
    actions(h("h2", {}, name), muted(node.kind), badge(node.status)),
    node.error && note("error", node.error),
    buttons,
    node.included
      ? facts([
          ["Started", time(node.started)],
          ["Ended", time(node.ended)],
          ["Attempts", node.attempts],
        ])
      : empty("This run leaves the node out."),
    children.length > 0 && titled("Its runs", actions(children.map(child))),
    node.output !== null && titled("Output", drawValue(node.output, loadOutput)),
  ];
}

function drawValue(value, load) {
  if (value.omitted !== true) return valueBlock(value);
  const standIn = button("It is large: load it", async () => {
    standIn.replaceWith(await load().then(valueBlock, (error) => note("error", error.message)));
  });
  return standIn;
}

export function drawAttempts(attempts) {
  const one = ({ attempt, status, error, log }, index) =>
    h(
      "details",
      { class: "attempt", open: index === 0 },
      h("summary", {}, `Attempt ${attempt} `, badge(status)),
      index > 0 && error && note("error", error),
      log ? logBlock(log) : empty("It printed nothing."),
    );
  return attempts.length > 0 && titled("Logs", attempts.map(one));
}
