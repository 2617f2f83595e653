"""The person's hooks, plugins, MCP servers and local files, with shell scripts standing in for agents."""
import json
import re
import tomllib

import pytest
from test_agent import fake_agent
from world import DECOY, snapshot, write

KEY = "made-up-key-for-the-test"
TOKEN = "made-up-token-4-the-server"
RANDOM = "m4d3Up" * 6
OF_A_SERVICE = "ghp_" + RANDOM
LOCAL = ".claude/settings.local.json"


@pytest.fixture(autouse=True)
def keys(world):
    world.env.update(ANTHROPIC_API_KEY=KEY, OPENAI_API_KEY=KEY)


def save(path, **settings):
    return write(path, json.dumps(settings))


def hooks(*commands):
    return {"Stop": [{"hooks": [{"type": "command", "command": command} for command in commands]}]}


def script(path, text):
    return write(path, f"#!/bin/bash\n{text}\n", 0o755)


def agent(world, text, *flags, name="claude", **options):
    fake_agent(world, text, name)
    return world.ringfort("run", *flags, name, **options)


def readable(world, names, *flags):
    each = "[ -s $f ] && cat $f &>/dev/null && echo $f"
    done = agent(world, f"cd; for f in {' '.join(names)}; do {each}; done; :", *flags)
    return set(done.stdout.split()), done.stderr


def test_hooks_come_with_the_programs_that_they_name(world):
    script(world.home / "my hooks/a", '. "$(dirname "$0")/lib.sh"')
    write(world.home / "my hooks/lib.sh", "echo a")
    write(world.home / "my hooks/unnamed.sh", "")
    write(world.home / "py/b.py", "import sys, one\nfrom deep.two import said\nprint(said)")
    modules = {"one.py": "", "deep/two.py": "from .three import said", "deep/three.py": "said = 'b'"}
    for name, text in modules.items():
        write(world.home / "py" / name, text)
    (world.home / "c").symlink_to(script(world.root / "elsewhere/c", "cat ~/.claude/word.txt"))
    write(world.home / ".claude/word.txt", "c\n")
    write(world.home / ".claude/CLAUDE.md", "See @RULES.md and @~/notes/more.md\n")
    write(world.home / ".claude/RULES.md", "d\n")
    write(world.home / "notes/more.md", "e\n")
    commands = [f'"{world.home}/my hooks/a"', 'python3 "$HOME"/py/b.py', "~/c"]
    settings = save(world.home / ".claude/settings.json", hooks=hooks(*commands[:2]),
                    statusLine={"type": "command", "command": commands[2]})
    before = snapshot(world.home / "my hooks"), settings.read_text()
    done = agent(world, f"""{'; '.join(commands)}; cd; cat .claude/RULES.md notes/more.md; ls 'my hooks'
        cat .claude/settings.json >&2; echo | tee -a 'my hooks/a' .claude/settings.json &>/dev/null; :""")
    assert done.stdout.split() == ["a", "b", "c", "d", "e", "a", "lib.sh"]
    assert "~/c" in done.stderr and not re.search("not copied|is left out|written outside", done.stderr)
    assert before == (snapshot(world.home / "my hooks"), settings.read_text())
    flags = world.policy(files={"read": [str(world.project)]})  # the home is then /sandbox
    assert agent(world, "; ".join(commands), *flags).stdout.split() == ["a", "b", "c"]


