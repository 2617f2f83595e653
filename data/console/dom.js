// Builds the page's elements. Sandboxes and machines chose much of the text, so every string becomes
// a text node, with whatever would hide or reorder its neighbours spelled out. Nothing parses HTML.

const UNSEEN = /([\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const SVG = "http://www.w3.org/2000/svg";

const ICONS = {
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  machine: "M5 6h14v10H5zM2.5 19h19",
  history: "M4 12a8 8 0 1 0 2.6-5.9L4 8.5M4 4v4.5h4.5M12 8v4.5l3 1.5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  warning: "M12 4l9 16H3zM12 10v4.5M12 17.2v.1",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 4v16M12 9l4-3.5M12 14l7-6M12 19l8-7",
  keys: "M3 7h18v11H3zM7 11h.1M10.3 11h.1M13.6 11h.1M17 11h.1M8 14.5h8",
  leave: "M10 5H5v14h5M10 12h10M16.5 8.5L20 12l-3.5 3.5",
  search: "M11 5a6 6 0 1 0 0 12 6 6 0 0 0 0-12zM15.5 15.5L20 20",
};

const spell = (character) => `\\u{${character.codePointAt(0).toString(16).padStart(4, "0")}}`;

export function plain(text) {
  return String(text).split(UNSEEN).map((piece, at) => (at % 2 ? spell(piece) : piece)).join("");
}

function nodesOf(child) {
  if (child instanceof Node) return [child];
  if (child === null || child === undefined || child === false) return [];
  return String(child).split(UNSEEN).map((piece, at) =>
    (at % 2 ? el("span.unseen", spell(piece)) : document.createTextNode(piece)));
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).flatMap(nodesOf));
  return node;
}

function build(node, classes, children) {
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== null && value !== undefined && value !== false) {
      node.setAttribute(name, value === true ? "" : plain(value));
    }
  }
  return fill(node, children);
}

// el("a.button", {href, onclick}, "text", child, [more])
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, children);
}

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

// Whether replacing it would pull something from under the pointer, the focus or a selection.
export function isInUse(node) {
  const selection = getSelection();
  return node.matches(":hover") || node.querySelector(":focus-visible") !== null ||
    (!selection.isCollapsed && node.contains(selection.anchorNode));
}
