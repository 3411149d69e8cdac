// The designer: a workflow's graph to drag on, its settings, and `check`'s findings.

import { path } from "../api.js";
import { h, region } from "../dom.js";
import { Graph } from "../graph/graph.js";
import { actions, badge, button } from "../widgets.js";
import { commandsOf, withToast } from "./commands.js";
import { draft } from "./draft.js";
import { allowLinking, palette } from "./dragging.js";
import { Inspector } from "./inspector.js";
import { drawFindings, showChanges } from "./review.js";

export function designerPage(page, workflow, node) {
  const designer = new Designer(page, node || null);
  let isOpened = false;
  page.keepLoading(async () => {
    if (page.project.stack !== "local") throw new Error("only a local project can be designed");
    await (isOpened ? draft.follow() : draft.open(workflow || draft.workflow));
    isOpened = true;
  });
  draft.onView = () => page.isOpen && designer.show();
}

class Designer {
  #renamed = null;

  constructor(page, selected) {
    this.selected = selected;
    this.commands = commandsOf(this);
    this.inspector = new Inspector(this.commands);
    this.heading = page.heading((state) => drawHeading(state, this.commands));
    this.findings = region("div", { class: "strip" }, (found, file) =>
      drawFindings(found, file, this.commands.select),
    );
    this.graph = new Graph({
      label: "Nodes of the workflow",
      blank: "Drag a kind of node here. Then drag from a node's dot to the node that follows it.",
      onSelect: this.commands.select,
      onSelectEdge: this.commands.select,
    });
    allowLinking(this.graph, this.commands.link);
    this.palette = palette(this.graph, this.commands.add);
    const main = h("div", { class: "main" }, this.palette, this.graph.element, this.findings);
    page.root.append(this.heading, h("div", { class: "split" }, main, this.inspector.element));
    addEventListener("keydown", (event) => this.#onKey(event), { signal: page.closing });
  }

  /** A node's name, a link's {parent, child}, or null for the workflow. */
  select(what) {
    // A field that is being typed in is applied as it loses the focus.
    if (this.inspector.element.contains(document.activeElement)) document.activeElement.blur();
    this.selected = what;
    this.#showSelected();
  }

  /** The node stays chosen under its new name. */
  rename(node, name) {
    this.#renamed = { node, name };
    return draft.edit({ do: "rename_node", node, name });
  }

  async show() {
    const { workflow, files, findings, kinds } = draft.view;
    const nodes = workflow?.nodes ?? [];
    const { isChanged, canUndo, canRedo } = draft;
    this.#keepSelection(nodes);
    this.heading.show({ name: workflow?.name, files, isChanged, canUndo, canRedo });
    this.palette.show(kinds);
    this.findings.show(findings, workflow?.file);
    this.inspector.show(draft.view, this.selected);
    await this.graph.show(nodes.map((node) => asNode(node, findings, kinds)));
    this.graph.select(this.selected);
    if (workflow) history.replaceState(null, "", path`#/designer/${workflow.name}`);
  }

  #showSelected() {
    this.graph.select(this.selected);
    if (draft.view) this.inspector.show(draft.view, this.selected);
  }

  #keepSelection(nodes) {
    const find = (name) => nodes.find((node) => node.name === name);
    const { selected } = this;
    if (find(selected) || find(selected?.child)?.parents.includes(selected.parent)) return;
    const renamed = selected === this.#renamed?.node && find(this.#renamed.name);
    this.selected = renamed ? renamed.name : null;
  }

  #onKey(event) {
    if (document.querySelector("dialog")) return;
    const { save, undo, redo, remove, unlink } = this.commands;
    const key = `${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${event.key.toLowerCase()}`;
    const node = event.target.closest(".node")?.dataset.id;
    const isDelete = key === "delete" || key === "backspace";
    if (key === "ctrl+s") save();
    else if (event.target.matches("input, textarea, select")) return;
    else if (key === "ctrl+z") (event.shiftKey ? redo : undo)();
    else if (isDelete && this.selected?.parent) unlink(this.selected.parent, this.selected.child);
    else if (isDelete && node) remove(node);
    else return;
    event.preventDefault();
  }
}

function drawHeading({ name, files, isChanged, canUndo, canRedo }, commands) {
  const open = withToast((event) => draft.open(event.target.value));
  const option = (each) => h("option", { selected: each === name }, each);
  const group = (file) => h("optgroup", { label: file.name }, file.workflows.map(option));
  const used = files.filter((file) => file.workflows.length);
  const options = files.length > 1 ? used.map(group) : files[0].workflows.map(option);
  const able = (label, isAble, onclick) => h("button", { disabled: !isAble, onclick }, label);
  return [
    h("h1", {}, "Designer"),
    used.length > 0 &&
      h("select", { "aria-label": "Workflow", "data-key": "workflow", onchange: open }, options),
    button("New workflow…", commands.addWorkflow),
    isChanged && badge("warning", "unsaved"),
    actions(
      able("Undo", canUndo, commands.undo),
      able("Redo", canRedo, commands.redo),
      able("Changes…", isChanged, withToast(showChanges)),
      able("Debug run…", name, () => commands.run()),
      button("Save", commands.save, "primary"),
    ),
  ];
}

function asNode({ name, kind, parents, settings }, findings, kinds) {
  const own = findings.filter((each) => each.node === name);
  const status = own.some((each) => !each.warning) ? "error" : own.length ? "warning" : "plain";
  const code = kinds[kind]?.settings[kind] && settings[kind]?.text?.trim().split("\n")[0];
  const detail = code ? `${kind} · ${code.slice(0, 60)}` : kind || "no kind";
  return { id: name, name, parents, status, detail, isUrgent: status === "error" };
}