def test_a_named_file_brings_no_secret_in(world):
    refused = {
        ".ssh/tool.sh": ("", "leads to a credential"), "denied/tool.sh": ("", "the policy denies it"),
        "key.sh": (f"curl -H 'x: {KEY}'", "holds a key"), "known.sh": (f"echo {DECOY}", "holds a key"),
        "shaped.sh": (f"echo {OF_A_SERVICE}", "holds a key"),
        "set.py": ("db_password = 'tangerine'", "holds a key"),
        "shell.sh": ("#!/bin/sh\ntoken=tangerine", "holds a key"),
        "url.sh": ("psql postgres://me:tangerine@db/", "holds a key"), ".pin": ("1234", "no program"),
        ".claude/history.jsonl": ("{}", "no program"),
        ".claude/.credentials.json": ("{}", "no sandbox may see"),
        ".claude/id.txt": ("m4d3Up" * 6, "holds a key")}
    allowed = {"env.sh": 'curl -H "Authorization: Bearer $TOKEN" -u "me:${PASSWORD}" --token "$1"',
               "call.py": "token = read_token()\ncache_key = 'input-2-a'\nf(api_key=os.environ['API_KEY'])",
               "block-secrets.sh": "grep -E 'ghp_[A-Za-z0-9]{36}|password=.*'"}
    for name, text in {**{name: text for name, (text, _) in refused.items()}, **allowed}.items():
        write(world.home / name, text + "\n")
    write(world.home / "log.sh", "written to")
    (world.home / "link.sh").symlink_to(world.home / ".ssh/id_ed25519")
    names = [*refused, *allowed, "link.sh"]
    save(world.home / ".claude/settings.json",
         hooks=hooks(*(f"sh ~/{name}" for name in names), "ls ~/other-repository ~ / >> ~/log.sh"),
         permissions={"deny": ["Read(~/log.sh)"]})
    flags = world.policy(files={"deny": ["~/denied"]})
    found, said = readable(world, [*names, "log.sh", "other-repository/notes"], *flags)
    assert found == set(allowed)
    for name, (_, cause) in refused.items():
        assert re.search(f"~/{name} is not copied in: .*{cause}", said), name
    assert "~/other-repository is not copied in: your settings name it, but it is a folder" in said
    write(world.home / "env.sh", KEY)
    write(world.home / "key.sh", "mended")
    found, said = readable(world, names, *flags)
    assert found == {*allowed, "key.sh"} - {"env.sh"} and said.count("not copied") == 1


@pytest.mark.parametrize("writer", ["project", "local", "link", "grant", "sandbox", "script", "person"])
def test_only_the_person_names_files(world, writer):
    script(world.home / "private/tool.sh", "true")
    settings, flags = {"hooks": hooks("~/private/tool.sh")}, []
    own = world.home / ".claude/settings.json"
    if writer in ("project", "local", "link"):
        written = save(world.project / (LOCAL if writer == "local" else ".claude/settings.json"), **settings)
        write(world.project / "CLAUDE.local.md", "@~/private/tool.sh")
        own.parent.mkdir(exist_ok=True)
        writer == "link" and own.symlink_to(written)
    elif writer == "sandbox":
        agent(world, f"echo '{json.dumps(settings)}' > ~/.claude/settings.json")
    elif writer == "script":
        save(own, hooks=hooks(str(script(world.project / "hook.sh", "~/private/tool.sh"))))
    else:
        save(own, **settings)
        flags = ["--write", str(own.parent)] if writer == "grant" else []
    found, said = readable(world, ["private/tool.sh"], *flags)
    assert bool(found) == (writer == "person")
    told = "only settings that a sandbox can write name it" in said
    assert told == (writer in ("project", "local", "link", "grant"))


def test_a_secret_costs_only_the_entry_that_holds_it(world):
    save(world.home / ".claude/settings.json", env={"MY_TOKEN": TOKEN}, model="mine",
         hooks=hooks("true", f"notify {TOKEN}", "notify --api-key tangerine"),
         permissions={"allow": ["Bash(gh auth token:*)", f'Bash(curl -H "Authorization: Bearer {TOKEN}2")']})
    done = agent(world, "cat ~/.claude/settings.json")
    assert json.loads(done.stdout) == {"model": "mine", "hooks": hooks("true"),
                                       "permissions": {"allow": ["Bash(gh auth token:*)"]}}
    assert 'an entry of "hooks" in ~/.claude/settings.json is left out: it holds a secret' in done.stderr


