"""Claude Code on Bedrock with signed requests, against a mock that checks each signature with botocore."""
import json

import pytest
from aws import made_up, verify
from cloud_models import ARN, BEDROCK, RUNTIME, calls, cloud_twin, compare, refusal, send, settings, tool
from twin_agents import add_to_path
from world import write

KNOWN = [made_up(number) for number in range(4)]
SIGNED = ("Authorization: AWS4-HMAC-SHA256 "
          "Credential=$AWS_ACCESS_KEY_ID/20200101/eu-west-1/bedrock/aws4_request, "
          "SignedHeaders=host, Signature=0")
CALL = [f"{RUNTIME}/model/m/invoke"]


@pytest.fixture
def cloud(world, authority, tmp_path):
    yield from cloud_twin(world, authority, tmp_path)


def variables(keys):
    return {"AWS_ACCESS_KEY_ID": keys["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"]}


def check_signatures(server):
    """Returns a list that gets each request's number in KNOWN, region and service, or its fault."""
    found, route = [], server.route

    def answer(handler, path):
        try:
            signed = verify(handler.command, handler.path, handler.headers.items(), handler.body, KNOWN)
        except ValueError as error:
            found.append(str(error))
            return handler.reply(b"{}", 403)
        found.append(f"{int(signed['id'][-4:])} {signed['region']} {signed['service']}")
        (route(path) or (lambda handler: handler.reply(b"{}")))(handler)
    server.route = lambda path: lambda handler: (
        route(path)(handler) if "anthropic.com" in handler.headers["Host"] else answer(handler, path))
    return found


@pytest.mark.unsanitized
@pytest.mark.parametrize("case", ["profile", "mantle"])
def test_real_claude_does_the_same_as_outside(cloud, case):
    world = cloud.world
    signers = check_signatures(cloud.server)
    if case == "profile":
        write(world.home / ".aws/config",
              f"[profile dev]\nregion = eu-west-1\ncredential_process = cat {world.home}/keys")
        write(world.home / "keys", json.dumps(KNOWN[0]))
        tool(world, "aws", "cat ~/keys")
        settings(world, {"ANTHROPIC_CUSTOM_HEADERS": "X-Amzn-Bedrock-GuardrailIdentifier: strict"})
        settings(world, {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "team", "ANTHROPIC_MODEL": ARN},
                 "proj/.claude/settings.json")
        write(world.project / ".gitignore", "settings.local.json\n")
        world.host("git add . && git commit -q --amend --no-edit")
        settings(world, {"AWS_PROFILE": "dev"}, "proj/.claude/settings.local.json")
        add_to_path(world, "claude")
        world.ringfort("setup", "--with", "cloud")
        expected = ["profile%2Fabc/invoke-with-response-stream x-amzn-bedrock-guardrailidentifier: strict",
                    "^request GET bedrock.eu-west-1.amazonaws.com/inference-profiles/arn"]
    else:
        settings(world, {"CLAUDE_CODE_USE_MANTLE": "1", "AWS_REGION": "eu-west-1", **variables(KNOWN[0])})
        expected = ["^request POST bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages"]
    compare(cloud, "claude", expected, [
        (r"(?m)^header .* (authorization|x-amz-date|x-amz-content-sha256|x-amz-user-agent): .*", ""),
        (r"(?m) m/[\w,]+$", "")])  # the SDK names the source of its credentials
    assert set(signers) == {"0 eu-west-1 bedrock" + "-mantle" * (case == "mantle")}


def test_credentials_are_taken_in_the_agents_own_order(cloud):
    world = cloud.world
    signers = check_signatures(cloud.server)
    tool(world, "aws",
         f"case $* in *dev) echo '{json.dumps(KNOWN[2])}';; *) echo '{json.dumps(KNOWN[0])}';; esac")
    exported = write(world.home / "exported", json.dumps({"Credentials": KNOWN[3]}))
    for env, more in (({}, {}), (variables(KNOWN[1]), {}), ({"AWS_PROFILE": "dev"}, {}),
                      ({}, {"awsCredentialExport": f"cat {exported}"})):
        world.env.update(env)
        settings(world, BEDROCK, **more)
        assert send(cloud, CALL, header=SIGNED)[0] == [True]
    assert signers == [f"{number} eu-west-1 bedrock" for number in range(4)]
    assert calls(world, "aws") == ["configure export-credentials",
                                   "configure export-credentials --profile dev"]


def test_only_model_calls_are_signed(cloud):
    world = cloud.world
    signers = check_signatures(cloud.server)
    world.env.update(BEDROCK, **variables(KNOWN[0]), ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION="us-west-2")
    opened = world.policy(hosts=[{"host": "**.amazonaws.com", "access": "full"}])
    send(cloud, [*CALL, CALL[0].replace("eu-west-1", "us-west-2"), f"{RUNTIME}/async-invoke",
                 "https://sts.eu-west-1.amazonaws.com/"], *opened, header=SIGNED)
    send(cloud, ["https://llm.example.com/a/model/m/invoke"], header=SIGNED,
         env={"ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example.com/a"})
    assert [signer for signer in signers if signer != "InvalidAccessKeyId"] == [
        "0 eu-west-1 bedrock", "0 us-west-2 bedrock", "0 eu-west-1 bedrock"]


def test_lapsed_login_and_the_command_that_renews_it(cloud):
    world = cloud.world
    env = {**BEDROCK, "AWS_PROFILE": "dev"}
    settings(world, env)
    tool(world, "aws", f"test -e ~/logged-in && echo '{json.dumps(KNOWN[0])}' || "
                       "{ echo 'Error loading SSO Token: expired' >&2; exit 255; }")
    write(world.project / ".claude/settings.json", json.dumps(
        {"awsAuthRefresh": "touch ~/logged-in", "awsCredentialExport": "touch ~/logged-in"}))
    assert "aws sso login --profile dev" in refusal(cloud)
    settings(world, env, awsCredentialExport="~/proj/export.sh")
    assert "export.sh is in a folder that a sandbox can write" in refusal(cloud)
    settings(world, env, awsAuthRefresh="echo $AWS_PROFILE >>~/logged-in")
    for _ in range(2):
        assert send(cloud, CALL, header=SIGNED)[0] == [True]
    assert (world.home / "logged-in").read_text() == "dev\n"
    before = calls(world, "aws")
    (world.home / ".aws/cli").mkdir()
    (world.home / ".aws/cli/alias").symlink_to(write(world.project / "alias", ""))
    assert "a sandbox can write" in refusal(cloud) and calls(world, "aws") == before
