// Compares two texts by lines.

const CONTEXT = 3;
const CELLS_MAX = 4e6; // past this, the lines that differ are shown as replaced outright

const linesOf = (text) => (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []);
const marked = (mark, lines) => lines.map((text) => ({ mark, text }));

// By the longest common subsequence.
function align(a, b) {
  if (a.length * b.length > CELLS_MAX) return [...marked("-", a), ...marked("+", b)];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j]
        ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) {
      lines.push({ mark: " ", text: a[i++] });
      j++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) {
      lines.push({ mark: "-", text: a[i++] });
    } else {
      lines.push({ mark: "+", text: b[j++] });
    }
  }
  return lines;
}

// Every line of both, as {mark, text}. Those that are far from any change have `far` set.
export function diff(before, after) {
  const a = linesOf(before);
  const b = linesOf(after);
  const shorter = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const lines = [
    ...marked(" ", a.slice(0, head)),
    ...align(a.slice(head, a.length - tail), b.slice(head, b.length - tail)),
    ...marked(" ", a.slice(a.length - tail)),
  ];
  return lines.map((line, at) => ({
    ...line,
    far: lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).every(({ mark }) => mark === " "),
  }));
}