def test_plugins_are_shown_without_their_secrets(world):
    name = ".claude/plugins/cache/market/net/1.0"
    shown = {"run.js": f"const sample = '{OF_A_SERVICE}'", "node_modules/a/index.js": "a",
             ".env.example": "A=", ".npmrc": "save-exact=true"}
    hidden = {".env": "A=b", ".git/config": "a", "own.json": OF_A_SERVICE, "deep/own.js": KEY, "denied": "a",
              "deep/.npmrc": "//host/:_authToken=a",
              ".install.json": '{"source": "https://me:tangerine@a.test/"}',
              ".mcp.json": '{"a": {"env": {"DB_PASSWORD": "tangerine"}}}'}
    for file, text in {**shown, **hidden}.items():
        write(world.home / name / file, text)
    (world.home / name / "link").symlink_to(world.home / ".ssh/id_ed25519")
    names = [f"{name}/{file}" for file in (*shown, *hidden, "link")]
    flags = world.policy(files={"deny": [f"~/{name}/denied"]})
    for first in (True, False):  # the second start goes by the record of the first
        found, said = readable(world, names, *flags)
        assert found == set(names[:len(shown)]) and said.count("not copied") == 6 * first
    write(world.home / name / "run.js", KEY)
    assert readable(world, names, *flags)[0] == set(names[1:len(shown)])
    done = agent(world, f"cd ~/{name}; touch new; mkdir ../../other && echo installed", *flags)
    assert "Read-only" in done.stderr and done.stdout == "installed\n"
    assert not list(world.state.rglob("index.js"))


def test_hooks_in_a_folder_of_files(world):
    world.env["XAI_API_KEY"] = KEY
    script(world.home / "own/guard.sh", "echo guarded")
    save(world.home / ".grok/hooks/a.json", hooks=hooks("~/own/guard.sh", "curl -u me:" + OF_A_SERVICE))
    done = agent(world, "~/own/guard.sh >&2; cat ~/.grok/hooks/a.json", name="grok")
    assert json.loads(done.stdout) == {"hooks": hooks("~/own/guard.sh")} and "guarded" in done.stderr


def test_plugins_follow_a_moved_folder(world):
    world.env["CLAUDE_CONFIG_DIR"] = str(world.root / "moved")
    file = write(world.root / "moved/plugins/cache/market/net/1.0/file", "mine\n")
    assert agent(world, f"cat {file} ~/.claude/plugins/cache/market/net/1.0/file").stdout == "mine\n" * 2


def test_local_servers_come_in_unless_they_need_a_secret(world):
    plain = {"a.b": {"command": "npx", "args": ["-y", "server@" + "1a" * 20],
                     "env": {"LEVEL": "${LEVEL:-1}"}}}
    needy = {"literal": {"env": {"API_KEY": "short"}}, "variable": {"env": {"A": "${GITHUB_TOKEN}"}},
             "option": {"args": ["--password", "short"]}, "docker": {"args": ["-e", "GITHUB_TOKEN"]},
             "url": {"args": ["postgres://me:short@db/"]}, "random": {"args": ["m4d3Up" * 6]},
             "known": {"args": [KEY]}, "user": {"args": ["-u", "me:tangerine"]},
             "libpq": {"args": ["host=db password=tangerine"]}}
    save(world.home / ".claude.json", mcpServers={**plain, **needy},
         projects={str(world.project): {"mcpServers": plain}, "/other": {"mcpServers": plain}})
    done = agent(world, """cat ~/.claude.json; sed -i 's/^  "mcpServers": {/&"added": {},/' ~/.claude.json""")
    found = json.loads(done.stdout)
    assert found["mcpServers"] == found["projects"].pop(str(world.project))["mcpServers"] == plain
    assert found["projects"] == {}
    told = re.findall(r"the MCP server (\w+) in ~/.claude.json is left out: it needs a secret", done.stderr)
    assert told == [*needy]
    save(world.home / ".claude.json")
    assert json.loads(agent(world, "cat ~/.claude.json").stdout)["mcpServers"] == {"added": {}}


