"""The scripted model behind the routes of Bedrock, Vertex and Foundry, and a person who uses them."""
import base64
import json
import re
import shlex
import struct
import zlib
from urllib.parse import unquote

from model import DONE, request_of
from test_agent import fake_agent
from twin import Command, Internet, Twin
from twin_agents import add_to_path
from twin_differences import DIFFERENCES, NOISE
from world import RINGFORT, write

TOKEN = "made-up-cloud-token-0123456789"
REFRESH_TOKEN = "made-up-refresh-token"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
GOOGLE_LOGIN = ".config/gcloud/application_default_credentials.json"
RUNTIME = "https://bedrock-runtime.eu-west-1.amazonaws.com"
# Codex lists the models in the background, and may not be done when a short run ends. A refusal still shows.
LISTING_NOISE = (r"(?m)^(request|header) GET \S+/v1/models\?.*", "")


def frame(payload):
    """One message of application/vnd.amazon.eventstream."""
    fields = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
                       for name, value in fields.items())
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def serve_clouds(server, model):
    def answer(handler, **more):
        """These clouds name the model in the path."""
        name = unquote(re.search(r"/models?/(.+)[/:]", handler.path)[1])
        handler.body = json.dumps({**request_of(handler), "model": name, **more}).encode()
        model.answer(handler)

    def answer_in_frames(handler):
        def reply(events, kind):
            del handler.reply
            handler.reply(b"".join(frame(json.dumps({"bytes": base64.b64encode(event).decode()}).encode())
                                   for event in re.findall(rb"(?m)^data: (.*)", events)),
                          kind="application/vnd.amazon.eventstream")
        handler.reply = reply
        answer(handler, stream=True)

    def fixed(value):
        return lambda handler: handler.reply(json.dumps(value).encode())

    server.patterns.update({
        "*/invoke-with-response-stream": answer_in_frames,
        "*/count-tokens": fixed({"inputTokens": 1}),
        "*/count[-_]tokens*": fixed({"input_tokens": 1}),
        "*/invoke": answer,
        "*[rR]awPredict": answer,
        "*/v1/messages": model.answer,
        "*/inference-profiles": fixed({"inferenceProfileSummaries": []}),
        "*/inference-profiles/*": fixed({"models": [
            {"modelArn": "arn:aws:bedrock:eu-west-1::foundation-model/anthropic.claude-sonnet-4-6"}]}),
    })


def tool(world, name, script):
    write(world.home / "tools" / name, f'#!/bin/sh\necho "$*" >>~/{name}.calls\n{script}\n', 0o755)
    world.env["PATH"] = f"{world.home}/tools:{world.env['PATH']}"


def calls(world, name):
    path = world.home / f"{name}.calls"
    return path.read_text().splitlines() if path.exists() else []


def settings(world, env, file=".claude/settings.json", **more):
    return write(world.home / file, json.dumps({"env": env, **more}))


def cloud_twin(world, authority, tmp_path):
    """The agents outside are told not to look for a metadata server."""
    world.env.update(DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true",
                     METADATA_SERVER_DETECTION="none",
                     AZURE_TOKEN_CREDENTIALS="dev")
    (world.home / ".aws/credentials").unlink()
    write(world.home / GOOGLE_LOGIN, json.dumps({
        "type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": REFRESH_TOKEN,
        "quota_project_id": "billed"}))
    tool(world, "gcloud", f"echo {TOKEN}")
    answer = json.dumps({"accessToken": TOKEN, "expires_on": 4102444800, "expiresOn": "2100-01-01 00:00:00"})
    tool(world, "az", f"case $* in *tsv) echo {TOKEN};; *) echo '{answer}';; esac")
    with Internet(authority, tmp_path) as internet:
        twin = Twin(world, internet)
        twin.patterns["/token"] = lambda handler: handler.reply(
            json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode())
        twin.serve_more = serve_clouds
        yield twin


def send(cloud, requests, *flags, header="Authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK", name="claude",
         **options):
    """Has a stand-in agent POST to each URL. Returns which were answered, and what the run said."""
    fake_agent(cloud.world, "".join(f'curl -sfo /dev/null -d x -H "{header}" {shlex.quote(url)} && '
                                    "echo yes || echo no\n" for url in requests), name)
    done = cloud.call([RINGFORT, "run", *flags, name], **options)
    return [word == "yes" for word in done.stdout.split()], done.stderr


def refusal(cloud, *flags, name="claude", **options):
    said = send(cloud, [], *flags, name=name, status=125, **options)[1]
    assert TOKEN not in said
    return said


def sent(cloud, header="authorization"):
    return [seen["headers"].get(header) for seen in cloud.server.seen]


def compare(cloud, name, expected, noise=()):
    """Runs the real agent inside and outside. `expected` are facts that both sides must have."""
    words = {"claude": ["--dangerously-skip-permissions", "-p"],
             "codex": ["exec", "--dangerously-bypass-approvals-and-sandbox"]}[name]
    add_to_path(cloud.world, name)
    cloud.run([Command([name, *words, "go"], ["echo ran-$((6 * 7))"])])
    assert [fact for fact in ("^status 0: 0$", f"^output 0: {DONE}", "^result 0.*ran-42", *expected)
            if not cloud.on_both_sides(fact)] == [], [
        fact for facts in cloud.facts.values() for fact in facts if fact.startswith("output")]
    unexplained = cloud.unexplained(DIFFERENCES, [*NOISE, LISTING_NOISE, *noise])
    assert not unexplained, "\n".join(line[:300] for line in unexplained[:40])
