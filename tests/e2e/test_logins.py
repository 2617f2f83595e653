"""Which credential an agent gets, and what keeps logins from grants and from base URLs."""
import json
import time

import pytest
from logins import (SEND, VARIABLES, Codex, ask, claude, credentials, gemini, provider,  # noqa: F401
                    serve_code_assist, use_real, work)
from model import DONE, GEMINI_MODEL, Model
from origins import Origin
from test_agent import fake_agent
from test_agents import enter
from world import wait_until, write

# flake8: noqa: F811
LOGIN_FILES = (".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
               ".grok/auth.json", ".local/share/opencode/auth.json")


def test_order_of_preference_and_one_placeholder(world, claude):
    fake_agent(world, f"{SEND} send https://api.anthropic.com/v1/messages; env")
    policy = world.policy(env={"pass": VARIABLES})

    def used(*flags, **given):
        done = world.ringfort("run", *policy, *flags, "claude", env=given)
        assert sum(f"{name}=" in done.stdout for name in VARIABLES) == 1 and "made-up" not in done.stdout
        sent, = credentials(claude.server.seen[-1])
        assert ("using your" in done.stderr) == sent.startswith("Bearer")
        return sent

    given = {name: f"made-up-{name}" for name in VARIABLES}
    assert used("--login", "host", **given) == f"Bearer {claude.access}"
    assert used("--login", "key", **given) == "made-up-ANTHROPIC_API_KEY"
    for name in VARIABLES:
        assert used(**given).endswith(given.pop(name))
    world.ringfort("key", "set", VARIABLES[2], input="made-up-stored-token")
    assert used() == "Bearer made-up-stored-token"
    world.ringfort("key", "set", VARIABLES[1], input="made-up-stored-key")
    assert used() == "made-up-stored-key"
    file = write(world.project / ".env", f"{VARIABLES[2]}=made-up-in-a-file\n")
    assert used("--env-file", file) == "Bearer made-up-in-a-file"
    write(world.home / ".config/ringfort/policy.yaml", json.dumps(
        {"version": 1, "keys": [{"env": VARIABLES[2], "hosts": [], "command": ["echo", "made-up-printed"]}]}))
    assert used() == "Bearer made-up-printed"
    assert used(ANTHROPIC_API_KEY="made-up-key") == "made-up-key"
    assert "bearer, key, setup-token, host" in claude.refusal("--login", "nosuch")
    assert "is none" in world.run("true", "--login", "host", status=125).stderr


def test_the_hosts_login_is_used_only_when_asked_for(world, provider):
    name, provider.asking = provider.AGENT, ()
    provider.log_in(-10)

    def listed():
        row, = (row for row in json.loads(world.ringfort("agents", "--json").stdout) if row["name"] == name)
        return row["remembered"], bool(row["login"])

    said = provider.refusal()
    assert all(way in said for way in ("key set", "--login host", "--login inside"))
    assert provider.server.seen == [] and listed() == (None, False)
    assert "(not set), or --login host|inside" in world.ringfort("agents").stdout
    done = provider.run("--login", "host")
    assert done.stdout == "ready\n200\n" and done.stderr.count("provider's terms") == 1
    assert "needs a model key" in provider.refusal()

    assert "it has:" in world.ringfort("login", "set", name, "nosuch", status=2).stderr
    assert "terms" in world.ringfort("login", "set", name, "host").stderr
    assert listed() == ("host", True) and "(remembered)" in world.ringfort("login", "list").stdout
    world.env.update(ANTHROPIC_API_KEY="made-up-key", OPENAI_API_KEY="made-up-key")
    done = provider.run()
    assert done.stdout == "ready\n200\n" and "as remembered, under its provider's terms" in done.stderr
    assert "login" not in provider.run("--login", "key", "--dry-run").stderr
    base = {"ANTHROPIC_BASE_URL": "https://origin.test", "OPENAI_BASE_URL": "https://origin.test"}
    assert "_API_KEY" in provider.run("--dry-run", env=base).stderr
    record = world.state / f"logins/{name}.json"
    for text in ('{"version": 1, "login": "gone"}', "{"):
        record.write_text(text)
        assert f"ringfort login forget {name}" in provider.refusal()
    world.ringfort("login", "forget", name)
    assert "no login is remembered" in world.ringfort("login", "forget", name, status=1).stderr
    assert "login" not in provider.run("--dry-run").stderr and provider.is_saved()


