"""What the last release stored, opened by today's build. tests/released builds that release."""
import contextlib
import json
import os
import subprocess
from pathlib import Path

import fleet
import pytest
from asking import Shell, request, requests
from model import Model
from team import SERVER, Server
from test_agents import agent, api  # noqa: F401
from world import RINGFORT, snapshot, write

RELEASED = Path("build/released/prefix/bin").absolute()
KEY = "made-up-key-for-the-test"
WORK = """
    git checkout -qb side; echo side > side.txt; git add .; git commit -qm 'on the side'; git checkout -q main
    echo one >> a.txt; git commit -qam one
    git mv src/lines.txt src/moved.txt; printf '\\0\\1' > blob; chmod +x blob; git add .; git commit -qm two
    echo stashed-line >> a.txt; git stash -q
    echo staged > staged.txt; git add staged.txt; echo edited >> src/moved.txt; ln -s a.txt untracked
    mkdir build; echo built > build/out; echo remembered > ~/note
"""
LOOK = """
    git log --format='%H %s' main side; git stash list; git stash show -p; git status --short --branch
    git fsck --no-dangling --no-progress; cat a.txt src/moved.txt build/out ~/note
"""


@pytest.fixture(autouse=True)
def is_built():
    assert RELEASED.exists(), "the last release is not built; run tests/released"


@contextlib.contextmanager
def released(world):
    world.program = str(RELEASED / "ringfort")
    yield
    world.program = RINGFORT


def patch(world, *words):
    """Without the remarks at its top."""
    return world.ringfort("diff", *words).stdout.partition("diff --git")[2]


def assert_work_arrived(world):
    assert world.host("git log --format=%s; cat a.txt staged.txt; tail -1 src/moved.txt").split() == [
        "two", "one", "first", "a", "one", "staged", "edited"]
    assert os.readlink(world.project / "untracked") == "a.txt" and os.access(world.project / "blob", os.X_OK)
    everything = world.host("git fsck --no-dangling --no-progress; git log --all -m -p")
    assert "on the side" in everything and "+stashed-line" in everything


@pytest.mark.parametrize("first", ["run", "diff", "apply", "gc"])
@pytest.mark.parametrize("workspace", [{}, {"git": "history"}, {"hide": ["private.txt"]}], ids=str)
def test_copy_with_pending_work(world, workspace, first):
    write(world.project / "private.txt", "private\n")
    world.host("git add .; git commit -q --amend -m first")
    policy = world.policy(workspace=workspace)
    with released(world):
        seen = world.inside(WORK + LOOK, *policy)
        shown = patch(world)
    assert "+edited" in shown and "+stashed-line" in seen

    if first == "gc":
        world.ringfort("gc")
    if first == "diff":
        assert patch(world) == shown
    if first != "apply":
        assert world.inside(LOOK, *policy) == seen
        assert patch(world) == shown
    world.ringfort("apply", "--yes")
    assert_work_arrived(world)
    assert world.host("git show HEAD:private.txt") == "private\n"
    assert world.inside("cat build/out ~/note", *policy) == "built\nremembered\n"


def test_copy_goes_on_after_a_kill_in_the_middle_of_a_merge(world):
    with released(world):
        world.kill(world.start("""
            git checkout -qb side; echo theirs > a.txt; git commit -qam theirs; git checkout -q main
            echo ours > a.txt; git commit -qam ours; git merge side > /dev/null || echo conflict; read
        """, "--name", "merging"))
    world.run("git status --short | grep -x 'UU a.txt'; echo both > a.txt; git commit -qam merged",
              "--name", "merging")
    world.ringfort("apply", "merging", "--yes")
    assert world.host("cat a.txt; git show HEAD^1:a.txt HEAD^2:a.txt").split() == ["both", "ours", "theirs"]


def test_copy_with_commits_in_a_submodule(world):
    world.host("git clone -q . ../lib; git submodule -q add ../lib; git commit -qm lib")
    with released(world):
        tip = world.inside("cd lib; echo inner >> a.txt; git commit -qam inner; git rev-parse HEAD; cd ..;"
                           "git commit -qam outer")
    assert world.inside("git status --short; git -C lib rev-parse HEAD") == tip
    world.ringfort("apply", "--yes")
    assert world.host("git status --short; git rev-parse HEAD:lib; git -C lib rev-parse HEAD") == 2 * tip


@pytest.mark.parametrize("killed", [False, True])
def test_in_place(world, killed):
    with released(world):
        process = world.start(WORK + "echo done; read", "--in-place")
        world.kill(process) if killed else world.finish(process)
    assert world.inside("git log --format=%s; git diff --cached --name-only; cat build/out ~/note;"
                        "git stash list | wc -l", "--in-place").split() == [
        "two", "one", "first", "staged.txt", "built", "remembered", "1"]
    assert_work_arrived(world)


