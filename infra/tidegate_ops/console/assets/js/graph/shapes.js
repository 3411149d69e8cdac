// Draws one node, or one edge.

import { svg } from "../dom.js";
import { words } from "../format.js";
import { glyph } from "../glyphs.js";
import { curveThrough, portOf } from "./flows.js";

const TEXT_LEFT = 32;
const TEXT_RIGHT = 10;
const TICK_STEP = 9;

const ruler = document.createElement("canvas").getContext("2d");

/** A node is {id, name, detail, status}, and perhaps `ticks`: the statuses of its latest runs. */
export function drawNode(element, node, { flow, box, isEditable }) {
  const { width, height } = box;
  const room = width - TEXT_LEFT - TEXT_RIGHT;
  const top = node.ticks?.length ? 21 : height / 2 - 3;
  const port = portOf(flow, box, { x: width / 2, y: height / 2 });
  const label = `${node.name}, ${node.detail}${node.status === "plain" ? "" : `, ${words(node.status)}`}`;
  element.dataset.status = node.status;
  element.setAttribute("aria-label", label);
  element.replaceChildren(
    svg("title", {}, label),
    svg("rect", { class: "ring", x: -3, y: -3, width: width + 6, height: height + 6, rx: 9 }),
    svg("rect", { class: "box", width, height, rx: 6 }),
    glyph(node.status, { x: 11, y: top - 11.5, width: 14, height: 14 }),
    svg("text", { class: "name", x: TEXT_LEFT, y: top }, cut(node.name, "600 13px", room, true)),
    svg("text", { class: "detail", x: TEXT_LEFT, y: top + 16 }, cut(node.detail, "11.5px", room)),
    ...(node.ticks ?? []).map((status, index) => tick(status, index, height)),
    ...(isEditable ? [svg("circle", { class: "port", cx: port.x, cy: port.y, r: 5.5 })] : []),
  );
}

function tick(status, index, height) {
  const box = { x: TEXT_LEFT + index * TICK_STEP, y: height - 16, width: 7, height: 6, rx: 1.5 };
  return svg("rect", { class: "tick", "data-status": status, ...box });
}

/** A name loses its middle, since names in one graph often differ only at their ends. */
function cut(text, font, room, keepsEnd = false) {
  ruler.font = `${font} Inter, system-ui, sans-serif`;
  let shown = text;
  for (let kept = text.length - 1; kept > 2 && ruler.measureText(shown).width > room; kept--) {
    const end = keepsEnd ? Math.floor(kept / 2) : 0;
    shown = `${text.slice(0, kept - end)}…${text.slice(text.length - end)}`;
  }
  return shown;
}

export function drawEdge(from, bends, to, { flow, box, isEditable }) {
  const port = (centre, side) => portOf(flow, box, centre, side);
  // Bends come in a column of nodes and in the gap after it, by turns. Columns are passed straight.
  const passes = bends.flatMap((bend, index) => (index % 2 ? [] : [port(bend, -1), port(bend)]));
  const isOnward = flow.turn(to).x > flow.turn(from).x;
  const d = curveThrough(flow, [port(from), ...(isOnward ? passes : []), port(to, -1)]);
  const reach = isEditable && svg("path", { class: "reach", d });
  return svg("g", { class: "edge" }, svg("path", { class: "line", d }), reach);
}

export function arrowhead() {
  const size = { markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  const marker = { id: "arrow", refX: 7, refY: 4, orient: "auto", ...size };
  return svg("defs", {}, svg("marker", marker, svg("path", { d: "M0 0.5L7.5 4L0 7.5z" })));
}
