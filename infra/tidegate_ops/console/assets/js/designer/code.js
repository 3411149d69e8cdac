// Edits the file that holds a node's code.

import { post } from "../api.js";
import { ask } from "../dialogs.js";
import { toast } from "../widgets.js";
import { draft } from "./draft.js";

export async function editCode(node) {
  const name = node.file;
  const { text, version } = await post("/designer/open-code", { name });
  ask({
    title: name,
    text: `${version ? "Saving" : "It does not exist yet. Saving"} writes this file at once.`,
    fields: [{ name: "text", type: "lines", label: "Code", value: withFunction(text, node) }],
    isWide: true,
    verb: `Save ${name}`,
    async act(values) {
      await post("/designer/save-code", { name, version, text: values.text });
      toast(`Saved ${name}.`);
      await draft.check();
    },
  });
}

/** Offers a start for a python node whose function is nowhere in its module. */
function withFunction(text, node) {
  const name = /:(\w+)$/.exec(node.settings.python?.text ?? "")?.[1];
  if (!name || new RegExp(`\\b${name}\\b`).test(text)) return text;
  return `${text.trim() ? `${text.trimEnd()}\n\n\n` : ""}def ${name}(ctx):\n    return None\n`;
}