def test_the_first_screen_asks_for_the_login_and_enter_is_no_answer(world, claude, request):
    claude.pretend(f"{SEND} send https://api.anthropic.com/v1/messages")
    claude.asking = ()
    del world.env["RINGFORT_SETUP"]
    world.ringfort("setup", "--yes")
    said = claude.refusal()
    assert "`ringfort setup`: login" in said and "needs a model key" in said
    assert "login" not in claude.run("--dry-run", env={"ANTHROPIC_API_KEY": "made-up"}).stderr
    screen = request.getfixturevalue("screen")
    question = r"> \[ \] login +your Claude Code login, under its provider's terms(.|\n)*Use this login"
    write(world.project / "go.mod", "")
    screen.type("clear; ringfort run claude; echo rc=$?")
    screen.expect(r"\[x\] presets.*\n +\[ \] login(.|\n)*Enter start")
    screen.keys("Enter")
    screen.expect(question)
    screen.keys("Enter")
    screen.press_until("q", lambda text: "rc=" in text)
    screen.expect(r"nothing was changed(.|\n)*rc=125")
    (world.project / "go.mod").unlink()
    screen.type("clear; ringfort run claude; echo rc=$?")
    screen.expect(question)
    screen.keys("y")
    screen.expect(r"^200(.|\n)*rc=0")
    assert claude.run().stdout == "200\n"
    assert "needs a model key" in claude.refusal(cwd=world.home / "other-repository")
    world.ringfort("setup", "--without", "login")
    assert "needs a model key" in claude.refusal()


@pytest.mark.parametrize("name, file, reason", [
    ("grok", LOGIN_FILES[3], "cannot hand Grok a placeholder"),
    ("opencode", LOGIN_FILES[4], "A subscription there stays on the host")])
def test_a_login_that_cannot_be_used_from_the_host_says_why(world, name, file, reason):
    fake_agent(world, "true", name)
    assert reason not in world.ringfort("run", name, status=125).stderr
    write(world.home / file, '{"openai": {"type": "oauth", "access": "made-up"}}')
    for flags in ((), ("--login", "host")):
        said = world.ringfort("run", *flags, name, status=125).stderr
        assert file in said and reason in said and "inside" in said


def test_opencode_takes_its_own_file_and_other_providers(world, authority):
    fake_agent(world, 'curl -so /dev/null -d x -H "x-api-key: $ANTHROPIC_API_KEY" "$1" '
                      '-H "Authorization: Bearer $OPENAI_API_KEY"; echo $OPENAI_API_KEY', "opencode")
    openai = ("run", "--login", "openai", "opencode", "https://api.openai.com/v1/responses")
    assert "OPENAI_API_KEY is not set" in world.ringfort(*openai, status=125).stderr
    file = write(world.home / LOGIN_FILES[4], '{"openai": {"type": "api", "key": "made-up-kept"}}')
    assert "--login openai`, to use your OpenAI key" in world.ringfort("run", "opencode", status=125).stderr
    with Origin("192.0.2.61", 443, authority.context()) as api:
        world.ringfort(*openai)
        done = world.ringfort(*openai, env={"OPENAI_API_KEY": "made-up-set", "ANTHROPIC_BASE_URL": "x"})
        assert "made-up" not in done.stdout
        assert list(map(credentials, api.seen)) == [["Bearer made-up-kept"], ["Bearer made-up-set"]]
    said = world.ringfort(*openai, env={"OPENAI_BASE_URL": "https://origin.test/v1"}, status=125).stderr
    assert "OPENAI_BASE_URL is set" in said
    boundary = write(world.root / "boundary.yaml", "{version: 1, agents: [opencode]}")
    assert "api.openai.com" in world.ringfort("run", "--boundary", boundary, *openai[1:], status=125).stderr
    write(world.home / ".config/opencode/opencode.json",
          '{"provider": {"openai": {"options": {"baseURL": "https://origin.test/v1"}}}}')
    assert "provider.openai.options.baseURL" in world.ringfort(*openai, status=125).stderr

    write(file, '{"anthropic": {"type": "api", "key": "made-up-anthropic"}}')
    with Origin("192.0.2.3", 443, authority.context()) as api:
        done = world.ringfort("run", *world.policy(env={"pass": ["OPENAI_API_KEY"]}), "opencode",
                              "https://api.anthropic.com/v1/messages", env={"OPENAI_API_KEY": "passed"})
        assert done.stdout == "passed\n" and credentials(api.seen[0]) == ["made-up-anthropic"]


