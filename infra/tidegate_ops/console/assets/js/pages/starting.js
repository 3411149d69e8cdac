// Asks for a manual run's settings, then shows the run.

import { parseExactly } from "../api.js";
import { ask } from "../dialogs.js";
import { hrefOf } from "../widgets.js";

/** `params` are the workflow's own, and `start(body, key)` makes the run. */
export function askToRun({ title, text, params, nodes = [], start }) {
  // If the answer is lost and the button is pressed again, there is still one run.
  const key = crypto.randomUUID();
  const names = Object.keys(params);
  ask({
    title,
    text,
    fields: [
      ...names.map((name) => ({
        name: `param ${name}`,
        label: name,
        hint: params[name],
        half: true,
      })),
      {
        name: "more",
        type: "lines",
        label: names.length ? "Other parameters" : "Parameters",
        hint: "name=value, one a line",
      },
      {
        name: "at",
        label: "Scheduled time",
        hint: "now",
        help: "Time expressions count from it. For example 2026-11-01 02:00.",
      },
      { name: "input", type: "lines", label: "Input", hint: "JSON" },
    ],
    verb: "Run",
    async act(values) {
      const typed = names.map((name) => [name, values[`param ${name}`]]).filter(([, text]) => text);
      const body = {
        params: Object.fromEntries([...typed, ...pairsOf(values.more)]),
        nodes,
        at: values.at.trim() || undefined,
        input: inputOf(values.input),
      };
      location.assign(hrefOf("run", (await start(body, key)).id));
    },
  });
}

function pairsOf(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const pair = /^\s*([^=\s]+)\s*=(.*)$/.exec(line);
      if (!pair) throw new Error(`the parameter "${line}" has no value; write it as name=value`);
      return pair.slice(1);
    });
}

function inputOf(text) {
  try {
    return text.trim() ? parseExactly(text) : undefined;
  } catch (error) {
    throw new Error(`the input is not JSON (${error.message})`);
  }
}
