// The console's frame: signing in, choosing the page, keeping it fresh, and the keyboard.
// A page is a function from the address's values to {node, refresh(summary), keys}.

import { get, hasSession, signIn, signOut } from "./api.js";
import { el, fill, icon } from "./dom.js";
import { machinesPage } from "./machines.js";
import { agoWords, closer, dialog, link, number, sentence, toast } from "./parts.js";
import { refusalsPage } from "./refusals.js";
import { requestsPage } from "./requests.js";
import { revisionsPage } from "./revisions.js";

const REFRESH_MS = 3000;
const HIDDEN_REFRESH_MS = 30000; // only for the count in the title
const FILL_MS = 500;
const THEME = "ringfort-theme";

const PAGES = [
  { name: "requests", title: "Requests", icon: "inbox", open: requestsPage, count: "waiting" },
  { name: "refusals", title: "Refusals", icon: "chart", open: refusalsPage },
  { name: "machines", title: "Machines", icon: "machine", open: machinesPage, count: "drifting" },
  { name: "revisions", title: "Revisions", icon: "history", open: revisionsPage },
];

const KEYS = [
  ["1 to 4", "Go to a page"], ["j, k", "Next or previous request"], ["a", "Approve it"],
  ["d", "Deny it"], ["/", "Filter"], ["r", "Refresh now"], ["Esc", "Close a dialog"],
];

const byId = (id) => document.getElementById(id);
let current = null; // null while signed out
let timer;

function showSummary(summary) {
  fill(byId("policy"), summary.revision ? `Revision ${summary.revision}` : "No policy yet");
  for (const { name, count } of PAGES.filter((page) => page.count)) {
    fill(byId(`count-${name}`), summary[count] ? number(summary[count]) : null);
  }
  document.title = `${summary.waiting ? `(${summary.waiting}) ` : ""}${current.title} · ringfort`;
}

async function refresh() {
  const page = current;
  clearTimeout(timer);
  if (!page) return;
  let trouble = null;
  try {
    const summary = await get("/v1/fleet");
    if (page !== current) return;
    showSummary(summary);
    if (!document.hidden) await page.refresh(summary);
  } catch (failure) {
    trouble = `${sentence(failure.message)}. Trying again.`;
  }
  if (page !== current) return;
  fill(byId("offline"), trouble).hidden = !trouble;
  for (const node of document.querySelectorAll("time.ago")) {
    const words = agoWords(node.dateTime);
    if (node.textContent !== words) fill(node, words);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
}

async function route() {
  const [, name, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  const page = PAGES.find((known) => known.name === name) ?? PAGES[0];
  const stays = page.title === current?.title;
  const opened = { title: page.title, ...page.open(Object.fromEntries(new URLSearchParams(query))) };
  current = opened;
  document.querySelector("dialog")?.close();
  for (const entry of byId("nav").children) {
    entry.ariaCurrent = entry.hash === link(page.name) ? "page" : null;
  }
  // Within a page, the old view stays until the new one is filled, so that a filter does not flash.
  const filled = refresh();
  if (stays) await Promise.race([filled, new Promise((done) => { setTimeout(done, FILL_MS); })]);
  if (opened !== current) return;
  const focused = document.activeElement?.id;
  fill(byId("page"), opened.node);
  if (focused) byId(focused)?.focus({ preventScroll: true });
  if (!stays) scrollTo(0, 0);
}

function showGate(message) {
  current = null;
  document.querySelector("dialog")?.close();
  document.title = "Sign in · ringfort";
  fill(byId("page"));
  fill(byId("sign-in-error"), message);
  byId("app").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
}

async function enter() {
  const who = await get("/v1/whoami");
  fill(byId("who"), el("strong", who.name), el("span.muted", sentence(who.role)));
  byId("gate").hidden = true;
  byId("app").hidden = false;
  route();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme === system ? "" : theme;
  localStorage.setItem(THEME, document.documentElement.dataset.theme);
}

function showKeys() {
  dialog("Keys",
    el("dl.facts", KEYS.map(([key, text]) => [el("dt", el("kbd", key)), el("dd", text)])),
    el("footer", closer("Close")));
}

function onKey(event) {
  if (!current || event.ctrlKey || event.metaKey || event.altKey ||
      event.target.closest("input, select, textarea") || document.querySelector("dialog")) return;
  const page = PAGES[Number(event.key) - 1];
  const action = page ? () => { location.hash = link(page.name); } : {
    "?": showKeys,
    "/": () => document.querySelector("input[type=search]")?.focus(),
    r: refresh,
    ...current.keys,
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

const tool = (name, label, onclick) =>
  el("button.quiet", { title: label, "aria-label": label, id: `tool-${name}`, onclick }, icon(name));

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
fill(byId("nav"), PAGES.map((page) =>
  el("a", { href: link(page.name) }, icon(page.icon), el("span", page.title),
    el("span.count", { id: `count-${page.name}`, title: page.count }))));
fill(byId("tools"),
  tool("theme", "Light or dark", switchTheme),
  tool("keys", "Keys", showKeys),
  tool("leave", "Sign out", () =>
    signOut().then(() => showGate(), (failure) => toast(sentence(failure.message)))));

byId("sign-in").addEventListener("submit", (event) => {
  const token = byId("token").value.trim();
  event.preventDefault();
  byId("token").value = "";
  signIn(token).then(enter).catch((failure) => showGate(`${sentence(failure.message)}.`));
});
addEventListener("sessionended", () => showGate("Your session has ended. Sign in again."));
addEventListener("hashchange", () => current && route());
addEventListener("changed", refresh);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refresh);

if (hasSession()) {
  enter().catch((failure) => hasSession() && showGate(`${sentence(failure.message)}.`));
} else {
  showGate();
}
