// What `check` says of the draft, and the lines that saving would change.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, sentence } from "../format.js";
import { glyph } from "../glyphs.js";
import { lines, muted, section } from "../widgets.js";
import { draft } from "./draft.js";

const LISTED_MAX = 200;

export function drawFindings(findings, shownFile, select) {
  if (!findings.length) return null;
  const place = (file, line) => (file === shownFile ? `line ${line}` : `${file} line ${line}`);
  const line = ({ file, line, problem, fix, warning, node }) =>
    h(
      "button",
      { onclick: () => select(node) },
      glyph(warning ? "warning" : "error"),
      h("span", {}, node && h("b", {}, `${node} `), muted(place(file, line))),
      h("span", {}, sentence(`${problem}; ${fix}`)),
    );
  const mistakes = findings.filter((each) => !each.warning).length;
  const summary = `${counted(mistakes, "mistake")}, ${counted(findings.length - mistakes, "warning")}`;
  const listed = findings.slice(0, LISTED_MAX).map(line);
  return section("Check", muted(summary), lines(listed, "findings"));
}

export async function showChanges() {
  await draft.check();
  const files = draft.changedFiles;
  const heading = (file) => (files.length > 1 ? [`@@ ${file}`] : []);
  const diff = files
    .flatMap((file) => [...heading(file), ...draft.view.changes[file]])
    .map((line) => h("span", { "data-mark": line[0] }, line));
  ask({
    title: `Changes to ${files.join(", ")}`,
    text: "The draft against the files as they are now. Discarding reads them again.",
    body: h("pre", { class: "diff", tabindex: 0 }, diff),
    isWide: true,
    isRisky: true,
    verb: "Discard changes",
    act: () => draft.discard(),
  });
}
