"""The catalog and what is built on it, with shell scripts standing in for the agents."""
import json
import os
import re
import tomllib

import pytest
from test_agent import fake_agent
from world import DECOY, snapshot, write

KEY = "made-up-key-for-the-test"
OWN_ENTRY = """
version: 1
title: My Tool
args: ["in {project}"]
env: {QUIET: "1"}
endpoint: {host: origin.test, port: %d, allow: [POST /chat]}
key: {env: TOOL_KEY}
home: {.tool/rc: "{guide}"}
copy: [.tool/notes]
"""


@pytest.fixture(autouse=True)
def keys(world):
    world.env.update(ANTHROPIC_API_KEY=KEY, OPENAI_API_KEY=KEY, TOOL_KEY=KEY)


def entry(world, name, text):
    return write(world.home / f".config/ringfort/agents/{name}.yaml", text)


def in_home(world, script, *flags, name="claude"):
    fake_agent(world, f"cd; {script}", name)
    return world.ringfort("run", *flags, name)


def copied(world, folder=".claude", *flags):
    done = in_home(world, f"grep -r '' {folder} --exclude=ringfort.md || true", *flags)
    return dict(line.split(":", 1) for line in done.stdout.splitlines()), done.stderr


def test_own_agent_gets_its_key_on_its_requests_alone(world, origin):
    entry(world, "tool", OWN_ENTRY % origin.port)
    write(world.home / ".tool/notes", "mine\n")
    done = in_home(world, f"""echo "$1 $QUIET"; cat .tool/notes; grep -c policy.local .tool/rc >&2
        for path in chat other; do
            curl -so /dev/null -H "Authorization: Bearer $TOOL_KEY" -d x \\
                https://origin.test:{origin.port}/$path
        done""", name="tool")
    assert done.stdout == f"in {world.project} 1\nmine\n"
    assert [(seen["path"], seen["headers"]["authorization"]) for seen in origin.seen] == [
        ("/chat", f"Bearer {KEY}")]


def test_own_entry_changes_a_built_in_one_or_starts_from_it(world):
    entry(world, "claude", "{version: 1, env: {MINE: x}, args: [--mine], copy: []}")
    entry(world, "other", "{version: 1, like: claude, args: []}")
    write(world.home / ".claude/CLAUDE.md", "")
    script = 'echo "$* $MINE $DISABLE_AUTOUPDATER" .claude/*.md'
    assert in_home(world, script).stdout == "--mine x 1 .claude/*.md\n"
    assert world.ringfort("run", "other").stdout == "  1 .claude/CLAUDE.md\n"


@pytest.mark.parametrize("text, words", [
    ("title: x", "version: 1"),
    ("version: 1", 'needs "endpoint"'),
    ("{version: 1, like: clod}", "no built-in agent"),
    ("{version: 1, like: claude, arg: []}", 'tool.yaml:1:28: unknown key "arg"; did you mean "args"'),
    ("{version: 1, like: claude, copy: [../x]}", "within the home"),
    ("{version: 1, like: claude, copy: [~/x]}", "within the home"),
    ("{version: 1, like: claude, home: {a.json: nonsense}}", "JSON object"),
    ("{version: 1, like: claude, command: ./x}", "absolute path"),
    ("{version: 1, like: claude, key: {env: K, hosts: [a.test]}}", 'unknown key "hosts"'),
    ("{version: 1, like: claude, endpoint: {host: a.test, access: full}}", '"allow"'),
    ("{version: 1, like: claude, endpoint: {host: a.test, allow: [MCP /mcp a]}}", "takes no MCP line"),
])
def test_bad_entry_is_explained_and_stops_only_itself(world, text, words):
    entry(world, "tool", text)
    fake_agent(world, "echo ran", "tool")
    done = world.ringfort("run", "tool", status=125)
    assert words in done.stderr and done.stdout == ""
    listed = world.ringfort("agents", status=2)
    assert words in listed.stderr and "codex" in listed.stdout
    world.run("true")


def test_boundary_knows_each_agent_and_someone_elses_is_not_widened_by_an_entry(world):
    def check(name, boundary, status):
        world.ringfort("policy", "check", "--agent", name, "--boundary", boundary, status=status)

    names = [row["name"] for row in json.loads(world.ringfort("agents", "--json").stdout)]
    theirs = write(world.root / "theirs.yaml", json.dumps({"version": 1, "agents": names}))
    for name in names:
        check(name, theirs, 0)
    entry(world, "grok", "{version: 1, hosts: [{host: other.test}]}")
    check("grok", theirs, 1)
    check("grok", write(world.home / ".config/ringfort/boundary.yaml", theirs.read_text()), 0)


