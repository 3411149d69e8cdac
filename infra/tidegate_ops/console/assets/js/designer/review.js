// What `check` says of the draft, and the lines that saving would change.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, sentence } from "../format.js";
import { glyph } from "../glyphs.js";
import { lines, muted, section } from "../widgets.js";
import { draft } from "./draft.js";

const LISTED_MAX = 200;

export function drawFindings(findings, select) {
  if (!findings.length) return null;
  const line = ({ line, problem, fix, warning, node }) =>
    h(
      "button",
      { onclick: () => select(node) },
      glyph(warning ? "warning" : "error"),
      h("span", {}, node && h("b", {}, `${node} `), muted(`line ${line}`)),
      h("span", {}, sentence(`${problem}; ${fix}`)),
    );
  const mistakes = findings.filter((each) => !each.warning).length;
  const summary = `${counted(mistakes, "mistake")}, ${counted(findings.length - mistakes, "warning")}`;
  const listed = findings.slice(0, LISTED_MAX).map(line);
  return section("Check", muted(summary), lines(listed, "findings"));
}

export async function showChanges() {
  await draft.check();
  const diff = draft.view.changes.map((line) => h("span", { "data-mark": line[0] }, line));
  ask({
    title: "Changes to tidegate.yaml",
    text: "The draft against the file as it is now. Discarding reads the file again.",
    body: h("pre", { class: "diff", tabindex: 0 }, diff),
    isWide: true,
    isRisky: true,
    verb: "Discard changes",
    act: () => draft.discard(),
  });
}
