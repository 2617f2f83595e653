// The enrolled machines, and how they have drifted from the team's policy. All of it is what the
// machines say of themselves.

import { get } from "./api.js";
import { el, fill, icon } from "./dom.js";
import {
  ago, badge, clamped, closer, counted, dialog, empty, heading, link, number, pagedRegion, region,
  select, sentence, span, table, tabs, tile,
} from "./parts.js";

const ROWS = 100;
const DRIFT = {
  different_policy: ["bad", "Different policy"],
  old_policy: ["warn", "Old policy"],
  local_approval: ["warn", "Local approval"],
  silent: ["warn", "Silent"],
  gap: ["warn", "Records lost"],
  left: ["plain", "Left the team"],
};
const STATES = { current: "good", stale: "warn", different: "bad" };
const STATUSES = ["silent", "active", "idle", "left", "revoked"];

const driftBadge = (kind) => badge(...(DRIFT[kind] ?? ["plain", kind]));
const status = (machine) => el(`span.status.${machine.status}`, sentence(machine.status));

function showMachine(machine) {
  const facts = [
    ["Status", status(machine)],
    ["Last heard", ago(machine.last_seen)],
    ["Revision", machine.revision || "None"],
    ["ringfort", el("bdi", machine.version)],
    ["Id", el("code", machine.id)],
  ];
  dialog(machine.name,
    el("dl.facts", facts.map(([name, value]) => [el("dt.muted", name), el("dd", value)])),
    machine.sandboxes.length > 0 && table("sandboxes", ["Sandbox", "Revision", "Policy"],
      machine.sandboxes.map((run) =>
        [el("bdi", run.sandbox), run.team_revision, badge(STATES[run.state], sentence(run.state))])),
    el("footer",
      el("a.button", { href: link("refusals", { machine: machine.id }) }, "Its refusals"),
      el("a.button", { href: link("machines", { show: "drift", machine: machine.id }) }, "Its drift"),
      closer("Close")));
}

function machineRow(machine, newest) {
  const behind = newest - machine.revision;
  return [
    el("button.link", { onclick: () => showMachine(machine) }, el("bdi", machine.name)),
    status(machine),
    [machine.revision || "None", behind > 0 && el("span.muted", ` · ${behind} behind`)],
    machine.sandboxes.length || el("span.muted", "None"),
    machine.drift.length > 0 ? machine.drift.map(driftBadge) : el("span.muted", "None"),
    ago(machine.last_seen),
  ];
}

const byConcern = (a, b) => (b.drift.length > 0) - (a.drift.length > 0) ||
  STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status) ||
  a.name.localeCompare(b.name, "en", { numeric: true });

function machineList() {
  let fleet = null;
  let wanted = "";
  let limit = ROWS;
  const view = region("section.card", ({ machines, rest, newest, total }) => {
    if (total === 0) {
      return empty("machine", "No machine has enrolled", "On each, run ",
        el("code", `ringfort team login ${location.origin} --token-file FILE`));
    }
    if (machines.length === 0) return empty("search", "Nothing matches", "Try a part of a name.");
    return [
      table("machines", ["Machine", "Status", "Revision", "Sandboxes", "Drift", "Last heard"],
        machines.map((machine) => machineRow(machine, newest))),
      rest > 0 && el("div.more", el("button", { onclick: () => { limit += ROWS; show(true); } },
        `Show more (${number(rest)} left)`)),
    ];
  });
  function show(asked) {
    if (!fleet) return;
    const found = fleet.machines.filter((machine) =>
      `${machine.name} ${machine.status}`.toLowerCase().includes(wanted)).sort(byConcern);
    view.show({ machines: found.slice(0, limit), rest: found.length - limit, newest: fleet.revision,
                total: fleet.machines.length }, asked);
  }
  return {
    node: view.node,
    filters: el("label.search", icon("search"), el("input", {
      type: "search", placeholder: "Name or status", "aria-label": "Name or status",
      oninput: (event) => { wanted = event.target.value.trim().toLowerCase(); show(true); },
    })),
    async refresh() {
      fleet = await get("/v1/machines");
      show(false);
    },
  };
}

function driftRow(drift) {
  const lasted = Date.parse(drift.ended) - Date.parse(drift.began);
  return [
    driftBadge(drift.kind),
    [el("a", { href: link("machines", { show: "drift", machine: drift.machine }) },
      el("bdi", drift.machine_name)), drift.sandbox && el("small.muted", el("bdi", drift.sandbox))],
    clamped("span", sentence(drift.detail)),
    [ago(drift.began), drift.ended ? lasted > 0 && el("small.muted", `for ${span(lasted)}`)
                                   : el("small.ongoing", "still going on")],
  ];
}

function driftList(values) {
  const { machine, kind = "" } = values;
  const chip = el("a.chip", { href: link("machines", { ...values, machine: null }),
                              title: "Remove this filter" });
  const load = async (before) => {
    const { drift, next } = await get("/v1/drift", { machine, kind, before });
    fill(chip, el("bdi", drift[0]?.machine_name ?? "One machine"), el("b", "×"));
    return { items: drift, next };
  };
  const kinds = [["", "Any kind"], ...Object.entries(DRIFT).map(([key, [, text]]) => [key, text])];
  return {
    ...pagedRegion("section.card", load, (items) => (items.length > 0
      ? table("drift", ["Drift", "Machine", "What happened", "Began"], items.map(driftRow))
      : empty("check", "No drift",
        "An old or different policy, a local approval or a machine gone silent would show here."))),
    filters: [machine && chip, select("Kind", kinds, kind, (value) => {
      location.hash = link("machines", { ...values, kind: value });
    })],
  };
}

export function machinesPage(values) {
  const drifts = values.show === "drift";
  const list = drifts ? driftList(values) : machineList();
  const tiles = region("div.tiles", (fleet) => [
    tile("Enrolled", number(fleet.machines), `${number(fleet.active)} active now`),
    tile("Up to date", number(fleet.up_to_date),
      fleet.revision ? `on revision ${fleet.revision}` : "no policy yet"),
    tile("Drifting", number(fleet.drifting), "now or in the last day"),
    tile("Silent", number(fleet.silent), `of ${counted(fleet.machines, "machine")}`),
  ]);
  return {
    refresh(summary) {
      tiles.show(summary, true);
      return list.refresh();
    },
    node: [
      heading("Machines", "What each machine reports of itself, and where it has strayed."),
      tiles.node,
      el("div.bar", tabs("Machines", [
        ["Machines", link("machines"), !drifts],
        ["Drift", link("machines", { show: "drift" }), drifts],
      ]), el("span.gap"), list.filters),
      list.node,
    ],
  };
}