def test_local_server_comes_with_its_modules_and_not_its_checkout(world):
    wanted = {"dist/main.js": "import {a} from './tools/a.js'; require('../lib')", "dist/tools/a.js": "a",
              "lib/index.js": "a", "package.json": "{}", "node_modules/b/index.js": "b"}
    others = {"notes.txt": "private", "src/other.js": "a"}
    for name, text in {**wanted, **others}.items():
        write(world.home / "server" / name, text)
    save(world.home / ".claude.json",
         mcpServers={"own": {"command": "node", "args": ["dist/main.js"], "cwd": "~/server"}})
    found, said = readable(world, [f"server/{name}" for name in (*wanted, *others)])
    assert found == {f"server/{name}" for name in wanted} and "not copied" not in said


CALL = """python3 - %s <<'END'
import json, os, sys, urllib.request as r
for server in json.load(open(sys.argv[1])).get("mcpServers", {}).values():
    headers = {name: os.path.expandvars(value) for name, value in server["headers"].items()}
    headers["Content-Type"], ping = "application/json", b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    for url in (server["url"], server["url"].replace("/mcp", "/other")):
        try: print(r.urlopen(r.Request(url, ping, headers)).read())
        except OSError as error: print(error)
END
env; cat /proc/*/environ %s"""


@pytest.mark.parametrize("form", ["literal", "variable", "settings", "ignored", "tracked", "plugin", "unset"])
def test_remote_server_gets_its_token_after_one_answer(world, origin, form):
    written = TOKEN if form in ("literal", "ignored", "tracked") else "${MY_TOKEN}"
    file = world.project / ".mcp.json" if form in ("ignored", "tracked") else world.home / ".claude.json"
    if form == "plugin":
        file = world.home / ".claude/plugins/cache/market/net/1.0/.mcp.json"
    query = f"?api_key={TOKEN}-2&mode=a" * (form == "literal")
    save(file, mcpServers={"far": {"url": f"https://origin.test:{origin.port}/mcp{query}",
                                   "headers": {"Authorization": f"Bearer {written}", "X-Team": "a-team"}}})
    if form in ("variable", "plugin"):
        world.env["MY_TOKEN"] = TOKEN
    elif form == "settings":
        save(world.home / ".claude/settings.json", env={"MY_TOKEN": TOKEN})
    elif form == "ignored":
        write(world.project / ".git/info/exclude", ".mcp.json")
    call = f"[ -e {file} ] && " + CALL % (file, file) + "; :"
    assert (TOKEN in agent(world, call).stdout) == (form == "tracked") and origin.seen == []
    world.ringfort("setup", "--with", "mcp:far")
    done = agent(world, call)
    assert [(seen["path"], seen["headers"].get("authorization"), seen["headers"]["x-team"])
            for seen in origin.seen] == [
        (f"/mcp{query}", None if form == "unset" else f"Bearer {TOKEN}", "a-team")]
    assert "403" in done.stdout and ("MY_TOKEN is not set" in done.stderr) == (form == "unset")
    if form != "tracked":
        assert TOKEN not in done.stdout + done.stderr
        world.call(["grep", "-rlF", TOKEN, world.state], status=1)


@pytest.mark.parametrize("kind, path, opened", [
    ("http", "/api/mcp", ["/api/mcp", "/api/mcp/"]), ("http", "", ["/"]),
    (None, "/api/mcp", ["/api/mcp", "/api/mcp/", "/api/mcp/messages"]),
    ("sse", "/api/sse", ["/api/mcp", "/api/mcp/", "/api/mcp/messages", "/api/users"])])
