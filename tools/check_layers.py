#!/usr/bin/env python3
"""Check that each folder of src/ includes only its own headers and those of lower layers."""
import re
import sys
from pathlib import Path

LAYERS = [
    ["base"],
    ["policy"],
    ["sandbox", "workspace", "gateway", "journal", "agents"],
    ["supervisor"],
    ["cli"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


def main(root: Path) -> int:
    faults = [
        f"{path}: {path.parent.name} may not include {included}/"
        for path in sorted(root.glob("*/*.[ch]"))
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
        if included != path.parent.name and LEVEL[included] >= LEVEL[path.parent.name]
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
