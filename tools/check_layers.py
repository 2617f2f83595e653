#!/usr/bin/env python3
"""Check the shape of src/: its layers, that no folders form a cycle, and that no tag is defined twice."""
import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A folder may include its own headers, and those of the folders named for it. The longest name that
# fits a folder decides, and a name stands for every folder beneath it too.
BELOW_ALL = ["lib", "proto"]
WORKSPACE_CLIENT = ["workspace/client", "workspace/store"]
MAY_INCLUDE: dict[str, list[str]] = {
    "lib": [],
    "proto": ["lib"],
    "gateway": BELOW_ALL,
    "init": BELOW_ALL,
    "helpers": [*BELOW_ALL, "init"],
    "helpers/login": [*BELOW_ALL, "plan", "launch"],
    "helpers/screen": [*BELOW_ALL, "launch/terminal"],
    "driver": [*BELOW_ALL, "init"],
    "supervisor": [*BELOW_ALL, "driver"],
    "workspace": [*BELOW_ALL, "driver/ns"],
    "workspace/store": BELOW_ALL,
    "workspace/client": [*BELOW_ALL, "workspace/store"],
    "team/revision": [*BELOW_ALL, "plan/agents"],
    "team/client": BELOW_ALL,
    "plan": [*BELOW_ALL, "team/client", *WORKSPACE_CLIENT],
    "launch": BELOW_ALL,
    "broker": [*BELOW_ALL, "plan", "launch", "team/client", *WORKSPACE_CLIENT],
    "team": [*BELOW_ALL, "plan", "launch", *WORKSPACE_CLIENT],
    "tools": [*BELOW_ALL, "plan", "launch", *WORKSPACE_CLIENT],
    "cli": [*BELOW_ALL, "plan", "launch", "broker", "team", "tools", *WORKSPACE_CLIENT],
}


def within(folder: str, name: str) -> bool:
    return folder == name or folder.startswith(name + "/")


def may_include(folder: str, included: str) -> bool:
    own = max((name for name in MAY_INCLUDE if within(folder, name)), key=len)
    return any(within(included, name) for name in [own, *MAY_INCLUDE[own]])


def find_faults(root: Path) -> list[str]:
    faults = []
    needs: dict[str, set[str]] = {}
    tags: dict[str, Path] = {}
    for path in sorted(root.rglob("*.[ch]")):
        folder, text = str(path.parent.relative_to(root)), path.read_text()
        for included in set(re.findall(r'^#include "([\w/]+)/\w+\.h"', text, re.MULTILINE)) - {folder}:
            if not may_include(folder, included):
                faults.append(f"{path}: {folder}/ may not include {included}/")
            elif path.name != "main.c":  # which nothing can include
                needs.setdefault(folder, set()).add(included)
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text):
            if tags.setdefault(tag, path) != path:
                faults.append(f"{path}: the tag {tag} is defined in {tags[tag]} too")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as cycle:
        faults.append("these folders form a cycle: " + " < ".join(cycle.args[1]))
    return faults


def main(root: Path) -> int:
    faults = find_faults(root)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
