// Asks the worker where a graph's nodes and edges go.

import { turnBox } from "./flows.js";

const worker = new Worker(new URL("layout-worker.js", import.meta.url), { type: "module" });
const waiting = new Map();
let tickets = 0;

worker.onmessage = ({ data }) => {
  waiting.get(data.ticket).resolve(data);
  waiting.delete(data.ticket);
};

worker.onerror = () => {
  for (const { reject } of waiting.values()) reject(new Error("the graph could not be laid out"));
  waiting.clear();
};

/** `nodes` is their number, and `edges` are pairs of indexes. Gives `centres` and `bends`. */
export async function layOut(nodes, edges, flow, box) {
  const { turn, columnGap } = flow;
  const { centres, bends } = await new Promise((resolve, reject) => {
    waiting.set(++tickets, { resolve, reject });
    worker.postMessage({ ticket: tickets, nodes, edges, box: turnBox(flow, box), columnGap });
  });
  return { centres: centres.map(turn), bends: bends.map((points) => points.map(turn)) };
}
