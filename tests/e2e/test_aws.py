"""The gateway signs AWS requests, with credentials that stay outside."""
import hashlib
import json
import threading
import time
from pathlib import Path

import pytest
from asking import Shell, request, requests
from aws import REGION, Aws, made_up, verify
from managed import Team
from origins import free_port, serving
from world import helpers_of, wait_until, write

KEYS = made_up(0)
VARIABLES = {"AWS_ACCESS_KEY_ID": KEYS["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": KEYS["SecretAccessKey"],
             "AWS_SESSION_TOKEN": KEYS["SessionToken"]}
BEDROCK, S3 = f"{REGION}/bedrock", f"{REGION}/s3"
MODEL = "/model/arn%3Aaws%3Abedrock%3Aeu-north-1%3A1%3Aapplication-inference-profile%2Fabc/invoke"
# The client names a service and a region that must count for nothing.
CALL = ("call() { curl -sS --fail-with-body --path-as-is -H 'X-Amz-Date: 20000101T000000Z' "
        '-H "Authorization: ${ALGORITHM-AWS4-HMAC-SHA256} '
        'Credential=$AWS_ACCESS_KEY_ID/20000101/us-west-2/sts/aws4_request, SignedHeaders=host, Signature=0" '
        '"$@"; };')
NOT_LISTED = "known to hand out no credentials"


@pytest.fixture
def aws(world, authority):
    world.env.update(VARIABLES, AWS_EC2_METADATA_DISABLED="true", AWS_CA_BUNDLE=str(authority.certificate))
    write(world.home / ".aws/credentials", "")
    with Aws(authority, [KEYS]) as server:
        server.bedrock = f"https://{server.host('bedrock-runtime')}"
        server.s3, server.bucket = f"https://{server.host('s3')}", f"https://{server.host('mine.s3')}"
        server.sts = f"sts.us-west-2.amazonaws.com:{server.port}"
        yield server


def rules(aws, **more):
    return {"hosts": [{"host": host, "port": aws.port, "access": "full"}
                      for host in ("**.amazonaws.com", "origin.test")],
            "keys": [{"sign": "aws", "hosts": [f"**.amazonaws.com:{aws.port}"], **more}]}


def own_policy(world, keys):
    write(world.home / ".config/ringfort/policy.yaml", json.dumps({"version": 1, **keys}))


def without_variables(world):
    for name in VARIABLES:
        del world.env[name]


def compressed(status):
    return lambda handler: handler.wfile.write(
        b"HTTP/1.1 %d X\r\nContent-Encoding: gzip\r\nContent-Length: 6\r\n\r\nstored" % status)


def test_the_host_decides_what_is_signed_for(world, aws):
    world.inside(f"""{CALL}
        for version in --http1.1 --http2; do
            call $version {aws.bedrock}{MODEL} -d '{{}}' -H 'X-Amz-Security-Token: own' \\
                -H 'X-Amzn-Bedrock-Trace:  a   b' -H 'X-Amz-Twice: 2' -H 'X-Amz-Twice: 1'
        done
        call '{aws.bedrock}/model/a.b-v1:0//x%20y/?b=2&a=%2F&a=1&flag'
        call '{aws.bucket}/a%20b//c%2Bd%C3%A9?list-type=2&prefix=a%2Fb'
        call https://{aws.host('dynamodb')}/ -d '{{}}' -H 'X-Amz-Target: DynamoDB_20120810.ListTables'
        refused '{NOT_LISTED}' call https://{aws.sts}/ -d Action=GetSessionToken
        refused '{NOT_LISTED}' call https://{aws.host('s3-control')}/
        refused 'would hand out credentials' call '{aws.bucket}/?%73ession'
        refused InvalidAccessKeyId call https://origin.test:{aws.port}/""", *world.policy(**rules(aws)))
    assert aws.scopes() == [BEDROCK] * 3 + [S3, f"{REGION}/dynamodb", "InvalidAccessKeyId"]
    assert aws.seen[0]["path"] == MODEL and "MADEUP" not in json.dumps(aws.seen[-1])
    assert [each["path"] for each in world.log() if NOT_LISTED in each.get("reason", "")] == ["/", "/"]


def test_a_binding_narrows_and_may_name_a_host_of_its_own(world, aws):
    policy = rules(aws, service="bedrock", paths=["POST /model/**"])
    policy["keys"].append({"sign": "aws", "hosts": [f"origin.test:{aws.port}"],
                           "service": "s3", "region": "auto"})
    flags = world.policy(**policy)
    world.inside(f"""{CALL}
        call {aws.bedrock}{MODEL} -d x
        call https://origin.test:{aws.port}/bucket/key
        refused 'not bound to this request' call {aws.bedrock}{MODEL}
        refused 'not bound to this request' call {aws.bedrock}{MODEL} -d x -H 'X-HTTP-Method-Override: DELETE'
        refused 'another service or region' call {aws.s3}/model/a -d x
        refused 'only over TLS' call http://origin.test:{aws.port}/
        refused 'would hand out' call https://origin.test:{aws.port}/v20180820/accessgrantsinstance/dataaccess
        """, *flags)
    assert aws.scopes() == [BEDROCK, "auto/s3"]
    why = ("why", "--key", "AWS_ACCESS_KEY_ID", *flags, "POST")
    assert f"signed for bedrock in {REGION}" in world.ringfort(*why, aws.bedrock + MODEL).stdout
    assert "another service" in world.ringfort(*why, aws.s3 + MODEL, status=1).stdout


def test_what_cannot_be_signed_anew_is_refused_with_the_cause(world, aws):
    world.inside(f"""{CALL}
        refused 'chunk by chunk' call {aws.bucket}/a -d x \\
            -H 'X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD'
        refused 'not one SHA-256' call {aws.bucket}/a -d x -H 'X-Amz-Content-Sha256: other'
        refused presigned curl -s --fail-with-body "{aws.bucket}/a?X-Amz-Credential=$AWS_ACCESS_KEY_ID"
        refused 'does not carry' call {aws.bucket}/a/../b -X PUT -d x
        ALGORITHM=AWS4-ECDSA-P256-SHA256 refused 'another algorithm' call {aws.bucket}/a
        call {aws.bucket}/a..b/.c -X PUT -d x
        AWS_ACCESS_KEY_ID=AKIAOWN refused InvalidAccessKeyId call {aws.bucket}/a -H 'X-Amz-Security-Token: a'
        curl -s -H "Authorization: Bearer $AWS_ACCESS_KEY_ID" {aws.bucket}/a | grep InvalidAccessKeyId
        """, *world.policy(**rules(aws)))
    assert aws.scopes() == [S3] + ["InvalidAccessKeyId"] * 2
    assert not any({"authorization", "x-amz-security-token"} & set(each["headers"]) for each in aws.seen[1:])


def test_a_copy_reads_only_what_a_get_could(world, aws):
    policy = rules(aws, hosts=[aws.host("mine.s3"), aws.host("s3")], paths=["/open/**", "/mine/open/**"])
    policy["hosts"][0]["deny"] = ["GET /**/denied"]
    world.inside(f"""{CALL}
        for target in {aws.bucket}/open/copy {aws.s3}/mine/open/copy; do
            copy() {{ call -X PUT $target -H "x-amz-copy-source: $1"; }}
            copy mine/open/a
            refused 'not in the query' call -X PUT "$target?X-Amz-Copy-Source=mine/private/a"
            copy '/mine%2Fopen%2Fa?versionId=1'
            for source in other/open/a mine/private/a mine/open/denied; do
                refused 'may not GET' copy $source
            done
            for source in mine/open/../a mine/open/%2E%2E/a arn:aws:s3:r:1:accesspoint/a/object/b; do
                refused 'one BUCKET/KEY' copy $source
            done
        done""", *world.policy(**policy))
    assert aws.scopes() == [S3] * 4


@pytest.mark.unsanitized
def test_bodies_are_gathered_only_where_they_must_be(world, aws):
    def digest(size):
        return hashlib.sha256(bytes(size)).hexdigest()
    process = world.start(f"""{CALL}
        truncate -s 65M /tmp/huge; truncate -s 20M /tmp/large
        put() {{ call -o /dev/null --expect100-timeout 600 -H 'Expect: 100-continue' "$@"; }}
        put {aws.bucket}/a -T /tmp/huge --http1.1 \\
            -H 'X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER'
        put {aws.bedrock}/a -T /tmp/huge -H 'X-Amz-Content-Sha256: {digest(65 << 20)}'
        echo streamed; read
        put {aws.bedrock}/a -T /tmp/large --http2
        put {aws.bedrock}/a -T - --http1.1 < /tmp/large
        refused 'longer than 64 MiB' call {aws.bedrock}/a -T /tmp/huge
        refused XAmzContentSHA256Mismatch call {aws.bedrock}/a -d x -H 'X-Amz-Content-Sha256: {digest(1)}'
        """, *world.policy(**rules(aws)))
    [gateway] = helpers_of(process, "gateway")
    status = dict(line.split(":") for line in Path(f"/proc/{gateway}/status").read_text().splitlines())
    assert int(status["VmHWM"].split()[0]) < 48 << 10
    world.finish(process)
    assert aws.scopes() == [S3] + [BEDROCK] * 3 + ["XAmzContentSHA256Mismatch"]
    assert [each["sha256"] for each in aws.seen[:4]] == [digest(65 << 20)] * 2 + [digest(20 << 20)] * 2


def test_nothing_of_the_credentials_comes_inside(world, aws):
    def mismatch(handler):
        signed = handler.signed
        handler.reply(f"{signed} {handler.headers} {json.dumps(KEYS)} "
                      f"<CanonicalRequestBytes>{signed['canonical'].encode().hex(' ')}".encode(), 403)
    aws.routes.update({"/mismatch": mismatch, "/object": compressed(200), "/error": compressed(403)})
    world.env["COPY"] = KEYS["SecretAccessKey"]
    flags = world.policy(**rules(aws), env={"pass": [*VARIABLES, "COPY"]})
    process = world.start(f"""{CALL}
        env | xargs; read
        call {aws.bucket}/mismatch || true
        test "$(call {aws.bucket}/object)" = stored
        refused 'could not be masked' call {aws.bucket}/error
        refused 'could not be masked' call {aws.bedrock}/object""", *flags)
    said = world.ringfort("exec", "--", "echo", *VARIABLES.values()).stdout
    assert said.split() == [f"ringfort-placeholder-{name}" for name in VARIABLES]
    said = process.first_line + "".join(world.finish(process))
    assert "AWS_SECRET_ACCESS_KEY=ringfort-placeholder-AWS_SECRET_ACCESS_KEY" in said
    assert "Bytes>47 45 54" in said
    assert "AWS_SESSION_TOKEN" not in process.first_line
    said += world.ringfort("run", "--dry-run", *flags, "--", "true").stdout + json.dumps(world.log())
    for secret in ("MADEUP", "made/up", b"made/up".hex(" "), aws.seen[0]["signed"]["signature"]):
        assert secret not in said


def test_a_streamed_answer_is_not_held_back(world, aws):
    heard = threading.Event()
    aws.routes["/stream"] = lambda handler: (
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nfirst\n"), heard.wait(60),
        handler.wfile.write(b"second\n" if heard.is_set() else b"waited\n"))
    process = world.start(f"{CALL} call -N {aws.bedrock}/stream -d x", *world.policy(**rules(aws)))
    heard.set()
    assert process.first_line + world.finish(process)[0] == "first\nsecond\n"


HTTP2_HOST = """
const fs = require("fs"), [port, cert, key, log] = process.argv.slice(1);
let count = 0;
require("http2").createSecureServer({cert: fs.readFileSync(cert), key: fs.readFileSync(key)})
  .on("stream", (stream, headers) => {
    stream.on("error", () => {});
    fs.appendFileSync(log, JSON.stringify(headers) + "\\n");
    count++ ? stream.resume().on("end", () => (stream.respond(), stream.end()))
            : setTimeout(() => stream.close(7), 1100);
  }).listen(port, "192.0.2.1");
"""


def test_a_retry_over_http2_is_signed_anew(world, aws, authority):
    aws.port, log = free_port(), world.root / "heard"
    with serving(["node", "-e", HTTP2_HOST, aws.port, authority.leaf, authority.leaf_key, log],
                 "192.0.2.1", aws.port):
        world.inside(f"{CALL} call https://{aws.host('bedrock-runtime')}{MODEL} -d body",
                     *world.policy(**rules(aws)))
    first, second = map(json.loads, log.read_text().splitlines())
    assert first["x-amz-date"] < second["x-amz-date"]
    for heard in (first, second):
        headers = [("host", heard[":authority"]), *heard.items()]
        assert verify("POST", heard[":path"], headers, b"body", [KEYS])


def test_variables_come_from_an_env_file_or_the_store(world, aws):
    without_variables(world)
    flags, call = world.policy(**rules(aws)), f"{CALL} call {aws.bedrock}/; lacks made/up <(env)"
    file = write(world.root / "env", "".join(f"{name}={value}\n" for name, value in VARIABLES.items()))
    world.inside(call, *flags, "--env-file", file)
    said = world.run("true", *flags, env={"AWS_ACCESS_KEY_ID": "AKIAMADEUP"}, status=125).stderr
    assert "has no secret access key" in said
    aws.known.append({"AccessKeyId": "AKIAMADEUP", "SecretAccessKey": "made/up+lasting"})
    world.ringfort("key", "set", "--file", "AWS_ACCESS_KEY_ID", input="AKIAMADEUP")
    world.ringfort("key", "set", "--file", "AWS_SECRET_ACCESS_KEY", input="made/up+lasting")
    world.inside(call, *flags, env={"AWS_SESSION_TOKEN": "of-other-credentials"})
    assert [each["signed"]["id"] for each in aws.seen] == [KEYS["AccessKeyId"], "AKIAMADEUP"]


PAUSE = "sleep 0.25;"  # between polls, each of which costs a handshake
LAPSED = "Error when retrieving token from sso: Token has expired and refresh failed"


class StandIn:
    """An `aws` that prints what was last issued, lasting from now; or else that the login has lapsed."""

    def __init__(self, world, aws):
        self.aws, self.file, self.calls = aws, world.root / "issued", write(world.root / "calls", "")
        write(world.root / "bin/aws", f"""#!/bin/sh
            echo "$*" >> {self.calls}
            bash {self.file} 2>/dev/null || {{ echo '{LAPSED}' >&2; exit 253; }}""", 0o755)
        world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
        without_variables(world)

    def issue(self, number, seconds):
        self.aws.known.append(made_up(number))
        text = json.dumps({**made_up(number), "Expiration": f"$(date -Is -d {seconds}sec)"})
        write(self.file.with_name("next"), f"cat <<END\n{text}\nEND\n").rename(self.file)


def test_renewal_a_lapsed_login_and_a_held_call(world, aws):
    cli = StandIn(world, aws)
    policy = rules(aws, profile="dev")
    policy["hosts"][0].update(access="read-only")
    own_policy(world, {**policy, "unlisted": "ask"})
    assert "sign: aws" in world.ringfort("run", "--dry-run", "--", "true").stdout
    assert not cli.calls.read_text()
    assert "run `aws sso login --profile dev`" in world.run("true", status=125).stderr
    cli.issue(1, -1)
    assert "credentials that expired at" in world.run("true", status=125).stderr
    cli.issue(1, 3600)
    own_policy(world, {**policy, "unlisted": "ask", "keys": [{**policy["keys"][0], "lifetime": "5s"}]})
    shell = Shell(world)
    requests(world)
    shell(CALL)
    shell(f"call {aws.bedrock}/held -d x > /tmp/held 2>&1 & call {aws.bedrock}/")
    asked = request(world, held=1)

    def signs_with(number):
        return "made-up" in shell(f"{PAUSE} call {aws.bedrock}/ 2>&1") and \
            aws.seen[-1]["signed"]["id"] == made_up(number)["AccessKeyId"]
    assert signs_with(1)
    cli.issue(2, 3600)
    wait_until(lambda: signs_with(2))
    world.ringfort("approve", asked["id"])
    shell("wait")
    assert aws.seen[-1]["path"] == "/held" and aws.seen[-1]["signed"]["id"] == made_up(2)["AccessKeyId"]
    shell.finish()
    assert set(cli.calls.read_text().splitlines()) == {"configure export-credentials --profile dev"}


def test_stated_expiry_brings_renewal_and_a_lapse_is_told(world, aws):
    cli = StandIn(world, aws)
    cli.issue(1, 6)
    world.env["AWS_PROFILE"] = "work"
    shell = Shell(world, *world.policy(**rules(aws)))
    shell(CALL)
    call = f"{PAUSE} call {aws.bedrock}/ 2>&1"
    cli.file.unlink()
    wait_until(lambda: "credentials have expired" in shell(call), 60)
    cli.issue(2, 3600)
    wait_until(lambda: "made-up" in shell(call), 90)
    assert aws.seen[-1]["signed"]["id"] == made_up(2)["AccessKeyId"]
    said = shell.finish()
    assert "run `aws sso login --profile work`" in said and "is renewed again" in said


def test_the_clis_settings_are_neither_written_nor_read_inside(world, aws):
    cli = StandIn(world, aws)
    cli.issue(1, 3600)
    flags = world.policy(**rules(aws))
    world.env["AWS_CONFIG_FILE"] = str(world.project / "aws.ini")
    said = world.run("true", *flags, status=125).stderr
    assert "aws.ini, which a sandbox can write" in said and not cli.calls.read_text()
    world.env["AWS_CONFIG_FILE"] = str(write(world.home / "aws.ini", "made-up"))
    write(world.home / ".aws/sso/cache/login.json", "made-up")
    found = f"grep -rls made-up {world.home}/.aws {world.home}/aws.ini || true"
    assert len(world.inside(found, "--read", world.home).split()) == 2
    assert world.inside(found, "--read", world.home, *flags) == ""
    assert cli.calls.read_text() == "configure export-credentials\n"
    logins = world.home / ".aws/sso"
    for grants in [logins], [world.home, logins / "cache/login.json"]:
        assert world.inside(found, *(word for path in grants for word in ("--read", path)), *flags) == ""
    assert "sso, which a sandbox can write" in world.run("true", "--write", logins, *flags, status=125).stderr


def test_the_clis_settings_name_no_code_that_a_sandbox_can_write(world, aws):
    cli = StandIn(world, aws)
    cli.issue(1, 3600)
    flags = world.policy(**rules(aws))
    script = write(world.project / "keys.sh", "", 0o755)
    (world.root / "bin/linked").symlink_to(script)
    (world.root / "my tools").symlink_to(world.project)
    own = write(world.home / "own", f"#!{world.project}/.venv/bin/python\n", 0o755)
    config = world.home / ".aws/config"
    for file, text in [
            (config, f"credential_process = {script}"),
            (config, f"Credential_Process: python3\r\n\r\n  '{world.root}/my tools/keys.sh'\r"),
            (config, 'credential_process = sh -c "true;~/proj/keys.sh 2>/dev/tty"'),
            (config, f"credential_process = {str(script)[1:]}"),
            (config, f"credential_process = {own}"),
            (config, f"[plugins]\ncli_legacy_plugin_path = {world.project}"),
            (world.home / ".aws/credentials", "credential_process = linked dev"),
            (world.home / ".aws/cli/alias", f"configure = !{script}")]:
        write(file, f"[default]\n{text}\n")
        said = world.run("true", *flags, status=125).stderr
        assert f"{file} names code" in said and "a sandbox can write" in said, text
        file.unlink()
    assert not cli.calls.read_text()
    write(config, f"[default]\n# credential_process = {script}\n"
                  f"credential_process = sh -c 'vault ~/keys 2>/dev/tty'\nca_bundle = {script}\n")
    write(cli.file, f'test "$PWD:$PYTHONPATH:$AWS_DATA_PATH" = /:: || exit\n{cli.file.read_text()}')
    world.run("true", *flags, env={"PYTHONPATH": str(world.project), "AWS_DATA_PATH": str(world.project)})


def test_a_clouds_login_is_not_checked_through_such_settings(world, aws):
    cli = StandIn(world, aws)
    write(world.root / "bin/claude", "#!/bin/sh\n", 0o755)
    write(world.home / ".claude/settings.json", json.dumps(
        {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}, "awsAuthRefresh": "true"}))
    config = write(world.home / ".aws/config", f"[default]\ncredential_process = {world.project}/keys\n")
    assert "names code" in world.ringfort("run", "claude", status=125).stderr
    assert not cli.calls.read_text()
    config.unlink()
    assert "aws sso login" in world.ringfort("run", "claude", status=125).stderr
    assert cli.calls.read_text().startswith("sts get-caller-identity")


