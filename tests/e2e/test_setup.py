"""`ringfort setup`, and the screen of an agent's first run."""
import base64
import json
import re
import shutil

import pytest
import registries
from origins import Origin
from test_agent import fake_agent
from test_restore import VERSIONS, work_by
from world import DECOY, write

TOKEN = "made-up-forge-token"
REPORT = 'echo "commits=$(git rev-list --count HEAD) env=$(cat .env 2>/dev/null)"'
KEYS = r"Enter (start|save)"


@pytest.fixture(autouse=True)
def asking(world):
    del world.env["RINGFORT_SETUP"]
    world.env["ANTHROPIC_API_KEY"] = "made-up-key"
    fake_agent(world, REPORT)
    write(world.project / "a/b/c/d/e/go.mod", "")
    world.host("git add . && git commit -qm second")


@pytest.fixture
def small(screen):
    screen.tmux("resize-window", "-x", "80", "-y", "24")
    return screen


def items(world, *flags, **options):
    listed = json.loads(world.ringfort("setup", "--json", *flags, **options).stdout)["items"]
    return {(item["item"], term): item["accepted"] for item in listed for term in item["terms"]}


def accepted(world, *flags, **options):
    return {item for (item, _), answer in items(world, *flags, **options).items() if answer}


def start(screen, command="ringfort run claude"):
    screen.type(f"clear; {command}; echo rc=$?")


def move_to(screen, item):
    """A key at a time, since keys that arrive together are taken for pasted text."""
    while (here := screen.expect(r"> \[.\] (\S+)")[1]) != item:
        screen.keys("Down")
        screen.expect(rf"> \[.\] (?!{here} )")


def test_enter_takes_the_suggestion_and_only_what_is_new_is_asked_later(world, small):
    start(small)
    small.expect(r"Claude Code have in proj(.|\n)*> \[x\] history.*\n +\[x\] presets +downloads for go\n"
                 r" +\[ \] env +\.env\n(.|\n)*" + KEYS)
    small.keys("Enter")
    small.expect(r"with history, presets; without env(.|\n)*commits=2 env=\n(.|\n)*rc=0")
    start(small)
    small.expect(r"\Acommits=2 env=\n(.|\n)*rc=0")

    write(world.project / "web/.env", "WEB")
    write(world.project / "Cargo.toml", "")
    world.ringfort("why", "GET", "https://index.crates.io/", status=1)
    start(small)
    small.expect(r"what else(.|\n)*\n\n  > \[x\] presets +downloads for cargo\n +\[ \] env +web/\.env\n\n")
    move_to(small, "env")
    small.keys("Space")
    small.expect(r"\[x\] env(.|\n)*every secret")
    small.keys("Enter")
    small.expect(r"commits=2 env=\n(.|\n)*rc=0")
    assert world.inside("cat web/.env; test ! -e .env; getent hosts index.crates.io >&2") == "WEB"


def test_only_a_start_that_asks_searches_all_of_a_large_project(world, small):
    for number in range(200):
        (world.project / f"a/{number}").mkdir()
    start(small)
    small.expect(r"\[x\] presets +downloads for go\n(.|\n)*" + KEYS)
    small.keys("Enter")
    small.expect("rc=0")
    write(world.project / "a/b/c/Cargo.toml", "")
    assert "left out until" not in world.ringfort("run", "claude").stderr
    assert items(world)["presets", "cargo"] is None
    (world.project / "node_modules").mkdir()
    assert "`ringfort setup`: dependencies\n" in world.ringfort("run", "claude").stderr


def test_quitting_or_typing_ahead_answers_nothing(world, small):
    start(small, "echo waiting; until [ -e ../go ]; do sleep 0.05; done; ringfort run claude")
    small.expect(r"\Awaiting$")
    small.type("typed-ahead")
    small.expect("typed-ahead")
    write(world.home / "go", "")
    small.expect(KEYS)
    small.keys("C-c")
    small.expect(r"nothing was changed\nrc=125")
    assert set(items(world).values()) == {None}
    start(small, "stty -a")
    small.expect(r" icanon.* echo ")