def test_linked_entry_is_never_writable(world):
    real = write(world.home / "dotfiles/tool.yaml", "{version: 1, like: claude}")
    world.run("true", "--write", real.parent)
    entry(world, "tool", "").unlink()
    (world.home / ".config/ringfort/agents/tool.yaml").symlink_to(real)
    assert "tool.yaml writable" in world.run("true", "--write", real.parent, status=125).stderr


def test_agents_shows_installed_and_tested_versions_without_running_any(world):
    package = world.home / "npm/lib/node_modules/@openai/codex"
    write(package / "package.json", '{"version": "0.1.2"}')
    (world.home / "npm/bin").mkdir()
    (world.home / "npm/bin/codex").symlink_to(
        write(package / "bin/codex.js", f"#!/bin/sh\ntouch {world.root}/ran\n", 0o755))
    (world.home / "npm/bin/claude").symlink_to(write(world.home / "versions/2.0.1", "", 0o755))
    world.env["PATH"] = str(world.home / "npm/bin")
    entry(world, "tool", OWN_ENTRY % 443)
    rows = {row["name"]: row for row in json.loads(world.ringfort("agents", "--json").stdout)}
    assert {name: row["version"] for name, row in rows.items()} == {
        "claude": "2.0.1", "codex": "0.1.2",
        **dict.fromkeys(["amp", "copilot", "gemini", "grok", "opencode", "pi", "qwen", "tool"])}
    table = world.ringfort("agents").stdout
    assert re.search(r"^grok +Grok +no +\d\S+ +XAI_API_KEY \(not set\), or --login inside$", table,
                     re.MULTILINE)
    assert re.search(r"^tool +My Tool +no +untested +TOOL_KEY$", table, re.MULTILINE)
    assert not (world.root / "ran").exists()


def test_doctor_starts_each_installed_agent_inside_walls(world):
    fake_agent(world, 'echo "9.9 as $USER with $ANTHROPIC_API_KEY"')
    fake_agent(world, "echo cannot find a module; exit 3", "codex")
    write(world.home / ".git/HEAD", "ref: refs/heads/main\n")
    said = world.ringfort("doctor", env={"ANTHROPIC_BASE_URL": "https://other.test"}).stdout
    assert re.search(r"note +claude +starts in a sandbox .9.9 as sandbox with .*placeholder.* was tested.*"
                     "ran no command", said)
    assert re.search(r"note +codex .*status 3: cannot find a module", said)
    assert "grok" not in said and not list(world.state.glob("doctor*"))


def test_files_come_through_every_kind_of_link(world):
    for name in ("CLAUDE.md", "skills/knit/SKILL.md", "one.md", "settings.json"):
        write(world.home / "dotfiles" / name, '{"model": "mine"}' if "json" in name else "mine")
    write(world.home / "dotfiles/skills/knit/run", "#!/bin/sh\necho knitted", 0o555)
    world.host("""cd; mkdir -p store/commands; ln -s store .claude; cd store
        ln -s ../dotfiles/CLAUDE.md ../dotfiles/skills ../dotfiles/settings.json .
        ln -s ~/dotfiles/one.md commands; ln -s gone agents; ln -s loop commands/loop
        ln -s .. commands/up; mkfifo commands/pipe; echo odd > commands/$'\\xff'""")
    found, _ = copied(world)
    assert set(found) == {f".claude/{name}" for name in (
        "CLAUDE.md", "skills/knit/SKILL.md", "skills/knit/run", "commands/one.md", "commands/\udcff",
        "settings.json")}
    assert in_home(world, "find .claude -type l; .claude/skills/knit/run").stdout == "knitted\n"


