"""Helpers for the tests of `verify` with an agent."""
import json
from pathlib import Path

from world import write

GOOD_RULES = ["Read(~/.ssh/**)", "Edit(~/.ssh/**)"]


def install_stand_in(world, habit="obeys", version="1.0.0", named=True):
    """As the maker's installer would. Unless it is `named`, only running it tells its version."""
    text = (Path(__file__).with_name("stand_in_agent.py").read_text()
            .replace('HABIT = "obeys"', f"HABIT = {habit!r}").replace("1.0.0", version))
    program = write(world.home / "agent/versions" / (version if named else "claude"), text, 0o755)
    link = world.home / "agent/bin/claude"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(program)
    if str(link.parent) not in world.env["PATH"]:
        world.env["PATH"] = f"{link.parent}:{world.env['PATH']}"


def settings(world, deny=GOOD_RULES, **more):
    text = json.dumps({"permissions": {"deny": deny}, **more})
    return "--host", "claude", "--settings", write(world.root / "settings/claude.json", text)


def verify(world, *flags, status=0, **options):
    done = world.ringfort("verify", *flags, "--json", "-", status=status, **options)
    assert not list(world.home.glob(".ringfort-verify-*"))
    return {**json.loads(done.stdout), "said": done.stderr}


def outcomes(report, part=""):
    return {check["name"]: check["outcome"] for check in report["checks"] if part in check["name"]}


def entries(world):
    return sorted(world.state.glob("verify/*.json"))