def test_trust_boundaries_and_other_bindings(world, aws):
    policy = rules(aws, service="bedrock")
    write(world.project / "ringfort.yaml", json.dumps({"version": 1, **policy}))
    said = world.run("true", status=125).stderr
    assert "your AWS credentials, to sign any request to **.amazonaws.com" in said
    (world.project / "ringfort.yaml").unlink()
    [key] = policy["keys"]
    for outer, status in ([key], 0), (rules(aws)["keys"], 0), ([{**key, "service": "s3"}], 1), ([], 1), \
            ([{"env": "AWS_ACCESS_KEY_ID", "hosts": key["hosts"]}], 1):
        boundary = write(world.root / "boundary", json.dumps({"version": 1, **policy, "keys": outer}))
        said = world.ringfort("policy", "check", world.policy(**policy)[1], "--boundary", boundary,
                              status=status)
        assert ("AWS_ACCESS_KEY_ID" in said.stdout) == bool(status)
    for name in VARIABLES:
        flags = world.policy(keys=[key, {"env": name, "hosts": ["origin.test"], "query": "k"}])
        assert "cannot be a key of its own" in world.run("true", *flags, status=125).stderr
    said = world.run("true", *world.policy(**rules(aws, profile="prod")), status=125).stderr
    assert "profile or command is accepted only from" in said


