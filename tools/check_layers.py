#!/usr/bin/env python3
"""Check that each folder of src/ includes only its own headers and those of lower layers."""
import re
import sys
from pathlib import Path

LAYERS = [
    ["base"],
    ["policy"],
    ["sandbox", "workspace", "gateway", "journal", "agents"],
    ["supervisor", "inside"],
    ["exchange"],
    ["verify", "team"],
    ["managed"],
    ["cli", "login", "server", "unpack"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


def main(root: Path) -> int:
    faults = [
        f"{path}: {folder} may not include {included}/"
        for path in sorted(root.rglob("*.[ch]"))
        for folder in path.relative_to(root).parts[:1]
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
        if included != folder and LEVEL[included] >= LEVEL[folder]
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
