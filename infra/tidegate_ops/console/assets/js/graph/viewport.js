// Pans and zooms a drawing inside its canvas.

const MARGIN_PX = 28;
const SCALE_MIN = 0.01;
const SCALE_MAX = 2;
const READABLE_SCALE = 0.7;

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;
  #bounds = null;
  #interest = null;
  // Until someone moves it, it follows the drawing's size and the canvas's.
  #isMoved = false;

  constructor(canvas, drawing) {
    this.canvas = canvas;
    this.drawing = drawing;
    new ResizeObserver(() => this.#settle()).observe(canvas);
  }

  /** Takes a new drawing. If all of it would be too small to read, shows the part at `interest`. */
  frame(bounds, interest) {
    [this.#bounds, this.#interest] = [bounds, interest];
    this.#settle();
  }

  fit() {
    this.#place(SCALE_MIN);
    this.#isMoved = this.#scale < READABLE_SCALE;
  }

  pan(right, down) {
    this.#isMoved = true;
    this.#set(this.#x + right, this.#y + down, this.#scale);
  }

  /** Around the pointer of `event`, or else the middle. */
  zoom(factor, event) {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    const [atX, atY] = event ? [event.clientX - x, event.clientY - y] : [width / 2, height / 2];
    const scale = clamp(this.#scale * factor, SCALE_MIN, SCALE_MAX);
    const change = scale / this.#scale;
    this.#isMoved = true;
    this.#set(atX - (atX - this.#x) * change, atY - (atY - this.#y) * change, scale);
  }

  /** Pans as little as brings a box with this centre into view. */
  reveal(centre, box) {
    const { width, height } = this.canvas.getBoundingClientRect();
    const shift = (at, half, room) => clamp(at, half, room - half) - at;
    const scale = this.#scale;
    const right = shift(this.#x + centre.x * scale, (box.width * scale + MARGIN_PX) / 2, width);
    const down = shift(this.#y + centre.y * scale, (box.height * scale + MARGIN_PX) / 2, height);
    if (right || down) this.pan(right, down);
  }

  /** Where in the drawing a pointer is. */
  pointOf(event) {
    const { x, y } = this.canvas.getBoundingClientRect();
    const scale = this.#scale;
    return { x: (event.clientX - x - this.#x) / scale, y: (event.clientY - y - this.#y) / scale };
  }

  #settle() {
    if (!this.#isMoved) this.#place(READABLE_SCALE);
  }

  #place(scaleMin) {
    const { width, height } = this.canvas.getBoundingClientRect();
    if (!this.#bounds || !width) return;
    const { x, y, width: wide, height: tall } = this.#bounds;
    const fitting = Math.min((width - 2 * MARGIN_PX) / wide, (height - 2 * MARGIN_PX) / tall);
    const scale = clamp(fitting, scaleMin, 1);
    const offset = (start, length, room, interest) => {
      const spare = room - length * scale;
      const wished = room / 2 - (interest - start) * scale;
      const fits = spare >= 2 * MARGIN_PX - 1;
      return (fits ? spare / 2 : clamp(wished, spare - MARGIN_PX, MARGIN_PX)) - start * scale;
    };
    const interest = this.#interest;
    this.#set(offset(x, wide, width, interest.x), offset(y, tall, height, interest.y), scale);
  }

  #set(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.drawing.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