def test_the_command_changes_answers_on_its_screen(world, small):
    world.ringfort("setup", "--yes", "--with", "env")
    start(small, "ringfort welcome")
    small.expect(r"agents have in proj(.|\n)*\[x\] env(.|\n)*" + KEYS)
    move_to(small, "env")
    small.keys("Space")
    small.expect(r"> \[ \] env")
    small.keys("Enter")
    small.expect(r"^\[ \] env(.|\n)*rc=0")
    assert accepted(world) == {"history", "presets"}


def test_saving_the_screen_leaves_the_answers_that_were_not_switched(world, small):
    def serve(kind):
        write(world.project / ".mcp.json",
              json.dumps({"mcpServers": {"x": {"type": kind, "url": "https://origin.test/mcp"}}}))

    def allows(path):
        return world.ringfort("why", "--agent", "claude", "MCP", f"https://origin.test{path}", "search",
                              status=None).returncode == 0

    serve("http")
    world.ringfort("setup", "--yes", "--with", "env", "--with", "mcp:x")
    serve("sse")
    start(small, "ringfort setup")
    small.expect(KEYS)
    world.ringfort("setup", "--without", "env")
    small.keys("Enter")
    small.expect("rc=0")
    assert accepted(world) == {"history", "presets", "mcp:x"}
    assert allows("/mcp") and not allows("/admin")


def test_an_item_that_does_not_fit_the_window_cannot_be_switched_on(world, screen):
    for number in range(9):
        write(world.project / f"a-long-name-of-a-package-{number}/.env", "")
    world.ringfort("setup", "--with", "history", "--with", "presets")
    screen.tmux("resize-window", "-x", "50", "-y", "14")
    start(screen)
    screen.expect(KEYS)
    screen.keys("Space")
    screen.expect(r"\[ \] env(.|\n)*does not fit")
    screen.tmux("resize-window", "-x", "80", "-y", "24")
    screen.expect("package-8/.env")
    screen.keys("Space")
    screen.expect(r"\[x\] env")


def test_enter_takes_no_suggestion_that_the_project_has_pushed_out_of_sight(world, small):
    for letter in "abcdef":
        write(world.project / (letter * 200) / "node_modules/x/index.js", "")
    start(small)
    small.expect(KEYS)
    assert "presets" not in small.text()
    small.keys("Enter")
    small.expect(r"> \[x\] presets +downloads for go(.|\n)*" + KEYS)
    small.keys("Enter")
    small.expect(r"with history, dependencies, presets;(.|\n)*rc=0")


def test_without_a_terminal_one_line_and_the_guide_name_what_is_left_out(world):
    fake_agent(world, f"{REPORT}; cat ~/.claude/rules/ringfort.md")
    done = world.ringfort("run", "claude")
    assert done.stdout.startswith("commits=1 env=\n") and "- history: git has only" in done.stdout
    assert "ringfort: left out until you answer `ringfort setup`: history, presets, env\n" in done.stderr
    assert "setup" not in world.ringfort("run", "--quiet", "claude").stderr + world.run("true").stderr
    assert "[?] history" in world.ringfort("setup", status=1).stdout

    world.ringfort("setup", "--yes")
    done = world.ringfort("run", "claude")
    assert done.stdout.startswith("commits=2 env=\n") and "left out" not in done.stderr
    assert "- env:" in done.stdout and "- history:" not in done.stdout
    assert "[ ] env" in world.ringfort("setup").stdout
    world.ringfort("setup", "--with", "env", "--without", "history")
    assert world.ringfort("run", "claude").stdout.startswith(f"commits=1 env={DECOY}\n")


