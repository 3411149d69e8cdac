// What the designer's buttons, keys and drags do.

import { ask } from "../dialogs.js";
import { askToRun } from "../pages/starting.js";
import { toast } from "../widgets.js";
import { editCode } from "./code.js";
import { draft } from "./draft.js";

/** `designer` has `selected`, `select(what)` and `inspector`. */
export function commandsOf(designer) {
  const names = () => draft.view.workflow.nodes.map((node) => node.name);

  /** Applies the field that is being typed in, and throws if any field was refused. */
  async function finishTyping() {
    const focused = document.activeElement;
    focused.blur();
    focused.focus({ preventScroll: true });
    await draft.settled();
    if (designer.inspector.hasRefusal)
      throw new Error("a field was not taken; mend or clear it first");
  }

  const toasting = {
    async add(kind, parent) {
      if (!draft.view?.workflow)
        throw new Error("there is no workflow to add it to; make one first");
      await draft.edit({ do: "add_node", kind, parent });
      designer.select(names().at(-1));
    },
    link: (parent, child) => draft.edit({ do: "link", parent, child }),
    unlink: (parent, child) => draft.edit({ do: "unlink", parent, child }),
    remove: (node) => draft.edit({ do: "remove_node", node }),
    undo: () => draft.undo(),
    redo: () => draft.redo(),
    async editCode() {
      await finishTyping();
      await editCode(draft.view.workflow.nodes.find((node) => node.name === designer.selected));
    },
    async save() {
      await finishTyping();
      if (!draft.isChanged) return toast("There is nothing to save.");
      const files = draft.changedFiles;
      await draft.save();
      toast(`Saved ${files.join(", ")}.`);
    },
    async run(nodes = []) {
      await finishTyping();
      askToRun({
        title: nodes.length ? `Debug node ${nodes[0]}` : `Debug ${draft.workflow}`,
        text: "Runs the draft, saved or not. It is a real run, which no other workflow waits for.",
        params: draft.view.workflow.params,
        nodes,
        start: (body) => draft.run(body),
      });
    },
  };

  return {
    ...Object.fromEntries(Object.entries(toasting).map(([name, run]) => [name, withToast(run)])),
    select: (what) => designer.select(what),
    rename: (node, name) => designer.rename(node, name),
    addWorkflow,
  };
}

function addWorkflow() {
  const { files, workflow } = draft.view;
  const choices = files.map(({ name }) => [name, name]);
  const value = workflow?.file ?? files[0].name;
  ask({
    title: "New workflow",
    fields: [
      { name: "name", label: "Name", hint: "nightly" },
      files.length > 1 && { name: "file", label: "File", type: "choice", choices, value },
    ],
    verb: "Add",
    act: ({ name, file }) => draft.edit({ do: "add_workflow", file }, name.trim()),
  });
}

export const withToast =
  (run) =>
  (...given) =>
    run(...given).catch((error) => toast(error.message, "error"));
