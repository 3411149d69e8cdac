// A workflow: its state, its runs by time, its backfills and its graph.

import { get, path, post } from "../api.js";
import { h, region } from "../dom.js";
import { duration, localTime, time, words } from "../format.js";
import { ACROSS } from "../graph/flows.js";
import { Graph } from "../graph/graph.js";
import {
  actions,
  badge,
  button,
  empty,
  figures,
  link,
  muted,
  pager,
  section,
  table,
} from "../widgets.js";
import { askToBackfill, backfillList } from "./backfills.js";
import { drawRunGrid } from "./run-grid.js";
import { askToRun } from "./starting.js";

const GRID_RUNS = 200;
const GRID_DAYS_MAX = 14;
const LISTED_RUNS = 8;
const LISTED_NODES_MAX = 40;

export function workflowPage(page, name) {
  const route = path`/api/workflows/${name}`;
  const pages = pager(page, ["Newer", "Older"]);
  let workflow;
  const heading = page.heading((workflow) => drawHeading(page, workflow, route));
  const summary = region("div", {}, drawSummary);
  const grid = region("div", {}, ({ items, next }) =>
    section(
      "Runs by time",
      null,
      items.length ? drawRunGrid(items) : empty("It has not run yet."),
      pages.controls(next),
    ),
  );
  const latest = region("div", {}, drawLatest);
  const backfills = backfillList(page, name);
  const graph = new Graph({
    label: "Nodes",
    flow: ACROSS,
    box: { width: 150, height: 46 },
    isInset: true,
    onSelect: (node) => node && askToFreeze(page, workflow, route, node),
  });
  const nodes = section("Nodes", muted("Choose one to freeze or unfreeze it."), graph.element);
  const sections = [summary, grid, backfills.element, latest, nodes];
  page.root.append(heading, h("div", { class: "scroll sections" }, sections));
  page.keepLoading(async () => {
    const query = { limit: GRID_RUNS, cursor: pages.cursor() };
    const [found, runs, { items: listed }] = await Promise.all([
      get(route),
      get(`${route}/runs`, query),
      get(`${route}/runs`, { limit: LISTED_RUNS, with_nodes: true }),
    ]);
    workflow = found;
    heading.show(workflow);
    summary.show(workflow);
    grid.show(firstDays(runs), query.cursor);
    latest.show(listed.map((run) => ({ ...run, took: duration(run, page.project.now) })));
    await Promise.all([graph.show(nodesOf(workflow)), backfills.load()]);
    return listed.some((run) => run.status === "running");
  });
}

/** Cuts a page of runs short, where a daily workflow would fill several screens. */
function firstDays({ items, next }) {
  const days = [
    ...Map.groupBy(items, (run) => localTime(run.scheduled_time).slice(0, 10)).values(),
  ];
  const kept = days.slice(0, GRID_DAYS_MAX).flat();
  return { items: kept, next: kept.length < items.length ? kept.at(-1).id : next };
}

function drawHeading(page, workflow, route) {
  const { name, enabled, frozen, params, referenceable, schedule } = workflow;
  const start = (body, key) => post(`${route}/runs`, body, { "Idempotency-Key": key });
  return [
    muted("Workflow"),
    h("h1", {}, name),
    (!enabled || !frozen) && badge(enabled ? "enabled" : "disabled"),
    frozen && badge("frozen"),
    actions(
      page.project.stack === "local" &&
        h("a", { class: "button", href: path`#/designer/${name}` }, "Edit"),
      enabled
        ? button("Disable…", () => askToDisable(page, name, route))
        : button("Enable", () => page.act(`${route}/enable`)),
      button(frozen ? "Unfreeze…" : "Freeze…", () => askToFreeze(page, workflow, route)),
      schedule && button("Backfill…", () => askToBackfill(page, name)),
      !referenceable &&
        button("Run…", () => askToRun({ title: `Run ${name}`, params, start }), "primary"),
    ),
  ];
}

function drawSummary({ name, schedule, timezone, next_time: next, referenceable, waits, nodes }) {
  const unscheduled = referenceable ? "only as a subflow" : "by a pipe, by hand or by API";
  const every = [...waits, ...nodes.flatMap((node) => node.waits)];
  const awaited = [...new Map(every.map((wait) => [JSON.stringify(wait), wait])).values()];
  return figures([
    schedule ? ["Schedule", h("code", {}, schedule)] : ["Started", unscheduled],
    schedule && ["Time zone", timezone],
    schedule && [
      "Next run",
      next ? link("run", `${name}@${next.replace(/[-:]/g, "")}`, time(next)) : "–",
    ],
    awaited.length > 0 && ["Waits for", awaited.map((wait) => h("div", {}, drawWait(wait)))],
    ["Nodes", nodes.length],
  ]);
}

function drawWait({ sink, workflow, node, match }) {
  const upstream = sink
    ? link("sink", sink)
    : link("workflow", workflow, node ? `${workflow}.${node}` : workflow);
  return [upstream, " ", muted(match)];
}

function drawLatest(runs) {
  const columns = [
    ["Scheduled", (run) => link("run", run.id, time(run.scheduled_time))],
    ["Status", (run) => actions(badge(run.status), run.stale && badge("stale"))],
    ["Nodes", drawNodeStatuses],
    ["Kind", (run) => run.kind],
    ["Started", (run) => time(run.started)],
    ["Took", (run) => run.took, "number"],
  ];
  return runs.length > 0 && section("Latest runs", null, table(columns, runs));
}

function drawNodeStatuses({ id, nodes }) {
  const statuses = Object.entries(nodes);
  if (statuses.length > LISTED_NODES_MAX) {
    const groups = [...Map.groupBy(statuses, ([, status]) => status)];
    return actions(groups.map(([status, own]) => badge(status, `${own.length} ${words(status)}`)));
  }
  const square = ([name, status]) => {
    const look = { title: `${name}, ${words(status)}`, "data-status": status, tabindex: -1 };
    return h("a", { ...look, href: path`#/runs/${id}/${name}` });
  };
  return h("div", { class: "squares" }, statuses.map(square));
}

function nodesOf({ nodes, edges, frozen_nodes: frozen }) {
  const into = Map.groupBy(edges, (edge) => edge.to);
  return nodes.map(({ name, kind }) => ({
    id: name,
    name,
    detail: kind,
    status: frozen.includes(name) ? "frozen" : "plain",
    parents: (into.get(name) ?? []).map((edge) => edge.from),
  }));
}

function askToDisable(page, name, route) {
  page.ask(`${route}/disable`, {
    title: `Disable ${name}`,
    text: "It makes no runs until it is enabled. Then `catchup` decides about the times that it missed.",
    verb: "Disable",
  });
}

function askToFreeze(page, workflow, route, node) {
  const isFrozen = node ? workflow.frozen_nodes.includes(node) : workflow.frozen;
  const verb = isFrozen ? "Unfreeze" : "Freeze";
  const effect = node
    ? "A frozen node does not run, and fails a scheduled run."
    : "A frozen workflow's runs do not start, and block their dependants.";
  const title = `${verb} ${node ? `node ${node}` : workflow.name}`;
  const text = `${effect} This holds for the runs that have not ended, and for those to come.`;
  page.ask(`${route}/${verb.toLowerCase()}`, { title, text, verb }, { node });
}
