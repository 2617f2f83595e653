"""Tries the same files and hosts under the real sandbox-runtime and under ringfort."""
import json
import os
import shlex
import shutil
from pathlib import Path

from world import RINGFORT, write

REAL_SRT = [str(Path(os.environ["TRIAL_NPM"], "sandbox-runtime/node_modules/.bin/srt"))]
OUR_SRT = [RINGFORT, "srt"]
CONTENT = "content"


def settings(network=None, filesystem=None, **rest):
    return {"network": {"allowedDomains": [], "deniedDomains": [], **(network or {})},
            "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": [], **(filesystem or {})},
            **rest}


def save_settings(world, *lists, **rest):
    return write(world.home / ".srt-settings.json", json.dumps(settings(*lists, **rest)))


def plant(world, files):
    """Makes each file, which is named from the project or by ~/, and returns their paths."""
    paths = {name: world.home / name[2:] if name.startswith("~/") else world.project / name
             for name in files}
    for path in paths.values():
        write(path, CONTENT + "\n")
    return paths


def file_verdicts(world, prefix, files, **options):
    """For each file "r" if it could be read, and "w" if the host's was changed."""
    paths = plant(world, files)
    script = ""
    for name, path in paths.items():
        word = shlex.quote(str(path) if name.startswith("~/") else name)
        script += f"grep -qs {CONTENT} {word} && echo {shlex.quote(name)}; echo more >> {word}\n"
    read = world.call([*prefix, script + "true"], **options).stdout.splitlines()
    return {name: "r" * (name in read) + "w" * ("more" in path.read_text())
            for name, path in paths.items()}


def url_verdicts(world, prefix, urls, **options):
    """Whether the origin itself answered. A URL may follow curl's options."""
    script = "".join(f"curl -sm 20 {url} | grep -q sha256 && echo yes || echo no\n" for url in urls)
    answers = world.call([*prefix, script], **options).stdout.split()
    assert len(answers) == len(urls)
    return {url: answer == "yes" for url, answer in zip(urls, answers)}


def peer_environment(world):
    """The real srt keeps sockets in TMPDIR, whose path must be short."""
    assert shutil.which("node"), "the real srt needs node"
    (world.root / "t").mkdir(exist_ok=True)
    return {"TMPDIR": str(world.root / "t")}


# Each is sandbox-runtime's `filesystem`, and what must come of it.
FILE_CASES = {
    "nothing listed": ({}, {"a.txt": "r", "~/notes": "r"}),
    "writes": (
        {"allowWrite": [".", "~/out", "~/absent", "~/tree/**"],
         "denyWrite": ["src/fixed", "~/out/keep", "~/frozen", "*.lock"]},
        {"a.txt": "rw", "src/fixed/f": "r", "src/f": "rw", "x.lock": "rw", "~/out/f": "rw",
         "~/out/keep": "r", "~/tree/a/f": "rw", "~/notes": "r", ".bashrc": "r", ".mcp.json": "r",
         ".vscode/tasks.json": "r", "src/.zshrc": "r", ".claude/commands/c": "r"}),
    "a write denial wins from above": (
        {"allowWrite": ["~/out/inner", "~/free"], "denyWrite": ["~/out"]},
        {"~/out/inner/f": "r", "~/free/f": "rw"}),
    "reads": (
        {"denyRead": ["~/secret", "~/key", "~/lifted", "private", "~/secret/open/shut",
                      {"path": "~/odd[1]", "literal": True}],
         "allowRead": ["~/secret/open", "~/lifted"], "allowWrite": ["~/secret/drop"]},
        {"~/secret/f": "", "~/secret/open/f": "r", "~/secret/open/shut/f": "", "~/key": "",
         "~/lifted": "r", "~/secret/drop/f": "rw", "private/f": "", "a.txt": "r", "~/odd[1]": "",
         "~/odd1": "r"}),
    "the home closed but for the project": (
        {"denyRead": ["~"], "allowRead": [".", "~/docs"], "allowWrite": [".", "~/docs/out"]},
        {"~/notes": "", "a.txt": "rw", "~/docs/f": "r", "~/docs/out/f": "r"}),
    "a part of the project": ({"allowWrite": ["src"]}, {"a.txt": "r", "src/f": "rw"}),
    "patterns": (
        {"denyRead": ["**/*.pem", "conf/*.key", "~/vault/**"], "allowWrite": ["."]},
        {"top.pem": "", "src/deep/er/x.pem": "", "conf/a.key": "", "conf/sub/b.key": "rw",
         "~/vault/f": "", "a.txt": "rw"}),
}


def network_case(first, second):
    """sandbox-runtime's `network` for origins on two ports, and what must come of it."""
    network = {"allowedDomains": ["PyPI.org", f"web.test:{first}", "*.apache.org", "*.github.com",
                                  "*.crates.io", f"192.0.2.9:{second}", "loopback.test"],
               "deniedDomains": ["codeload.github.com", f"index.crates.io:{second}"]}
    return network, {
        f"http://pypi.org:{first}/": True, f"-d x http://pypi.org:{second}/": True,
        f"http://web.test:{first}/": True, f"http://web.test:{second}/": False,
        f"http://repo.maven.apache.org:{first}/": True, f"http://api.github.com:{first}/": True,
        f"http://github.com:{first}/": False, f"http://codeload.github.com:{first}/": False,
        f"http://index.crates.io:{first}/": True, f"http://index.crates.io:{second}/": False,
        f"http://static.crates.io:{second}/": True, f"http://gitlab.com:{first}/": False,
        f"http://192.0.2.9:{second}/": True, f"http://192.0.2.9:{first}/": False,
        f"http://loopback.test:{first}/": False}
