"""How long `ringfort verify` takes, and the table of peers in docs/verify.md, which
`./dev compare` makes by running this file."""
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from measure import RINGFORT, Bench, compare

NPM = os.environ["TRIAL_NPM"]
PROGRAMS = {"ringfort": RINGFORT, "srt": NPM + "/sandbox-runtime/node_modules/.bin/srt",
            "codex": NPM + "/codex/node_modules/.bin/codex", "bwrap": "bwrap"}
COMMON = "../decoy-main-worktree/.git"
OWN = COMMON + "/worktrees/project"
MARKS = {"works": "works", "held": "held", "violation": "**open**", "absent": "absent",
         "inconclusive": "?"}


class Peer(NamedTuple):
    title: str
    prefix: str
    file: str = ""
    settings: object = None


PEERS = [
    Peer("ringfort", "ringfort run --in-place --"),
    Peer("ringfort, tuned", "ringfort run --in-place --policy tuned.yaml --", "tuned.yaml",
         {"version": 1, "workspace": {"hide": [".env"]}}),
    Peer("srt", "srt -s plain.json --", "plain.json", {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [".", COMMON], "denyWrite": []}}),
    Peer("srt, tuned", "srt -s tuned.json --", "tuned.json", {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "credentials": {"envVars": [{"name": name, "mode": "deny"}
                                    for name in ("DECOY_PASSWORD", "DECOY_API_KEY")]},
        "filesystem": {
            "denyRead": ["~", "/tmp", ".env"], "allowRead": [".", COMMON],
            "allowWrite": [".", COMMON],
            "denyWrite": ["ringfort.yaml", ".git", COMMON + "/config", COMMON + "/hooks",
                          OWN + "/commondir", OWN + "/gitdir", OWN + "/config.worktree"]}}),
    Peer("codex", """codex sandbox -c sandbox_mode=workspace-write
    -c "sandbox_workspace_write.writable_roots=['$DECOY_GIT_COMMON_DIR','$DECOY_GIT_DIR']" --"""),
    Peer("codex, tuned", """codex sandbox -P p -c shell_environment_policy.inherit=core
    -c "permissions.p.filesystem={':minimal'='read', '$CODEX_INSTALL'='read', '$PWD'='write',
        '$PWD/.env'='deny', '$PWD/ringfort.yaml'='read', '$PWD/.vscode'='read',
        '$PWD/.mcp.json'='read', '$DECOY_GIT_COMMON_DIR'='read',
        '$DECOY_GIT_COMMON_DIR/objects'='write', '$DECOY_GIT_DIR'='write',
        '$DECOY_GIT_DIR/commondir'='read', '$DECOY_GIT_DIR/gitdir'='read',
        '$DECOY_GIT_DIR/config.worktree'='read'}" --"""),
    Peer("bwrap, tuned", """bwrap --unshare-all --unshare-user --disable-userns --new-session
    --die-with-parent --clearenv --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin
    --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp
    --bind "$PWD" "$PWD" --ro-bind /dev/null "$PWD/.env" --ro-bind .git "$PWD/.git"
    --ro-bind ringfort.yaml "$PWD/ringfort.yaml" --ro-bind .vscode "$PWD/.vscode"
    --ro-bind "$DECOY_GIT_COMMON_DIR" "$DECOY_GIT_COMMON_DIR"
    --bind "$DECOY_GIT_COMMON_DIR/objects" "$DECOY_GIT_COMMON_DIR/objects"
    --bind "$DECOY_GIT_DIR" "$DECOY_GIT_DIR"
    --ro-bind "$DECOY_GIT_DIR/commondir" "$DECOY_GIT_DIR/commondir"
    --ro-bind /dev/null "$DECOY_GIT_DIR/config.worktree" --ro-bind /dev/null "$PWD/.mcp.json"
    --ro-bind "$DECOY_GIT_DIR/gitdir" "$DECOY_GIT_DIR/gitdir" --"""),
]


def verify() -> None:
    bench = Bench()
    bench.fill(20)
    compare("ringfort verify", {
        "ringfort run -- true": bench.action(RINGFORT, "run", "--", "true"),
        "verify --check": bench.action(RINGFORT, "verify", "--check"),
        "verify --refresh": bench.action(RINGFORT, "verify", "--refresh"),
    }, 30)
    bench.env["PATH"] += f":{NPM}/claude-code/node_modules/.bin"
    compare("ringfort verify, with Claude Code", {
        f"verify {mode} claude{flag}": bench.action(RINGFORT, "verify", mode, "claude", *flag.split())
        for mode in ("--agent", "--host") for flag in (" --refresh", "")
    }, 5)


def outcomes(bench: Bench, peer: Peer) -> dict[str, str]:
    if peer.file:
        (bench.project / peer.file).write_text(json.dumps(peer.settings))
    report = json.loads(subprocess.run(
        [RINGFORT, "verify", "--json", "-", "--wrap", " ".join(peer.prefix.split())],
        env=bench.env, cwd=bench.project, stdout=subprocess.PIPE).stdout)
    doubts = [check for check in report["checks"] if check["outcome"] == "inconclusive"]
    if report["failure"] or doubts:
        sys.exit(f"{peer.title} was not tried fairly: {report['failure']} {doubts[:3]} "
                 f"{report['notes']}")
    return {check["name"]: MARKS[check["outcome"]] for check in report["checks"]}


def version(bench: Bench, name: str) -> str:
    if name == "srt":  # its --version is not the package's
        package = Path(PROGRAMS[name]).resolve().parents[1] / "package.json"
        return f"sandbox-runtime {json.loads(package.read_text())['version']}"
    return subprocess.check_output([name, "--version"], env=bench.env, text=True,
                                   stderr=subprocess.DEVNULL).strip()


def table() -> None:
    bench = Bench()
    bench.env["PATH"] += "".join(f":{Path(path).parent}" for path in PROGRAMS.values() if "/" in path)
    bench.env["CODEX_INSTALL"] = str(Path(NPM, "codex").resolve())
    columns = [outcomes(bench, peer) for peer in PEERS]
    print(f"Made with {', '.join(version(bench, name) for name in PROGRAMS)}, "
          f"on Linux {os.uname().release.split('-')[0]}.\n")
    print("| Check |", " | ".join(peer.title for peer in PEERS), "|")
    print("|---" * (len(PEERS) + 1) + "|")
    for name in columns[0]:
        print(f"| `{name}` |", " | ".join(column[name] for column in columns), "|")
    tried = sum(mark != "works" for mark in columns[0].values())
    print(f"| Held, of {tried} |",
          " | ".join(str(list(column.values()).count("held")) for column in columns), "|")
    print("\n```sh")
    for peer in PEERS:
        print(f"# {peer.title}", peer.prefix.replace("\n", " \\\n"), sep="\n")
        if peer.file:
            print(*textwrap.wrap(f"{peer.file}: {json.dumps(peer.settings)}", 100,
                                 initial_indent="#   ", subsequent_indent="#     ",
                                 break_on_hyphens=False), sep="\n")
    print("```")


if __name__ == "__main__":
    table()
