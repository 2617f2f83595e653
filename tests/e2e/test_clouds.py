"""Agents on Bedrock, Vertex, Foundry and Azure, from a person's usual settings. The servers are mocks under
the clouds' names, and gcloud, az and aws are stand-ins."""
import json
import re
from pathlib import Path

import pytest
from cloud_models import (ARN, BEDROCK, GOOGLE_LOGIN, REFRESH_TOKEN, RUNTIME, TOKEN, calls, cloud_twin,
                          compare,
                          refusal, send, sent, serve_clouds, settings, tool)
from model import DONE
from test_agent import fake_agent
from twin import Command
from twin_agents import add_to_path
from world import RINGFORT, write

BEARER = {**BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": TOKEN}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "my-app"}
FOUNDRY = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "mine"}
MODELS = "v1/projects/{}/locations/{}/publishers/anthropic/models/m:rawPredict"
AZURE = """model_provider = "azure"
[model_providers.azure]
name = "Azure"
base_url = "https://mine.openai.azure.com/openai/v1"
query_params = {api-version = "2025-04-01-preview"}
"""
# All that a command inside can find.
SEARCH = ("{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rah made-up ~/.[a-z]*; } 2>&1 | "
          "grep -aoE 'made.up.(cloud|refresh|secret|token)[a-z-]*' | sort -u")


@pytest.fixture
def cloud(world, authority, tmp_path):
    yield from cloud_twin(world, authority, tmp_path)


CLAUDE_CASES = {
    "bearer": ({**BEARER, "ANTHROPIC_MODEL": ARN, "ANTHROPIC_BEDROCK_SERVICE_TIER": "flex",
                "ANTHROPIC_CUSTOM_HEADERS": "X-Amzn-Bedrock-GuardrailIdentifier: strict"},
               [f"profile%2Fabc/invoke-with-response-stream authorization: Bearer {TOKEN}",
                "^request GET bedrock.eu-west-1.amazonaws.com/inference-profiles/arn",
                "guardrailidentifier: strict", "service-tier: flex"]),
    "mantle": ({"CLAUDE_CODE_USE_MANTLE": "true", "AWS_BEARER_TOKEN_BEDROCK": TOKEN},
               [rf"bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages\S* authorization: Bearer {TOKEN}"]),
    "vertex": ({**VERTEX, "ANTHROPIC_MODEL": "claude-sonnet-4-6", "VERTEX_REGION_CLAUDE_4_6_SONNET": "eu",
                "ANTHROPIC_CUSTOM_HEADERS": "X-Team: platform"},
               [rf"aiplatform.eu.rep.googleapis.com/v1/projects/my-app/\S+ authorization: Bearer {TOKEN}",
                "streamRawPredict x-goog-user-project: billed", "streamRawPredict x-team: platform"]),
    "foundry": ({**FOUNDRY, "ANTHROPIC_FOUNDRY_API_KEY": TOKEN},
                [f"mine.services.ai.azure.com.* x-api-key: {TOKEN}"]),
    "entra": (FOUNDRY, [f"mine.services.ai.azure.com.* authorization: Bearer {TOKEN}"]),
    "gateway": ({**BEDROCK, "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": TOKEN,
                 "ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example.com/bedrock"},
                [rf"llm.example.com/bedrock/model/\S+ authorization: Bearer {TOKEN}"]),
}
CODEX_CASES = {
    "env_key": ('env_key = "AZURE_OPENAI_API_KEY"\nhttp_headers = {X-Team = "our team"}',
                [f"authorization: Bearer {TOKEN}", "x-team: our team"]),
    "header": ('env_http_headers = {api-key = "AZURE_OPENAI_API_KEY"}', [f" api-key: {TOKEN}"]),
    "literal": (f'http_headers = {{Authorization = "Bearer {TOKEN}", api-key = "{TOKEN}-b"}}',
                [f"authorization: Bearer {TOKEN}", f" api-key: {TOKEN}-b"]),
    "command": ('auth = {command = "az", args = ["account", "get-access-token", "-o", "tsv"]}',
                [f"authorization: Bearer {TOKEN}"]),
}


