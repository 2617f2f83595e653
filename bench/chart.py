"""Keeps new results, and from all that are kept writes the chart and the tables of
docs/performance.md. Usage: chart.py DOCS-FOLDER [NEW-RESULTS]"""
import re
import sys
from html import escape
from pathlib import Path

from results import OURS, PARTS, PER_CORE, Case, Figures, Part, Results, update

WIDTH, MARGIN, ROW = 840, 20, 17
BARS_X, PEER_LENGTH, RATIO_MAX = 420, 120, 2.75
# It has a background of its own, since a page's theme need not be the system's.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.strong { font-weight: 600 }
.faint { fill: #59636e }
.page { fill: #ffffff; stroke: #d1d9e0 }
.ours { fill: #0969da }
.peer { fill: #8c959f }
line { stroke: #59636e; stroke-dasharray: 2 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .faint { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d }
  .ours { fill: #4493f8 }
  .peer { fill: #656c76 }
  line { stroke: #9198a1 }
}
"""


def measured(part: Part, results: Results) -> list[tuple[Case, Figures]]:
    return [(case, results[case.key]) for case in part.cases if case.key in results]


def ratio_words(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}"


def text(x: float, y: int, words: str, look: str = "", anchor: str = "start") -> str:
    return (f'<text x="{x:.0f}" y="{y}" class="{look}" text-anchor="{anchor}">'
            f'{escape(words.replace("`", ""))}</text>')


def bar(y: int, name: str, ratio: float) -> list[str]:
    """One that is too long to draw ends in a point."""
    length = max(1, round(PEER_LENGTH * min(ratio, RATIO_MAX)))
    end = "l8 6 l-8 6" if ratio > RATIO_MAX else "v12"
    look = "strong" if name == OURS else "faint"
    return [text(BARS_X - 8, y, name, look, "end"),
            f'<path class="{"ours" if name == OURS else "peer"}" '
            f'd="M{BARS_X} {y - 10} h{length} {end} h-{length} z"/>',
            text(WIDTH - MARGIN, y, ratio_words(ratio) + "×", look, "end")]


def chart(results: Results) -> str:
    shapes, y = [], 0
    for part in PARTS:
        if not measured(part, results):
            continue
        y += 32
        meaning = "rate, so longer is better" if part.more_is_better else "time, so shorter is better"
        shapes += [text(MARGIN, y, part.title, "title"),
                   text(BARS_X, y, f"× {part.peer}'s {meaning}", "faint"),
                   text(WIDTH - MARGIN, y, f"./dev bench {part.name}", "faint", "end")]
        top = y + 10
        for case, figures in measured(part, results):
            y += 8
            shapes.append(text(MARGIN, y + ROW, case.title))
            for name in (OURS, part.peer, *part.others):
                if name in figures:
                    y += ROW
                    shapes += bar(y, name, figures[name] / figures[part.peer])
        x = BARS_X + PEER_LENGTH
        shapes.append(f'<line x1="{x}" y1="{top}" x2="{x}" y2="{y + 7}"/>')
        y += 6
    height = y + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        "<title>ringfort beside its peers</title>", f"<style>{STYLE}</style>",
        f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        *shapes, "</svg>", ""])


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.{1 if value < 100 else 0}f}{'' if unit.startswith('/') else ' '}{unit}"


def table(part: Part, results: Results) -> str:
    cases = measured(part, results)
    per_core = any(PER_CORE in figures for _, figures in cases)
    rows = [["Case", OURS, part.peer, "Ratio", *["Per core"] * per_core, "Target", *part.others]]
    for case, figures in cases:
        rows.append([case.title, *(amount(figures[name], case.unit) for name in (OURS, part.peer)),
                     ratio_words(figures[OURS] / figures[part.peer]),
                     *([ratio_words(figures[PER_CORE])] if per_core else []),
                     f"{case.target:g}" if case.target else "",
                     *(amount(figures.get(name), case.unit) for name in part.others)])
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    return "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])


def with_tables(page: str, results: Results) -> str:
    """Each table stands below a comment that names its part, and ends at an empty line."""
    for part in PARTS:
        mark = f"<!-- written by ./dev bench {part.name} -->\n\n"
        old = re.search(re.escape(mark) + r"(\|.*\n)*", page)
        if not old:
            raise SystemExit(f"performance.md lacks the line {mark.strip()}")
        page = page.replace(old[0], mark + table(part, results))
    return page


def main(docs: Path, new: str) -> None:
    results = update(docs / "performance.json", new)
    page = docs / "performance.md"
    page.write_text(with_tables(page.read_text(), results))
    (docs / "performance.svg").write_text(chart(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).read_text() if sys.argv[2:] else "")
