// Refusals over time, the hosts that are refused most, and the records themselves. The filters
// live in the address, so a view can be passed on.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { el, icon } from "./dom.js";
import {
  badge, clamped, clockOf, counted, dayOf, empty, heading, link, number, pagedRegion, region, select,
  table, tabs,
} from "./parts.js";

const ROWS = 50;
const TOP_HOSTS = 7;
const REST_FACTOR = 30; // a count that takes the server long is asked for less often
const REST_MS_MAX = 60000;
const RANGES = new Map([
  ["1h", { title: "1 hour", stepMs: 60e3, bars: 60 }],
  ["24h", { title: "24 hours", stepMs: 1800e3, bars: 48 }],
  ["7d", { title: "7 days", stepMs: 10800e3, bars: 56 }],
  ["30d", { title: "30 days", stepMs: 43200e3, bars: 60 }],
]);
const ACTIONS = [["", "Refused"], ["allow", "Allowed"], ["any", "Refused and allowed"]];
const KINDS = [["", "Any kind"], ...["dns", "connect", "tls", "http", "udp", "packet", "upstream",
  "gateway", "approval", "reload", "gap"].map((kind) => [kind, kind])];

const iso = (ms) => new Date(ms).toISOString();

function topHosts(hosts, to) {
  return el("ol.top", hosts.slice(0, TOP_HOSTS).map(({ host, deny }) => {
    const bar = el("i");
    bar.style.width = `${(100 * deny) / hosts[0].deny}%`;
    return el("li", el("a", { href: to({ host }), title: host }, bar, el("code", host),
      el("span", number(deny))));
  }));
}

function row(record, to) {
  const { time, host, port, method, path, operation, machine, sandbox } = record;
  return [
    el("time", { datetime: time, title: time }, clockOf(time, "medium"), el("small.muted", dayOf(time))),
    badge(record.action === "allow" ? "good" : "bad",
      `${record.action === "allow" ? "allowed" : "refused"} ${record.kind}`),
    [host && el("a", { href: to({ host }) }, el("code", host, port && port !== 443 ? `:${port}` : "")),
     method && clamped("small", el("code", `${method} ${path ?? ""}`)),
     operation && clamped("small", el("code.operation", operation))],
    [el("a", { href: to({ machine }) }, el("bdi", record.machine_name)),
     sandbox && el("small", el("a.muted", { href: to({ machine, sandbox }) }, el("bdi", sandbox)))],
    [clamped("span",
      record.reason ?? (record.count ? `${counted(record.count, "record")} lost` : null)),
     record.program && clamped("small.muted", el("code", record.program))],
  ];
}

export function refusalsPage(values) {
  const { host, machine, sandbox, kind = "", action = "" } = values;
  const range = RANGES.get(values.range) ?? RANGES.get("24h");
  const from = /^\d{1,14}$/.test(values.from) ? Number(values.from) : null;
  const to = (changes) => link("refusals", { ...values, ...changes });
  const go = (changes) => { location.hash = to(changes); };
  const since = () => (Math.floor(Date.now() / range.stepMs) + 1 - range.bars) * range.stepMs;
  const chip = (text, changes) =>
    el("a.chip", { href: to(changes), title: "Remove this filter" }, el("bdi", text), el("b", "×"));

  const overview = region("div.overview", ({ buckets, hosts }) => {
    const sum = (key) => buckets.reduce((total, bucket) => total + bucket[key], 0);
    return [
      el("section.card",
        el("h2.total", el("strong", number(sum("deny"))), ` refused in the last ${range.title}`,
          el("span.muted", `${number(sum("allow"))} allowed`)),
        chart(buckets, range.stepMs, (time) => go({ from: time }))),
      el("section.card", el("h2", "Refused most"),
        hosts.length > 0 ? topHosts(hosts, to) : el("p.muted", "No host was refused.")),
    ];
  });

  let restUntil = 0;
  async function loadSeries() {
    const began = Date.now();
    const first = since();
    if (began < restUntil) return;
    const series = await get("/v1/decisions/series", {
      since: iso(first), until: iso(first + range.bars * range.stepMs), step: range.stepMs / 1000,
      host, machine, sandbox, kind,
    });
    restUntil = began + Math.min((Date.now() - began) * REST_FACTOR, REST_MS_MAX);
    const known = new Map(series.buckets.map((bucket) => [Date.parse(bucket.time), bucket]));
    const buckets = Array.from({ length: range.bars }, (_, at) => first + at * range.stepMs)
      .map((time) => ({ allow: 0, deny: 0, ...known.get(time), time }));
    overview.show({ buckets, hosts: series.top_hosts });
  }

  const machineChip = region("span", (name) => chip(name, { machine: null }));
  async function loadRecords(before) {
    const { records, next } = await get("/v1/decisions", {
      action: action === "any" ? null : action || "deny",
      since: iso(from ?? since()), until: from && iso(from + range.stepMs),
      host, machine, sandbox, kind, before, limit: ROWS,
    });
    if (machine && !before) machineChip.show(records[0]?.machine_name ?? "One machine");
    return { items: records, next };
  }

  const filtered = host || machine || sandbox || kind || action || from;
  const records = pagedRegion("section.card", loadRecords, (items) => {
    if (items.length > 0) {
      // They come in the order of their arrival.
      return table("records", ["Time", "Decision", "Target", "Machine", "Why"],
        items.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time)).map((record) => row(record, to)));
    }
    return filtered
      ? empty("search", "Nothing matches", "A host is matched by its whole name. ",
        el("a", { href: link("refusals", { range: values.range }) }, "Remove the filters"))
      : empty("check", "Nothing was refused", `No machine reported a refusal in the last ${range.title}.`);
  });

  return {
    refresh: () => Promise.all([loadSeries(), records.refresh()]),
    node: [
      heading("Refusals", "What sandboxes tried, and were not allowed.",
        tabs("Period", [...RANGES].map(([key, known]) =>
          [known.title, to({ range: key, from: null }), known === range]))),
      overview.node,
      el("div.bar",
        el("label.search", icon("search"), el("input", {
          id: "host", type: "search", value: host, placeholder: "Host name", "aria-label": "Host",
          spellcheck: "false",
          onsearch: (event) => event.target.value || go({ host: null }),
          onchange: (event) => go({ host: event.target.value.trim().toLowerCase() }),
        })),
        select("Action", ACTIONS, action, (value) => go({ action: value })),
        select("Kind", KINDS, kind, (value) => go({ kind: value })),
        machine && machineChip.node,
        sandbox && chip(`Sandbox ${sandbox}`, { sandbox: null }),
        from && chip(`${dayOf(from)}, ${clockOf(from)} to ${clockOf(from + range.stepMs)}`,
          { from: null })),
      records.node,
    ],
  };
}