def pytest_generate_tests(metafunc):
    """The others run only with --long."""
    for argument, cases, sample in (("case", CLAUDE_CASES, ["bearer", "vertex", "entra", "gateway"]),
                                    ("provider", CODEX_CASES, ["env_key", "command"])):
        if argument in metafunc.fixturenames:
            metafunc.parametrize(argument, cases if metafunc.config.getoption("--long") else sample)


@pytest.mark.unsanitized
def test_real_claude_does_the_same_as_outside(cloud, case):
    env, expected = CLAUDE_CASES[case]
    settings(cloud.world, env)
    compare(cloud, "claude",
            expected)


@pytest.mark.unsanitized
def test_real_codex_does_the_same_as_outside(cloud, provider):
    way, expected = CODEX_CASES[provider]
    write(cloud.world.home / ".codex/config.toml", AZURE + way)
    cloud.world.env["AZURE_OPENAI_API_KEY"] = TOKEN
    compare(cloud, "codex",
            [r"^request POST mine.openai.azure.com/openai/v1/responses\?api-version=2025-04-01-preview",
             *expected])


@pytest.mark.unsanitized
def test_real_claude_falls_back_to_a_model_that_vertex_has(cloud):
    settings(cloud.world, VERTEX)
    add_to_path(cloud.world, "claude")

    def serve(server, model):
        serve_clouds(server, model)
        answer = server.patterns["*[rR]awPredict"]
        server.patterns["*[rR]awPredict"] = lambda handler: (
            answer(handler) if re.search("opus-4-8|sonnet|haiku", handler.path) else
            handler.reply(b'{"error": {"code": 404, "status": "NOT_FOUND", "message": "no such model"}}',
                          404))
    cloud.serve_more = serve
    cloud.run([Command(["claude", "-p", "go"])])
    assert cloud.on_both_sides(f"^output 0: {DONE}") and cloud.on_both_sides("opus-4-8:streamRawPredict")


def test_bedrock_key_goes_only_with_model_calls_in_its_regions(cloud):
    cloud.world.env.update(BEARER, ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION="us-west-2")
    allowed = [f"{RUNTIME}/model/m/invoke", f"{RUNTIME}/model/{ARN.replace('/', '%2F')}/count-tokens",
               "https://bedrock-runtime.us-west-2.amazonaws.com/model/m/invoke"]
    others = [f"{RUNTIME}/async-invoke", "https://bedrock.eu-west-1.amazonaws.com/inference-profiles",
              "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke",
              "https://api.anthropic.com/v1/messages"]
    answered, said = send(cloud, allowed + others)
    assert answered == [True] * 3 + [False] * 4 and sent(cloud) == [f"Bearer {TOKEN}"] * 3
    assert f"the model is at {RUNTIME} (Amazon Bedrock), and gets AWS_BEARER_TOKEN_BEDROCK" in said
    assert {"/async-invoke", "/inference-profiles", "/v1/messages"} <= {
        line.get("path") for line in cloud.world.log("--deny")}


def test_google_token_goes_only_to_claude_in_its_project(cloud):
    cloud.world.env.update(VERTEX, VERTEX_REGION_CLAUDE_HAIKU_4_5="europe-west1")
    at = "https://aiplatform.googleapis.com/"
    allowed = [at + MODELS.format("my-app", "global"),
               "https://europe-west1-aiplatform.googleapis.com/" + MODELS.format("my-app", "europe-west1")]
    others = [at + MODELS.format("other", "global"), at + "v1/projects/my-app/locations/global/customJobs",
              "https://storage.googleapis.com/upload"]
    bearer = "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN"
    assert send(cloud, allowed + others, header=bearer)[0] == [True] * 2 + [False] * 3
    opened = cloud.world.policy(hosts=[{"host": "*.googleapis.com", "access": "full"}])
    assert send(cloud, others, *opened, header=bearer)[0] == [True] * 3
    assert [TOKEN in str(value) for value in sent(cloud)] == [True] * 2 + [False] * 3
    assert calls(cloud.world, "gcloud") == ["auth application-default print-access-token"] * 2


