// What the pages share: words for numbers and times, and the pieces that they are made of.

import { queryOf } from "./api.js";
import { el, fill, icon, isInUse } from "./dom.js";

const TOAST_MS = 5000;
let toastTimer;

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const link = (page, values = {}) => `#/${page}${queryOf(values)}`;

export function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const dayOf = (time) =>
  new Date(time).toLocaleDateString("en", { month: "short", day: "numeric" });
export const clockOf = (time, timeStyle = "short") =>
  new Date(time).toLocaleTimeString("en-GB", { timeStyle });

export function agoWords(time) {
  const ms = Date.now() - Date.parse(time);
  return ms < 60000 ? "just now" : `${span(ms)} ago`;
}

export const ago = (time) =>
  el("time.ago", { datetime: time, title: new Date(time).toLocaleString() }, agoWords(time));

export const badge = (tone, text) => el(`span.badge.${tone}`, text);

export const heading = (title, lead, ...more) =>
  el("header.heading", el("div", el("h1", title), el("p.muted", lead)), more);

export const empty = (name, title, ...text) =>
  el("div.empty", icon(name), el("h2", title), el("p.muted", text));

export const tile = (label, value, note) =>
  el("div.tile.card", el("span.muted", label), el("strong", value), el("small.muted", note));

// Two lines of it, and all after a click.
export const clamped = (selector, child) =>
  el(`${selector}.clamp`, { onclick: (event) => event.currentTarget.classList.remove("clamp") }, child);

// `choices` holds [label, address, whether it is the current one].
export const tabs = (label, choices) =>
  el("nav.tabs", { "aria-label": label }, choices.map(([text, href, current]) =>
    el("a", { href, "aria-current": current && "true", id: `tab-${text.replace(/\W/g, "")}` }, text)));

export function select(label, choices, value, change) {
  return el("select", { id: label.toLowerCase(), "aria-label": label,
                        onchange: (event) => change(event.target.value) },
    choices.map(([key, text]) => el("option", { value: key, selected: key === value }, text)));
}

// `rows` holds arrays of cells. On a narrow screen each cell stands under its column's name.
export function table(name, columns, rows) {
  return el(`table.${name}`,
    el("thead", el("tr", columns.map((column) => el("th", { scope: "col" }, column)))),
    el("tbody", rows.map((cells) =>
      el("tr", cells.map((cell, at) => el("td", { "data-column": columns[at] }, el("div", cell)))))));
}

export function toast(text) {
  const node = fill(document.getElementById("toast"), text);
  node.classList.add("shown");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.classList.remove("shown"), TOAST_MS);
}

export function dialog(title, ...children) {
  const node = el("dialog.card", { "aria-label": title, onclose: () => node.remove() },
    el("h2", { tabindex: -1 }, title), children);
  document.body.append(node);
  node.showModal();
  // Not the first button, which may lie so far down that the start would scroll out of sight.
  (node.querySelector("[autofocus]") ?? node.firstElementChild).focus();
  node.scrollTop = 0;
  return node;
}

export const closer = (text) =>
  el("button", { type: "button", onclick: (event) => event.target.closest("dialog").close() }, text);

// A part of a page that follows its data, but stands still while someone uses it.
export function region(selector, draw) {
  const node = el(selector, { "aria-busy": "true" });
  let shown;
  return {
    node,
    show(data, asked = false) {
      const text = JSON.stringify(data);
      const waits = text !== shown && shown !== undefined && !asked && isInUse(node);
      node.classList.toggle("behind", waits);
      if (text !== shown && !waits) {
        shown = text;
        node.removeAttribute("aria-busy");
        fill(node, draw(data));
      }
    },
  };
}

// A list, newest first, that can be read further back. It then stops following the server.
// `load(before)` resolves to {items, next}.
export function pagedRegion(selector, load, draw) {
  let extended = false;
  async function extend({ items, next }, button) {
    button.disabled = true;
    try {
      const older = await load(next);
      extended = true;
      view.show({ items: [...items, ...older.items], next: older.next }, true);
      view.node.querySelector(".more button")?.focus({ preventScroll: true });
    } catch (failure) {
      button.disabled = false;
      toast(sentence(failure.message));
    }
  }
  const view = region(selector, (data) => [
    draw(data.items),
    Boolean(data.next) && el("div.more",
      el("button", { onclick: (event) => extend(data, event.target) }, "Show older")),
  ]);
  return {
    node: view.node,
    async refresh() {
      const newest = extended ? null : await load();
      if (!extended) view.show(newest);
    },
  };
}
