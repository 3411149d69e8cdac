// A pipe: its counts, its state, and its failures.

import { get, path } from "../api.js";
import { h, region } from "../dom.js";
import { sentence, words } from "../format.js";
import {
  actions,
  amount,
  badge,
  button,
  figures,
  link,
  muted,
  note,
  section,
  table,
} from "../widgets.js";
import { failureList } from "./failures.js";

const OUTCOMES = ["received", "accepted", "filtered", "duplicate", "quarantined", "rejected"];
const ENDINGS = ["routed", "delivered", "pending", "invalid", "dead_lettered", "discarded"];

export function pipePage(page, name) {
  const route = path`/api/pipes/${name}`;
  const heading = page.heading((state) => [
    muted("Pipe"),
    h("h1", {}, name),
    badge(state),
    actions(
      state === "blocked" && button("Resume…", () => askToResume(page, name, route), "primary"),
      state === "disabled"
        ? button("Enable", () => page.act(`${route}/enable`), "primary")
        : button("Disable…", () => askToDisable(page, name, route)),
    ),
  ]);
  const counts = region("div", { class: "stack" }, drawCounts);
  const targets = region("div", {}, drawTargets);
  const failures = failureList(page, name, route);
  page.root.append(
    heading,
    h("div", { class: "scroll sections" }, counts, targets, failures.element),
  );
  page.keepLoading(async () => {
    const stats = await get(route);
    heading.show(stats.state);
    counts.show(stats);
    targets.show(stats.targets);
    await failures.load();
  });
}

function drawCounts(stats) {
  const retried = stats.targets.filter((each) => each.error);
  return [
    stats.reason && note("error", stats.reason),
    !stats.reason &&
      stats.health.state === "failing" &&
      note("error", `its source is failing: ${stats.health.last_error}`),
    retried.map(({ target, error }) => note("warning", `retrying ${target} after: ${error}`)),
    figures(OUTCOMES.map((key) => [sentence(key), amount(stats[key])])),
  ];
}

function drawTargets(targets) {
  const counts = ENDINGS.map((key) => [
    sentence(words(key)),
    (each) => amount(each[key]),
    "number",
  ]);
  return section("Targets", null, table([["Target", targetLink], ...counts], targets));
}

function targetLink({ target }) {
  const [kind, name] = target.split(":");
  return kind === "sink" || kind === "workflow" ? link(kind, name, target) : target;
}

function askToDisable(page, name, route) {
  page.ask(`${route}/disable`, {
    title: `Disable ${name}`,
    text: "It takes nothing in until it is enabled, and its webhook answers 503. What it holds is still delivered.",
    verb: "Disable",
  });
}

function askToResume(page, name, route) {
  page.ask(`${route}/resume`, {
    title: `Resume ${name}`,
    text: "The blocked batch is tried again.",
    fields: [
      { name: "skip", type: "check", label: "Dead-letter the batch instead, and go on" },
      {
        name: "new_epoch",
        type: "check",
        label: "The topic was recreated: take its records as new",
      },
    ],
    verb: "Resume",
  });
}
