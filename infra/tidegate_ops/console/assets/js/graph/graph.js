// A graph that can be panned, zoomed and walked by keyboard.

import { h, svg } from "../dom.js";
import { follow } from "../drag.js";
import { DOWN } from "./flows.js";
import { layOut } from "./layout.js";
import { arrowhead, drawEdge, drawNode } from "./shapes.js";
import { Viewport } from "./viewport.js";

const BOX = { width: 196, height: 48 };
const ZOOM_STEP = 1.25;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Graph {
  #shape = null;
  #placed = new Map();
  #edges = [];
  #selected = null;

  /**
   * `onSelect(id)` hears of a click or Enter on a node, and with null of one beside the nodes.
   * An editable graph has ports, and its `onSelectEdge({parent, child})` hears of edges.
   * An inset graph leaves the wheel to its page.
   */
  constructor({ label, blank, flow = DOWN, box = BOX, isInset, onSelect, onSelectEdge }) {
    Object.assign(this, { flow, box, onSelect, onSelectEdge, isEditable: Boolean(onSelectEdge) });
    this.drawing = svg("g");
    this.canvas = svg("svg", { role: "group", "aria-label": label }, arrowhead(), this.drawing);
    this.viewport = new Viewport(this.canvas, this.drawing);
    this.blank = h("p", { class: "empty", hidden: true }, blank);
    const look = {
      class: isInset ? "graph inset" : "graph",
      onkeydown: (event) => this.#onKey(event),
    };
    this.element = h("div", look, this.canvas, this.blank, this.#zoomButtons());
    this.canvas.addEventListener("pointerdown", (event) => this.#onPress(event));
    this.canvas.addEventListener("wheel", (event) => this.#onWheel(event, isInset));
  }

  /**
   * Each node also has `parents`, by id, and the layout is kept while those stay the same.
   * A large graph opens at the first node that `isUrgent`.
   */
  async show(nodes) {
    const shape = JSON.stringify(nodes.map((node) => [node.id, node.parents]));
    if (shape !== this.#shape) await this.#arrange(nodes);
    this.#shape = shape;
    this.blank.hidden = nodes.length > 0;
    for (const node of nodes) {
      const placed = this.#placed.get(node.id);
      const spelled = JSON.stringify(node);
      if (spelled !== placed.spelled) drawNode(placed.element, node, this);
      placed.spelled = spelled;
    }
    this.#markSelected();
  }

  /** A node's id, an edge's {parent, child}, or null. */
  select(selected) {
    this.#selected = selected;
    this.#markSelected();
    const placed = this.#placed.get(selected);
    if (placed) this.viewport.reveal(placed.centre, this.box);
  }

  /** The id of the node under a pointer, if any. */
  nodeAt({ clientX, clientY }) {
    return document.elementFromPoint(clientX, clientY)?.closest(".node")?.dataset.id ?? null;
  }

  markTarget(id) {
    for (const [each, { element }] of this.#placed) element.classList.toggle("target", each === id);
  }

  centreOf(id) {
    return this.#placed.get(id).centre;
  }

  async #arrange(nodes) {
    const index = new Map(nodes.map((node, at) => [node.id, at]));
    const links = nodes.flatMap(({ id, parents }) =>
      parents
        .filter((each) => index.has(each) && each !== id)
        .map((parent) => ({ parent, child: id })),
    );
    const pairs = links.map(({ parent, child }) => [index.get(parent), index.get(child)]);
    const { centres, bends } = await layOut(nodes.length, pairs, this.flow, this.box);
    const hadFocus = this.canvas.contains(document.activeElement);
    this.#placed = new Map(nodes.map(({ id }, at) => [id, this.#place(id, centres[at])]));
    this.#edges = links.map((link, at) => {
      const [from, to] = pairs[at].map((end) => centres[end]);
      return { ...link, element: drawEdge(from, bends[at], to, this) };
    });
    const drawn = [...this.#edges, ...this.#placed.values()];
    this.drawing.replaceChildren(...drawn.map(({ element }) => element));
    const urgent = nodes.find((node) => node.isUrgent);
    const interest =
      this.#placed.get(this.#selected) ?? this.#placed.get(urgent?.id) ?? this.#current();
    if (interest) this.viewport.frame(this.#bounds(centres, bends), interest.centre);
    if (hadFocus) this.#current()?.element.focus({ preventScroll: true });
  }

  #place(id, centre) {
    const transform = `translate(${centre.x - this.box.width / 2} ${centre.y - this.box.height / 2})`;
    const onfocus = () => this.viewport.reveal(centre, this.box);
    const look = { class: "node", role: "button", tabindex: -1, "data-id": id, transform, onfocus };
    return { centre, element: svg("g", look) };
  }

  #bounds(centres, bends) {
    const points = [...centres, ...bends.flat()];
    const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
    const [x, y] = [Math.min(...xs) - this.box.width / 2, Math.min(...ys) - this.box.height / 2];
    const width = Math.max(...xs) + this.box.width / 2 - x;
    return { x, y, width, height: Math.max(...ys) + this.box.height / 2 - y };
  }

  /** The one node that Tab stops at. */
  #current() {
    return this.#placed.get(this.#selected) ?? this.#placed.values().next().value;
  }

  #markSelected() {
    const [selected, current] = [this.#selected, this.#current()];
    for (const [id, placed] of this.#placed) {
      placed.element.setAttribute("aria-pressed", id === selected);
      placed.element.setAttribute("tabindex", placed === current ? 0 : -1);
    }
    for (const { parent, child, element } of this.#edges) {
      element.classList.toggle("near", parent === selected || child === selected);
      element.classList.toggle(
        "selected",
        parent === selected?.parent && child === selected?.child,
      );
    }
  }

  #onPress(down) {
    if (down.target.matches(".port")) return;
    const id = down.target.closest(".node")?.dataset.id ?? null;
    const edge = this.#edges.find(({ element }) => element.contains(down.target));
    let last = down;
    follow(down, {
      move: (event) => {
        this.viewport.pan(event.clientX - last.clientX, event.clientY - last.clientY);
        last = event;
      },
      end: (event, moved) => {
        if (!event || moved) return;
        if (edge && this.onSelectEdge)
          this.onSelectEdge({ parent: edge.parent, child: edge.child });
        else this.onSelect(id);
      },
    });
  }

  #onWheel(event, isInset) {
    if (event.ctrlKey || event.metaKey) this.viewport.zoom(2 ** (-event.deltaY / 300), event);
    else if (isInset) return;
    else this.viewport.pan(-event.deltaX, -event.deltaY);
    event.preventDefault();
  }

  #onKey(event) {
    const id = event.target.dataset.id;
    if (id === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in DIRECTIONS)
      this.#nearest(id, DIRECTIONS[event.key])?.focus({ preventScroll: true });
    else if (event.key === "Enter" || event.key === " ") this.onSelect(id);
    else if (event.key === "Escape") this.onSelect(null);
    else if (event.key === "+" || event.key === "=") this.viewport.zoom(ZOOM_STEP);
    else if (event.key === "-") this.viewport.zoom(1 / ZOOM_STEP);
    else if (event.key === "0") this.viewport.fit();
    else return;
    event.preventDefault();
  }

  /** The nearest node that way: along a rank, or in the next one. */
  #nearest(id, [right, down]) {
    const from = this.centreOf(id);
    let best = { distance: Infinity };
    for (const { centre, element } of this.#placed.values()) {
      const [x, y] = [centre.x - from.x, centre.y - from.y];
      const distance = Math.abs(this.flow.turn({ x, y }).x) * 1e6 + Math.hypot(x, y);
      if (x * right + y * down > 0 && distance < best.distance) best = { distance, element };
    }
    return best.element;
  }

  #zoomButtons() {
    const named = (text, label, onclick) => h("button", { "aria-label": label, onclick }, text);
    return h(
      "div",
      { class: "actions" },
      named("−", "Zoom out", () => this.viewport.zoom(1 / ZOOM_STEP)),
      named("+", "Zoom in", () => this.viewport.zoom(ZOOM_STEP)),
      named("Fit", "Fit the graph", () => this.viewport.fit()),
    );
  }
}