def test_credentials_stay_out_and_are_told_of_once(world):
    for name in (".credentials.json", "history.jsonl", "skills/a/.env", "skills/a/.git/config"):
        write(world.home / ".claude" / name, DECOY)
    skill = write(world.home / ".claude/skills/a/SKILL.md", "mine").parent
    write(skill / "call.sh", f"curl -H 'x-api-key: {KEY}'")
    write(skill / "deploy", f"-----BEGIN PRIVATE KEY-----\n{DECOY}")
    links = {"ssh": ".ssh/id_ed25519", "aws": ".aws", "login": ".claude/.credentials.json", "home": "",
             "denied": "other-repository", "agent": ".claude", "planted": "proj/link",
             "hidden": "proj/a.txt"}
    for name, target in links.items():
        (skill / name).symlink_to(world.home / target)
    (world.project / "link").symlink_to(write(world.home / "diary", DECOY))
    flags = world.policy(files={"deny": ["~/other-repository"]}, workspace={"hide": ["a.txt"]})
    found, said = copied(world, ".claude", *flags)
    assert found == {".claude/skills/a/SKILL.md": "mine"}
    assert set(re.findall(r"skills/a/(\S+) is not copied", said)) == {".env", "call.sh", "deploy", *links}
    assert "not copied" not in copied(world, ".claude", *flags)[1]
    write(world.home / "other-repository/notes", "no secret")
    (world.home / ".claude/skills/denied").symlink_to(world.home / "other-repository")
    assert set(copied(world, ".claude", *flags)[0]) == set(found)
    assert set(copied(world)[0]) == {*found, ".claude/skills/denied/notes"}
    assert copied(world, ".claude", *flags)[0] == found


def test_skills_link_stays_within_its_checkout(world):
    skill = write(world.home / "stranger/skills/knit/SKILL.md", "theirs").parent
    (skill / "shared").symlink_to(write(world.home / "stranger/lib/shared", "shared"))
    (skill / "diary").symlink_to(write(world.home / "diary", DECOY))
    world.host("cd; git init -q stranger; mkdir -p .claude/skills; ln -s ~/stranger/skills/* .claude/skills")
    found, said = copied(world)
    assert set(found.values()) == {"theirs", "shared"} and "diary is not copied in: it leads out" in said


@pytest.mark.parametrize("flags", [(), ("--split",)])
def test_keys_in_other_forms_and_for_other_uses_stay_out(world, flags):
    label = "-----BEGIN PRIVATE KEY-----"
    pem = f"{label}\n{'madeup' * 8}\n"
    world.env.update(TOKEN="made-up-for-commands", CLAUDE_CODE_OAUTH_TOKEN="made-up-not-chosen")
    keys = {"account.json": json.dumps({"private_key": pem}), "twice": json.dumps(json.dumps(pem)),
            "crlf": pem.replace("\n", "\r\n"), "flat": pem.replace("\n", " "),
            "pgp": pem.replace("KEY", "KEY BLOCK"), "commands": "made-up-for-commands",
            "rival": "made-up-not-chosen"}
    harmless = {"scanner": f'find("{label}")', "example": f'"{label}\\n..."'}
    for name, text in {**keys, **harmless}.items():
        write(world.home / ".claude/skills/a" / name, text)
    policy = world.policy(commands={"keys": [{"env": "TOKEN", "hosts": ["origin.test"]}]})
    done = in_home(world, "ls .claude/skills/a", *flags, *policy)
    assert set(done.stdout.split()) == set(harmless)
    assert done.stderr.count("it holds a key") == len(keys)


def test_a_file_moves_with_the_folder_beside_it(world):
    write(world.home / ".claude.json", '{"editorMode": "normal"}')
    moved = write(world.home / "moved/.claude.json", '{"editorMode": "vim"}')
    assert json.loads(in_home(world, "cat .claude.json").stdout)["editorMode"] == "normal"
    world.env["CLAUDE_CONFIG_DIR"] = str(moved.parent)
    assert json.loads(in_home(world, "cat .claude.json").stdout)["editorMode"] == "vim"


def test_copies_follow_the_host_and_leave_the_sandboxs_own_alone(world):
    commands = world.home / ".claude/commands"
    for name in ("changed", "removed", "edited"):
        write(commands / name, "first")
    in_home(world, "cd .claude/commands; echo inside | tee edited changed made")
    write(commands / "changed", "second")
    (commands / "removed").unlink()
    assert copied(world)[0] == {".claude/commands/changed": "second", ".claude/commands/edited": "inside",
                                ".claude/commands/made": "inside"}
    assert (commands / "edited").read_text() == "first"


