// A pipe's dead letters, and its quarantined and invalid records, with their redrive.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import { h, region } from "../dom.js";
import { count, counted, time } from "../format.js";
import {
  actions,
  badge,
  button,
  empty,
  facts,
  muted,
  note,
  options,
  pager,
  section,
  textBlock,
  titled,
  toast,
  valueBlock,
} from "../widgets.js";

const PAGE_SIZE = 50;
const KINDS = [
  ["", "All kinds"],
  ["dead", "Dead letters"],
  ["quarantined", "Quarantined"],
  ["invalid", "Invalid"],
];

export function failureList(page, pipe, route) {
  const pages = pager(page, ["Older", "Newer"]);
  const opened = new Set();
  const onchange = () => {
    pages.reset();
    page.refresh();
  };
  const kind = h("select", { "aria-label": "Kind of failure", onchange }, options(KINDS));
  const redrive = button("Redrive…", () => askToRedrive(page, pipe, route, kind.value));
  const list = region("div", {}, ({ items, next }) => [
    items.length ? items.map((failure) => drawFailure(failure, opened)) : empty("None are kept."),
    pages.controls(next),
  ]);
  return {
    element: section("Failures", actions(kind, redrive), list),
    async load() {
      const query = { kind: kind.value, limit: PAGE_SIZE, cursor: pages.cursor() };
      list.show(await get(`${route}/failures`, query), query.cursor);
    },
  };
}

function drawFailure(failure, opened) {
  const key = `${failure.kind} ${failure.target} ${failure.id}`;
  const content = h("div", { class: "stack" });
  const ontoggle = ({ target }) => {
    opened[target.open ? "add" : "delete"](key);
    if (!content.firstChild) content.append(...drawContent(failure).filter(Boolean));
  };
  const summary = h(
    "summary",
    { "data-key": key },
    time(failure.time),
    badge(failure.kind === "dead" ? "error" : "warning", failure.kind),
    muted(failure.target ?? "at intake"),
    h("span", {}, failure.reason),
  );
  return h("details", { class: "failure", open: opened.has(key), ontoggle }, summary, content);
}

function drawContent(failure) {
  const has = (key) => (failure[key] ?? null) !== null;
  return [
    facts([
      ["Id", h("code", {}, failure.id)],
      has("attempts") && ["Attempts", count(failure.attempts)],
      has("position") && ["Position", `${failure.position} in partition ${failure.partition}`],
    ]),
    failure.omitted && empty("Its content is over 1MB. `tidegate failures --json` prints it."),
    has("event") && titled("Event", valueBlock(failure.event)),
    has("payload") && titled("Payload", textBlock(failure.payload)),
    has("data") && titled("Data", valueBlock(failure.data)),
  ];
}

function askToRedrive(page, pipe, route, kind) {
  const redrive = (values, isDry) => {
    const given = Object.entries(values).filter(([, value]) => String(value).trim());
    return post(`${route}/redrive`, { ...Object.fromEntries(given), dry_run: isDry });
  };
  ask({
    title: `Redrive ${pipe}`,
    text: "Dead letters go to their target again. The rest go through today's transform.",
    fields: [
      { name: "kind", label: "Kind", type: "choice", choices: KINDS, value: kind },
      { name: "from", label: "From", hint: "the oldest", half: true },
      { name: "to", label: "To", hint: "the newest", half: true },
      { name: "drop_filtered", label: "Discard what the pipe filters out", type: "check" },
    ],
    preview: async (values) => drawPreview(await redrive(values, true)),
    verb: "Redrive",
    async act(values) {
      const found = await redrive(values, false);
      const more = found.complete ? "" : " There are more: redrive again.";
      toast(`Redrove ${count(found.redriven)}. ${results(found)}${more}`);
      await page.refresh();
    },
  });
}

function results({ accepted, filtered, became_invalid, failing, remaining }) {
  const counts = { accepted, filtered, invalid: became_invalid, "still failing": failing };
  const parts = Object.entries(counts).map(([name, amount]) => `${count(amount)} ${name}`);
  return `${parts.join(", ")}; ${count(remaining)} kept.`;
}

function drawPreview(found) {
  const { redriven, reasons, complete } = found;
  const total = `${complete ? "" : "At least "}${counted(redriven, "record")} would be redriven.`;
  const others = Object.entries(reasons).map(([reason, amount]) =>
    note("warning", `${count(amount)}: ${reason}`),
  );
  return h("div", { class: "stack" }, note("notice", `${total} ${results(found)}`), others);
}
