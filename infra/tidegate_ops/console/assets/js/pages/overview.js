// What needs attention, then every pipe, sink and workflow as one graph.

import { getAll } from "../api.js";
import { h, region } from "../dom.js";
import { count, counted, message, sentence, shortTime } from "../format.js";
import { glyph } from "../glyphs.js";
import { ACROSS } from "../graph/flows.js";
import { Graph } from "../graph/graph.js";
import { badge, hrefOf, lines, muted, section } from "../widgets.js";

const LEVELS = ["error", "warning", "notice"];

export function overviewPage(page) {
  const heading = page.heading(drawHeading);
  const attention = region("div", { class: "strip" }, drawAttention);
  const graph = new Graph({
    label: "Pipes, sinks and workflows",
    blank: "The project has no pipes, sinks or workflows yet.",
    flow: ACROSS,
    box: { width: 240, height: 62 },
    onSelect: (id) => id && location.assign(hrefOf(...id.split(":"))),
  });
  page.root.append(heading, attention, graph.element);
  page.keepLoading(async () => {
    const parts = await getAll("/api/overview");
    const notes = parts
      .flatMap(({ kind, name, attention }) => attention.map((each) => ({ kind, name, ...each })))
      .sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
    const { pipes, sinks, workflows } = page.project;
    heading.show(pipes.length, sinks.length, workflows.length, notes.length);
    attention.show(notes);
    await graph.show(parts.map(asNode));
  });
}

function drawHeading(pipes, sinks, workflows, notes) {
  const sizes = [counted(pipes, "pipe"), counted(sinks, "sink"), counted(workflows, "workflow")];
  return [
    h("h1", {}, "Overview"),
    notes === 0 && badge("succeeded", "nothing needs attention"),
    muted(sizes.join(" · ")),
  ];
}

function drawAttention(notes) {
  const line = ({ kind, name, level, text, run }) =>
    h(
      "a",
      { href: run ? hrefOf("run", run) : hrefOf(kind, name) },
      glyph(level),
      h("span", {}, muted(`${kind} `), h("b", {}, name)),
      h(
        "span",
        {},
        kind === "sink" ? message(text) : sentence(text),
        run && h("code", { class: "muted" }, run),
      ),
    );
  return notes.length > 0 && section("Needs attention", null, lines(notes.map(line)));
}

function asNode(part) {
  const ticks = part.latest_runs?.map((run) => (run.stale ? "stale" : run.status)).reverse();
  const worst = LEVELS.slice(0, 2).find((level) => part.attention.some((it) => it.level === level));
  const isStopped = ["blocked", "disabled", "frozen"].includes(part.state);
  const usual = ticks?.includes("running") ? "running" : "enabled";
  return {
    id: part.id,
    name: part.name,
    parents: part.after,
    status: isStopped ? part.state : (worst ?? usual),
    detail: DETAILS[part.kind](part),
    ticks,
  };
}

const DETAILS = {
  pipe: ({ source, received, pending }) =>
    `${source} pipe · ${count(received)} in${pending ? ` · ${count(pending)} pending` : ""}`,
  sink: ({ records }) => `sink · ${counted(records, "record")}`,
  workflow: ({ next_time: next }) =>
    next ? `workflow · next ${shortTime(next).slice(5)}` : "workflow",
};