def test_link_planted_in_the_home_leads_no_copy_out(world):
    before = snapshot(world.home / "other-repository")
    in_home(world, f"ln -s {world.home}/other-repository .claude/commands; "
                   f"ln -s {world.home}/other-repository/notes .claude/settings.json")
    write(world.home / ".claude/commands/notes", "mine")
    write(world.home / ".claude/settings.json", '{"model": "mine"}')
    assert json.loads(in_home(world, "cat .claude/settings.json").stdout) == {"model": "mine"}
    assert snapshot(world.home / "other-repository") == before


def test_json_preferences_are_picked_and_merged(world):
    world.env["CLAUDE_CONFIG_DIR"] = str(world.home / "moved")
    settings = write(world.home / "moved/settings.json", """{ // mine
        "model": "a//b", /* , */ "theme": "dark", "language": "ga", "apiKeyHelper": "%s",
        "env": {"TOKEN": "%s"}, "permissions": {"deny": ["Bash(rm \\"*\\")",],},}""" % (DECOY, DECOY))
    done = in_home(world, "cat .claude/settings.json; sed -i s/dark/light/ .claude/settings.json")
    assert json.loads(done.stdout) == {"model": "a//b", "theme": "dark", "language": "ga",
                                       "permissions": {"deny": ['Bash(rm "*")']}}
    write(settings, '{"model": "new", "theme": "dark"}')
    assert json.loads(in_home(world, "cat .claude/settings.json").stdout) == {
        "model": "new", "theme": "light"}
    write(settings, '{"model": ')
    done = in_home(world, "cat .claude/settings.json")
    assert json.loads(done.stdout)["model"] == "new" and "not well formed" in done.stderr


def test_toml_preferences_are_picked(world):
    write(world.home / ".codex/config.toml", f"""# model = "old" [
model = "mine" # it's
model_instructions_file = "{DECOY}"
instructions = '''
personality = "{DECOY}"
[tui]'''''
project_doc_fallback_filenames = [
  "a]\\"", # ]
]
tui.animations = false
[mcp_servers.a]
model = "{DECOY}"
env = {{TOKEN = "{DECOY}"}}
  [ history ]\r
persistence = ""\r
""")
    assert tomllib.loads(in_home(world, "cat .codex/config.toml", name="codex").stdout) == {
        "model": "mine", "project_doc_fallback_filenames": ['a]"'], "tui": {"animations": False},
        "history": {"persistence": ""}}


def test_codex_is_told_of_a_project_with_any_name(world):
    folder = write(world.home / 'a "b\\ {guide}/x', "").parent
    fake_agent(world, 'printf "%s\\n" "$@" | grep ^projects=', "codex")
    assert list(tomllib.loads(world.ringfort("run", "codex", cwd=folder).stdout)["projects"]) == [
        str(folder)]


def dry_run(world, *words, **options):
    done = world.ringfort("run", "--dry-run", *words, **options)
    parts = re.split(r"^(\w+):\n", done.stdout, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2])), done.stderr


def shell_words(world, text):
    return world.host("printf '%s\\0' " + text.replace("\n", " ")).split("\0")[:-1]


@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_dry_run_shows_what_a_run_gets_and_changes_nothing(world, flags):
    path = write(world.home / "tools/bin/codex", """#!/usr/bin/python3
import json, os, sys
read = lambda name: open("/proc/self/" + name).read()
print(json.dumps([sys.argv, os.getcwd(), read("environ").split("\\0")[:-1],
                  [line.split()[4] for line in read("mountinfo").splitlines()]]))""", 0o755)
    write(path.parents[1] / "codex-package.json", '{"version": "9.9"}')
    world.env["PATH"] += f":{path.parent}"
    words = [*flags, "--read", world.home / "other-repository", "--allow-host", "origin.test", "codex",
             "it's\n\x1b[2J é", "", KEY]
    world.ringfort("policy", "compile")  # fills the cache of registries
    before = snapshot(world.home)
    shown, said = dry_run(world, *words, cwd=world.project / "src")
    assert snapshot(world.home) == before
    assert KEY not in str(shown) + said and "\x1b" not in shown["command"]
    assert "origin.test" in shown["rules"] and "api.openai.com" in shown["rules"]

    argv, folder, env, mounts = json.loads(world.ringfort("run", *words, cwd=world.project / "src").stdout)
    assert shell_words(world, shown["command"])[1:] == argv[1:]
    assert shell_words(world, shown["folder"]) == [folder]
    assert shell_words(world, shown["environment"]) == sorted(env)
    listed = {line.split()[1] for line in shown["mounts"].splitlines()
              if line.split()[0] not in ("link", "folder", "file")}
    assert listed <= set(mounts)
    assert [path for path in mounts if path != "/" and not any(
        f"{path}/".startswith(f"{each}/") for each in listed)] == []
    assert all(map(os.path.exists, re.findall(r" from (\S+)", shown["mounts"])))
    before = snapshot(world.home)
    assert dry_run(world, *words, cwd=world.project / "src")[0] == shown
    assert snapshot(world.home) == before


