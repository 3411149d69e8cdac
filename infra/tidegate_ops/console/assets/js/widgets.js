// The small parts that pages are made of.

import { path } from "./api.js";
import { h } from "./dom.js";
import { count, sentence, words } from "./format.js";
import { glyph } from "./glyphs.js";

const SHOWN_CHARACTERS_MAX = 200_000;
const TOAST_MS = 5000;

export const hrefOf = (kind, name) => path`#/${kind}s/${name}`;

export const link = (kind, name, text = name) => h("a", { href: hrefOf(kind, name) }, text);

export const button = (label, onclick, look) =>
  h("button", { type: "button", class: look, onclick }, label);

export const badge = (status, label = words(status)) =>
  h("span", { class: "badge", "data-status": status }, glyph(status), label);

export const note = (status, text) =>
  h("div", { class: "note", "data-status": status }, glyph(status), h("span", {}, sentence(text)));

export const empty = (text) => h("p", { class: "empty" }, text);

export const muted = (...children) => h("span", { class: "muted" }, children);

export const actions = (...buttons) => h("div", { class: "actions" }, buttons);

export const section = (title, extras, ...children) =>
  h("section", { "aria-label": title }, h("header", {}, h("h2", {}, title), extras), children);

export const titled = (title, ...children) =>
  h("section", { "aria-label": title }, h("h3", {}, title), children);

export function lines(items, look = "") {
  const listed = items.map((item) => h("li", {}, item));
  return h("ul", { class: `lines ${look}` }, listed);
}

/** `choices` are [value, label]. */
export const options = (choices) => choices.map(([value, text]) => h("option", { value }, text));

export const amount = (value) => h("span", { class: value ? null : "zero" }, count(value));

/** `rows` are [label, value]; a false one is left out. */
export const facts = (rows) => h("dl", { class: "facts" }, rows.filter(Boolean).map(termAndValue));

export const figures = (rows) =>
  h(
    "dl",
    { class: "figures" },
    rows.filter(Boolean).map((row) => h("div", {}, termAndValue(row))),
  );

const termAndValue = ([label, value]) => [h("dt", {}, label), h("dd", {}, value)];

/** `columns` are [heading, function of a row, and "number" to align it right]. */
export function table(columns, rows) {
  const headings = columns.map(([text, , look]) => h("th", { class: look, scope: "col" }, text));
  const cells = (row) => columns.map(([, cell, look]) => h("td", { class: look }, cell(row)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body));
}

export function textBlock(text) {
  const more = text.length - SHOWN_CHARACTERS_MAX;
  const ending = more > 0 && `\n… and ${count(more)} more characters, which the command prints`;
  return h("pre", { tabindex: 0 }, text.slice(0, SHOWN_CHARACTERS_MAX), ending);
}

/** Shows the end, where a failure is. */
export function logBlock(text) {
  const more = text.length - SHOWN_CHARACTERS_MAX;
  const start = more > 0 && `… ${count(more)} earlier characters, which the command prints\n`;
  return h("pre", { class: "log", tabindex: 0 }, start, text.slice(-SHOWN_CHARACTERS_MAX));
}

export const valueBlock = (value) =>
  textBlock(typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function toast(text, status = "notice") {
  const shown = h("div", { "data-status": status }, sentence(text));
  document.getElementById("toasts").append(shown);
  setTimeout(() => shown.remove(), status === "error" ? 2 * TOAST_MS : TOAST_MS);
}

/** Walks a paged list. `cursor()` is the page to fetch, and `controls(next)` its buttons. */
export function pager(page, [back, forward]) {
  const cursors = [];
  const turn = (change) => () => {
    change();
    page.refresh();
  };
  return {
    cursor: () => cursors.at(-1),
    reset: () => cursors.splice(0),
    controls: (next) =>
      (next || cursors.length > 0) &&
      h(
        "div",
        { class: "actions pager" },
        h("button", { disabled: !cursors.length, onclick: turn(() => cursors.pop()) }, back),
        h("button", { disabled: !next, onclick: turn(() => cursors.push(next)) }, forward),
      ),
  };
}
