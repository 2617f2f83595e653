// Requests that wait, and those that were answered. What a request would grant is shown from the
// rule as the server parsed it; the machine's own account of the call is never used for that.

import { get, post } from "./api.js";
import { el, fill, icon } from "./dom.js";
import {
  ago, badge, closer, counted, dialog, empty, heading, link, pagedRegion, region, sentence, table,
  tabs, toast,
} from "./parts.js";

const REASON_MAX = 500;

const target = (request) => el("span.target",
  el("code", request.host.includes(":") ? `[${request.host}]` : request.host),
  request.port !== 443 && el("code.muted", `:${request.port}`));

const grants = (request) => el("ul.grants", request.grants.map(({ what, where, operation }) =>
  el("li", el("span.method", what), el("code", where),
    where === "/**" && el("span.muted", "any path"),
    operation && el("code.operation", operation))),
  request.programs?.map((path, at) =>
    el("li", el("span.muted", at > 0 ? "or for" : "Only for"), el("code", path))));

const warnings = (request) =>
  request.warnings.map((text) => el("p.warning", icon("warning"), el("span", `${sentence(text)}.`)));

function askedBy({ askers, machine_count: machines, count, first_seen: since }) {
  const names = [...new Set(askers.map((asker) => asker.machine_name))].slice(0, 3);
  const { sandbox, program } = askers[0];
  return [
    el("span", ago(since)),
    count > 0 && el("span", `tried ${counted(count, "time")}`),
    el("span", names.map((name, at) => [at > 0 && ", ", el("bdi", name)]),
      machines > names.length && ` and ${counted(machines - names.length, "other")}`),
    machines === 1 && sandbox && el("span", "sandbox ", el("bdi", sandbox)),
    program && el("span", "called by ", el("code", program)),
  ];
}

// Resolves to the server's answer, or to null if the person thought better of it.
function confirm(request, verb) {
  const approving = verb === "approve";
  const reason = el("input", { id: "reason", autofocus: true, maxlength: REASON_MAX,
                               autocomplete: "off", placeholder: "Use the internal mirror" });
  const failure = el("p.failure", { role: "alert" });
  const submit = el(approving ? "button.primary" : "button.danger",
    approving ? "Approve and publish" : "Deny");
  let answer = null;
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      answer = await post(`/v1/requests/${request.id}/${verb}`,
        approving ? { warnings: request.warnings } : { reason: reason.value });
      toast(approving ? `Approved, in revision ${answer.revision}` : "Denied");
      node.close();
    } catch (cause) {
      fill(failure, `${sentence(cause.message)}.`);
      submit.disabled = false;
    }
  }
  const node = dialog(approving ? "Allow this for the whole team?" : "Deny this request?",
    el("form", { onsubmit },
      el("div.subject", target(request), grants(request),
        !request.programs && el("span.muted", "For any program")),
      approving ? [
        warnings(request),
        el("p.muted", "A new signed revision adds this rule to ",
          el("code", request.side ? "commands.hosts" : "hosts"), ", and every machine takes it:"),
        el("pre", request.rule),
      ] : [el("label", { for: "reason" }, "Reason, which the agent will read (optional)"), reason],
      failure,
      el("footer", closer("Cancel"), submit)));
  return new Promise((resolve) => node.addEventListener("close", () => resolve(answer)));
}

function makeCard(request) {
  const asked = el("p.asked.muted");
  const actions = el("div.actions",
    el("button.deny", { onclick: () => decide("deny") }, "Deny"),
    el("button.approve.primary", { onclick: () => decide("approve") }, "Approve"));
  const node = el("article.request.card", { tabindex: -1, "aria-label": request.words },
    el("div.body", el("h2", target(request)), grants(request), warnings(request), asked), actions);
  let said;
  function settle(tone, text) {
    node.classList.add("settled");
    if (actions.contains(document.activeElement)) node.focus({ preventScroll: true });
    fill(actions, badge(tone, text));
  }
  async function decide(verb) {
    const answer = await confirm(request, verb);
    if (!answer) return;
    settle(...(verb === "deny" ? ["bad", "Denied"] : ["good", `Approved, revision ${answer.revision}`]));
    dispatchEvent(new Event("changed"));
  }
  function update(latest) {
    const text = JSON.stringify([latest.askers, latest.machine_count, latest.count]);
    if (text !== said) fill(asked, askedBy(latest));
    said = text;
  }
  return { node, settle, update };
}

