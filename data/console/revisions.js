// The policy's revisions: what each one widens and narrows, and its text beside the one before.

import { get } from "./api.js";
import { diff } from "./diff.js";
import { el, fill } from "./dom.js";
import {
  ago, badge, closer, counted, dialog, empty, heading, link, pagedRegion, sentence, toast,
} from "./parts.js";

const EFFECTS_SHOWN = 6;
const LINE_CLASSES = { "+": "added", "-": "removed", " ": "kept" };

function listing(title, before, after) {
  const lines = diff(before, after);
  const pre = el("pre.diff", { tabindex: 0 });
  const draw = (whole) => {
    pre.replaceChildren();
    lines.forEach(({ mark, text, far }, at) => {
      if (whole || !far) {
        pre.append(el(`div.${LINE_CLASSES[mark]}`, { "data-mark": mark }, text.replaceAll("\t", "    ")));
      } else if (!lines[at - 1]?.far) {
        pre.append(el("button.link", { onclick: () => draw(true) }, "Show unchanged lines"));
      }
    });
  };
  draw(false);
  return [el("h3", title), pre];
}

async function showText(number) {
  const [now, before] = await Promise.all([
    get(`/v1/revisions/${number}`), number > 1 ? get(`/v1/revisions/${number - 1}`) : {},
  ]);
  dialog(`Revision ${number}`,
    listing("Policy", before.document, now.document),
    (now.boundary || before.boundary) && listing("Boundary", before.boundary, now.boundary),
    el("footer", closer("Close"))).classList.add("wide");
}

function effects(kind, texts) {
  const item = (text) => el("li", sentence(text));
  const list = el(`ul.${kind}`, texts.slice(0, EFFECTS_SHOWN).map(item),
    texts.length > EFFECTS_SHOWN && el("li.rest",
      el("button.link", { onclick: () => fill(list, texts.map(item)) },
        `Show ${counted(texts.length - EFFECTS_SHOWN, "other")}`)));
  return texts.length > 0 && el("div.effects", el(`h3.${kind}`, sentence(kind)), list);
}

function entry({ revision, published, author, note, widens, narrows }, newest) {
  const onclick = () => showText(revision).catch((failure) => toast(sentence(failure.message)));
  return el("article.revision", el("span.number", { "aria-hidden": "true" }, revision),
    el("div.card",
      el("header",
        el("div",
          el("h2", `Revision ${revision}`, newest && badge("good", "In force")),
          el("p.muted", el("bdi", author), " · ", ago(published), note && [" · ", el("bdi", note)])),
        el("button", { onclick }, "Changes")),
      effects("widens", widens),
      effects("narrows", narrows),
      widens.length === 0 && el("p.muted.effects", "It widens nothing.")));
}

export function revisionsPage({ at }) {
  const start = /^\d{1,9}$/.test(at) ? Number(at) + 1 : undefined;
  let newest;
  const load = async (before = start) => {
    const { revisions } = await get("/v1/revisions", { before });
    const last = revisions.at(-1)?.revision;
    return { items: revisions, next: last > 1 ? last : null };
  };
  const list = pagedRegion("div.revisions", load, (items) => (items.length > 0
    ? items.map((item) => entry(item, item.revision === newest))
    : el("div.card", empty("history", "No policy yet", "An admin publishes the first with ",
      el("code", "ringfort team publish FILE")))));
  return {
    refresh(summary) {
      newest = summary.revision;
      return list.refresh();
    },
    node: [
      heading("Revisions", "Each signed policy, and what it allows that the one before did not.",
        start && el("a.button", { href: link("revisions") }, "Back to the newest")),
      list.node,
    ],
  };
}