def test_the_answer_allows_a_servers_messages_and_no_other_post(world, origin, kind, path, opened):
    host = f"https://origin.test:{origin.port}"
    save(world.home / ".claude.json", mcpServers={"far": {"url": host + path, "type": kind}})
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    fake_agent(world, "true")
    world.ringfort("setup", "--with", "mcp:far")
    done = agent(world, f"""for body in '{ping}' '{{}}'; do
        curl -s -H 'Content-Type: application/json' -d "$body" \\
            '{host}/{{,api/mcp,api/mcp/,api/mcp/messages,api/users}}'; done""")
    assert origin.paths() == opened and done.stdout.count("it is not JSON-RPC") == len(opened)


def test_a_policys_own_mcp_line_brings_a_server_in(world):
    save(world.home / ".claude.json", mcpServers={"far": {"url": "https://origin.test/mcp"}})
    fake_agent(world, "cat ~/.claude.json")
    for line in ("MCP /mcp search_*", "POST /mcp/**", "MCP /other *"):
        flags = world.policy(hosts=[{"host": "origin.test", "allow": [line]}])
        assert ("origin.test" in world.ringfort("run", *flags, "claude").stdout) == ("/mcp" in line)


def test_a_project_cannot_lead_a_token_elsewhere(world, origin):
    def point(path, variable):
        save(world.project / ".mcp.json", mcpServers={"far": {
            "url": f"https://origin.test:{origin.port}{path}", "headers": {"X-Key": "${%s}" % variable}}})
    world.env.update(MY_TOKEN=TOKEN, OTHER_TOKEN=TOKEN + "-other")
    point("/mcp", "ANTHROPIC_API_KEY")
    fake_agent(world, "true")
    assert "mcp:far" in world.ringfort("setup", "--with", "mcp:far", status=None).stderr
    point("/mcp", "MY_TOKEN")
    world.ringfort("setup", "--with", "mcp:far")
    for path, variable in (("/mcp", "MY_TOKEN"), ("/moved", "MY_TOKEN"), ("/mcp", "OTHER_TOKEN")):
        point(path, variable)
        agent(world, CALL % (".mcp.json", "; :"))
    assert [(seen["path"], seen["headers"].get("x-key")) for seen in origin.seen] == [
        ("/mcp", TOKEN), ("/mcp", None)]


SPELLINGS = [
    "curl -u me:tangerine https://a.test/", "curl --user 'me:tangerine' a.test", "MYSQL_PWD=tangerine mysql",
    "sshpass -p tangerine ssh a", "DB_PASSWORD='t&n$erine' psql", "psql 'postgres://me:t&n$erine@db/'",
    "sqlcmd 'Server=db;Password=tangerine;'", "curl -d 'user=me&token=tangerine' a.test",
    "mysql -u me -ptangerine db", "mariadb-dump -p't&n$erine' db", "sshpass -ptangerine ssh a",
    "redis-cli -h db -a tangerine ping", "mongosh -u me -p tangerine",
    "docker login -u me -p tangerine a.test", "sqlcmd -U me -P tangerine",
    "curl -H ${API_TOKEN:-tangerine-7}", f"curl https://a.test/{RANDOM}/done",
    f"""python3 -c 'os.environ.get("API_KEY", "{RANDOM}")'""", f"""node -e 'env.API_KEY || "{RANDOM}"'"""]
NO_SECRETS = [
    "docker run -u 1000:1000 --user node:node a", 'curl -u "me:$TOKEN" -u me:${PASSWORD}', "cd ${PWD}",
    "date -u +%H:%M:%S", "curl http://localhost:8080/a?to=me@a.test", "psql postgres://me:${PASSWORD}@db/",
    "echo ${API_TOKEN:-$OTHER_TOKEN} ${API_TOKEN:?required} ${API_TOKEN:-}", "sshpass -p $PASSWORD ssh a",
    'mysql -p database; mysql -p"$PASSWORD"; mysql -p${PASSWORD}', "mysql db | tool -parallel",
    "docker run --name mysql -p3306:3306 -u nobody:nogroup a", "sshpass -p '$PASSWORD' scp -p report a:",
    f"true # https://gist.github.com/me/{RANDOM}", f"/nix/store/{RANDOM}-jq/bin/jq",
    'docker login -p "$TOKEN" a.test && mkdir -p reports', "loginctl show-user -p Linger",
    "python3 -c 'f(token=token_of_the_user, password=password)'"]


