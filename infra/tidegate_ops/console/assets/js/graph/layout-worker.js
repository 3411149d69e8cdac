// Places a graph's nodes with dagre, off the page's own thread. It flows from left to right.

import { Graph, graphlib, layout } from "../../vendor/dagre/dagre.esm.js";

// dagre's time grows with the columns that edges cross. Past this, long edges are drawn direct.
const CROSSINGS_MAX = 600;
const SMALL_GRAPH_NODES = 100;
const GAP = 20;

onmessage = ({ data: { ticket, nodes, edges, box, columnGap } }) => {
  const whole = new Graph().setDefaultEdgeLabel(() => ({}));
  for (let node = 0; node < nodes; node++) whole.setNode(String(node), { ...box });
  for (const [from, to] of edgesToRoute(nodes, edges)) whole.setEdge(String(from), String(to));
  const ranker = nodes <= SMALL_GRAPH_NODES ? "network-simplex" : "tight-tree";
  // Each connected part is placed apart, or dagre would weave them through one another.
  let top = 0;
  for (const names of graphlib.alg.components(whole)) {
    const part = whole.filterNodes((name) => names.includes(name));
    layout(
      part.setGraph({ rankdir: "LR", ranker, nodesep: GAP, edgesep: GAP / 2, ranksep: columnGap }),
    );
    const bends = part.edges().flatMap((edge) => part.edge(edge).points);
    for (const point of [...names.map((name) => part.node(name)), ...bends]) point.y += top;
    top += part.graph().height + GAP;
  }
  postMessage({
    ticket,
    centres: Array.from({ length: nodes }, (_, node) => whole.node(String(node))),
    // The first two and the last two points only lead out of the nodes.
    bends: edges.map((ends) => whole.edge(...ends.map(String))?.points.slice(2, -2) ?? []),
  });
};

function edgesToRoute(nodes, edges) {
  const columns = columnsOf(nodes, edges);
  const crossed = ([from, to]) => Math.abs(columns[to] - columns[from] - 1);
  const crossings = edges.reduce((sum, edge) => sum + crossed(edge), 0);
  return crossings <= CROSSINGS_MAX ? edges : edges.filter((edge) => crossed(edge) === 0);
}

/** The length of the longest path to each node. In a draft with a cycle it is only a guess. */
function columnsOf(nodes, edges) {
  const columns = Array(nodes).fill(0);
  const waiting = Array(nodes).fill(0);
  const children = Map.groupBy(edges, ([from]) => from);
  for (const [, to] of edges) waiting[to]++;
  const ready = [...waiting.keys()].filter((node) => waiting[node] === 0);
  for (const node of ready) {
    for (const [, to] of children.get(node) ?? []) {
      columns[to] = Math.max(columns[to], columns[node] + 1);
      if (--waiting[to] === 0) ready.push(to);
    }
  }
  return columns;
}