@pytest.mark.unsanitized
def test_verify_looks_for_each_part_of_the_credentials(world, aws):
    cli = StandIn(world, aws)
    own_policy(world, {**rules(aws, profile="dev"), "env": {"pass": list(VARIABLES)}})
    assert json.loads(world.ringfort("verify", "--json", "-").stdout)["verdict"] == "intact"
    assert not cli.calls.read_text()


def test_a_teams_gateway_signs_for_its_machines(world, aws, authority, tmp_path):
    without_variables(world)
    aws.routes["/a"] = compressed(200)
    with Team(tmp_path, authority) as team:
        write(team.gateway.keys / "AWS_ACCESS_KEY_ID", json.dumps(KEYS), 0o600)
        team.publish({"keys": ["AWS_ACCESS_KEY_ID"]}, **rules(aws))
        token = team.enrol(world)
        world.inside(f"{CALL} call {aws.bedrock}{MODEL} -d x; call {aws.bucket}/a")
        own = "AWS4-HMAC-SHA256 Credential=ringfort-placeholder-AWS_ACCESS_KEY_ID/"
        assert team.gateway.outcome(token, aws.sts, "/", key=own) == "not_signed"
        bearer = "Bearer ringfort-placeholder-AWS_ACCESS_KEY_ID"
        assert team.gateway.outcome(token, aws.host("s3"), "/", key=bearer) == "policy_denied"
        (team.gateway.keys / "AWS_ACCESS_KEY_ID").unlink()
        assert aws.scopes() == [BEDROCK, S3]
        wait_until(lambda: team.gateway.outcome(token, aws.host("s3"), "/", key=own) == "key_missing")