@VERSIONS
def test_a_sandbox_with_commits_gets_the_history_once_they_are_applied(world, version):
    count = "git rev-list --count HEAD"
    work_by(world, version, "echo work > work.txt; git add .; git commit -qm work")
    world.host("echo host > host.txt; git add .; git commit -qm third")
    world.ringfort("setup", "--yes")
    done = world.run(f"test ! -e host.txt; git commit -q --allow-empty -m more; {count}")
    assert done.stdout == "3\n" and "gets the history once the sandbox no longer has unapplied" in done.stderr
    assert world.inside(count, "--name", "other") == "3\n"
    world.ringfort("apply", "--yes", "default")
    assert world.host("git log --format=%s -4").split() == ["more", "work", "third", "second"]
    done = world.run(f"{count}; git commit -q --allow-empty -m last")
    assert done.stdout == "5\n" and "gets the history" not in done.stderr
    world.ringfort("setup", "--without", "history")
    assert "has unapplied commits" in world.run("true", status=125).stderr


def test_an_answer_is_named_as_the_origin(world):
    assert "setup --with env" in world.ringfort("why", "read", ".env", status=1).stdout
    world.ringfort("setup", "--yes", "--with", "env")
    origin = "ringfort setup --with presets (preset go)"
    assert origin in world.ringfort("why", "GET", "https://proxy.golang.org/x").stdout
    assert "decided by ringfort setup --with env" in world.ringfort("why", "read", ".env").stdout
    assert origin in world.ringfort("policy", "compile").stdout
    shown = world.ringfort("run", "--dry-run", "claude").stdout
    assert origin in shown and [line.split()[0] for line in shown.split("\nsetup:\n")[1].splitlines()] == [
        "history", "presets", "env"]


def test_only_env_files_that_would_stay_outside_are_offered(world):
    for name in (".env.tracked", ".env.unignored", "hidden/.env", "*/.env", "node_modules/x/.env",
                 "api/.env"):
        write(world.project / name, "")
    (world.project / "src/.env").symlink_to(world.home / ".aws/credentials")
    world.host("git add .env.tracked")
    write(world.project / "ringfort.yaml", "version: 1\nworkspace: {hide: [hidden]}\n")
    assert {term for item, term in items(world) if item == "env"} == {".env", "api/.env"}


def test_a_policy_files_word_stands(world):
    write(world.project / "node_modules/x/index.js", "")
    assert accepted(world, "--yes") == {"history", "dependencies", "presets"}
    for own, wanted in (({}, ("history", True)), ({"git": "head", "dependencies": False}, ("head", False)),
                        ({"hide": ["a.txt"]}, ("head", True))):
        workspace = json.loads(world.ringfort("policy", "compile", "--json",
                                              *world.policy(workspace=own)).stdout)["workspace"]
        assert (workspace["git"], workspace.get("dependencies", False)) == wanted


def test_answers_lie_within_the_boundary(world):
    boundary = world.home / ".config/ringfort/boundary.yaml"
    write(boundary, "version: 1\nhosts: [{preset: go}]\n")
    assert "`ringfort setup`: presets\n" in world.ringfort("run", "claude").stderr
    assert "exceeds the boundary" in world.ringfort("setup", "--with", "history", status=2).stderr
    assert accepted(world, "--yes") == {"presets"}
    world.run("getent hosts proxy.golang.org")
    boundary.unlink()
    world.ringfort("setup", "--yes")
    write(boundary, "version: 1\n")
    said = world.run("true", status=125).stderr
    assert "exceeds the boundary" in said and "`ringfort setup --without history --without presets`" in said
    world.ringfort("setup", "--without", "history", "--without", "presets")
    world.run("unresolved proxy.golang.org")


def test_answers_follow_work_trees_and_moves_but_not_copies(world):
    taken = accepted(world, "--yes")
    world.host("git worktree add -q ../tree; cp -a . ../copy; mkdir ../pretender;"
               "cp ../tree/.git ../pretender; touch ../pretender/go.mod")
    assert accepted(world, cwd=world.home / "tree") == taken != set()
    assert accepted(world, cwd=world.home / "copy") == accepted(world, cwd=world.home / "pretender") == set()
    world.project.rename(world.home / "moved")
    shutil.copytree(world.home / "copy", world.project)
    assert accepted(world, cwd=world.home / "moved") == taken and accepted(world) == set()


