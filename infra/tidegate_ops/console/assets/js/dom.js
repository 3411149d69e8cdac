// Builds elements. Strings only ever become text nodes, so users' text cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const FOCUSABLE = "a, button, summary, input, select, textarea";

export const h = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const isPresent = (value) => value !== undefined && value !== null && value !== false;
const present = (children) => children.flat(Infinity).filter(isPresent);

/** Replaces an element's children, and keeps the keyboard's focus among them. */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) ? keyOf(document.activeElement) : null;
  element.replaceChildren(...present(children));
  if (focused === null) return;
  const again = [...element.querySelectorAll(FOCUSABLE)].find((each) => keyOf(each) === focused);
  again?.focus({ preventScroll: true });
}

const keyOf = (element) =>
  element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

/** An element whose `show(...data)` draws it again only if the data has changed. */
export function region(tag, attributes, draw) {
  const element = h(tag, attributes);
  let shown;
  element.show = (...data) => {
    const spelled = JSON.stringify(data);
    if (spelled !== shown) refill(element, draw(...data));
    shown = spelled;
  };
  return element;
}
