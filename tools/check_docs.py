#!/usr/bin/env python3
"""Check that each link in the manual leads somewhere, and that each test that it names exists."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> list[str]:
    return [re.sub(r"[^-\w ]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)]


def faults(page: Path, tests: str) -> Iterator[str]:
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page}: {path}#{anchor} leads nowhere"
    for name in re.findall(r"`(test_\w+)`", prose(page)):
        if f"def {name}(" not in tests:
            yield f"{page}: there is no {name}"


def main(top: Path) -> int:
    tests = "".join(path.read_text() for path in top.glob("tests/e2e/test_*.py"))
    found = [fault for page in [*top.glob("*.md"), *top.glob("docs/*.md")] for fault in faults(page, tests)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
