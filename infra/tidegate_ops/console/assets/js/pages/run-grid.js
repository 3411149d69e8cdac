// Runs by time: a row for each day, newest first.

import { h } from "../dom.js";
import { localTime, words } from "../format.js";
import { glyph } from "../glyphs.js";
import { hrefOf } from "../widgets.js";

const HOURS = Array.from({ length: 24 }, (_, hour) => String(hour).padStart(2, "0"));
// Runs stack up in their hour's column. Past this many, a day's runs simply follow one another.
const STACKED_MAX = 4;

/** `runs` are newest first. */
export function drawRunGrid(runs) {
  const timed = runs.map((run) => ({ ...run, local: localTime(run.scheduled_time) }));
  const days = Map.groupBy(timed, (run) => run.local.slice(0, 10));
  const hours = Map.groupBy(timed.toReversed(), (run) => run.local.slice(0, 13));
  const isByHour = [...hours.values()].every((each) => each.length <= STACKED_MAX);
  const cells = (day, own) =>
    isByHour
      ? HOURS.map((hour) =>
          h(
            "div",
            {},
            hours.get(`${day} ${hour}`)?.map((run) => cell(run)),
          ),
        )
      : own.toReversed().map((run) => cell(run, run.local.slice(11, 16)));
  const scale = HOURS.map((hour) => h("span", { class: "hour" }, hour));
  return h(
    "div",
    { class: isByHour ? "run-grid by-hour" : "run-grid", onkeydown: walk },
    isByHour && [h("span"), h("div", { "aria-hidden": "true" }, scale)],
    [...days].map(([day, own]) => [h("time", {}, day), h("div", {}, cells(day, own))]),
  );

  function cell(run, text) {
    const label = `${run.local}, ${run.kind} run, ${words(run.status)}${run.stale ? ", stale" : ""}`;
    const look = { class: run.stale && "stale", "data-status": run.status, title: label };
    const target = { href: hrefOf("run", run.id), tabindex: run.id === runs[0].id ? 0 : -1 };
    return h("a", { ...look, ...target, "aria-label": label }, glyph(run.status), text);
  }
}

/** The grid is one stop for Tab, and the arrow keys move within it. */
function walk(event) {
  const rows = [...event.currentTarget.children]
    .map((row) => [...row.querySelectorAll("a")])
    .filter((row) => row.length);
  const row = rows.findIndex((each) => each.includes(event.target));
  const at = rows[row].indexOf(event.target);
  const level = (other) => other?.[Math.min(at, other.length - 1)];
  const next = {
    ArrowLeft: rows[row][at - 1],
    ArrowRight: rows[row][at + 1],
    ArrowUp: level(rows[row - 1]),
    ArrowDown: level(rows[row + 1]),
  }[event.key];
  if (next) event.preventDefault();
  next?.focus();
}
