"""MCP lines over HTTP, against a server that says what each test wants."""
import base64
import gzip
import json
import queue
import shlex

import pytest
from asking import Shell, request
from origins import Origin
from world import wait_until

TOKEN = "made-up-token-4-the-tickets"
VERSION = "io.modelcontextprotocol/protocolVersion"
ACCEPT = "Accept: application/json, text/event-stream"
TOOLS = [{"name": name, "description": "é"} for name in ("erase", "search_a", "create", "search_secret")]
LISTED = {"jsonrpc": "2.0", "id": 1, "result": {"tools": TOOLS, "nextCursor": "2"}}
RULES = {"allow": ["MCP /mcp search_*"], "deny": ["MCP /mcp search_secret"]}


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call(tool, **arguments):
    return message("tools/call", name=tool, arguments=arguments)


def encoded(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def names(listed):
    return [tool["name"] for tool in listed["result"]["tools"]]


class Client(Shell):
    def __init__(self, world, origin, rules=RULES, flags=(), **keys):
        host = {"host": "origin.test", "port": origin.port, **rules}
        super().__init__(world, *world.policy(hosts=[host], **keys), *flags)
        self.url = f"https://origin.test:{origin.port}/mcp"

    def begin(self, body, *headers, words="", path=""):
        text = body if isinstance(body, str) else json.dumps(body)
        for usual in (ACCEPT, "Content-Type: application/json"):
            headers += (usual,) * all(not given.startswith(usual.split()[0]) for given in headers)
        options = [word for header in headers for word in ("-H", header)]
        options += ["--data-binary", text] if body else []
        self.send(f"curl -gsSN -w '\\n%{{http_code}}' {shlex.join(options)} {words} '{self.url}{path}' 2>&1")

    def answer(self):
        text, _, status = self.output().rpartition("\n")
        return int(status), text

    def ask(self, *given, **options):
        self.begin(*given, **options)
        status, text = self.answer()
        return status, json.loads(text)


def stream_from(origin):
    """Sends each piece that is put in the queue, until None."""
    pieces = queue.Queue()

    def serve(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        for piece in iter(lambda: pieces.get(timeout=60), None):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        handler.wfile.write(b"0\r\n\r\n")

    origin.routes["/mcp"] = serve
    return pieces


def test_a_tool_is_called_or_refused_as_a_failed_tool(world, origin):
    client = Client(world, origin)
    assert client.ask(call("search_a", query="private words"))[1]["method"] == "POST"
    for tool, cause in (("erase", "MCP /mcp erase"), ("search_secret", "deny"), ("search_SECRET", "deny")):
        status, answer = client.ask(call(tool, query="private words"))
        assert (status, answer["id"], answer["result"]["isError"]) == (200, 1, True)
        assert tool in answer["result"]["content"][0]["text"] and cause in str(answer)
    # A client of the HTTP+SSE transport would not look into a 200.
    for status, answer in (client.ask(call("erase"), "Accept: */*"),
                           client.ask(call("erase"), path="?sessionId=1")):
        assert status == 403 and "erase" in str(answer)
    client.finish()
    assert len(origin.seen) == 1
    assert [line["operation"] for line in world.log() if line.get("operation")] == [
        "search_a", "erase", "search_secret", "search_SECRET", "erase", "erase"]
    assert "private words" not in str(world.log())


def test_the_protocols_own_messages_come_along_and_no_others(world, origin):
    client = Client(world, origin)
    for own in (message("initialize"), message("server/discover"), message("resources/read", uri="a:b"),
                message("tasks/get", taskId="t"), {"jsonrpc": "2.0", "method": "notifications/initialized"},
                {"jsonrpc": "2.0", "id": "s1", "result": {"action": "accept"}}):
        assert client.ask(own, path="?session=1")[1]["path"] == "/mcp?session=1"
    for method in ("GET", "DELETE"):
        assert client.ask(None, words=f"-X {method}")[1]["method"] == method
    passed = len(origin.seen)
    upgrade = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
               "Sec-WebSocket-Key: " + base64.b64encode(bytes(16)).decode())
    for body, headers, options, status, cause in (
            (message("erase"), (), {}, 200, "-32601"),
            (message("erase", _meta={VERSION: "2026-07-28"}), (), {}, 404, "-32601"),
            ([call("search_a")], (), {}, 400, "batch"),
            ({**message("ping"), "Method": "tools/call"}, (), {}, 400, "only in its case"),
            (call("search_a"), ("Content-Type: text/plain",), {}, 400, "Content-Type"),
            (call("search_a"), ("Content-Type: application/json; charset=utf-16",), {}, 400, "Content-Type"),
            (call("search_a"), ("Content-Encoding: gzip",), {}, 400, "compressed"),
            (call("search_a"), (), {"path": "?p%61rams[name]=erase"}, 400, "its URL"),
            (None, (), {"path": "?method=tools/call"}, 400, "its URL"),
            (call("erase"), (), {"words": "-X GET"}, 400, "only a POST"),
            (call("erase"), (), {"words": "-X DELETE"}, 400, "only a POST"),
            (call("search_a"), (), {"words": "-X PUT"}, 403, "PUT"),
            (None, upgrade, {"words": "--http1.1"}, 400, "WebSocket")):
        answer = client.ask(body, *headers, **options)
        assert answer[0] == status and cause in str(answer[1]), answer
    assert len(origin.seen) == passed


@pytest.mark.parametrize("rules, passes", [
    ({"allow": ["MCP /mcp *"]}, True), ({"allow": ["MCP /mcp *e*", "MCP /mcp method:other"]}, False),
    ({"allow": ["MCP /mcp *"], "deny": ["MCP /mcp erase"]}, False)], ids=["all", "some", "deny"])
def test_a_line_for_every_tool_lets_any_json_rpc_through(world, origin, rules, passes):
    client = Client(world, origin, rules)
    listed = {**LISTED, "result": {"tools": [{"name": "search"}, {"name": "search🔍"}]}}
    origin.routes["/mcp"] = lambda handler: handler.reply(json.dumps(listed).encode())
    for body, cause in ((message("vendor/sync"), "protocol's own"), (call("search🔍"), "tool's name"),
                        ([call("erase"), message("ping")], "batch")):
        answer = client.ask(body)[1]
        assert answer == listed if passes else cause in answer["error"]["message"]
    disguised = {**message("vendor/sync"), "query": "mutation { erase }"}
    for body in ({"method": "erase"}, [], [call("erase"), {}], disguised, [message("ping"), disguised],
                 json.dumps(call("a")).replace("id", "method")):
        assert client.ask(body or "[]")[0] == 400
    assert len(origin.seen) == 3 * passes
    assert names(client.ask(message("tools/list"))[1]) == names(listed)[:1 + passes]
    client.finish()
    assert ("method:other" in [line.get("operation") for line in world.log()]) == passes


def test_a_deny_line_can_stop_what_reads_content(world, origin):
    client = Client(world, origin, {"allow": ["MCP /mcp *"], "deny": ["MCP /mcp method:resources/*"]})
    status, answer = client.ask(message("resources/read", uri="a:b"))
    assert (status, answer["id"], answer["error"]["code"]) == (200, 1, 403) and "deny rule" in str(answer)
    assert client.ask(call("method:prompts/get"))[0] == 400 and origin.seen == []
    assert client.ask(message("prompts/get", name="a"))[1]["method"] == "POST"


def test_headers_that_mirror_the_body_must_agree_with_it(world, origin):
    client = Client(world, origin)
    body = call("search_a", region="Zürich", page={"size": 42.0, "all": True}, note="")
    body["params"]["_meta"] = {VERSION: "2026-07-28"}
    for header in ("Mcp-Method: tools/call", "mcp-name: search_a", f"Mcp-Name: {encoded('search_a')}",
                   "MCP-Protocol-Version: 2026-07-28", f"Mcp-Param-Region: {encoded('Zürich')}",
                   "Mcp-Param-Size: 42", "Mcp-Param-All: true", f"Mcp-Param-Note: {encoded('')}"):
        name, value = header.split(": ")
        assert client.ask(body, header)[1]["headers"][name.lower()] == value
    passed = len(origin.seen)
    for headers in (["Mcp-Method: ping"], ["Mcp-Method: TOOLS/CALL"], ["Mcp-Name: erase"],
                    ["Mcp_Name: erase"], ["Mcp-Name: erase", "Mcp-Name: search_a"],
                    [f"Mcp-Name: {encoded('erase')}"],
                    [f"Mcp-Name: {encoded('search_a').replace('base', 'BASE')}"],
                    [f"Mcp-Name: {encoded('search_a').replace('=?=', '?=')}"],
                    ["MCP-Protocol-Version: 2025-11-25"], ["Mcp-Param-Region: Bern"]):
        status, answer = client.ask(body, *headers)
        assert (status, answer["id"], answer["error"]["code"]) == (400, 1, -32020), headers
    assert client.ask(message("ping"), "Mcp-Name: erase")[1]["error"]["code"] == -32020
    assert len(origin.seen) == passed


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
@pytest.mark.parametrize("kind, form", [("application/json", "%s"), ("text/event-stream", "data: %s\n\n")],
                         ids=["json", "events"])
def test_a_list_loses_denied_tools_and_the_key(world, origin, version, kind, form):
    world.env["TICKETS"] = TOKEN
    client = Client(world, origin, keys=[{"env": "TICKETS", "hosts": [f"origin.test:{origin.port}"]}])
    origin.routes["/mcp"] = lambda handler: handler.reply(
        (form % json.dumps({**LISTED, "seen": handler.headers["Authorization"]})).encode(), kind=kind)
    client.begin(message("tools/list"), words=f'{version} --compressed -H "Authorization: Bearer $TICKETS"')
    assert client.answer() == (200, form % json.dumps({
        **LISTED, "result": {"tools": TOOLS[1:2], "nextCursor": "2"}, "seen": "Bearer " + "*" * len(TOKEN)}))
    assert origin.seen[0]["headers"]["authorization"] == f"Bearer {TOKEN}"


def test_a_list_cannot_come_compressed(world, origin):
    def serve(handler):
        body = gzip.compress(json.dumps(LISTED).encode())
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Type: application/json\r\n"
                            b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    origin.routes["/mcp"] = serve
    client = Client(world, origin)
    assert "compressed" in client.ask(message("tools/list"), words="--compressed")[1]["error"]["message"]
    assert origin.seen[0]["headers"]["accept-encoding"] == "identity"
    assert client.ask(call("search_a"), words="--compressed")[1] == LISTED


@pytest.mark.parametrize("rules", [RULES, {"access": "full", "deny": ["MCP /mcp *e*e*"]}],
                         ids=["allow", "deny"])
def test_an_event_stream_loses_denied_tools_and_is_not_kept_waiting(world, origin, rules):
    client, pieces = Client(world, origin, rules), stream_from(origin)
    read = client.process.stdout.readline
    spread = "".join(f"data:{line}\r\n" for line in json.dumps(LISTED, indent=0).splitlines())
    for body, headers in ((message("tools/list"), ()), (None, ("Last-Event-ID: 7",))):
        client.begin(body, *headers)
        for line in (": alive\n", 'data: {"method": "notifications/progress"}\n\n'):
            pieces.put(line.encode())
            assert "".join(read() for _ in range(line.count("\n"))) == line
        for byte in f"event: message\r\n{spread}id: 8\r\n\r\n".encode():
            pieces.put(bytes([byte]))
        event = list(iter(read, "\n"))
        assert [line for line in event if not line.startswith("data:")] == ["event: message\n", "id: 8\n"]
        assert names(json.loads("".join(line[5:] for line in event if line.startswith("data:")))) == [
            "search_a"]
        pieces.put(None)
        assert client.answer()[0] == 200


def test_under_ask_the_list_shows_what_the_person_may_allow(world, origin):
    client = Client(world, origin, unlisted="ask")
    origin.routes["/mcp"] = lambda handler: handler.reply(json.dumps(LISTED).encode())
    assert names(client.ask(message("tools/list"))[1]) == ["erase", "search_a", "create"]
    client.begin(call("erase"))
    world.ringfort("deny", request(world)["id"], "--reason", "not that one")
    assert "not that one" in json.loads(client.answer()[1])["result"]["content"][0]["text"]
    assert len(origin.seen) == 1
    client.begin(call("create"))
    world.ringfort("approve", request(world)["id"])
    assert client.answer() == (200, json.dumps(LISTED))


def test_messages_are_large_but_have_a_limit(world, origin):
    client = Client(world, origin)
    start, end = json.dumps(call("search_a", image="|")).split("|")
    for size, status in ((24 << 20, 200), (64 << 20, 413)):
        client(f"(printf '{start}'; head -c {size} /dev/zero | tr '\\0' A; printf '{end}') > /tmp/call")
        answer = client.ask("@/tmp/call")
        assert answer[0] == status and ("64 MiB" in str(answer)) == (status == 413)
    assert [seen["headers"]["content-length"] for seen in origin.seen] == [str(len(start + end) + (24 << 20))]

    pieces = stream_from(origin)
    for piece in (b"data: ", *[b"A" * (1 << 20)] * 65, b"\n\n", None):
        pieces.put(piece)
    assert client(f"curl -s {client.url} | wc -c") == "0"
    wait_until(lambda: "more than 64 MiB" in str(world.log()))


def test_long_answers_share_memory_until_they_are_read(world):
    with Origin("192.0.2.1") as plain:
        plain.routes["/mcp"] = lambda handler: handler.reply(b"x" * (52 << 20))
        plain.routes["/short"] = lambda handler: handler.reply(b"x")
        rule = {"host": "origin.test", "port": plain.port, "allow": ["MCP /* search_*"]}
        out = world.python(f"""
import http.client, urllib.request
def begin(path):
    try:
        answer = urllib.request.urlopen("http://origin.test:{plain.port}" + path)
        return answer.read(1) and answer
    except (OSError, http.client.HTTPException):
        return None
unread = [begin("/mcp") for _ in range(4)]
print(all(unread), not begin("/mcp"), bool(begin("/short")))
print(len(unread[0].read()) + 1 == 52 << 20, bool(begin("/mcp")))
""", *world.policy(hosts=[rule]))
    assert out.split() == ["True"] * 5 and "too many long answers" in str(world.log())
