// Refusals over time, as bars. It is laid out by the style sheet, so it fits any width.

import { el, fill } from "./dom.js";
import { clockOf, counted, dayOf, number } from "./parts.js";

const LINES = 4;
const LABELS = 6;
const DAY_MS = 86400000;

// The least round number that makes LINES steps reach `most`.
function stepFor(most) {
  const least = Math.max(1, most / LINES);
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => unit * factor >= least);
}

const short = (value) => value.toLocaleString("en", { notation: "compact" });

// `buckets` holds {time, allow, deny}, evenly spaced. `choose` is called with the start of one.
export function chart(buckets, stepMs, choose) {
  const most = Math.max(...buckets.map((bucket) => bucket.deny));
  const step = stepFor(most);
  const every = Math.ceil(buckets.length / LABELS);
  const label = buckets.length * stepMs > 2 * DAY_MS ? dayOf : clockOf;
  const tip = el("div.tip", { role: "status" });
  let at = -1;

  function point(index) {
    bars[at]?.classList.remove("pointed");
    at = index;
    tip.classList.toggle("shown", at >= 0);
    if (at < 0) return;
    const { time, allow, deny } = buckets[at];
    const share = (at + 0.5) / buckets.length;
    bars[at].classList.add("pointed");
    fill(tip, el("strong", counted(deny, "refusal")), el("span", `${number(allow)} allowed`),
      el("span.muted", `${dayOf(time)}, ${clockOf(time)} to ${clockOf(time + stepMs)}`));
    tip.style.left = `${share * 100}%`;
    tip.style.translate = share < 0.5 ? "14px" : "calc(-100% - 14px)";
  }

  function onkeydown(event) {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity }[event.key];
    if (event.key === "Enter" && at >= 0) choose(buckets[at].time);
    if (next === undefined) return;
    event.preventDefault();
    point(Math.max(0, Math.min(next, buckets.length - 1)));
  }

  const bars = buckets.map(({ time, deny }, index) => {
    const bar = el("i");
    bar.style.height = deny > 0 ? `max(2px, ${(100 * deny) / (step * LINES)}%)` : "0";
    return el("div.slot", { onpointerenter: () => point(index), onclick: () => choose(time) },
      bar, index % every === Math.floor(every / 2) && el("span", label(time)));
  });
  return el("div.chart",
    el("div.scale", { "aria-hidden": "true" }, Array.from({ length: LINES + 1 }, (_, line) =>
      el("div", el("span", short(step * (LINES - line)))))),
    el("div.plot", {
      tabindex: 0, role: "group", onkeydown,
      "aria-label": `Refusals over time, at most ${number(most)} a bar. Arrow keys read the bars.`,
      onfocus: () => at < 0 && point(buckets.length - 1),
      onblur: () => point(-1),
      onpointerleave: () => point(-1),
    }, bars, tip));
}