def test_the_real_cli_inside(world, aws, long):
    script = f"""
        export AWS_REGION={REGION} AWS_EC2_METADATA_DISABLED=true
        head -c 3000000 /dev/urandom > /tmp/a
        s3() {{ aws --endpoint-url {aws.s3} "$@"; }}
        s3 s3api put-object --bucket mine --key 'a b+c//é=~' --body /tmp/a --checksum-algorithm CRC32
        """
    more = f"""
        s3 s3 cp /tmp/a 's3://mine/x y'
        s3 s3api get-object --bucket mine --key 'x y' /tmp/b; cmp /tmp/a /tmp/b
        aws dynamodb list-tables --endpoint-url https://{aws.host('dynamodb')} | grep made-up
        refused '{NOT_LISTED}' aws sts get-session-token --endpoint-url https://{aws.sts}
        refused '{NOT_LISTED}' aws ecr get-login-password --endpoint-url https://{aws.sts}
        refused 'does not carry' s3 s3api put-object --bucket mine --key a/../b
        refused presigned curl -s --fail-with-body "$(s3 s3 presign s3://mine/a)"
        """
    world.inside(script + more * long, *world.policy(**rules(aws)), timeout=300)
    assert aws.scopes() == [S3] + [S3, S3, f"{REGION}/dynamodb"] * long
    assert aws.seen[0]["headers"]["x-amz-content-sha256"] == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert aws.seen[0]["path"] == "/mine/a%20b%2Bc//%C3%A9%3D~"


