// Asks the worker where a graph's nodes and edges go.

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
export function layOut(nodes, edges, box) {
  return new Promise((resolve, reject) => {
    waiting.set(++tickets, { resolve, reject });
    worker.postMessage({ ticket: tickets, nodes, edges, box });
  });
}
