#!/usr/bin/env python3
"""Check which of our sources each executable of a build links, by the linker's maps, and count their lines.

usage: check_links.py BUILD-FOLDER [EXECUTABLE]     with a name, it lists that executable's sources
"""
import json
import re
import sys
from pathlib import Path
from typing import Any

from check_layers import within

SRC = Path(__file__).resolve().parent.parent / "src"
# The folders that each executable may take code from. A name stands for every folder beneath it too.
SHARED = ["lib", "proto"]
LAUNCH = ["launch", "plan", "team/client"]
MAY_LINK = {
    "ringfort": [*SHARED, *LAUNCH, "broker/queue", "broker/setup", "cli", "tools", "team/gateway",
                 "team/revision", "workspace/client", "workspace/store"],
    "ringfort-supervisor": [*SHARED, "supervisor", "driver", "init"],
    "ringfort-workspace": [*SHARED, "workspace", "driver/ns", "init"],
    "ringfort-broker": [*SHARED, "broker", "plan", "team/client", "workspace/store"],
    "ringfort-gateway": [*SHARED, "gateway"],
    "ringfort-probe": [*SHARED, "tools/verify/probe"],
    "ringfort-unpack": [*SHARED, "helpers/unpack"],
    "ringfort-screen": [*SHARED, "helpers/screen", "launch/terminal", "launch/paste"],
    "ringfort-launch": [*SHARED, "helpers/launch"],
    "ringfort-mcp": [*SHARED, "helpers/mcp"],
    "ringfort-acp": [*SHARED, "helpers/acp"],
    "ringfort-exec": [*SHARED, "init", "helpers/exec"],
    "ringfort-login": [*SHARED, *LAUNCH, "helpers/login"],
    "ringfort-team": [*SHARED, "team/sync", "team/client", "team/revision"],
    "ringfort-server": [*SHARED, "team/server", "team/revision", "plan/agents", "plan/managers"],
}
# These are given a policy that is already read and checked.
WITHOUT_POLICY_READER = ["ringfort-supervisor", "ringfort-workspace"]
MAX_LINES = {"ringfort-supervisor": 20_000}


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def linked_sources(build: Path) -> dict[str, list[Path]]:
    """The files of src/ in each installed executable. A map names only the objects that were taken."""
    by_object = {Path(entry["output"]).name: (build / entry["file"]).resolve()
                 for entry in read_json(build / "compile_commands.json")}
    found = {}
    for target in read_json(build / "meson-info/intro-targets.json"):
        if target["type"] == "executable" and target["installed"]:
            objects = set(re.findall(r"[\w.-]+\.c\.o\b", (build / f"{target['name']}.map").read_text()))
            found[target["name"]] = sorted(by_object[name].relative_to(SRC) for name in objects
                                           if by_object[name].is_relative_to(SRC))
    return found


def count_lines(sources: list[Path]) -> int:
    return sum((SRC / source).read_bytes().count(b"\n") for source in sources)


def find_faults(name: str, sources: list[Path]) -> list[str]:
    if name not in MAY_LINK:
        return [f"{name} is not in the table of tools/check_links.py"]
    if not any(source.name == "main.c" for source in sources):
        return [f"{name}: its map names no main.c, so it was not understood"]
    faults = [f"{name} may not link src/{source}" for source in sources
              if not any(within(str(source.parent), folder) for folder in MAY_LINK[name])]
    if name in WITHOUT_POLICY_READER:
        faults += [f"{name} may not link src/{source}" for source in sources
                   if str(source).startswith("lib/policy/parse") or within(str(source.parent), "lib/prove")]
    if name in MAX_LINES and count_lines(sources) > MAX_LINES[name]:
        faults.append(f"{name} links {count_lines(sources):,} lines; its limit is {MAX_LINES[name]:,}")
    return faults


def main(build: str, shown: str = "") -> int:
    faults = []
    for name, sources in linked_sources(Path(build)).items():
        print(f"{count_lines(sources):7,} lines in {len(sources):3} files: {name}")
        if name == shown:
            print(*(f"{count_lines([source]):15,} src/{source}" for source in sources), sep="\n")
        faults += find_faults(name, sources)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