def test_in_place_rebase_that_was_begun_and_a_quarantined_file(world):
    with released(world):
        world.run("""
            git checkout -qb side; echo theirs > a.txt; git commit -qam theirs; git checkout -q main
            echo ours > a.txt; git commit -qam ours; refused CONFLICT git rebase side
            echo quarantined-line > .envrc""", "--in-place")
    world.run("echo both > a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue", "--in-place")
    assert world.host("git log --format=%s main; git show main:a.txt").split() == [
        "ours", "theirs", "first", "both"]
    assert "kept/quarantine" in world.call(["grep", "-rl", "quarantined-line", world.state]).stdout


def test_undo_of_an_apply(world):
    before = snapshot(world.project), world.host("git for-each-ref; git status --short")
    with released(world):
        world.run(WORK)
        shown = patch(world)
        world.ringfort("apply", "--yes")
    assert_work_arrived(world)
    world.ringfort("undo")
    assert (snapshot(world.project), world.host("git for-each-ref; git status --short")) == before
    assert patch(world) == shown
    world.ringfort("apply", "--yes")
    assert_work_arrived(world)


@pytest.mark.unsanitized
def test_conversation_is_resumed_also_after_a_move(world, agent, api):  # noqa: F811
    Model(api, [])
    with released(world):
        world.ringfort("run", agent.name, *agent.headless.split(), "first-prompt")
    model = Model(api, [])
    world.ringfort("run", agent.name, *agent.resuming.split(), "second-prompt")
    assert "first-prompt" in model.heard and "second-prompt" in model.heard

    (world.home / "my src").mkdir()
    world.project = world.project.rename(world.home / "my src/caf\u00e9's_v1.0")
    model = Model(api, [])
    world.ringfort("run", agent.name, *agent.resuming.split(), "third-prompt")
    assert "second-prompt" in model.heard and "third-prompt" in model.heard


@pytest.mark.parametrize("place", ["proj", "src/proj", "proj/proj"])
def test_work_trees_and_programs_that_name_the_old_paths(world, place):
    moving = world.project.rename(world.root / "moving")
    (world.home / place).parent.mkdir(exist_ok=True)
    world.project = moving.rename(world.home / place)
    with released(world):
        world.run(r"""git worktree add -q ../other; git worktree add -q build/inner
            python3 -m venv --without-pip build/venv
            printf '#!%s\nprint(1)\n' $PWD/build/venv/bin/python > build/tool; chmod +x build/tool""",
                  "--read", "~/other-repository")
    done = world.run("""build/tool; [ ! -L ~/other-repository ]; git worktree prune
        for tree in ~/other build/inner; do
            echo "in ${tree##*/}" >> $tree/a.txt; git -C $tree status -s
        done""")
    assert done.stdout == "1\n M a.txt\n M a.txt\n" and "made way" not in done.stderr
    world.ringfort("apply", "--yes")
    assert {"+in other", "+in inner"} <= set(world.host("git log --all -p").splitlines())


def test_key_trust_approval_and_log(world, origin):
    write(world.project / "ringfort.yaml", json.dumps({
        "version": 1, "hosts": [{"host": "origin.test", "port": origin.port}], "deny_hosts": ["pypi.org"],
        "keys": [{"env": "TOKEN", "hosts": [f"origin.test:{origin.port}"]}]}))
    fetch = f'curl -sSf -H "Authorization: Bearer $TOKEN" https://origin.test:{origin.port}/'
    with released(world):
        world.ringfort("key", "set", "--file", "TOKEN", input=KEY)
        world.ringfort("trust", "--yes")
        shell = Shell(world)
        shell(f"{fetch}; getent hosts pypi.org; getent hosts other.test; cp $NODE_EXTRA_CA_CERTS ~/ca.pem")
        world.ringfort("approve", request(world, host="other.test")["id"], "--save")
        shell.finish()
        log, keys = world.log(), json.loads(world.ringfort("key", "list", "--json").stdout)
        answered = requests(world, "--all")

    def holds(now, then):
        return len(now) == len(then) > 0 and all(old.items() <= new.items() for new, old in zip(now, then))
    assert holds(world.log(), log) and {"allow", "deny"} <= {entry["action"] for entry in log}
    assert holds(json.loads(world.ringfort("key", "list", "--json").stdout), keys)
    assert holds(requests(world, "--all"), answered)
    assert "already" in world.ringfort("trust").stderr
    world.run(f"{fetch} --cacert ~/ca.pem; getent hosts other.test")
    assert [seen["headers"]["authorization"] for seen in origin.seen] == 2 * [f"Bearer {KEY}"]