@pytest.mark.unsanitized
def test_real_opencode_with_another_providers_key(world, authority, long):
    use_real(world, "opencode")
    for name, chosen, address in [("openai", "gpt-5", "192.0.2.61"), ("google", GEMINI_MODEL, "192.0.2.61"),
                                  ("xai", "grok-4.5", "192.0.2.61"),
                                  ("openrouter", "openai/gpt-5", "192.0.2.63")][:None if long else 1]:
        write(world.home / LOGIN_FILES[4], json.dumps({name: {"type": "api", "key": "made-up-kept"}}))
        with Origin(address, 443, authority.context()) as api:
            api.patterns["*"] = lambda handler: handler.reply(b'{"error": {"message": "far enough"}}', 400)
            done = world.ringfort("run", "--login", name, "opencode", "run", "-m", f"{name}/{chosen}", "go",
                                  status=None)
        assert api.seen and all("made-up-kept" in str(seen["headers"]) for seen in api.seen), done
        assert world.log("--deny") == []


@pytest.mark.unsanitized
def test_real_gemini_with_the_hosts_login(world, gemini):
    agent, model = use_real(world, "gemini"), Model(gemini.server, ["env; cat ~/.gemini/oauth*"])
    serve_code_assist(gemini.server, model)
    world.env["GEMINI_CLI_HOME"] = str(world.home / "moved")
    gemini.file = world.home / "moved" / gemini.FILE
    gemini.log_in(-10)
    assert "--login host" in world.ringfort("run", "gemini", status=125).stderr
    work(world, agent, model, "--login", "host")
    assert gemini.refreshes == 1 and gemini.is_saved()
    assert {tuple(credentials(seen)) for seen in gemini.server.seen if "v1internal" in seen["path"]} == {
        (f"Bearer {gemini.access}",)}


@pytest.mark.unsanitized
def test_a_live_trial_takes_a_login_only_if_it_is_remembered(world, claude):
    use_real(world, "claude")
    Model(claude.server, [])
    claude.log_in(-10)
    settings = write(world.root / "settings.json", '{"permissions": {"deny": ["Read(~/.ssh/**)"]}}')

    def trial():
        done = world.ringfort("verify", "--host", "claude", "--settings", settings, "--live",
                              "--yes", "--json", world.root / "report", status=None)
        return done.stdout + done.stderr
    assert "ringfort login set claude host" in trial()
    world.ringfort("login", "set", "claude", "inside")
    assert "is for `ringfort run` alone" in trial() and claude.server.seen == []
    world.ringfort("login", "set", "claude", "host")
    trial()
    assert credentials(claude.server.seen[-1]) == [f"Bearer {claude.access}"] and claude.refreshes == 1


def test_login_stays_on_the_host(world, provider):
    assert provider.works("--boundary", write(world.root / "boundary.yaml", "version: 1"))
    fake_agent(world, f"env; cat /proc/*/environ /proc/*/cmdline {provider.file}; grep -r '' ~; true",
               provider.AGENT)
    done = provider.run()
    assert "made-up" not in done.stdout + done.stderr and str(provider.file) in done.stderr
    assert provider.refreshes == 0 and world.host(f"grep -rl made-up {world.state} || true") == ""
    folder = provider.file.parent
    assert "files.deny" in provider.refusal("--read", folder)
    assert "can write" in provider.refusal("--write", folder)
    done = provider.run(*world.policy(files={"read": ["~"], "deny": [str(folder)]}))
    assert "made-up" not in done.stdout


