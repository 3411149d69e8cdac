// The two ways that a graph can flow. Layout and edges are worked out from left to right, and
// `turn` swaps the axes of a point, to or from that plane, for a graph that flows down.

export const ACROSS = { turn: ({ x, y }) => ({ x, y }), columnGap: 60 };
export const DOWN = { turn: ({ x, y }) => ({ x: y, y: x }), columnGap: 38 };

// A path ends straight, under its arrowhead.
const ARROW_LENGTH = 7;

export function turnBox(flow, { width, height }) {
  const { x, y } = flow.turn({ x: width, y: height });
  return { width: x, height: y };
}

/** Where edges leave a node with this centre, or with `side` -1 where they meet it. */
export function portOf(flow, box, centre, side = 1) {
  const { x, y } = flow.turn(centre);
  return flow.turn({ x: x + (side * turnBox(flow, box).width) / 2, y });
}

/** A smooth path that goes with the flow at each of its points. */
export function curveThrough(flow, points) {
  const [first, ...rest] = points.map(flow.turn);
  const spell = (x, y) => Object.values(flow.turn({ x, y })).join(" ");
  const steps = rest.map((to, index) => {
    const from = rest[index - 1] ?? first;
    const end = to.x - ARROW_LENGTH;
    const pull = Math.max(16, Math.abs(end - from.x) / 2);
    const curve = [spell(from.x + pull, from.y), spell(end - pull, to.y), spell(end, to.y)];
    return `C${curve.join(" ")}L${spell(to.x, to.y)}`;
  });
  return `M${spell(first.x, first.y)}${steps.join("")}`;
}
