#!/usr/bin/env python3
"""Write a manual page, from ringfort's own tables and the pages under docs/.

Usage: manual.py OUTPUT DOCS-FOLDER VERSION LOWDOWN RINGFORT
"""
import json
import re
import subprocess
import sys
from pathlib import Path

TABLE = re.compile(r"^(\|.*\|)\n\|[-| ]+\|\n((?:\|.*\|\n?)+)", re.MULTILINE)
FENCE = re.compile(r"(^```.*?^```$)", re.MULTILINE | re.DOTALL)


def cells(row: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


def as_definitions(table: re.Match[str]) -> str:
    """A table of sentences does not fit a terminal."""
    heads = cells(table[1])[1:]
    entries = []
    for term, *rest in map(cells, table[2].splitlines()):
        parts = rest if len(rest) == 1 else [f"{head}: {text}." for head, text in zip(heads, rest) if text]
        entries.append(f"{term}\n: {' '.join(parts)}\n")
    return "\n".join(entries)


def adapt_prose(text: str) -> str:
    text = re.sub(r"^#(#+ )(.*)", lambda m: m[1] + (m[2].upper() if m[1] == "# " else m[2]), text,
                  flags=re.MULTILINE)
    text = re.sub(r"!\[[^]]*\]\([^)]*\)", "", text)
    text = re.sub(r"\[([^]]*)\]\(#[^)]*\)", r"\1", text)
    text = re.sub(r"\[([^]]*)\]\(([-\w]+\.md)[^)]*\)",
                  lambda m: f"*{m[2]}*" if m[1] == m[2] else f"{m[1]} (*{m[2]}*)", text)
    return TABLE.sub(as_definitions, text)


def page(path: Path, start: str = "\n") -> str:
    """What follows the title, or `start`, with each heading one level higher."""
    text = path.read_text()
    parts = FENCE.split(text[text.index(start):])
    return "".join(part if part.startswith("```") else adapt_prose(part) for part in parts)


def escape(text: str) -> str:
    return re.sub(r"([][*_<>\\~])", r"\\\1", text)


def commands(ringfort: str) -> str:
    tables = subprocess.run([ringfort, "help", "--json"], check=True, stdout=subprocess.PIPE).stdout
    parts = []
    for command in json.loads(tables):
        usages = f"ringfort {command['name']} {command['operands']}".splitlines()
        parts += [f"## {command['name']}", *(f"**{escape(usage.strip())}**" for usage in usages),
                  escape(command["summary"]) + "."]
        for option in command["options"]:
            value = f" *{escape(option['value'])}*" if option["value"] else ""
            parts.append(f"**{option['name']}**{value}\n: {escape(option['help'])}")
        parts.append(f"Example: `{command['example']}`")
    return "\n\n".join(parts)


def compose(name: str, docs: Path, ringfort: str) -> tuple[str, str]:
    """The page's summary, and its text from the description on."""
    if name == "ringfort":
        opening = (docs.parent / "README.md").read_text().split("\n\n")[1]
        return "a sandbox for coding agents", "\n\n".join([
            "# SYNOPSIS\n\n**ringfort** *COMMAND* \\[*OPTION*...\\]", "# DESCRIPTION", adapt_prose(opening),
            "# COMMANDS", commands(ringfort), page(docs / "commands.md", "## Exit codes")])
    summary, source = {"ringfort.yaml": ("the policy of a ringfort sandbox", "policy.md"),
                       "ringfort-server": ("a team's policy, log and console", "team-server.md")}[name]
    return summary, "# DESCRIPTION\n" + page(docs / source)


def main(output: Path, docs: Path, version: str, lowdown: str, ringfort: str) -> None:
    name, section = output.stem, output.suffix[1:]
    summary, body = compose(name, docs, ringfort)
    others = [f"**{other}**({number})" for other, number in [("ringfort", 1), ("ringfort.yaml", 5)]
              if other != name]
    text = (f"# NAME\n\n{name} - {summary}\n\n{body}\n\n# SEE ALSO\n\n{', '.join(others)}\n\n"
            "The pages that are named here are installed in *share/doc/ringfort/docs*.\n")
    facts = {"title": name.upper(), "section": section, "source": f"ringfort {version}", "date": version}
    roff = subprocess.run([lowdown, "-s", "-Tman", "--out-no-smarty", "--parse-no-metadata",
                           "--parse-no-autolink", "--parse-no-super",
                           *(f"-M{key}={value}" for key, value in facts.items())],
                          input=text, text=True, check=True, stdout=subprocess.PIPE).stdout
    output.write_text(roff)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