function nothing({ published, enrolled }) {
  if (published && enrolled) {
    return empty("check", "Nothing waits",
      "When a sandbox is refused something that a rule could allow, it shows up here.");
  }
  const step = (done, text, command) => el("li", badge(done ? "good" : "plain", done ? "Done" : "To do"),
    el("div", el("p", text), el("pre", command)));
  return el("div.empty", icon("inbox"), el("h2", "Set the team up"), el("ol.steps",
    step(enrolled, "Enrol a machine.", `ringfort team login ${location.origin} --token-file FILE`),
    step(published, "Publish a policy, from a machine with an admin's token.", "ringfort team publish FILE")));
}

// A card keeps its place and its height while the pointer is on the list: new ones go last, and one
// that has left stays behind, settled, until the pointer goes or the person clears it.
function waitingList() {
  const cards = new Map();
  const list = el("div.requests", { "aria-busy": "true" });
  const rest = region("div", (state) => (state.none ? el("div.card", nothing(state))
    : state.more > 0 && el("p.more.muted", `${counted(state.more, "more request")} will follow these.`)));
  const clear = el("button.unneeded", { onclick: () => sweep(true) }, "Tidy up");
  let more = 0;
  let fleet;

  function sweep(asked) {
    const held = list.matches(":hover") || document.querySelector("dialog");
    for (const node of list.querySelectorAll(".settled")) {
      if (asked || !(held || node.matches(":focus-visible"))) node.remove();
    }
    clear.classList.toggle("unneeded", !list.querySelector(".settled"));
    rest.show({ more, none: list.childElementCount === 0, ...fleet }, true);
  }

  async function refresh(summary) {
    const answer = await get("/v1/requests");
    fleet = { published: summary.revision > 0, enrolled: summary.machines > 0 };
    // New warnings make a new card, so that nothing changes under the reader's eyes.
    const waiting = new Map(answer.requests.map((request) =>
      [JSON.stringify([request.id, request.warnings]), request]));
    for (const [key, card] of cards) {
      if (waiting.has(key)) continue;
      cards.delete(key);
      if (!card.node.matches(".settled")) card.settle("plain", "No longer waits");
    }
    for (const [key, request] of waiting) {
      if (!cards.has(key)) list.append(cards.set(key, makeCard(request)).get(key).node);
      cards.get(key).update(request);
    }
    more = answer.more;
    list.removeAttribute("aria-busy");
    sweep(false);
  }

  const focused = () => document.activeElement.closest(".request");
  const step = (side) => () => (focused() ? focused()[side] : list.firstElementChild)?.focus();
  const press = (selector) => () => focused()?.querySelector(selector)?.click();
  return {
    node: [list, rest.node],
    clear,
    refresh,
    keys: { j: step("nextElementSibling"), k: step("previousElementSibling"),
            a: press(".approve"), d: press(".deny") },
  };
}

function answerRow(answer) {
  const approveAnyway = async () => {
    if (await confirm(answer, "approve")) location.hash = link("revisions");
  };
  return [
    answer.status === "approved" ? badge("good", "Approved") : badge("bad", "Denied"),
    [target(answer), grants(answer)],
    [el("bdi", answer.author), el("small.muted", ago(answer.time))],
    answer.status === "approved"
      ? el("a", { href: link("revisions", { at: answer.revision }) }, `Revision ${answer.revision}`)
      : [answer.reason && el("p", el("q", answer.reason)),
         answer.denies && el("button.link", { onclick: approveAnyway }, "Approve after all")],
  ];
}

function answeredList() {
  const load = async (before) => {
    const { answers, next } = await get("/v1/answers", { before });
    return { items: answers, next };
  };
  return pagedRegion("section.card", load, (answers) => (answers.length > 0
    ? table("answers", ["Answer", "Rule", "By", "Outcome"], answers.map(answerRow))
    : empty("inbox", "No answers yet", "Approvals and denials are listed here.")));
}

export function requestsPage({ show }) {
  const answered = show === "answered";
  const list = answered ? answeredList() : waitingList();
  return {
    ...list,
    node: [
      heading("Requests", "What sandboxes ask to reach. An approval holds for the whole team."),
      el("div.bar", tabs("Requests", [
        ["Waiting", link("requests"), !answered],
        ["Answered", link("requests", { show: "answered" }), answered],
      ]), el("span.gap"), list.clear),
      list.node,
    ],
  };
}
