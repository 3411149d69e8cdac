// Calls the server's routes.

const TOKEN = "tidegate-token";

/** Moves the token from the printed link to this origin's storage. */
export function takeToken() {
  const given = /^#token=([\w-]+)$/.exec(location.hash);
  if (!given) return;
  localStorage.setItem(TOKEN, given[1]);
  history.replaceState(null, "", "#/");
}

export const hasToken = () => localStorage.getItem(TOKEN) !== null;
export const keepsDigits = "rawJSON" in JSON;

/** A number that JavaScript would respell stays raw JSON, which `JSON.stringify` writes back. */
export function parseExactly(text) {
  return JSON.parse(text, (key, value, context) =>
    typeof value === "number" && keepsDigits && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** A tag for template strings that encodes each value as one segment of a path. */
export const path = (pieces, ...values) => String.raw(pieces, ...values.map(encodeURIComponent));

export function get(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return call(given.length ? `${route}?${new URLSearchParams(given)}` : route, {});
}

export function post(route, body = {}, headers = {}) {
  const token = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  return call(route, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...token, ...headers },
    body: JSON.stringify(body),
  });
}

export async function getAll(route) {
  const items = [];
  let cursor;
  do {
    const page = await get(route, { limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}

async function call(route, options) {
  const response = await fetch(route, options).catch(() => {
    throw new Error("the console's server does not answer; start it again");
  });
  const body = parseExactly(await response.text());
  if (!response.ok) throw new Error(body.error);
  return body;
}
