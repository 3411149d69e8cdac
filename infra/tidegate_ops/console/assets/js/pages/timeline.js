// When each node of a run started and ended.

import { h } from "../dom.js";
import { duration, localTime } from "../format.js";
import { glyph } from "../glyphs.js";
import { lines, muted, section } from "../widgets.js";

/** `nodes` are {name, status, started, ended}; a running one has `ended` set to now. */
export function drawTimeline(nodes, select) {
  if (!nodes.length) return null;
  const ordered = nodes.toSorted((a, b) => a.started.localeCompare(b.started));
  const ends = nodes.map((node) => node.ended).sort();
  const [first, last] = [ordered[0].started, ends.at(-1)];
  const span = Date.parse(last) - Date.parse(first) || 1;
  const share = (from, to) => (Date.parse(to) - Date.parse(from)) / span;
  // A bar is at least 8px wide, so the track keeps that much spare.
  const length = (part) => `(100% - 8px) * ${part}`;
  const row = (node) => {
    const left = `calc(${length(share(first, node.started))})`;
    const width = `calc(${length(share(node.started, node.ended))} + 8px)`;
    return h(
      "button",
      { "data-status": node.status, "data-key": node.name, onclick: () => select(node.name) },
      glyph(node.status),
      h("span", {}, node.name),
      h("span", { class: "track" }, h("span", { class: "bar", style: { left, width } })),
      h("span", { class: "number muted" }, duration(node)),
    );
  };
  const range = `from ${localTime(first)}, over ${duration({ started: first, ended: last })}`;
  return section("Timeline", muted(range), lines(ordered.map(row), "timeline"));
}