def test_team_database_and_an_enrolled_machine(world, authority, database, tmp_path):
    def stored():
        """All but the times at which machines were last heard."""
        return [server.admin.get("/v1/revisions"), server.admin.get("/v1/decisions?host=api.example.com"),
                fleet.waiting(server), [token["name"] for token in server.admin.get("/v1/tokens")["tokens"]]]

    server = Server(tmp_path / "data", database=database, listen="192.0.2.1:0", tls=authority)
    server.program = RELEASED / "ringfort-server"
    with server, released(world):
        server.publish("version: 1\n")
        server.publish("version: 1\nhosts: [{host: origin.test}]\n")
        world.ringfort("team", "login", server.url, "--token-file", server.token_file, "--name", "laptop")
        approver, machine = server.new_token("approver"), server.enrol("other")
        fleet.sync(machine, {"host": "other.test"}, revision=2)
        fleet.upload(machine, *(fleet.record(path=f"/{number}") for number in range(5)))
        before = stored()
    assert len(before[1]["records"]) == 5 and len(before[2]) == 1

    world.run("getent hosts origin.test")  # from the signed revision on its disk
    server.program = SERVER
    with server.start():
        assert stored() == before
        approver.get("/v1/requests")
        fleet.upload(machine, fleet.record(protocol="MCP", operation="search"), first=5)
        assert [each.get("operation") for each in stored()[1]["records"]] == ["search", *[None] * 5]
        server.publish("version: 1\nhosts: [{host: web.test}]\n")
        world.ringfort("team", "sync")
        world.run("getent hosts web.test")
        world.ringfort("team", "logout", stdout=subprocess.DEVNULL)


def test_what_was_stored_for_a_method_that_now_names_messages(world, origin, authority, tmp_path):
    rule, url = {"host": "origin.test", "port": origin.port}, f"https://origin.test:{origin.port}"
    server = Server(tmp_path / "data", listen="192.0.2.1:0", tls=authority)
    server.program = RELEASED / "ringfort-server"
    with server, released(world):
        shell = Shell(world, *world.policy(hosts=[rule]))
        for method in "PUSH", "MCP", "PUT":
            shell.status(f"-X {method} {url}/a")
        for method in "PUSH", "PUT":
            world.ringfort("approve", request(world, method=method)["id"], "--save")
        shell.finish()
        server.publish("version: 1\n")
        machine = server.enrol("other")
        fleet.sync(machine, {**rule, "allow": ["GRAPHQL /a", "PUT /a", "POST /a"]}, revision=1)
        server.admin.post(f"/v1/requests/{server.admin.get('/v1/requests')['requests'][0]['id']}/approve")
        world.ringfort("team", "login", server.url, "--token-file", server.token_file, "--name", "laptop")

    assert "nothing" in world.ringfort("requests").stdout
    assert "PUT" in [each["method"] for each in requests(world, "--all")]
    world.run(f"curl -sSf -X POST {url}/a; refused 403 curl -sSf -X PUSH {url}/a")
    server.program = SERVER
    with server.start():
        fleet.sync(machine, {"host": "other.test"}, revision=2)
        [asked] = server.admin.get("/v1/requests")["requests"]
        assert server.admin.post(f"/v1/requests/{asked['id']}/approve")["revision"] == 3
        mistaken = json.dumps({"version": 1, "hosts": [{**rule, "allow": ["MCP /mcp"]}]})
        for texts in {"document": mistaken}, {"document": "version: 1", "boundary": mistaken}:
            assert "MCP /mcp" in str(server.publish(**texts, status=400))


@pytest.mark.parametrize("old", ["server", "machine"])
def test_records_arrive_whichever_is_upgraded_first(world, origin, authority, tmp_path, old):
    rule, url = {"host": "origin.test", "port": origin.port}, f"https://origin.test:{origin.port}"
    server = Server(tmp_path / "data", listen="192.0.2.1:0", tls=authority)
    server.program = RELEASED / "ringfort-server" if old == "server" else SERVER
    denying = world.policy(hosts=[{**rule, "allow": [], "deny": ["GRAPHQL /g mutation.a"]}])
    with server, released(world) if old == "machine" else contextlib.nullcontext():
        server.publish(json.dumps({"version": 1, "hosts": [{**rule, "access": "full"}]}))
        world.ringfort("team", "login", server.url, "--token-file", server.token_file, "--name", "laptop")
        world.run(f"""curl -s --json '{{"query": "mutation {{ a }}"}}' {url}/g; curl -s {url}/after""",
                  *(denying if old == "server" else ()))
        world.ringfort("team", "sync")
        after, message = server.admin.get("/v1/decisions?kind=http")["records"]
    assert (message["path"], after["path"]) == ("/g", "/after")
    if old == "server":
        assert message["reason"] == "GRAPHQL mutation.a: a deny rule matches this operation"
