// The project's files as edited so far. They outlive the page, so a look at a run loses nothing.

import { post } from "../api.js";

const UNDO_MAX = 200;

class Draft {
  /** Each file that has been edited: its `text`, and its `saved` text with that one's `version`. */
  #files = new Map();
  /** The version of each of the project's files, when they were last read. */
  #versions = {};
  /** Each step is a workflow, its file, and a text that the file had. */
  #past = [];
  #future = [];
  #work = Promise.resolve();
  /** The server's last view: files, workflow, findings, changes and kinds. */
  view = null;
  workflow = "";
  /** Called with each new view, before the next edit starts. */
  onView = async () => {};

  get changedFiles() {
    return [...this.#files].filter(([, own]) => own.text !== own.saved).map(([file]) => file);
  }

  get isChanged() {
    return this.changedFiles.length > 0;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** Shows a workflow. The files are read again unless there is something to lose. */
  open(workflow) {
    return this.#queue(async () => {
      this.workflow = workflow;
      await (this.isChanged ? this.#look() : this.#read());
    });
  }

  /** Takes up an edit that was made elsewhere, unless there is something to lose. */
  follow() {
    return this.#queue(async () => {
      if (this.isChanged) return;
      const { versions } = await post("/designer/open");
      if (JSON.stringify(versions) !== JSON.stringify(this.#versions)) await this.#read();
    });
  }

  discard() {
    return this.#queue(() => this.#read());
  }

  edit(edit, workflow = this.workflow) {
    return this.#queue(async () => {
      const texts = this.#changed("text");
      const view = await post("/designer/view", { texts, workflow, edit });
      const { file, text, saved, version } = view.edited;
      if (!(file in texts) && this.#files.get(file)?.version !== version) {
        this.#forget(file);
        this.#files.set(file, { text: saved, saved, version });
      }
      const own = this.#files.get(file);
      if (text !== own.text) {
        this.#past = [...this.#past, { workflow, file, text: own.text }].slice(-UNDO_MAX);
        this.#future = [];
      }
      own.text = text;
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
    return this.#queue(() => this.#look());
  }

  save() {
    return this.#queue(async () => {
      const given = { texts: this.#changed("text"), versions: this.#changed("version") };
      const { versions } = await post("/designer/save", given);
      for (const [file, text] of Object.entries(given.texts))
        this.#files.set(file, { text, saved: text, version: versions[file] });
      Object.assign(this.#versions, versions);
      await this.#take({ ...this.view, changes: {} });
    });
  }

  run(start) {
    const workflow = this.workflow;
    return this.#queue(() =>
      post("/designer/run", { texts: this.#changed("text"), workflow, start }),
    );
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

  #changed(key) {
    return Object.fromEntries(this.changedFiles.map((file) => [file, this.#files.get(file)[key]]));
  }

  /** Its steps go too, since one of them would undo what was changed elsewhere. */
  #forget(file) {
    if (this.#files.delete(file)) [this.#past, this.#future] = [[], []];
  }

  async #read() {
    this.#versions = (await post("/designer/open")).versions;
    for (const [file, { text, saved, version }] of this.#files)
      if (text !== saved || version !== this.#versions[file]) this.#forget(file);
    await this.#look();
  }

  async #step(from, to) {
    if (!from.length) return;
    const { workflow, file, text } = from.at(-1);
    const texts = { ...this.#changed("text"), [file]: text };
    const view = await post("/designer/view", { texts, workflow });
    const own = this.#files.get(file);
    to.push({ ...from.pop(), text: own.text });
    own.text = text;
    await this.#take(view);
  }

  async #look() {
    const given = { texts: this.#changed("text"), workflow: this.workflow };
    await this.#take(await post("/designer/view", given));
  }

  async #take(view) {
    this.view = view;
    this.workflow = view.workflow?.name ?? this.workflow;
    await this.onView();
  }
}

export const draft = new Draft();

addEventListener("beforeunload", (event) => draft.isChanged && event.preventDefault());
