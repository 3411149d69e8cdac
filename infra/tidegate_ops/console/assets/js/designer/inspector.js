// The settings of the chosen node, or of the workflow. A field is applied when it is left.

import { field } from "../dialogs.js";
import { h, refill, region } from "../dom.js";
import { actions, button, muted, note } from "../widgets.js";
import { draft } from "./draft.js";
import { settingsOf } from "./settings.js";

export class Inspector {
  element = h("aside", { class: "stack", "aria-label": "Settings" });
  #shape = null;
  #updates = [];
  #refused = new Set();

  /** `commands` are the designer's: select, link, unlink, rename, remove, run and editCode. */
  constructor(commands) {
    this.commands = commands;
  }

  /** Whether a field holds text that the draft has not taken. */
  get hasRefusal() {
    return this.#refused.size > 0;
  }

  /** Fields are kept while they are the same ones, so an answer never interrupts typing. */
  show({ workflow, findings, kinds }, selected) {
    const node = workflow?.nodes.find((each) => each.name === selected);
    const settings = workflow ? settingsOf(node ?? workflow, kinds) : [];
    const shape = JSON.stringify([workflow?.name, selected, settings]);
    if (shape !== this.#shape) {
      [this.#shape, this.#updates] = [shape, []];
      this.#refused.clear();
      refill(this.element, workflow && this.#draw(workflow, node, settings, selected));
    }
    const own = findings.filter((each) => each.is_here && each.node === (node?.name ?? null));
    for (const update of this.#updates) update(node ?? workflow, own, workflow);
  }

  #draw(workflow, node, settings, selected) {
    if (selected?.parent) return this.#drawLink(selected);
    const fields = settings.map(([key, setting]) => this.#setting(node, key, setting));
    const keys = settings.map(([key]) => key);
    const general = this.#live(
      (found) => found.map(drawFinding),
      (owner, findings) => [findings.filter((each) => !keys.includes(each.key))],
    );
    if (!node) {
      const title = actions(h("h2", {}, workflow.name), muted("workflow"));
      return [title, general, h("div", { class: "fields" }, fields)];
    }
    const { select, run, remove } = this.commands;
    const common = keys.indexOf("params");
    const [ofKind, ofAny] = [fields.slice(0, common), fields.slice(common)];
    return [
      button("‹ The whole workflow", () => select(null), "quiet back"),
      actions(h("h2", {}, node.name), muted(node.kind)),
      actions(
        button("Debug node…", () => run([node.name])),
        button("Delete", () => remove(node.name), "danger"),
      ),
      general,
      h(
        "div",
        { class: "fields" },
        this.#name(node),
        ofKind,
        this.#codeButton(),
        this.#parents(node),
        ofAny,
      ),
    ];
  }

  #drawLink({ parent, child }) {
    return [
      h("h2", {}, "Dependency"),
      h("p", {}, h("b", {}, child), " runs after ", h("b", {}, parent), "."),
      button("Delete", () => this.commands.unlink(parent, child), "danger"),
    ];
  }

  /** A region that is shown with `pick(owner, findings, workflow)` at each new view. */
  #live(draw, pick, look = "stack") {
    const element = region("div", { class: look }, draw);
    this.#updates.push((...view) => element.show(...pick(...view)));
    return element;
  }

  #name(node) {
    const made = field({ name: "name", label: "Name", value: node.name });
    return this.#applied(made, (name) => this.commands.rename(node.name, name.trim()));
  }

  #setting(node, key, { isYaml = false, usual, ...look }) {
    const made = field({ name: key, ...look });
    let shown = null;
    this.#updates.push(({ settings }) => {
      const written = settings[key]?.[isYaml ? "yaml" : "text"] ?? "";
      const value = written === usual ? "" : written;
      if (value !== shown) made.control.value = value;
      shown = value;
    });
    const findings = (owner, found) => [found.filter((each) => each.key === key)];
    made.append(this.#live((found) => found.map(drawFinding), findings, null));
    return this.#applied(made, (value) =>
      draft.edit({ do: "set", node: node?.name, key, value, is_yaml: isYaml }),
    );
  }

  #applied(made, apply) {
    const refusal = made.appendChild(h("div", { role: "alert" }));
    made.control.addEventListener("change", async () => {
      try {
        await apply(made.control.value);
        this.#refused.delete(made);
        refill(refusal);
      } catch (error) {
        this.#refused.add(made);
        refill(refusal, note("error", error.message));
      }
    });
    return made;
  }

  #codeButton() {
    const draw = (file) => file && button(`Edit ${file}…`, () => this.commands.editCode());
    return this.#live(draw, (node) => [node.file]);
  }

  #parents({ name }) {
    const { link, unlink } = this.commands;
    const chip = (parent) => {
      const look = { class: "quiet", "aria-label": `Do not run after ${parent}` };
      return h(
        "li",
        {},
        parent,
        h("button", { ...look, onclick: () => unlink(parent, name) }, "×"),
      );
    };
    const draw = (parents, others) => {
      const choices = [["", "Add a node…"], ...others.map((each) => [each, each])];
      const made = field({ name: "parent", label: "Runs after", type: "choice", choices });
      made.control.before(h("ul", { class: "chips" }, parents.map(chip)));
      made.control.addEventListener("change", () => link(made.control.value, name));
      return made;
    };
    return this.#live(draw, ({ parents }, findings, { nodes }) => [
      parents,
      nodes.map((each) => each.name).filter((each) => each !== name && !parents.includes(each)),
    ]);
  }
}

const drawFinding = ({ warning, problem, fix }) =>
  note(warning ? "warning" : "error", `${problem}; ${fix}`);
