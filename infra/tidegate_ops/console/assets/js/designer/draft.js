// The project file as edited so far. It outlives the page, so a look at a run loses nothing.

import { post } from "../api.js";

const UNDO_MAX = 200;

class Draft {
  #saved = null;
  #version;
  #past = [];
  #future = [];
  #work = Promise.resolve();
  /** The server's last view: text, workflows, workflow, findings, changes and kinds. */
  view = null;
  workflow = "";
  /** Called with each new view, before the next edit starts. */
  onView = async () => {};

  get isChanged() {
    return this.view !== null && this.view.text !== this.#saved;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** Shows a workflow. The file is read again unless there is something to lose. */
  open(workflow) {
    return this.#queue(async () => {
      this.workflow = workflow;
      await (this.isChanged ? this.#look(this.view.text) : this.#read());
    });
  }

  /** Takes up an edit that was made elsewhere, unless there is something to lose. */
  follow() {
    return this.#queue(async () => {
      if (this.isChanged) return;
      if ((await post("/designer/open")).version !== this.#version) await this.#read();
    });
  }

  discard() {
    return this.#queue(() => this.#read());
  }

  edit(edit, workflow = this.workflow) {
    return this.#queue(async () => {
      const before = this.view.text;
      const view = await post("/designer/view", { text: before, workflow, edit });
      if (view.text !== before)
        [this.#past, this.#future] = [[...this.#past, before].slice(-UNDO_MAX), []];
      this.workflow = workflow;
      await this.#take(view);
    });
  }

  undo() {
    return this.#queue(() => this.#step(this.#past, this.#future));
  }

  redo() {
    return this.#queue(() => this.#step(this.#future, this.#past));
  }

  /** Checks again, after a change to another file. */
  check() {
    return this.#queue(() => this.#look(this.view.text));
  }

  save() {
    return this.#queue(async () => {
      const { text } = this.view;
      this.#version = (await post("/designer/save", { text, version: this.#version })).version;
      this.#saved = text;
      await this.#take({ ...this.view, changes: [] });
    });
  }

  run(start) {
    const workflow = this.workflow;
    return this.#queue(() => post("/designer/run", { text: this.view.text, workflow, start }));
  }

  /** Waits for the edits that are under way. */
  settled() {
    return this.#work;
  }

  /** Each edit builds on the text that the one before gave. */
  #queue(task) {
    const result = this.#work.then(task);
    this.#work = result.catch(() => {});
    return result;
  }

  async #read() {
    const { text, version } = await post("/designer/open");
    if (text !== this.view?.text) [this.#past, this.#future] = [[], []];
    [this.#saved, this.#version] = [text, version];
    await this.#look(text);
  }

  async #step(from, to) {
    if (!from.length) return;
    const [current, text] = [this.view.text, from.at(-1)];
    const view = await post("/designer/view", { text, workflow: this.workflow });
    from.pop();
    to.push(current);
    await this.#take(view);
  }

  async #look(text) {
    await this.#take(await post("/designer/view", { text, workflow: this.workflow }));
  }

  async #take(view) {
    if (!view.workflow && view.workflows.length) {
      this.workflow = view.workflows[0];
      return this.#look(view.text);
    }
    this.view = view;
    await this.onView();
  }
}

export const draft = new Draft();

addEventListener("beforeunload", (event) => draft.isChanged && event.preventDefault());
