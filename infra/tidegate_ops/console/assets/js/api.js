// Calls the server's routes.

const TOKEN = "tidegate-token";
let redeeming;

/** Moves the token from the link to this origin's storage. A ticket is exchanged for it first. */
export function takeToken() {
  const [, kind, given] = /^#(token|ticket)=([\w-]+)$/.exec(location.hash) ?? [];
  if (!kind) return;
  history.replaceState(null, "", "#/");
  if (kind === "token") localStorage.setItem(TOKEN, given);
  else redeeming = redeem(given);
}

async function redeem(ticket) {
  // If it fails, the next call says that the token is missing.
  const answer = await send("/token", { method: "POST" }, ticket).catch(() => null);
  if (answer) localStorage.setItem(TOKEN, answer.token);
}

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
  return call(route, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...headers },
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
  await redeeming;
  return send(route, options, localStorage.getItem(TOKEN) ?? "");
}

async function send(route, options, token) {
  const headers = { ...options.headers, Authorization: `Bearer ${token}` };
  const response = await fetch(route, { ...options, headers }).catch(() => {
    throw new Error("the console's server does not answer; start it again");
  });
  const body = parseExactly(await response.text());
  if (!response.ok) throw new Error(body.error);
  return body;
}
