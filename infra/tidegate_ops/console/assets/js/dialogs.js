// Asks before an action, and shows its refusal beside what was typed.

import { h, refill } from "./dom.js";
import { button, note, options } from "./widgets.js";

let fieldsMade = 0;

/** A labelled control. `type` is text, lines, check or choice; `choices` are [value, label]. */
export function field({ name, label, type = "text", value, hint, help, half, choices }) {
  const id = `field-${++fieldsMade}`;
  const shared = { id, name, "data-key": name, placeholder: hint, spellcheck: "false" };
  const control = {
    text: () => h("input", { ...shared, autocomplete: "off" }),
    lines: () => h("textarea", shared),
    check: () => h("input", { ...shared, type: "checkbox", checked: value }),
    choice: () => h("select", shared, options(choices)),
  }[type]();
  if (type !== "check") control.value = value ?? "";
  const labelled =
    type === "check"
      ? h("label", { class: "check" }, control, label)
      : [h("label", { for: id }, label), control];
  const look = { class: half ? "field half" : "field" };
  return Object.assign(h("div", look, labelled, help ? h("small", {}, help) : null), { control });
}

/**
 * Opens a dialog. `act(values)` does what it asks for, and closes it unless that throws.
 * `preview(values)` gives what to show under the fields, at first and whenever one changes.
 */
export function ask({ title, text, fields = [], body, verb, isWide, isRisky, act, preview }) {
  const made = fields.filter(Boolean).map(field);
  const values = () => Object.fromEntries(made.map(({ control }) => [control.name, read(control)]));
  const [previewed, problem] = [h("div", {}), h("div", { role: "alert" })];
  const submit = verb && h("button", { class: isRisky ? "danger" : "primary" }, verb);
  const cancel = button(verb ? "Cancel" : "Close", () => dialog.close());
  const form = h(
    "form",
    { class: "stack", onsubmit },
    h("h2", {}, title),
    text && h("p", { class: "muted" }, text),
    h("div", { class: "fields" }, made),
    body,
    previewed,
    problem,
    h("footer", { class: "actions" }, cancel, submit),
  );
  const look = { class: isWide && "wide", "aria-label": title, onclose: () => dialog.remove() };
  const dialog = h("dialog", look, form);

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(values());
      dialog.close();
    } catch (error) {
      refill(problem, note("error", error.message));
    }
    submit.disabled = false;
  }

  // One stray Escape must not cost typed code.
  let hasLines = false;
  form.addEventListener("input", ({ target }) => (hasLines ||= target.matches("textarea")));
  dialog.addEventListener("cancel", (event) => hasLines && event.preventDefault());
  if (preview) keepPreviewing(form, previewed, () => preview(values()));
  document.body.append(dialog);
  dialog.showModal();
}

const read = (control) => (control.type === "checkbox" ? control.checked : control.value);

const TYPING_PAUSE_MS = 250;

function keepPreviewing(form, element, preview) {
  let timer;
  let latest = 0;
  async function look() {
    const own = ++latest;
    const shown = await preview().catch((error) => note("warning", error.message));
    if (own === latest) refill(element, shown);
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_PAUSE_MS);
  });
  look();
}
