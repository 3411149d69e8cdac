// A workflow's backfills: the preview, the start, and their progress.

import { get, path, post } from "../api.js";
import { ask } from "../dialogs.js";
import { h, region } from "../dom.js";
import { count, counted, shortTime, time } from "../format.js";
import { badge, button, note, section, table } from "../widgets.js";

const SHOWN_MAX = 5;
const PREVIEWED_MAX = 100;

export function backfillList(page, workflow) {
  const element = region(
    "div",
    {},
    (backfills) =>
      backfills.length > 0 && section("Backfills", null, drawBackfills(page, backfills)),
  );
  // Counting reads each of a backfill's runs, so one that has ended is counted once.
  const ended = new Map();
  async function progressOf({ id }) {
    const progress = ended.get(id) ?? (await get(path`/api/backfills/${id}`));
    if (progress.ended) ended.set(id, progress);
    return progress;
  }
  return {
    element,
    async load() {
      const { items } = await get("/api/backfills");
      const own = items.filter((each) => each.workflows.includes(workflow)).slice(0, SHOWN_MAX);
      element.show(await Promise.all(own.map(progressOf)));
    },
  };
}

function drawBackfills(page, backfills) {
  const kill = (backfill) =>
    page.ask(path`/api/backfills/${backfill.id}/kill`, {
      title: `Kill ${backfill.id}`,
      text: "Its runs that have not ended fail, and it makes no more.",
      verb: "Kill",
      isRisky: true,
    });
  const columns = [
    ["Backfill", (each) => each.id],
    ["Times", (each) => `${shortTime(each.from)} to ${shortTime(each.to)}`],
    ["Status", statusOf],
    ["Progress", drawProgress],
    ["", (each) => !each.ended && button("Kill…", () => kill(each), "quiet"), "number"],
  ];
  return table(columns, backfills);
}

function statusOf({ killed, ended, counts, total }) {
  if (killed) return badge("failed", "killed");
  if (!ended) return badge("running");
  if (counts.failed) return badge("failed");
  // Retention has removed some of its runs, and they may have failed.
  return counts.succeeded === total ? badge("succeeded") : badge("not_run", "expired");
}

function drawProgress({ counts: { succeeded = 0, failed = 0 }, total }) {
  return [
    h("progress", { value: succeeded + failed, max: total }),
    `${count(succeeded + failed)} of ${count(total)}${failed ? `, ${count(failed)} failed` : ""}`,
  ];
}

export function askToBackfill(page, workflow) {
  const route = path`/api/workflows/${workflow}/backfills`;
  const nodesOf = (text) => text.split(/[\s,]+/).filter(Boolean);
  const key = crypto.randomUUID();
  ask({
    title: `Backfill ${workflow}`,
    text: "Makes a run for each scheduled time in the range. Both ends are included.",
    fields: [
      { name: "from", label: "From", hint: "2026-11-01", half: true },
      { name: "to", label: "To", hint: "2026-11-30", half: true },
      { name: "nodes", label: "Nodes", hint: "all", half: true },
      { name: "parallel", label: "Runs at a time", value: "1", half: true },
      { name: "downstream", type: "check", label: "With dependants", half: true },
      { name: "reverse", type: "check", label: "Newest first", half: true },
    ],
    async preview({ parallel, nodes, ...range }) {
      if (!range.from || !range.to) return null;
      const query = { ...range, nodes: nodesOf(nodes).join(), limit: PREVIEWED_MAX };
      return drawPreview(await get(`${route}/preview`, query));
    },
    verb: "Start backfill",
    async act({ parallel, nodes, ...range }) {
      const body = { ...range, nodes: nodesOf(nodes), parallel: Number(parallel) || 0 };
      await post(route, body, { "Idempotency-Key": key });
      await page.refresh();
    },
  });
}

function drawPreview({ items, total }) {
  const params = (run) =>
    Object.entries(run.params)
      .map((pair) => pair.join("="))
      .join(" ");
  const columns = [
    ["Time", (run) => time(run.scheduled_time)],
    ["Workflow", (run) => run.workflow],
    ["Parameters", (run) => h("code", {}, params(run))],
  ];
  const first = total > items.length ? ` These are the first ${items.length}.` : "";
  return h(
    "div",
    { class: "stack" },
    note("notice", `It would make ${counted(total, "run")}.${first}`),
    h("div", { class: "preview", tabindex: 0 }, table(columns, items)),
  );
}
