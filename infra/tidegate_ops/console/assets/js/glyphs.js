// Each status has a shape as well as a colour.

import { svg } from "./dom.js";

const RING = "M7 1.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 1 0 0-11";
const TICK = "M2.5 7.5l3 3 6-7";
const CROSS = "M3.5 3.5l7 7M10.5 3.5l-7 7";
const ALERT = "M7 1.8l5.6 10H1.4zM7 6v2.2M7 10v.1";

const SHAPES = {
  succeeded: TICK,
  failed: CROSS,
  error: CROSS,
  running: "M4 2.5l7.5 4.5L4 11.5z",
  waiting_time: `${RING}M7 4.2V7l2 1.3`,
  frozen: "M7 1.5v11M2.2 4.2l9.6 5.6M2.2 9.8l9.6-5.6",
  skipped: "M3 7h8",
  disabled: "M5 3v8M9 3v8",
  blocked: `${RING}M4.5 7h5`,
  warning: ALERT,
  stale: ALERT,
  notice: `${RING}M7 6.8v2.7M7 4.5v.1`,
  enabled: "M7 5.4a1.6 1.6 0 1 0 0 3.2a1.6 1.6 0 1 0 0-3.2M7 6.6v.8",
  plain: "M7 3.5L10.5 7L7 10.5L3.5 7z",
};

export function glyph(status, attributes) {
  const look = { class: "glyph", viewBox: "0 0 14 14", "aria-hidden": "true", ...attributes };
  return svg("svg", { ...look, "data-status": status }, svg("path", { d: SHAPES[status] ?? RING }));
}
