// Places a graph's nodes with dagre, off the page's own thread.

import { Graph, layout } from "../../vendor/dagre/dagre.esm.js";

// dagre's time grows with the columns that edges cross. Past this, long edges are drawn direct.
const CROSSINGS_MAX = 600;
const SMALL_GRAPH_NODES = 100;

onmessage = ({ data: { ticket, nodes, edges, box } }) => {
  const graph = new Graph().setDefaultEdgeLabel(() => ({}));
  const ranker = nodes <= SMALL_GRAPH_NODES ? "network-simplex" : "tight-tree";
  graph.setGraph({ rankdir: "LR", ranker, nodesep: 18, edgesep: 12, ranksep: 52 });
  for (let node = 0; node < nodes; node++) graph.setNode(`n${node}`, { ...box });
  for (const [from, to] of edgesToRoute(nodes, edges)) graph.setEdge(`n${from}`, `n${to}`);
  if (nodes) layout(graph);
  const centre = ({ x, y }) => ({ x, y });
  postMessage({
    ticket,
    centres: Array.from({ length: nodes }, (_, node) => centre(graph.node(`n${node}`))),
    // The first two and the last two points only lead out of the nodes.
    bends: edges.map(([from, to]) => graph.edge(`n${from}`, `n${to}`)?.points.slice(2, -2) ?? []),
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