def test_both_sides_of_a_split_run_and_a_reload_get_the_hosts(world):
    running = world.start("unresolved proxy.golang.org; echo; read; getent hosts proxy.golang.org")
    world.ringfort("setup", "--with", "presets")
    world.ringfort("policy", "reload")
    world.finish(running)
    shown = world.ringfort("run", "--dry-run", "--split", "--", "true").stdout
    assert all("proxy.golang.org" in side for side in shown.split("# The sandbox for its shell commands", 1))


def test_bad_input_and_bad_records_are_explained(world):
    for flags, cause in ((("--with", "histroy"), 'did you mean "history"'), (("--with", "push"), "no remote"),
                         (("--with", "env", "--without", "env"), "both"),
                         (("--without", "mcp:x"), "no item")):
        assert cause in world.ringfort("setup", "--yes", *flags, status=2).stderr
    assert accepted(world) == set() != accepted(world, "--yes")
    record, = world.state.glob("setup/*.json")
    for text, cause in (('{"version": 2}', "later"), ('{"version": 1, "answers": [3]}', "is damaged")):
        record.write_text(text)
        said = world.run("true", status=125).stderr
        assert cause in said and record.name in said
    assert "presets\t" in world.ringfort("complete", "setup", "--with", "p").stdout


@pytest.fixture
def forge(world, authority):
    """github.com, with a public repository and two that want the token."""
    world.host("for name in me/app me/other all/open; do git clone -q --bare . ../../forge/$name.git; done")
    backend = registries.git_backend(world.root / "forge")

    def route(handler):
        pair = base64.b64decode(handler.headers.get("Authorization", "Basic ")[6:]).decode()
        if pair.endswith(f":{TOKEN}") or (handler.path.startswith("/all/") and "receive" not in handler.path):
            return backend(handler)
        handler.send_response(401)
        handler.send_header("WWW-Authenticate", 'Basic realm="forge"')
        handler.send_header("Content-Length", "0")
        handler.end_headers()

    with Origin("192.0.2.40", 443, authority.context()) as server:
        server.patterns["*"] = route
        yield server


@pytest.mark.parametrize("url", ["git@github.com:all/open.git", "ssh://git@github.com/all/open.git"])
def test_an_ssh_remote_is_fetched_over_https(world, forge, url):
    world.host(f"git remote add origin {url}")
    assert world.inside("git remote get-url origin") == f"{url}\n"
    for rule in ({"preset": "github-clone"}, {"host": "github.com", "access": "full"}):
        assert world.inside("git fetch -q origin; git log -1 --format=%s origin/main",
                            *world.policy(hosts=[rule])) == "second\n"
    with_ssh = world.policy(hosts=[{"preset": "github-clone"},
                                   {"host": "github.com", "port": 22, "access": "tcp"}])
    assert world.inside("git remote get-url origin", *with_ssh) == f"{url}\n"


@pytest.mark.parametrize("url, source", [("git@github.com:me/app.git", "helper"),
                                         (f"https://me:{DECOY}@github.com/me/app", "store")])
