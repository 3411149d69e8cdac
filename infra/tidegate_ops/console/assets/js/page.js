// What a page is given: its element, the project, and a way to stay up to date.

import { get, post } from "./api.js";
import { ask } from "./dialogs.js";
import { region } from "./dom.js";
import { setZone } from "./format.js";
import { toast } from "./widgets.js";

const PAUSE_MS = 2000;
const BUSY_PAUSE_MS = 500;
// A slow or distant store is asked less often.
const PAUSE_PER_LOAD = 3;

export class Page {
  #load = async () => false;
  #timer;
  #loads = Promise.resolve();
  #closing = new AbortController();
  project;

  /** `frame` is told of each new `project`, and of each `trouble`. */
  constructor(root, frame) {
    this.root = root;
    this.frame = frame;
  }

  get isOpen() {
    return !this.closing.aborted;
  }

  /** The signal that ends a page's listeners. */
  get closing() {
    return this.#closing.signal;
  }

  /** Calls `load` from now on. It returns true while something is changing quickly. */
  keepLoading(load) {
    this.#load = load;
  }

  /** Loads go one after another, so that an old answer never replaces a newer one. */
  refresh() {
    this.#loads = this.#loads.then(() => this.#loadOnce());
    return this.#loads;
  }

  /** Posts an action that needs no question, and shows its result. */
  async act(route, body) {
    await post(route, body).catch((error) => toast(error.message, "error"));
    await this.refresh();
  }

  /** Asks a question, posts its fields with `fixed` to `route`, and shows the result. */
  ask(route, question, fixed = {}) {
    const act = (values) => post(route, { ...fixed, ...values }).then(() => this.refresh());
    ask({ ...question, act });
  }

  heading(draw) {
    return region("header", { class: "heading" }, draw);
  }

  close() {
    this.#closing.abort();
    clearTimeout(this.#timer);
  }

  async #loadOnce() {
    clearTimeout(this.#timer);
    if (!this.isOpen) return;
    const began = performance.now();
    const isBusy = !document.hidden && (await this.#tryLoading());
    const least = PAUSE_PER_LOAD * (performance.now() - began);
    const pause = Math.max(isBusy ? BUSY_PAUSE_MS : PAUSE_MS, least);
    this.#timer = setTimeout(() => this.refresh(), pause);
  }

  async #tryLoading() {
    try {
      this.project = await get("/api/project");
      if (!this.isOpen) return false;
      setZone(this.project.timezone);
      this.frame.project(this.project);
      const isBusy = await this.#load();
      if (this.isOpen) this.frame.trouble(null);
      return isBusy;
    } catch (error) {
      if (this.isOpen) this.frame.trouble(error.message);
      return false;
    }
  }
}