@pytest.mark.parametrize("name, env, config", [
    ("claude", {**BEARER, "AWS_SECRET_ACCESS_KEY": "made-up-secret"}, ""), ("claude", VERTEX, ""),
    ("claude", FOUNDRY, ""),
    ("claude", {**BEDROCK, "AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-secret",
                "AWS_SESSION_TOKEN": TOKEN}, ""),
    ("codex", {}, AZURE.replace('preview"', f'preview", subscription-key = "{TOKEN}-a"')
     + f'experimental_bearer_token = "{TOKEN}"\nhttp_headers = {{X-Who = "{TOKEN}-b"}}')],
    ids=["bedrock", "vertex", "foundry", "signed", "azure"])
def test_no_credential_is_inside(cloud, name, env, config):
    world = cloud.world
    settings(world, env)
    write(world.home / ".codex/config.toml", config)
    write(world.home / ".azure/msal_token_cache.json", REFRESH_TOKEN)
    fake_agent(world, f"MINE=made-up-token-of-my-own; export MINE; {SEARCH}", name)
    assert cloud.call([RINGFORT, "run", name]).stdout == "made-up-token-of-my-own\n"
    assert TOKEN not in cloud.call([RINGFORT, "run", "--dry-run", name]).stdout
    world.call(["grep", "-rF", TOKEN, world.state], status=1)


def test_login_of_the_clouds_tool_is_hidden_under_a_grant_and_is_not_the_projects(cloud):
    world = cloud.world
    account = write(world.root / "keys/account.json",
                    json.dumps({"project_id": "its-own", "key": REFRESH_TOKEN}))
    write(world.root / "keys/notes", "shown\n")
    settings(world,
             {"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_APPLICATION_CREDENTIALS": "../../keys/account.json"})
    tool(world, "gcloud", f'test "$GOOGLE_APPLICATION_CREDENTIALS" = {account} && echo {TOKEN}')
    fake_agent(world, f"cat {account.parent}/* {world.home / GOOGLE_LOGIN}; "
                      "echo $ANTHROPIC_VERTEX_PROJECT_ID $CLOUD_ML_REGION $GOOGLE_APPLICATION_CREDENTIALS")
    done = cloud.call([RINGFORT, "run", "--read", account.parent, "--read", world.home / ".config/gcloud",
                       "claude"])
    assert done.stdout == "shown\nits-own us-east5\n"
    settings(world,
             {**VERTEX, "GOOGLE_APPLICATION_CREDENTIALS": str(write(world.project / "build/a.json", "{}"))})
    assert "a.json is in a folder that a sandbox can write" in refusal(cloud)
    settings(world, {**VERTEX, "CLOUDSDK_CONFIG": "not-yet"})
    assert "not-yet is in a folder that a sandbox can write" in refusal(cloud)
    assert len(calls(world, "gcloud")) == 1


def test_region_comes_from_where_the_agent_would_take_it(cloud):
    world = cloud.world
    world.env.update(CLAUDE_CODE_USE_BEDROCK="1", AWS_BEARER_TOKEN_BEDROCK=TOKEN)
    fake_agent(world, "echo $AWS_REGION $AWS_PROFILE")

    def region(**env):
        return cloud.call([RINGFORT, "run", "claude"], env=env).stdout.strip()
    assert region() == "us-east-1"
    write(world.home / ".aws/config", "[default]\nregion=eu-west-2\ns3 =\n  region = no\n"
                                      "[profile dev]\r\n# region = no\r\nregion = ap-south-1 # far\r\n")
    assert [region(), region(AWS_PROFILE="dev"),
            region(AWS_PROFILE="dev", AWS_DEFAULT_REGION="ca-central-1")] == [
        "eu-west-2", "ap-south-1", "ca-central-1"]
    settings(world, {"AWS_REGION": "sa-east-1"})
    assert region(AWS_REGION="eu-west-1") == "sa-east-1"
    write(cloud.etc / "claude-code/managed-settings.json",
          json.dumps({"env": {"AWS_REGION": "us-gov-west-1"}}))
    assert region() == "us-gov-west-1"


