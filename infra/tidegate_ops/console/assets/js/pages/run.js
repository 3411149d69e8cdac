// One run: its graph coloured by status, its timeline, and why it is as it is.

import { get, path } from "../api.js";
import { h, region } from "../dom.js";
import { duration, localTime, words } from "../format.js";
import { Graph } from "../graph/graph.js";
import { actions, badge, button, link, muted, titled } from "../widgets.js";
import { nodeActions, runActions } from "./repairs.js";
import { drawAttempts, drawNode, drawReasons, drawRun } from "./run-details.js";
import { drawTimeline } from "./timeline.js";

const ATTEMPTS_SHOWN = 10;

export function runPage(page, id, selected = null) {
  const route = path`/api/runs/${id}`;
  let run;

  function select(node) {
    selected = node;
    history.replaceState(null, "", node ? path`#/runs/${id}/${node}` : path`#/runs/${id}`);
    graph.select(node);
    logs.show([]);
    showDetails();
    page.refresh();
  }

  const heading = page.heading((...shown) => drawHeading(page, ...shown));
  const graph = new Graph({ label: "Nodes of the run", onSelect: select });
  const timeline = region("div", { class: "strip" }, (nodes) => drawTimeline(nodes, select));
  const why = region(
    "div",
    {},
    (reasons) => reasons.length > 0 && titled("Why", drawReasons(reasons)),
  );
  const logs = region("div", {}, drawAttempts);
  const details = region("div", { class: "stack" }, (whole, name, node) => {
    if (!node) return drawRun(whole, async () => (await get(route)).input);
    const loadOutput = async () => (await get(route + path`/nodes/${name}/output`)).output;
    const back = button("‹ The whole run", () => select(null), "quiet back");
    return [back, drawNode(name, node, nodeActions(page, whole, name, node), loadOutput)];
  });

  function showDetails() {
    const { nodes, ...whole } = run;
    heading.show(whole, selected, whole.scheduled_time <= page.project.now);
    details.show(whole, selected, selected && nodes[selected]);
    why.hidden = selected !== null;
  }

  const main = h("div", { class: "main" }, graph.element, timeline);
  const aside = h("aside", { class: "stack", "aria-label": "Details" }, why, details, logs);
  page.root.append(heading, h("div", { class: "split" }, main, aside));
  graph.select(selected);
  page.keepLoading(async () => {
    run = await get(route, { large_values: false });
    if (!Object.hasOwn(run.nodes, selected)) selected = null;
    const nodes = Object.entries(run.nodes).map(([name, node]) => ({ name, ...node }));
    showDetails();
    timeline.show(
      nodes.filter((node) => node.started).map((node) => asBar(node, page.project.now)),
    );
    await graph.show(nodes.map((node) => asNode(node, page.project.now)));
    if (selected) {
      const asked = selected;
      const { items } = await get(route + path`/nodes/${asked}/logs`, { limit: ATTEMPTS_SHOWN });
      if (asked === selected) logs.show(items);
    } else {
      const isSettled = run.status === "succeeded" && !run.stale;
      why.show(isSettled ? [] : (await get(`${route}/why`)).reasons);
    }
    return run.status === "running" || (run.kind === "manual" && !run.ended);
  });
}

function drawHeading(page, run, node, isDue) {
  const designer = path`#/designer/${run.workflow}/${node ?? ""}`;
  return [
    link("workflow", run.workflow),
    muted("/"),
    h("h1", { title: run.id }, localTime(run.scheduled_time)),
    badge(run.status),
    run.stale && badge("stale"),
    h("code", { class: "muted" }, run.id),
    actions(
      page.project.stack === "local" && h("a", { class: "button", href: designer }, "Edit"),
      runActions(page, run, isDue),
    ),
  ];
}

const asBar = ({ name, status, started, ended }, now) => ({
  name,
  status,
  started,
  ended: ended ?? now,
});

function asNode(node, now) {
  const state = node.included ? duration(node, now) || words(node.status) : "left out";
  return {
    id: node.name,
    name: node.name,
    parents: node.after,
    status: node.included ? node.status : "skipped",
    detail: `${node.kind} · ${state}${node.attempts > 1 ? ` · ${node.attempts} attempts` : ""}`,
    isUrgent: node.status === "failed" || node.status === "running",
  };
}