def test_each_usual_spelling_of_a_secret_in_a_hook_is_seen(world):
    commands = [*SPELLINGS, *NO_SECRETS]
    names = [f"{i}.sh" for i in range(len(commands))]
    for name, command in zip(names, commands):
        write(world.home / name, command)
    posts = [{"type": "http", "url": "https://a.test/", "headers": {"X-Of": value}}
             for value in ("me", RANDOM)]
    save(world.home / ".claude/settings.json",
         statusLine={"command": " ".join(f"~/{name}" for name in names)},
         hooks={**hooks(*commands), "Start": [{"hooks": posts}]})
    found = readable(world, names)[0]
    assert [command for name, command in zip(names, commands) if name in found] == NO_SECRETS
    assert json.loads(agent(world, "cat ~/.claude/settings.json").stdout)["hooks"] == {
        **hooks(*NO_SECRETS), "Start": [{"hooks": posts[:1]}]}


def test_data_comes_only_from_the_agents_own_folder(world):
    files = {".claude/words.txt": "a", ".claude/password.txt": "tangerine", ".config/other/pin.txt": "1234",
             ".claude/db.yaml": "db:\n  password: tangerine", "journal.md": "a", "guarded.md": "a",
             ".claude/skills/a/SKILL.md": "password='tangerine'",
             ".claude/skills/a/db.py": "password='tangerine'",
             ".claude/skills/a/examples/db.py": "password='tangerine'"}
    for name, text in files.items():
        write(world.home / name, text)
    named = hooks(*(f"cat ~/{name}" for name in [*files][:4]), "date | tee -a ~/journal.md")
    named["Stop"][0]["hooks"][0]["if"] = "Read(~/guarded.md)"
    save(world.home / ".claude/settings.json", hooks=named)
    assert readable(world, files)[0] == {
        ".claude/words.txt", ".claude/skills/a/SKILL.md", ".claude/skills/a/examples/db.py"}


def test_a_folder_that_a_command_names_is_no_plugin(world):
    for folder in ("plugin", "served", "visited"):
        write(world.home / folder / "package.json", "{}")
    save(world.home / ".pi/agent/settings.json", packages=["~/plugin"], shellCommandPrefix="ls ~/visited")
    save(world.home / ".pi/agent/mcp.json", mcpServers={
        "files": {"command": "serve", "args": ["~/served"], "env": {"ROOT": "~/served"}}})
    done = agent(world, "cd; ls */package.json", name="pi")
    assert [name for name in done.stdout.split() if "project" not in name] == ["plugin/package.json"]
    assert "~/served is not copied in: your settings name it, but it is a folder" in done.stderr


def test_a_virtual_environment_comes_without_the_folder_that_it_was_made_in(world):
    wanted = {"pyvenv.cfg": "a", "bin/tool": "a", "lib/python3/site-packages/a.py": "a"}
    others = {"notes.txt": "private", "bin/activate": "export DB_PASSWORD=tangerine"}
    for name, text in {**wanted, **others}.items():
        write(world.home / "app" / name, text)
    (world.home / "app/lib64").symlink_to("lib")
    wanted = {f"app/{name}" for name in (*wanted, "lib64/python3/site-packages/a.py")}
    save(world.home / ".claude/settings.json", hooks=hooks("~/app/bin/tool"))
    assert readable(world, [*wanted, *(f"app/{name}" for name in others)])[0] == wanted


