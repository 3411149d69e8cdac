// The project's parts, its clock, and the choice of theme.

import { h, region } from "./dom.js";
import { localTime } from "./format.js";
import { button, hrefOf, muted } from "./widgets.js";

const THEME = "tidegate-theme";
const THEMES = ["system", "light", "dark"];

export function makeSidebar(root) {
  const title = region("header", {}, (name, stack) => [
    h("img", { src: "icon.svg", alt: "Tidegate", width: 26, height: 26 }),
    h("div", {}, h("b", {}, name), muted(stack === "local" ? "local" : `stack ${stack}`)),
  ]);
  const links = region("div", { class: "links" }, drawLinks);
  const clock = region("div", {}, (now, zone) => [h("div", {}, now), h("div", {}, zone)]);
  root.append(title, links, h("footer", {}, clock, themeButton()));
  return ({ now, ...project }, current) => {
    title.show(project.name, project.stack);
    links.show(project, current);
    clock.show(localTime(now).slice(0, 16), project.timezone);
  };
}

function drawLinks(project, current) {
  const entry = (href, text) => h("a", { href, "aria-current": href === current && "page" }, text);
  const group = (title, kind, names) =>
    names.length > 0 && [h("h2", {}, title), names.map((name) => entry(hrefOf(kind, name), name))];
  return [
    entry("#/", "Overview"),
    project.stack === "local" && entry("#/designer", "Designer"),
    group("Pipes", "pipe", project.pipes),
    group("Sinks", "sink", project.sinks),
    group("Workflows", "workflow", project.workflows),
  ];
}

function themeButton() {
  const element = button(
    "",
    () => use(THEMES[(THEMES.indexOf(chosen()) + 1) % THEMES.length]),
    "quiet",
  );
  const chosen = () => localStorage.getItem(THEME) ?? THEMES[0];
  function use(theme) {
    localStorage.setItem(THEME, theme);
    document.documentElement.dataset.theme = theme;
    element.textContent = `Theme: ${theme}`;
  }
  use(chosen());
  return element;
}
