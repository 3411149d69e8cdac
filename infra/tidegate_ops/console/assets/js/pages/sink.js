// A sink: its periods, their revisions, and its objects.

import { get, path } from "../api.js";
import { h, region } from "../dom.js";
import { message, shortTime, size, time } from "../format.js";
import {
  actions,
  amount,
  badge,
  button,
  empty,
  figures,
  muted,
  pager,
  section,
  table,
} from "../widgets.js";

const PAGE_SIZE = 10;

export function sinkPage(page, name) {
  const route = path`/api/sinks/${name}`;
  const [periodPages, objectPages] = [0, 1].map(() => pager(page, ["Newer", "Older"]));
  let chosen = null;
  const choose = async (period) => {
    chosen = period;
    objectPages.reset();
    await page.refresh();
    objects.scrollIntoView({ block: "nearest" });
  };
  const heading = page.heading(() => [muted("Sink"), h("h1", {}, name)]);
  const summary = region("div", {}, drawSummary);
  const open = region("div", {}, drawOpenPeriods);
  const periods = region("div", {}, ({ items, next }, onChoice) =>
    section("Sealed periods", null, drawPeriods(items, onChoice), periodPages.controls(next)),
  );
  const objects = region("div", {}, ({ items, next }, period) =>
    section(
      period ? `Objects of ${shortTime(period.start)}` : "Objects",
      period && actions(button("Show all", () => choose(null))),
      drawObjects(items),
      objectPages.controls(next),
    ),
  );
  page.root.append(
    heading,
    h("div", { class: "scroll sections" }, summary, open, periods, objects),
  );
  page.keepLoading(async () => {
    const list = (what, pages, more) =>
      get(`${route}/${what}`, { limit: PAGE_SIZE, cursor: pages.cursor(), ...more });
    const [sink, sealed, published] = await Promise.all([
      get(route),
      list("periods", periodPages),
      list("objects", objectPages, { period: chosen?.id }),
    ]);
    heading.show();
    summary.show(sink);
    open.show(sink.open_periods);
    periods.hidden = !sink.period;
    periods.show(sealed, sink.table ? null : choose);
    objects.hidden = Boolean(sink.table);
    objects.show(published, chosen);
  });
}

const drawSummary = (sink) =>
  figures([
    [sink.table ? "Table" : "Path", h("code", {}, sink.table ?? sink.path)],
    ["Period", sink.period ?? "none"],
    ["Records", amount(sink.records)],
    sink.period && ["Sealed until", time(sink.sealed_until)],
  ]);

function drawOpenPeriods(periods) {
  const columns = [
    ["Period", (period) => time(period.start)],
    ["Why it is not sealed", (period) => message(period.why.join("; "))],
  ];
  return periods.length > 0 && section("Open periods", null, table(columns, periods));
}

function drawPeriods(periods, choose) {
  const objects = (period) =>
    choose &&
    period.objects > 0 &&
    h(
      "button",
      { class: "quiet", "data-key": period.id, onclick: () => choose(period) },
      "List objects",
    );
  const columns = [
    ["Period", (period) => time(period.start)],
    [
      "Revision",
      ({ revision }) =>
        revision > 1 ? badge("notice", `${revision}, with late records`) : revision,
    ],
    ["Records", (period) => amount(period.records), "number"],
    ["Objects", (period) => amount(period.objects), "number"],
    ["Sealed", (period) => time(period.sealed)],
    ["", objects, "number"],
  ];
  return periods.length ? table(columns, periods) : empty("No period has sealed yet.");
}

function drawObjects(objects) {
  const columns = [
    ["Key", (object) => h("code", { title: object.location }, object.key)],
    ["Records", (object) => amount(object.records), "number"],
    ["Size", (object) => size(object.bytes), "number"],
    ["Revision", (object) => object.revision ?? muted("unsealed"), "number"],
  ];
  return objects.length ? table(columns, objects) : empty("Nothing has been published yet.");
}