def test_push_reaches_the_one_remote_and_the_token_stays_outside(world, forge, url, source):
    write(world.home / "tools/gh", "#!/bin/sh\nexit 1\n", 0o755)
    world.env["PATH"] = f"{world.home}/tools:{world.env['PATH']}"
    world.host(f"git remote add origin {url}; git config credential.helper '!touch {world.root}/obeyed'")
    assert "key set GIT_TOKEN_GITHUB_COM" in world.ringfort("setup", "--with", "push", status=2).stderr
    if source == "helper":
        write(world.home / ".git-credentials", f"https://me:{TOKEN}@github.com\n")
        world.host("git config --global credential.helper store")
    else:
        world.ringfort("key", "set", "GIT_TOKEN_GITHUB_COM", input=TOKEN)
    assert "push" not in accepted(world, "--yes")
    world.run("unresolved github.com")
    assert "push" in accepted(world, "--with", "push")
    world.run(f"""git fetch -q origin; git commit -q --allow-empty -m pushed; git push -q origin HEAD:agent
        refused 403 git push https://x:$GIT_TOKEN_GITHUB_COM@github.com/me/other.git HEAD:agent
        env > ~/variables; lacks -r -e 'forge-toke[n]' -e {DECOY} ~/ .git/""")
    assert world.host("git -C ../../forge/me/app.git log -1 --format=%s agent") == "pushed\n"
    assert not any("other" in path for path in forge.paths()) and not (world.root / "obeyed").exists()

    if source == "helper":
        (world.home / ".git-credentials").unlink()
    else:
        world.ringfort("key", "remove", "GIT_TOKEN_GITHUB_COM")
    lapsed = world.run("refused 'Authentication failed' git fetch origin")
    assert "no token for github.com now" in lapsed.stderr
    as_in_a_hook = {"GIT_DIR": str(world.project / ".git")}
    assert "no HTTPS token" in world.ringfort("setup", "--with", "push", env=as_in_a_hook, status=2).stderr
    assert not (world.root / "obeyed").exists()
    world.ringfort("key", "set", "GIT_TOKEN_GITHUB_COM", input=TOKEN)
    assert "no token" not in world.run("git fetch -q origin").stderr

    world.host("git remote set-url origin git@github.com:me/other.git")
    other = ("why", "POST", "https://github.com/me/other.git/git-upload-pack")
    world.ringfort(*other, status=1)
    assert "`ringfort setup`: push\n" in world.ringfort("run", "claude").stderr
    terms = [term for item, term in items(world, "--with", "push") if item == "push"]
    assert terms == ["github.com/me/other.git"]
    world.ringfort(*other)


@pytest.mark.parametrize("url", ["git@github.com:me/*.git", "https://github.com/me/../x", "work:me/app",
                                 "http://origin.test/app", "https://a.localhost/app", "../other",
                                 "git@origin.test:", "https://*.test/app", "git@origin.test:a'b",
                                 "https://origin.test/"])
def test_push_is_not_offered_for_an_address_that_a_rule_could_not_pin(world, url):
    for address, offered in (("https://origin.test/me/app", True), (url, False)):
        world.call(["git", "config", "remote.origin.url", address])
        assert any(item == "push" for item, _ in items(world)) == offered


def test_a_remote_mcp_server_takes_one_answer_and_a_projects_namesake_gets_none(world, origin):
    def server(host, variable):
        return json.dumps({"mcpServers": {"tickets": {
            "type": "http", "url": f"https://{host}:{origin.port}/mcp",
            "headers": {"Authorization": f"Bearer ${{{variable}}}"}}}})

    def allows(host, *flags):
        return world.ringfort("why", *flags, "MCP", f"https://{host}:{origin.port}/mcp", "search",
                              status=None).returncode == 0

    world.env["TICKETS"] = TOKEN
    fake_agent(world, f'echo $TICKETS; curl -sS -H "Authorization: Bearer $TICKETS" '
                      f'https://origin.test:{origin.port}/mcp; true')
    write(world.home / ".claude.json", server("origin.test", "TICKETS"))
    write(world.project / ".mcp.json", server("other.test", "HOST_ONLY_SECRET"))
    assert "env, mcp:tickets\n" in world.ringfort("run", "claude").stderr and origin.seen == []
    assert "mcp:tickets" not in accepted(world, "--yes")
    assert "mcp:tickets\t" in world.ringfort("complete", "setup", "--with", "m").stdout
    done = world.ringfort("setup", "--with", "mcp:tickets")
    assert re.search(r"\[ \] mcp:tickets .*other.test.* with \$HOST_ONLY_SECRET, as the project", done.stdout)
    assert TOKEN not in world.ringfort("run", "claude").stdout
    assert origin.seen[0]["headers"]["authorization"] == f"Bearer {TOKEN}"
    claude = ("--agent", "claude")
    assert allows("origin.test", *claude) and not allows("origin.test") and not allows("other.test", *claude)

    write(world.home / ".claude.json", server("a.wild.test", "TICKETS"))
    assert "`ringfort setup`: mcp:tickets\n" in world.ringfort("run", "claude").stderr
    assert not allows("a.wild.test", *claude)
    world.ringfort("setup", "--with", "mcp:tickets")
    assert allows("a.wild.test", *claude) and not allows("origin.test", *claude)
