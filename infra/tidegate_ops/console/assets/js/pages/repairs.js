// The buttons that rerun, kill, freeze and mend a run or one of its nodes.

import { path } from "../api.js";
import { actions, button } from "../widgets.js";

const KEEPS_CODE =
  "A run keeps the graph, shell and SQL that it started with, and calls today's Python code.";

export function runActions(page, run, isDue) {
  const route = path`/api/runs/${run.id}`;
  const asking = (action, question) => () => page.ask(`${route}/${action}`, question);
  if (run.ended) {
    const question = { title: "Rerun every node", text: KEEPS_CODE, verb: "Rerun" };
    return !run.caller && button("Rerun…", asking("rerun", question), "primary");
  }
  const isMade = run.kind !== "scheduled" || isDue;
  const kill = {
    title: "Kill this run",
    text: "Its work is stopped, and it ends as failed.",
    verb: "Kill",
    isRisky: true,
  };
  return [
    run.status === "frozen"
      ? button("Unfreeze", () => page.act(`${route}/unfreeze`), "primary")
      : button("Freeze", () => page.act(`${route}/freeze`)),
    isMade && button("Kill…", asking("kill", kill), "danger"),
  ];
}

export function nodeActions(page, run, node, { status, included }) {
  if (!included || (run.caller && run.ended)) return null;
  const route = path`/api/runs/${run.id}`;
  const asking = (action, question) => () => page.ask(`${route}/${action}`, question, { node });
  const hasEnded = status === "succeeded" || status === "failed";
  const rerun = {
    title: `Rerun node ${node}`,
    text: KEEPS_CODE,
    fields: [{ name: "downstream", type: "check", label: "Also rerun the nodes after it" }],
    verb: "Rerun",
  };
  const succeed = {
    title: `Set node ${node} to success`,
    text: "It counts as succeeded, with no output, and the nodes after it go on.",
    verb: "Set success",
  };
  const canFreeze = !run.ended && (status === "not_run" || status === "waiting_time");
  return actions(
    hasEnded && !run.caller && button("Rerun node…", asking("rerun", rerun)),
    status !== "succeeded" && button("Set success…", asking("set-success", succeed)),
    canFreeze && button("Freeze node", () => page.act(`${route}/freeze`, { node })),
    status === "frozen" && button("Unfreeze node", () => page.act(`${route}/unfreeze`, { node })),
  );
}