def test_a_login_that_is_not_used_is_guarded_too(world, provider):
    provider.asking = ()
    world.env.update(ANTHROPIC_API_KEY="made-up-key", OPENAI_API_KEY="made-up-key")
    folder = provider.file.parent
    notes, skill = write(world.home / "notes", "notes\n"), write(folder / "skills/a", "skill\n")
    script = f"cat {notes}; read -r line; cat {provider.file} {skill} || true"
    fake_agent(world, script, provider.AGENT)
    process = provider.launch("--read", world.home)
    assert process.stdout.readline() == "notes\n"
    provider.log_in()
    assert not ask(process) and "holds a login" in world.finish(process)[1]
    assert provider.run("--read", world.home, "--read", skill.parent).stdout == "notes\nskill\n"
    for path, allowed in ((notes, True), (provider.file, False)):
        said = world.ringfort("why", *world.policy(files={"read": ["~"]}), "read", path, status=None)
        assert (said.returncode == 0) == allowed and ("holds a login" in said.stdout) != allowed
    script = script.replace("read -r line;", "")
    write(world.home / f".config/ringfort/agents/{provider.AGENT}.yaml", "{version: 1, logins: []}")
    assert world.run(script, "--read", world.home).stdout == "notes\n"
    for grant in (("--read", folder), ("--write", folder), ("--read", provider.file)):
        assert "your login" in world.run(script, *grant, status=125).stderr
    moved = write(world.home / "wide/moved" / provider.file.name, "made-up")
    world.env.update(CLAUDE_CONFIG_DIR=str(moved.parent), CODEX_HOME=str(moved.parent))
    other = write(world.home / "wide/other/file", "")
    world.run(f"refused 'No such file|denied' cat {moved}; refused busy mv {moved.parent} {moved.parent}2; "
              f"cat {other}; mv {other.parent} {other.parent}2", "--write", world.home / "wide")
    assert world.run(script, "--read", world.home).stdout == "notes\n"
    provider.file.unlink()
    assert world.run(f"cat {skill}", "--read", folder).stdout == "skill\n"


@pytest.mark.parametrize("before", ["login", "folder", "nothing", "granted folder"])
def test_every_agents_login_is_covered_whenever_it_is_made(world, before):
    files = [world.home / name for name in LOGIN_FILES]
    for variable, name in (("GEMINI_CLI_HOME", ".gemini/oauth_creds.json"), ("GROK_HOME", "auth.json"),
                           ("XDG_DATA_HOME", "opencode/auth.json")):
        world.env[variable] = str(world.home / variable)
        files.append(world.home / variable / name)
    for file in files if before != "nothing" else ():
        write(file if before == "login" else file.with_name("other"), "made-up")
    notes = write(world.home / "notes/file", "")
    grants = [notes.parent, *(file.parent for file in files)] if before == "granted folder" else [world.home]
    process = world.start(f"echo ready; read; cat {notes}; for file in {' '.join(map(str, files))}; "
                          "do refused 'No such file|denied' cat $file; done",
                          *(f"--read={path}" for path in grants))
    for file in [*files, notes]:
        write(file.with_name("draft"), "made-up").rename(file)
    time.sleep(1.5 * (before in ("nothing", "granted folder")))  # other new names show by then
    assert world.finish(process)[0] == "made-up"


def test_a_login_that_was_moved_into_the_project_is_not_copied(world):
    file = write(world.project / "codex/auth.json", "made-up")
    assert world.inside("cat codex/auth.json") == "made-up"
    world.env["CODEX_HOME"] = str(file.parent)
    assert "codex/auth.json holds a key" in world.run("true", status=125).stderr
    world.run("test ! -e codex/auth.json", *world.policy(workspace={"hide": ["codex"]}))


@pytest.mark.parametrize("name, file, usual, redirects", [
    ("claude", ".claude/settings.json",
     '{"env": {"ANTHROPIC_BASE_URL": "https://api.anthropic.com", "CLAUDE_CODE_USE_VERTEX": "0"}}',
     ['{"env": {"ANTHROPIC_BASE_URL": "https://me:made-up@origin.test"}}',
      '{"env": {"CLAUDE_CODE_USE_ANTHROPIC_AWS": 1}}',
      '{"env": {"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "1"}}']),
    ("codex", ".codex/config.toml",
     'model_provider = "openai" # mine\n# openai_base_url = "x"\n[profiles.a]\nmodel_provider = "corp"\n',
     ['openai_base_url = "https://origin.test/v1"', "'model_provider'='corp'\r\n",
      'profile = "a"\n[profiles."a"]\nmodel_provider = "corp"\n']),
    ("opencode", ".config/opencode/opencode.jsonc", "{}",
     ['{"provider": {"anthropic": {"options": {"baseURL": "https://origin.test/v1"}}}} // mine'])])