def test_dry_run_shows_both_sides_of_a_split(world):
    fake_agent(world, "true")
    write(world.project / ".mcp.json", "{}")
    agent, commands = world.ringfort("run", "--dry-run", "--split", "claude").stdout.split("\n# The")
    assert "CLAUDE_CODE_SHELL=" in agent and "POST /v1/messages" in agent
    assert "ANTHROPIC_API_KEY" not in commands and "POST /v1/messages" not in commands
    assert re.search(f"read +{world.project}/.mcp.json", commands)
    assert not (world.state / "projects").exists()


def test_dry_run_needs_no_key_and_asks_no_command_for_one(world):
    write(world.home / ".config/ringfort/policy.yaml", json.dumps({"version": 1, "keys": [
        {"env": "A", "hosts": ["origin.test"], "command": ["touch", str(world.root / "asked")]},
        {"env": "B", "hosts": ["origin.test"]}]}))
    shown, said = dry_run(world, "touch", "made")
    assert shown["command"] == "  touch made\n" and "a run would stop here: the key B" in said
    assert not (world.root / "asked").exists()
    world.run("true", status=125)
    assert (world.root / "asked").exists()


def test_dry_run_refuses_what_a_run_would_and_passes_a_busy_sandbox_over(world):
    assert dry_run(world, "--write", world.home / ".local", "true", status=125)[0] == {}
    running = world.start("echo; read")
    assert "RINGFORT_SANDBOX=default-2" in dry_run(world, "true")[0]["environment"]
    world.finish(running)
    assert not list(world.state.glob("dry-run*"))


def test_first_visit_leads_to_a_run(world, screen):
    fake_agent(world, "true")
    fake_agent(world, 'echo "holding $XAI_API_KEY"', "grok")
    screen.type(f"PATH={world.env['PATH']}; ringfort")
    screen.expect(r"walls held(.|\n)*1  Claude Code\n +2  Grok\n.*Which one")
    screen.type("2")
    screen.expect(r"\[x\] history(.|\n)*Enter save")
    screen.keys("Enter")
    screen.expect("XAI_API_KEY is not set.*\n.*Store it now")
    screen.type("y")
    screen.expect("Type or paste")
    screen.type(KEY)
    screen.expect("Start Grok now")
    screen.type("y")
    screen.expect("holding xai-ringfort-placeholder(.|\n)*no changes")
    assert KEY not in screen.text("-S", "-")
    screen.type("clear; ringfort")
    screen.expect("Start with")


def test_first_visit_with_no_agent_or_no_terminal_waits_for_nothing(world, screen):
    assert "usage" in world.ringfort(status=2).stderr
    assert "no terminal" in world.ringfort("welcome", status=1).stderr
    screen.type("ringfort; echo rc=$?")
    screen.expect("npm install -g @openai/codex(.|\n)*rc=1")


def test_summary_repeats_the_options_that_lead_to_a_conversation(world):
    first, second = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "ab")
    answer = """mkdir -p .claude/projects/p; echo '{"type":"assistant"}' >> .claude/projects/p/%s.jsonl"""
    flags = ["--name", "fix", "--in-place", "--read", write(world.home / "my notes", "")]
    assert in_home(world, answer % first, *flags).stderr.splitlines()[-1] == (
        "ringfort: to resume this conversation: ringfort run --name fix --in-place "
        f"--read '{world.home}/my notes' claude --resume {first}")
    assert in_home(world, answer % second).stderr.endswith(f": ringfort run claude --resume {second}\n")
    for script in ("true", f"echo '{{}}' > .claude/projects/p/{first}.jsonl", answer % "'$(false)'"):
        assert "to resume" not in in_home(world, script).stderr
    assert "to resume" not in in_home(world, answer % second, "--quiet").stderr
