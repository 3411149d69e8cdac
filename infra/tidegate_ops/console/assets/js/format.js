// Spells numbers, sizes and times. Times are shown in the project's zone.

import { h } from "./dom.js";

let clock;

export function setZone(zone) {
  clock = new Intl.DateTimeFormat("sv-SE", {
    timeZone: zone.replace(/^UTC(?=[+-])/, ""),
    dateStyle: "short",
    timeStyle: "medium",
  });
}

/** `2026-11-01 05:00:00`: the Swedish format is the ISO one, with a space. */
export const localTime = (iso) => clock.format(new Date(iso));

export const shortTime = (iso) => localTime(iso).replace(/:00$/, "");

export const time = (iso) => (iso ? h("time", { datetime: iso, title: iso }, localTime(iso)) : "–");

/** One of Tidegate's own messages, with its UTC times shown like the rest of the page. */
export const message = (text) =>
  sentence(text)
    .split(/(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)/)
    .map((piece, index) => (index % 2 ? time(piece) : piece));

export const count = (amount) => amount.toLocaleString("en-US");

export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const words = (name) => name.replaceAll("_", " ");

/** A first word such as jobs.py or max_active is a name, and keeps its case. */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB"][power]}`;
}

/** How long something with `started` and `ended` took, or has taken until `now`. */
export function duration({ started, ended }, now) {
  if (!started) return "";
  const seconds = Math.max(0, (Date.parse(ended ?? now) - Date.parse(started)) / 1000);
  if (seconds < 60) return seconds ? `${seconds}s` : "<1s";
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor((seconds % 3600) / 60)}m`;
}