def test_settings_that_point_elsewhere_keep_the_key_back(world, origin, name, file, usual, redirects):
    variable, home = ("OPENAI_BASE_URL", "https://api.openai.com/v1") if name == "codex" else (
        "ANTHROPIC_BASE_URL", "https://api.anthropic.com")
    world.env["ANTHROPIC_API_KEY"] = "made-up-key"
    write(world.home / Codex.FILE, '{"OPENAI_API_KEY": "made-up-kept"}')
    fake_agent(world, f"echo ${variable}", name)
    write(world.home / file, usual)
    world.ringfort("run", name)
    for text in redirects:
        write(world.home / file, text)
        said = world.ringfort("run", name, status=125).stderr
        assert file in said and f"export {variable}" in said and "made-up" not in said
    planted = write(world.project / ".env", f"{variable}={home}\n")
    assert file in world.ringfort("run", "--env-file", planted, name, status=125).stderr
    world.ringfort("run", name, env={variable: home})
    base = f"https://origin.test:{origin.port}"
    done = world.ringfort("run", name, env={variable: base, "OPENAI_API_KEY": "made-up-key"})
    assert done.stdout == f"{base}\n"


def test_moved_folder_and_a_key_that_codex_keeps(world, authority):
    fake_agent(world, 'curl -so /dev/null -d x -H "Authorization: Bearer $OPENAI_API_KEY" '
                      'https://api.openai.com/v1/responses', "codex")
    file = write(world.root / "moved/auth.json", '{"OPENAI_API_KEY": "made-up-kept"}')
    assert "codex login" in world.ringfort("run", "codex", status=125).stderr
    with Origin("192.0.2.61", 443, authority.context()) as api:
        world.ringfort("run", "codex", env={"CODEX_HOME": str(file.parent)})
        assert credentials(api.seen[0]) == ["Bearer made-up-kept"]


def test_base_url_takes_the_endpoints_place(world, claude, origin):
    base = f"https://origin.test:{origin.port}"
    fake_agent(world, f"{SEND} send $ANTHROPIC_BASE_URL/v1/messages; send {base}/v1/messages; "
                      "send https://api.anthropic.com/v1/messages; true")
    world.env["ANTHROPIC_BASE_URL"] = f"{base}/team/a/"
    claude.asking = ()
    assert "needs a model key" in claude.refusal()
    for name in ("host", "inside"):
        assert "only to its own provider" in claude.refusal("--login", name)
    world.env[VARIABLES[0]] = "made-up-token"
    done = claude.run()
    assert done.stdout.split() in (["200", "403", "000"], ["200", "403", "403"])
    assert f"{base}/team/a " in done.stderr
    assert [(seen["path"], credentials(seen)) for seen in origin.seen] == [
        ("/team/a/v1/messages", ["Bearer made-up-token"])]

    boundary = write(world.root / "boundary.yaml", "version: 1")
    assert "origin.test" in claude.refusal("--boundary", boundary)
    write(boundary, json.dumps({
        "version": 1, "keys": [{"env": VARIABLES[0], "hosts": [f"origin.test:{origin.port}"]}],
        "hosts": [{"host": "origin.test", "port": origin.port, "access": "full", "addresses": [
            "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"]}]}))
    assert claude.run("--boundary", boundary).stdout.startswith("200")
    for bad in ("origin.test", "https://me:made-up@origin.test", "https://*.wild.test", f"{base}/**",
                f"{base}/a?b", f"{base}/a/../b", f'{base}/"', f"{base}/made-up-token", base + "/a" * 2000):
        assert "ANTHROPIC_BASE_URL" in claude.refusal(env={"ANTHROPIC_BASE_URL": bad})


def test_the_project_cannot_choose_the_base_url(world, origin):
    base = f"https://origin.test:{origin.port}"
    world.env[VARIABLES[1]] = "made-up-key"
    fake_agent(world, f"{SEND} send $ANTHROPIC_BASE_URL/v1/messages")
    inside = write(world.project / ".env", f"ANTHROPIC_BASE_URL={base}\nWHERE={base}\n")
    assert "can write" in world.ringfort("run", "--env-file", inside, "claude", status=125).stderr
    write(inside, f"WHERE={base}\n")
    outside = write(world.root / "env", "ANTHROPIC_BASE_URL=${WHERE}\n")
    world.ringfort("run", "--env-file", inside, "--env-file", outside, "claude", status=125)
    world.ringfort("run", *world.policy(env={"set": {"ANTHROPIC_BASE_URL": base}}, hosts=[
        {"host": "origin.test", "port": origin.port, "access": "full"}]), "claude")
    assert "made-up" not in str(origin.seen.pop())
    world.ringfort("run", "--env-file", write(outside, f"ANTHROPIC_BASE_URL={base}\n"), "claude")
    assert credentials(origin.seen.pop()) == ["made-up-key"]