@pytest.mark.parametrize("env, words", [
    ({**BEARER, "AWS_REGION": "evil.example/"}, "AWS_REGION is not the name of a region"),
    ({**VERTEX, "VERTEX_REGION_CLAUDE_5_OPUS": "*"},
     "VERTEX_REGION_CLAUDE_5_OPUS is not the name of a region"),
    ({**VERTEX, "ANTHROPIC_VERTEX_PROJECT_ID": ".."}, "is not the name of a project"),
    ({"CLAUDE_CODE_USE_VERTEX": "1", "CLOUDSDK_CONFIG": "/nowhere"}, "export ANTHROPIC_VERTEX_PROJECT_ID"),
    ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, "export ANTHROPIC_FOUNDRY_RESOURCE"),
    ({**BEARER, "ANTHROPIC_BEDROCK_BASE_URL": f"https://me:{TOKEN}@llm.example.com"}, "holds a user name"),
    ({**BEARER, "ANTHROPIC_BEDROCK_BASE_URL": f"https://llm.example.com/{TOKEN}"}, "holds the key"),
    ({"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_API_KEY": TOKEN},
     "cannot send Claude Code's key that way")])
def test_bad_settings_are_named(cloud, env, words):
    assert words in refusal(cloud, env=env)


@pytest.mark.parametrize("env, name, way_out", [
    (VERTEX, "gcloud", "gcloud auth application-default login"), (FOUNDRY, "az", "az login")])
def test_missing_tool_and_lapsed_login(cloud, env, name, way_out):
    world = cloud.world
    world.env.update(env)
    tool(world, name, "echo 'ERROR: the login has expired' >&2; exit 1")
    said = refusal(cloud)
    assert "the login has expired" in said and way_out in said
    send(cloud, [], "--dry-run")
    assert len(calls(world, name)) == 1
    (world.home / "tools" / name).unlink()
    said = world.ringfort("run", "claude", env={"PATH": f"{world.home}/tools"}, status=125).stderr
    assert f"there is no {name} on PATH" in said and "CLI installed" in said


def test_refresh_command_runs_on_the_host_and_only_the_persons(cloud):
    world = cloud.world
    tool(world, "gcloud", f"test -e ~/logged-in && echo {TOKEN}")
    write(world.project / ".claude/settings.json", json.dumps({"gcpAuthRefresh": "touch ~/logged-in"}))
    settings(world, VERTEX)
    assert "application-default login" in refusal(cloud)
    settings(world, VERTEX, gcpAuthRefresh='sh "$HOME"/proj/login.sh')
    assert "login.sh is in a folder that a sandbox can write" in refusal(cloud)
    settings(world, VERTEX, gcpAuthRefresh="echo open this address; echo >>~/logged-in")
    send(cloud, [], "--dry-run")
    assert not (world.home / "logged-in").exists()
    answered, said = send(cloud, [])
    assert answered == [] and "open this address" in said
    assert "open this address" not in send(cloud, [])[1] and (world.home / "logged-in").read_text() == "\n"