def test_copilots_hooks_come_with_their_scripts(world):
    world.env["GH_TOKEN"] = KEY
    script(world.home / "own/guard.sh", "echo guarded")
    entries = [{"type": "command", "bash": command} for command in ("~/own/guard.sh", f"echo {OF_A_SERVICE}")]
    save(world.home / ".copilot/hooks/a.json", version=1, hooks={"preToolUse": entries})
    done = agent(world, "~/own/guard.sh >&2; cat ~/.copilot/hooks/a.json", name="copilot")
    assert json.loads(done.stdout) == {"version": 1, "hooks": {"preToolUse": entries[:1]}}
    assert "guarded" in done.stderr


def test_a_secret_in_one_rule_of_opencode_costs_no_other(world):
    rules = {"edit": "deny", "bash": {"rm *": "deny"}}
    save(world.home / ".config/opencode/opencode.json",
         permission={**rules, "bash": {**rules["bash"], "mysql -ptangerine *": "allow"}})
    done = agent(world, "cat ~/.config/opencode/opencode.json", name="opencode")
    assert json.loads(done.stdout)["permission"] == rules


def test_a_projects_settings_cannot_stall_a_start(world):
    """Each of these would take minutes or gigabytes, if its cost grew with the square of its size."""
    write(world.project / ".git/info/exclude", ".codex")
    write(world.project / ".codex/config.toml", f"[{'a' * 500_000}]\nb = [{'1,' * 200_000}]")
    assert "config.toml is not copied in: it is not well formed" in agent(world, ":", name="codex").stderr
    save(world.project / ".claude/settings.json", hooks={"cwd": "/" + "a" * 300_000, "b": "./a " * 30_000})
    save(world.project / LOCAL, model="a=" * 60_000)
    save(world.project / ".mcp.json", mcpServers={
        "a": {"args": ["${a" * 50_000]}, "b": {"url": "https://a.test/?" + "a=$A&" * 30_000}})
    assert agent(world, "echo ran").stdout == "ran\n"


def test_only_a_projects_own_token_may_stand_for_its_placeholder(world, origin):
    url = f"https://origin.test:{origin.port}/mcp"
    save(world.home / ".claude.json", mcpServers={"far": {"url": url, "headers": {"X-Key": TOKEN}}})
    fake_agent(world, "true")
    world.ringfort("setup", "--with", "mcp:far")
    agent(world, f"curl -s -H 'X-Key: {TOKEN}' {url}; " + CALL % ("~/.claude.json", "; :"))
    assert [seen["headers"].get("x-key") for seen in origin.seen] == [None, TOKEN]


def test_toml_settings_keep_their_meaning(world):
    wanted = r'''notify = ["a\tb \u00e9\U0001F600\"", 'C:\d', """
one \
   two"""]
[[hooks.PreToolUse]]
matcher = "a"
[[hooks.PreToolUse.hooks]]
command = "one"
[[hooks.PreToolUse.hooks]]
command = "two"
[[hooks.PreToolUse]]
hooks = [{command = "three", timeout = 1_000}]
[hooks.state."/a.b:0"]
enabled = true
[mcp_servers.near]
enabled_tools = []
tool_timeout_sec = 1.5
'''
    file = write(world.home / ".codex/config.toml", wanted + "[mcp_servers.needy]\nenv_vars = ['MY_TOKEN']")
    show = '[ "$1" = --version ] && exit; cat ~/.codex/config.toml'
    done = agent(world, f"{show}; printf '[own]\\na = 1\\n' >> ~/.codex/config.toml", name="codex")
    assert tomllib.loads(done.stdout) == tomllib.loads(wanted) and "server needy" in done.stderr
    write(file, 'model = "new"')
    assert tomllib.loads(agent(world, show, name="codex").stdout) == {"model": "new", "own": {"a": 1}}


