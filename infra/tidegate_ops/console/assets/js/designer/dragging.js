// Dragging in the designer: a kind from the palette, and a dependency from a node's port.

import { h, region, svg } from "../dom.js";
import { follow } from "../drag.js";
import { curveThrough, portOf } from "../graph/flows.js";

/** `add(kind, parent)` has a parent if the kind was dropped on a node, and none if clicked. */
export function palette(graph, add) {
  const draw = ([kind, { summary: title }]) => {
    let wasDragged = false;
    const onclick = (event) => {
      // A click from the keyboard has no count, and follows no drag.
      if (!wasDragged || event.detail === 0) add(kind);
    };
    const onpointerdown = (down) => {
      const carried = h("div", { class: "carried" }, kind);
      wasDragged = false;
      follow(down, {
        move(event) {
          wasDragged = true;
          Object.assign(carried.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
          if (!carried.isConnected) document.body.append(carried);
          graph.markTarget(graph.nodeAt(event));
        },
        end(event, moved) {
          carried.remove();
          graph.markTarget(null);
          const under = event && moved && document.elementFromPoint(event.clientX, event.clientY);
          if (under && graph.canvas.contains(under)) add(kind, graph.nodeAt(event));
        },
      });
    };
    return h("button", { title, onclick, onpointerdown }, kind);
  };
  const look = { class: "palette actions", role: "group", "aria-label": "Kinds of node" };
  return region("div", look, (kinds) => Object.entries(kinds).map(draw));
}

export function allowLinking(graph, link) {
  graph.canvas.addEventListener("pointerdown", (down) => {
    if (!down.target.matches(".port")) return;
    const parent = down.target.closest(".node").dataset.id;
    const port = portOf(graph.flow, graph.box, graph.centreOf(parent));
    const sketch = svg("path", { class: "sketch" });
    const childAt = (event) =>
      event && graph.nodeAt(event) !== parent ? graph.nodeAt(event) : null;
    follow(down, {
      move(event) {
        sketch.setAttribute("d", curveThrough(graph.flow, [port, graph.viewport.pointOf(event)]));
        graph.drawing.append(sketch);
        graph.markTarget(childAt(event));
      },
      end(event) {
        sketch.remove();
        graph.markTarget(null);
        if (childAt(event)) link(parent, childAt(event));
      },
    });
  });
}