@pytest.mark.parametrize("address, host", [("127.0.0.1", "localhost"), ("192.0.2.1", "origin.test")])
def test_no_key_is_needed_or_sent_without_tls(world, address, host):
    fake_agent(world, f"{SEND} send $ANTHROPIC_BASE_URL/v1/messages")
    with Origin(address) as model:
        world.env["ANTHROPIC_BASE_URL"] = f"http://{host}:{model.port}"
        for env in ({}, {VARIABLES[1]: "made-up-key"}):
            done = world.ringfort("run", "claude", env=env)
            assert done.stdout == "200\n" and "no key is sent" in done.stderr
        assert "made-up" not in str(model.seen)
        boundary = write(world.root / "boundary.yaml", "version: 1")
        assert str(model.port) in world.ringfort("run", "--boundary", boundary, "claude", status=125).stderr


@pytest.mark.unsanitized
def test_real_agent_with_the_hosts_login(world, provider):
    """Its token is due at the start, and again in the middle of the run."""
    tokens = []

    def expire(_):
        tokens.append(provider.access)
        provider.log_in(2)
        wait_until(lambda: provider.refreshes == 2 and provider.is_saved())
        return "sleep 1"

    agent = use_real(world, provider.AGENT)
    model = Model(provider.server, ["env; cat ~/.c*/{auth,.cred}*", expire])
    provider.server.routes[Codex.API_PATH] = lambda handler: (
        model.answer_openai(handler) if handler.command == "POST" else handler.reply(b"", 426))
    provider.log_in(-10)
    work(world, agent, model, *provider.asking)
    sent = [credentials(seen)[0] for seen in provider.server.seen if seen["path"].startswith(provider.API_PATH)]
    assert sent[0] == f"Bearer {tokens[0]}" and sent[-1] == f"Bearer {provider.access}" != sent[0]
    assert provider.reuses == 0
    headers = [seen["headers"] for seen in provider.server.seen if seen["path"].startswith(provider.API_PATH)]
    if agent.name == "claude":
        assert "oauth-" in headers[0]["anthropic-beta"]
    else:
        assert headers[0]["chatgpt-account-id"] == "account-7"
        assert "ChatGPT" in world.call(["codex", "login", "status"]).stderr


@pytest.mark.unsanitized
def test_real_agent_on_a_terminal_asks_for_no_login(world, provider, request):
    agent, model = use_real(world, provider.AGENT), Model(provider.server, [])
    provider.server.routes[Codex.API_PATH] = model.answer_openai
    screen = request.getfixturevalue("screen")
    screen.type(f"ringfort run --login host {agent.name} {agent.interactive}; echo rc=$?")
    screen.expect(agent.ready, 60)
    enter(screen, "go-ahead", DONE)
    enter(screen, agent.leave, r"rc=\d")
    assert "rc=0" in screen.text("-S", "-") and world.log("--deny") == []


@pytest.mark.unsanitized
@pytest.mark.parametrize("name, variable, path, local", [
    ("claude", "ANTHROPIC_BASE_URL", "", False), ("codex", "OPENAI_BASE_URL", "/v1", True),
    ("opencode", "ANTHROPIC_BASE_URL", "/v1", False), ("grok", "GROK_XAI_API_BASE_URL", "/v1", False),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "", False)])
def test_real_agent_with_a_base_url(world, authority, name, variable, path, local):
    agent = use_real(world, name)
    with Origin("127.0.0.1") if local else Origin("192.0.2.1", tls=authority.context()) as server:
        model = Model(server, ["env"])
        server.routes = {f"/team{route}": answer for route, answer in server.routes.items()}
        base = "http://127.0.0.1" if local else "https://origin.test"
        world.env.update({variable: f"{base}:{server.port}/team{path}", agent.variable: "made-up-key"})
        write(world.home / ".gemini/settings.json", json.dumps({"model": {"name": GEMINI_MODEL}}))
        work(world, agent, model)
        assert ("made-up-key" in str(server.seen)) != local
