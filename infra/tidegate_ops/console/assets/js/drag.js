// One drag of a mouse, pen or finger.

const CLICK_MAX_PX = 4;

/** Follows the pointer from `down`. `end(event, moved)` has no event if it was called off. */
export function follow(down, { move, end = () => {} }) {
  if (down.button !== 0) return;
  const listening = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { signal: listening.signal });
  let moved = false;
  const finish = (event) => {
    listening.abort();
    end(event, moved);
  };
  on("pointermove", (event) => {
    moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > CLICK_MAX_PX;
    if (moved) move(event);
  });
  on("pointerup", finish);
  on("pointercancel", () => finish(null));
  on("keydown", (event) => event.key === "Escape" && finish(null));
}