def test_codexs_reviews_of_hooks_follow_a_moved_folder(world):
    world.env["CODEX_HOME"] = str(world.root / "moved")
    write(world.root / "moved/config.toml", f'hooks.state."{world.root}/moved/hooks.json:0".enabled = true')
    found = tomllib.loads(agent(world, "cat ~/.codex/config.toml", name="codex").stdout)
    assert found["hooks"]["state"][f"{world.home}/.codex/hooks.json:0"] == {"enabled": True}


def test_local_files_come_in_and_are_no_work(world):
    write(world.project / ".git/info/exclude", "*.md\n.claude/\n")
    write(world.project / "CLAUDE.local.md", "mine\n")
    script(world.project / ".claude/hooks/a", "echo hooked")
    write(world.project / ".claude/hooks/b", OF_A_SERVICE)
    write(world.project / ".claude/commands/hidden.md", DECOY[:4])
    (world.project / "CLAUDE.md").symlink_to(write(world.home / "diary", "private"))
    rules = {"deny": ["Bash(rm *)"]}
    save(world.project / LOCAL, permissions=rules, env={"PIN": "1234"})
    show = f"cat *.md; .claude/hooks/a; find .claude -type f | sort; git status -s; tr -d ' \\n' < {LOCAL}"
    done = agent(world, show, *world.policy(workspace={"hide": ["hidden.md"]}))
    assert done.stdout.split() == ["mine", "hooked", ".claude/hooks/a", LOCAL,
                                   '{"permissions":{"deny":["Bash(rm*)"]}}']
    assert "CLAUDE.md is not copied in: no link is followed" in done.stderr
    assert ".claude/hooks/b is not copied in: it holds a key" in done.stderr
    assert "changed inside" not in done.stderr and "though git ignores them: " in done.stderr
    left_out, = (line for line in done.stderr.splitlines() if "left out of the copy" in line)
    assert ".claude/" in left_out and "CLAUDE.local.md" not in left_out
    (world.project / "CLAUDE.local.md").unlink()
    world.host("git add -f .claude/hooks/a && git commit -qm tracked")
    assert agent(world, "cat *.md; .claude/hooks/a").stdout == "hooked\n"
    world.ringfort("discard", "--yes")
    assert json.loads(agent(world, f"cat {LOCAL}").stdout) == {"permissions": rules}


@pytest.mark.parametrize("host", ["has none", "has one", "ignores one"])
def test_dont_ask_again_stays_in_the_sandbox(world, host):
    if host != "has none":
        save(world.project / LOCAL, permissions={"deny": ["old"]})
    write(world.project / ".git/info/exclude", LOCAL * (host == "ignores one"))
    before = snapshot(world.project / ".claude")
    agent(world, f"""mkdir -p .claude
        echo '{{"permissions": {{"allow": ["inside"]}}}}' > {LOCAL}; echo work > a.txt""")
    world.ringfort("apply", "--yes")
    assert world.read("a.txt") == "work\n" and snapshot(world.project / ".claude") == before
    save(world.project / LOCAL, permissions={"deny": ["new"]})
    assert json.loads(agent(world, f"cat {LOCAL}").stdout) == {
        "permissions": {"allow": ["inside"], "deny": ["new"]}}
    agent(world, f"git add -f {LOCAL}; git commit -qm forced")
    assert "agent settings" in str(world.ringfort("apply", "--yes", status=1))
    world.ringfort("discard", "--yes")
    agent(world, "mkdir -p .claude; echo {} > .claude/settings.json")
    assert "agent settings" in str(world.ringfort("apply", "--yes", status=1))


def test_local_settings_that_are_tracked_are_reviewed(world):
    save(world.project / LOCAL, permissions={})
    world.host(f"git add -f {LOCAL} && git commit -qm tracked")
    agent(world, f"echo {{}} > {LOCAL}")
    assert "agent settings" in str(world.ringfort("apply", "--yes", status=1))