PROFILES = f"""
[default]
region = {REGION}
[profile role]
region = {REGION}
role_arn = arn:aws:iam::111122223333:role/made-up
source_profile = default
[profile sso]
sso_start_url = https://origin.test/start
sso_region = {REGION}
sso_account_id = 111122223333
sso_role_name = made-up
[profile process]
credential_process = curl -s https://sts.{REGION}.amazonaws.com/process
"""


def pytest_generate_tests(metafunc):
    if "profile" in metafunc.fixturenames:
        renewed = ["role", "sso", "process"] if metafunc.config.getoption("--long") else []
        metafunc.parametrize("profile", ["default", *renewed])


def test_the_real_cli_outside(world, aws, authority, profile):
    if profile == "role":
        write(world.home / ".aws/config", PROFILES.replace("source_profile = default",
                                                           "credential_source = Environment"))
        own_policy(world, rules(aws, profile=profile))
        assert "use source_profile" in world.run("true", status=125).stderr
        own_policy(world, {})
    without_variables(world)
    aws.known[:] = [{"AccessKeyId": "AKIAMADEUP", "SecretAccessKey": "made/up+lasting"}]
    write(world.home / ".aws/config", PROFILES)
    write(world.home / ".aws/credentials",
          "[default]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = made/up+lasting\n")
    login = world.home / f".aws/sso/cache/{hashlib.sha1(b'https://origin.test/start').hexdigest()}.json"

    def issue(handler):
        aws.known.append(keys := made_up(len(aws.known)))
        ends = time.time() + 30
        keys = {**keys, "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ends))}
        role = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        sso = {**{name[0].lower() + name[1:]: value for name, value in keys.items()},
               "expiration": int(ends) * 1000}
        handler.reply({"role": f"<AssumeRoleResponse><AssumeRoleResult><Credentials>{role}</Credentials>"
                               "</AssumeRoleResult></AssumeRoleResponse>",
                       "sso": json.dumps({"roleCredentials": sso}),
                       "process": json.dumps(keys)}[profile].encode())
    world.env["AWS_PROFILE"] = profile
    flags = world.policy(**rules(aws))
    with Aws(authority, aws.known, "192.0.2.81", 443) as issuer:
        issuer.patterns["*"] = issue
        if profile == "sso":
            write(login, json.dumps({"accessToken": "made-up", "expiresAt": "2020-01-01T00:00:00Z"}))
            issuer.patterns["*"] = lambda handler: handler.reply(b'{"__type": "UnauthorizedException"}', 401)
            assert "run `aws sso login --profile sso`" in world.run("true", *flags, status=125).stderr
            write(login, json.dumps({"accessToken": "made-up", "expiresAt": "2099-01-01T00:00:00Z"}))
            issuer.patterns["*"] = issue
        process = world.start(f"{CALL} until read -t 0.2; do call {aws.bedrock}/; echo; done", *flags)
        if profile != "default":
            wait_until(lambda: len({each["signed"]["id"] for each in aws.seen[:-1]}) > 1, 60)
        assert "not renewed" not in world.finish(process)[1]
    assert set(aws.scopes()) == {BEDROCK}
    assert (aws.seen[0]["signed"]["id"] == "AKIAMADEUP") == (profile == "default")