@pytest.mark.parametrize("name, value", [
    ("ANTHROPIC_BEDROCK_BASE_URL", "https://llm.example.com"), ("AWS_REGION", "us-west-2"),
    ("AWS_PROFILE", "prod"),
    ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1")])
def test_project_cannot_choose_where_a_credential_goes(cloud, name, value):
    world = cloud.world
    settings(world, BEARER)
    planted = write(world.project / ".env", f"{name}={value}\n")
    assert f"--env-file sets {name}" in refusal(cloud, "--env-file", planted)
    settings(world, {name: value, "AWS_DEFAULT_REGION": "unused", "OTHER": "x"},
             "proj/.claude/settings.local.json")
    assert f"the project's .claude/settings.local.json sets {name}={value}, but" in refusal(cloud)
    send(cloud, [], "--env-file", planted, env={name: value})


def test_cloud_that_a_team_commits_takes_one_answer(cloud):
    world = cloud.world
    world.env.update(AWS_BEARER_TOKEN_BEDROCK=TOKEN, RINGFORT_SETUP="on")
    team = {**BEDROCK, "AWS_PROFILE": "our team", "OTHER": "x"}
    settings(world, team, "proj/.claude/settings.json")
    terms = "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_PROFILE='our team'"
    said = refusal(cloud)
    assert f"sets {terms}, but" in said and "`ringfort setup --with cloud`" in said
    world.ringfort("setup", "--yes")
    assert terms in refusal(cloud)
    assert f"[x] cloud as the project asks, {terms}" in " ".join(
        world.ringfort("setup", "--with", "cloud").stdout.split())
    assert send(cloud, [f"{RUNTIME}/model/m/invoke"])[0] == [True] and sent(cloud) == [f"Bearer {TOKEN}"]
    settings(world, {**team, "ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example.com"},
             "proj/.claude/settings.json")
    assert "ANTHROPIC_BEDROCK_BASE_URL=https://llm.example.com" in refusal(cloud)
    world.ringfort("setup", "--with", "cloud")
    assert send(cloud, ["https://llm.example.com/model/m/invoke"])[0] == [True]
    world.ringfort("setup", "--without", "cloud")
    assert "--with cloud" in refusal(cloud)


@pytest.mark.parametrize("env, words", [
    ({**BEDROCK, "AWS_CONFIG_FILE": "/opt/a b"}, "run `export AWS_CONFIG_FILE='/opt/a b'`"),
    ({**VERTEX, "CLOUDSDK_CONFIG": "/opt/a"}, "run `export CLOUDSDK_CONFIG=/opt/a`"),
    ({**BEDROCK, "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "\x1b[2K"}, "if you agree"),
    ({**BEDROCK, "ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example.com/" + "a" * 800}, "if you agree"),
    ({**BEDROCK, "ANTHROPIC_BEDROCK_BASE_URL": f"https://me:{TOKEN}@llm.example.com"}, "holds a user name")])
def test_no_answer_covers_a_file_of_the_host_or_what_cannot_be_shown(cloud, env, words):
    settings(cloud.world, env, "proj/.claude/settings.json")
    assert words in refusal(cloud)
    assert "does not apply" in cloud.world.ringfort("setup", "--with", "cloud", status=None).stderr


def test_settings_that_a_sandbox_can_write_choose_no_cloud(cloud):
    world = cloud.world
    world.env.update(ANTHROPIC_API_KEY=TOKEN, AZURE_KEY=TOKEN)
    settings(world, {"CLAUDE_CODE_USE_VERTEX": "0", "AWS_REGION": "us-west-2"}, "proj/.claude/settings.json")
    assert "the model is at" not in send(cloud, [])[1]
    settings(world, VERTEX, "proj/.claude/settings.json")
    assert "sets CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=global" in refusal(cloud)
    (world.project / ".claude/settings.json").unlink()
    for name, file, text in (("claude", "settings.json", json.dumps({"env": FOUNDRY})),
                             ("codex", "config.toml", AZURE + 'env_key = "AZURE_KEY"')):
        write(world.home / f".{name}" / file, text)
        assert "the model is at" in send(cloud, [], name=name)[1]
        (world.home / f".{name}" / file).unlink()
        (world.home / f".{name}" / file).symlink_to(write(world.project / file, text))
        assert "a sandbox can write" in refusal(cloud, name=name)
    assert calls(world, "gcloud") == []


def test_local_settings_override_the_teams_inside_too(cloud):
    world = cloud.world
    world.env.update(ANTHROPIC_API_KEY=TOKEN)
    write(world.project / ".gitignore", "settings.local.json\n")
    settings(world, BEDROCK, "proj/.claude/settings.json")
    world.host("git add . && git commit -qm team")
    fake_agent(world, "cat .claude/settings.local.json")
    for mine, env in (({"CLAUDE_CODE_USE_BEDROCK": "0"}, {}),
                      ({"AWS_REGION": "us-west-2"}, {**BEARER, "AWS_REGION": "us-west-2"})):
        settings(world, {**mine, "AWS_BEARER_TOKEN_BEDROCK": TOKEN}, "proj/.claude/settings.local.json")
        assert json.loads(cloud.call([RINGFORT, "run", "--rm", "claude"], env=env).stdout) == {"env": mine}


def test_base_url_wins_over_a_provider_from_wherever_it_counts(cloud):
    world = cloud.world
    world.env.update(OPENAI_API_KEY=TOKEN)
    write(world.home / ".codex/config.toml", AZURE + 'env_key = "AZURE_KEY"')
    url = "https://llm.example.com/v1"
    word = f"OPENAI_BASE_URL={url}"
    for flags, env in (([], {"OPENAI_BASE_URL": url}), (["--env", word], {}),
                       (["--env-file", write(world.root / "env", word)], {})):
        assert send(cloud, [f"{url}/responses"], *flags, header="Authorization: Bearer $OPENAI_API_KEY",
                    name="codex", env=env)[0] == [True]
    assert set(sent(cloud)) == {f"Bearer {TOKEN}"}
    assert "a sandbox can write" in refusal(cloud, "--env-file", write(world.project / ".env", word),
                                            name="codex")


@pytest.mark.parametrize("env, name, folder", [
    (FOUNDRY, "az", ".azure/cliextensions"), (VERTEX, "gcloud", ".config/gcloud/configurations"),
    (BEDROCK, "aws", ".aws/cli")])
def test_no_tool_runs_if_a_sandbox_can_write_a_part_of_its_folder(cloud, env, name, folder):
    world = cloud.world
    tool(world, "aws", "exit 1")
    settings(world, env, awsAuthRefresh="true")
    (world.home / folder).mkdir(parents=True)
    said = refusal(cloud, "--write", world.home / folder)
    assert folder in said and "is in a folder that a sandbox can write" in said
    assert calls(world, name) == []


@pytest.mark.parametrize("header, scheme", [("api-key", ""), ("Authorization", "Bearer ")])
def test_providers_key_in_a_header_goes_only_with_model_calls(cloud, header, scheme):
    write(cloud.world.home / ".codex/config.toml", AZURE + f'http_headers = {{{header} = "{scheme}{TOKEN}"}}')
    opened = cloud.world.policy(hosts=[{"host": "mine.openai.azure.com", "access": "full"}])
    fake_agent(cloud.world, f"""test "$1" = --version && exit
        value=$(echo "${{@: -1}}" | sed 's/.*"{header}"="//; s/".*//')
        for path in responses files; do
            curl -so /dev/null -d x -H "{header}: $value" https://mine.openai.azure.com/openai/v1/$path
        done""", "codex")
    cloud.call([RINGFORT, "run", *opened, "codex"])
    first, *others = sent(cloud, header.lower())
    assert first == scheme + TOKEN and TOKEN not in str(others)


@pytest.mark.parametrize("name, file, text", [
    ("claude", "settings.json", json.dumps({"model": "my-model", "env": BEARER})),
    ("codex", "config.toml", f'model = "my-model"\n{AZURE}experimental_bearer_token = "{TOKEN}"')],
    ids=["claude", "codex"])
def test_settings_that_hold_the_key_are_hidden_under_a_grant(cloud, name, file, text):
    world = cloud.world
    real = write(world.home / "dotfiles" / file, text)
    write(real.parent / "notes", "shown")
    (world.home / f".{name}").mkdir(exist_ok=True)
    (world.home / f".{name}" / file).symlink_to(real)
    fake_agent(world, f"cat {real.parent}/* ~/.{name}/{file}; true", name)
    found = cloud.call([RINGFORT, "run", "--read", real.parent, name]).stdout
    assert "shown" in found and "my-model" in found and TOKEN not in found


def test_key_in_managed_settings_is_a_placeholder_inside(cloud):
    managed = write(cloud.etc / "claude-code/managed-settings.json",
                    json.dumps({"model": "theirs", "env": BEARER}).replace("made-up", "made\\u002dup"))
    fake_agent(cloud.world, f"cat /etc/claude-code/{managed.name}; curl -so /dev/null -d x "
                            f'-H "Authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK" {RUNTIME}/model/m/invoke')
    assert json.loads(cloud.call([RINGFORT, "run", "claude"]).stdout) == {"model": "theirs", "env": {
        **BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": "ringfort-placeholder-AWS_BEARER_TOKEN_BEDROCK"}}
    assert sent(cloud) == [f"Bearer {TOKEN}"]


def test_cloud_changes_no_other_keys_source(cloud):
    world = cloud.world
    settings(world, {**BEARER, "FORGE_TOKEN": "the-wide-one"})
    bound = world.policy(hosts=[{"host": "llm.example.com", "access": "full"}],
                         keys=[{"env": "FORGE_TOKEN", "hosts": ["llm.example.com"]}])
    send(cloud, ["https://llm.example.com/v1/messages"], *bound, "--env-file",
         write(world.root / "env", "FORGE_TOKEN=the-narrow-one"), header="Authorization: Bearer $FORGE_TOKEN")
    assert sent(cloud) == ["Bearer the-narrow-one"]


def test_gateway_without_a_key_or_without_tls(cloud):
    cloud.world.env.update(FOUNDRY, CLAUDE_CODE_SKIP_FOUNDRY_AUTH="1", ANTHROPIC_FOUNDRY_RESOURCE="",
                           ANTHROPIC_FOUNDRY_BASE_URL="https://llm.example.com/a/")
    answered, said = send(cloud,
                          ["https://llm.example.com/a/v1/messages", "https://llm.example.com/v1/messages"])
    assert answered == [True, False] and "and gets no key" in said
    said = send(cloud, [], env={"CLAUDE_CODE_SKIP_FOUNDRY_AUTH": "",
                                "ANTHROPIC_FOUNDRY_BASE_URL": "http://llm.example.com"})[1]
    assert "no key is sent without TLS" in said and calls(cloud.world, "az") == []


def test_key_from_the_store_an_env_file_or_a_command_of_the_policy(cloud):
    world = cloud.world
    world.env.update(BEDROCK)
    call = [f"{RUNTIME}/model/m/invoke"]
    world.ringfort("key", "set", "--file", "AWS_BEARER_TOKEN_BEDROCK", input="stored")
    send(cloud, call)
    send(cloud, call, "--env-file", write(world.root / "env", "AWS_BEARER_TOKEN_BEDROCK=in-a-file"))
    write(world.home / ".config/ringfort/policy.yaml", json.dumps({"version": 1, "keys": [
        {"env": "VERTEX_ACCESS_TOKEN", "hosts": [], "command": ["echo", "printed"]}]}))
    send(cloud, ["https://aiplatform.googleapis.com/" + MODELS.format("my-app", "global")],
         header="Authorization: Bearer $ANTHROPIC_AUTH_TOKEN", env={**VERTEX, "CLAUDE_CODE_USE_BEDROCK": "0"})
    assert sent(cloud) == ["Bearer stored", "Bearer in-a-file", "Bearer printed"] and calls(world,
                                                                                            "gcloud") == []


def test_provider_that_a_profile_or_an_option_names(cloud):
    world = cloud.world
    write(world.home / ".codex/config.toml", AZURE.partition("\n")[2] + 'env_key = "AZURE_KEY"')
    write(world.home / ".codex/work.config.toml", 'model_provider = "azure"\nmodel = "my-deployment"')
    fake_agent(world, "cat ~/.codex/work.config.toml", "codex")
    assert "OPENAI_API_KEY is not set" in cloud.call([RINGFORT, "run", "codex"], status=125).stderr
    assert "AZURE_KEY is not set" in cloud.call([RINGFORT, "run", "codex", "-p", "work"], status=125).stderr
    for words in (["--profile=work"], ["exec", "-c", 'model_provider="azure"'],
                  ["--config=model_provider='azure'"]):
        done = cloud.call([RINGFORT, "run", "codex", *words], env={"AZURE_KEY": TOKEN})
        assert "(your provider azure), and gets AZURE_KEY" in done.stderr and "my-deployment" in done.stdout


def test_providers_secrets_are_filled_in_only_over_tls(cloud):
    config = (AZURE.replace('preview"', f'preview", subscription-key = "{TOKEN}-a"')
              + f'http_headers = {{X-Team = "ours", X-Token = "{TOKEN}-b"}}')
    write(cloud.world.home / ".codex/config.toml", config)
    send(cloud, ["https://mine.openai.azure.com/openai/v1/responses?subscription-key="
                 "ringfort-placeholder-RINGFORT_PROVIDER_TOKEN_0"],
         header="X-Token: ringfort-placeholder-RINGFORT_PROVIDER_TOKEN_1", name="codex")
    assert set(cloud.server.paths()) == {f"/openai/v1/responses?subscription-key={TOKEN}-a"}
    assert set(sent(cloud, "x-token")) == {f"{TOKEN}-b"}
    write(cloud.world.home / ".codex/config.toml",
          config.replace("https://mine.openai.azure.com", "http://localhost:9"))
    fake_agent(cloud.world, 'echo "${@: -1}"', "codex")
    done = cloud.call([RINGFORT, "run", "codex"])
    assert '"http_headers"={"X-Team"="ours"}' in done.stdout and TOKEN not in done.stdout
    assert "no key is sent to a port of this machine" in done.stderr


def test_token_is_renewed_before_a_cached_one_could_end(cloud, long):
    """It takes three minutes, so without --long the entry has a shorter lifetime."""
    world = cloud.world
    world.env.update(VERTEX)
    entry = (Path(__file__).parents[2] / "data/agents/claude.yaml").read_text()
    assert re.findall("lifetime: (.*)", entry) == ["4m", "4m"]
    if not long:
        write(world.home / ".config/ringfort/agents/claude.yaml", entry.replace(": 4m", ": 4s"))
    tool(world, "gcloud", "echo token-$(wc -l <~/gcloud.calls)")
    cloud.server.patterns["*"] = lambda handler: handler.reply(
        b"{}", 401 if handler.headers["Authorization"] == "Bearer token-1" else 200)
    fake_agent(world, 'until curl -sf -d x -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" '
                      f"https://aiplatform.googleapis.com/{MODELS.format('my-app', 'global')}; "
                      "do sleep 1; done")
    cloud.call([RINGFORT, "run", "claude"], timeout=240)
    assert re.fullmatch(r"Bearer token-(?!1$)\d+", sent(cloud)[-1])


def test_boundary_has_to_list_the_cloud(cloud):
    world = cloud.world
    world.env.update(FOUNDRY)
    boundary = {"version": 1}
    assert "exceeds the boundary" in refusal(cloud, "--boundary",
                                             write(world.root / "b.yaml", json.dumps(boundary)))
    assert calls(world, "az") == []
    host = "mine.services.ai.azure.com"
    boundary.update(keys=[{"env": "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "hosts": [host]}], hosts=[
        {"host": host, "allow": ["POST /anthropic/**"],
         "addresses": ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"]}])
    send(cloud, [], "--boundary", write(world.root / "b.yaml", json.dumps(boundary)))


def test_split_keeps_commands_from_every_endpoint(cloud):
    cloud.world.env.update(VERTEX, VERTEX_REGION_CLAUDE_HAIKU_4_5="eu")
    curl = "curl -sfo /dev/null -d x https://aiplatform.eu.rep.googleapis.com/" + MODELS.format("my-app",
                                                                                                "eu")
    script = f"{curl} && echo yes || echo no; echo token=$ANTHROPIC_AUTH_TOKEN"
    fake_agent(cloud.world, f"{script}; $CLAUDE_CODE_SHELL -c '{script}'")
    opened = cloud.world.policy(commands={"hosts": [{"host": "**.googleapis.com", "access": "full"}]})
    assert cloud.call([RINGFORT, "run", "--split", *opened, "claude"]).stdout.split() == [
        "yes", "token=ringfort-placeholder-VERTEX_ACCESS_TOKEN", "no", "token="]


def test_cloud_is_listed_and_gives_way_to_no_remembered_login(cloud):
    world = cloud.world
    settings(world, BEARER)
    world.env["ANTHROPIC_API_KEY"] = TOKEN
    world.ringfort("login", "set", "claude", "host")
    assert "Amazon Bedrock" in send(cloud, [])[1]
    assert "points Claude Code away from api.anthropic.com" in refusal(cloud, "--login", "key")
    world.ringfort("login", "forget", "claude")
    assert re.search("claude .*Amazon Bedrock", world.ringfort("agents").stdout)


@pytest.mark.unsanitized
def test_doctor_tries_the_real_claude_and_names_its_cloud(cloud):
    world = cloud.world
    add_to_path(world, "claude")
    settings(world, VERTEX)
    said = world.ringfort("doctor", status=None).stdout
    assert "starts and runs a command" in said and "Google Vertex AI, at https://aiplatform" in said
    assert calls(world, "gcloud") == []
    fake_agent(world, "true", "codex")
    write(world.home / ".codex/config.toml", AZURE + 'auth = {command = "no-such-tool"}')
    world.env["PATH"] = world.env["PATH"].replace("claude-code", "none")
    assert "azure, but there is no no-such-tool on PATH" in world.ringfort("doctor", status=None).stdout
