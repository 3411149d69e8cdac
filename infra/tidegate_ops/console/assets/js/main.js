// Shows the page that the address names.

import { keepsDigits, takeToken } from "./api.js";
import { designerPage } from "./designer/page.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { Page } from "./page.js";
import { overviewPage } from "./pages/overview.js";
import { pipePage } from "./pages/pipe.js";
import { runPage } from "./pages/run.js";
import { sinkPage } from "./pages/sink.js";
import { workflowPage } from "./pages/workflow.js";
import { makeSidebar } from "./sidebar.js";
import { hrefOf } from "./widgets.js";

const PAGES = new Map([
  ["pipes", pipePage],
  ["sinks", sinkPage],
  ["workflows", workflowPage],
  ["runs", runPage],
  ["designer", designerPage],
]);

const ROUNDS_NUMBERS = "this browser rounds large numbers in payloads; use a newer one";

const [root, banner] = ["page", "banner"].map((id) => document.getElementById(id));
const showSidebar = makeSidebar(document.getElementById("sidebar"));
let page;

function open() {
  takeToken();
  const [, kind, name, node] = location.hash.split("/").map(decodeURIComponent);
  page?.close();
  document.querySelector("dialog")?.close();
  root.replaceChildren();
  page = new Page(root, {
    project(project) {
      showSidebar(project, entryOf(kind, name));
      document.title = [name, project.name, "Tidegate"].filter(Boolean).join(" · ");
    },
    trouble: (text) => showBanner(text ?? (keepsDigits ? null : ROUNDS_NUMBERS)),
  });
  (PAGES.get(kind) ?? overviewPage)(page, name, node);
  page.refresh();
}

/** The sidebar's entry for a page. A run's is its workflow's. */
function entryOf(kind, name = "") {
  if (kind === "runs") return hrefOf("workflow", name.split("@")[0]);
  if (kind === "designer") return "#/designer";
  return PAGES.has(kind) ? hrefOf(kind.slice(0, -1), name) : "#/";
}

function showBanner(text) {
  const shown = text ? `${sentence(text)}.` : "";
  banner.hidden = !text;
  if (shown !== banner.textContent) banner.replaceChildren(h("span", {}, shown));
}

document.getElementById("skip").addEventListener("click", () => root.focus());
document.addEventListener("visibilitychange", () => page.refresh());
addEventListener("hashchange", () => {
  open();
  root.focus();
});
open();
