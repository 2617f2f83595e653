"""A scripted model: just enough of Anthropic's, OpenAI's and Google's APIs to walk an agent through
some steps.

Each step is a tool's name and its input, or a command line for whichever shell tool the agent
offers. The step's number travels in the tool call's id, so the script needs no state but what it
collects.
"""
import base64
import gzip
import hashlib
import itertools
import json
import re
import struct
import uuid

DONE = "SCRIPT_IS_DONE"
GEMINI_MODEL = "gemini-2.5-pro"
SHELL_TOOLS = {
    "Bash": lambda line: {"command": line},
    "bash": lambda line: {"command": line, "description": "a step"},
    "run_shell_command": lambda line: {"command": line},
    "run_terminal_command": lambda line: {"command": line, "description": "a step"},
    "exec_command": lambda line: {"cmd": line},
    "exec": lambda line: f"text(await tools.exec_command({json.dumps({'cmd': line})}))",
}


def request_of(handler):
    zipped = handler.headers.get("Content-Encoding") == "gzip"
    return json.loads(gzip.decompress(handler.body) if zipped else handler.body)


def stream(handler, events):
    text = "".join((f"event: {event['type']}\n" if "type" in event else "")
                   + f"data: {json.dumps(event)}\n\n" for event in events)
    handler.reply(text.encode(), kind="text/event-stream")


def tool_names(holder):
    for tool in holder.get("tools") or holder.get("functionDeclarations") or []:
        yield from [tool.get("name"), *tool_names(tool)]


def websocket_messages(handler):
    """Accepts the upgrade, and yields each text until the peer closes."""
    key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    handler.send_response(101)
    handler.send_header("Upgrade", "websocket")
    handler.send_header("Connection", "Upgrade")
    handler.send_header("Sec-WebSocket-Accept",
                        base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
    handler.end_headers()
    handler.close_connection = True
    text = b""
    while len(head := handler.rfile.read(2)) == 2 and head[0] & 15 != 8:
        size = head[1] & 127
        if size > 125:
            size = int.from_bytes(handler.rfile.read(2 if size == 126 else 8), "big")
        mask = itertools.cycle(handler.rfile.read(4))
        payload = bytes(a ^ b for a, b in zip(handler.rfile.read(size), mask))
        if head[0] & 15 < 8:
            text += payload
            if head[0] & 128:
                yield text
                text = b""


class Model:
    def __init__(self, origin, steps):
        self.steps, self.results = steps, {}
        self.heard = ""  # every request's body
        origin.routes["/v1/messages"] = self.answer
        origin.routes["/v1/responses"] = self.answer_openai
        origin.routes[f"/v1beta/models/{GEMINI_MODEL}:streamGenerateContent"] = self.answer_google
        origin.routes["/v1/api-key"] = lambda handler: handler.reply(b"{}")
        for path in ("/api/claude_code/settings", "/api/claude_code/policy_limits"):
            origin.routes[path] = lambda handler: handler.reply(b"{}", 404)

    def next_turn(self, request, tools, results):
        """A text, or a call's id, tool and input. `results` holds each earlier call's id and output."""
        self.heard += json.dumps(request)
        shell = next((name for name in SHELL_TOOLS if name in tools), None)
        if not shell:
            return "A title"
        number = 0
        for call, output in results:
            step = int(re.search(r"step(\d+)", call)[1])
            self.results[step] = json.dumps(output)
            number = step + 1
        if number >= len(self.steps):
            return DONE
        step = self.steps[number]
        return (f"toolu_step{number}",
                *((shell, SHELL_TOOLS[shell](step)) if isinstance(step, str) else step))

    def next_block(self, request):
        turn = self.next_turn(request, list(tool_names(request)), [
            (block["tool_use_id"], block.get("content")) for message in request["messages"]
            if isinstance(message["content"], list)
            for block in message["content"] if block["type"] == "tool_result"])
        if isinstance(turn, str):
            return {"type": "text", "text": turn}
        return {"type": "tool_use", **dict(zip(("id", "name", "input"), turn))}

    def answer(self, handler):
        request = request_of(handler)
        block = self.next_block(request)
        is_text = block["type"] == "text"
        stop = {"stop_reason": "end_turn" if is_text else "tool_use", "stop_sequence": None}
        message = {"id": f"msg_{len(handler.server.seen)}", "type": "message", "role": "assistant",
                   "model": request["model"], "usage": {"input_tokens": 1, "output_tokens": 1}}
        if not request.get("stream"):
            return handler.reply(json.dumps({**message, **stop, "content": [block]}).encode())
        if is_text:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events = [
            {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {**block, **empty}},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}},
            {"type": "message_stop"},
        ]
        stream(handler, events)

    def openai_events(self, request, tools):
        """`tools` gathers those offered, since over WebSocket a request holds only what is new."""
        items = request["input"]
        tools += [name for holder in (request, *items) for name in tool_names(holder)]
        response = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": 1,
                    "model": request["model"], "status": "in_progress", "output": []}
        yield {"type": "response.created", "response": response}
        wants_title = (request.get("text") or {}).get("format", {}).get("type") == "json_schema"
        turn = self.next_turn(request, [] if wants_title else tools, [
            (item["call_id"], item["output"]) for item in items
            if item.get("type", "").endswith("_call_output")])
        item = {"id": f"item_{uuid.uuid4().hex}", "status": "completed"}
        if isinstance(turn, str):
            item.update(type="message", role="assistant",
                        content=[{"type": "output_text", "text": turn, "annotations": []}])
        elif isinstance(turn[2], str):
            item.update(type="custom_tool_call", call_id=turn[0], name=turn[1], input=turn[2])
        else:
            item.update(type="function_call", call_id=turn[0], name=turn[1],
                        arguments=json.dumps(turn[2]))
        output = [] if request.get("generate") is False else [item]  # False only warms up
        for item in output:
            yield {"type": "response.output_item.added", "output_index": 0,
                   "item": {**item, "content": []}}
            if isinstance(turn, str):
                yield {"type": "response.output_text.delta", "item_id": item["id"],
                       "output_index": 0, "content_index": 0, "delta": turn}
            yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2,
                 "input_tokens_details": {"cached_tokens": 0},
                 "output_tokens_details": {"reasoning_tokens": 0}}
        yield {"type": "response.completed",
               "response": {**response, "status": "completed", "output": output, "usage": usage}}

    def answer_openai(self, handler):
        if handler.command == "POST":
            events = enumerate(self.openai_events(request_of(handler), []))
            return stream(handler, [{**event, "sequence_number": n} for n, event in events])
        tools = []
        for text in websocket_messages(handler):
            for event in self.openai_events(json.loads(text), tools):
                data = json.dumps(event).encode()
                size = struct.pack(">BH", 126, len(data)) if len(data) > 125 else bytes([len(data)])
                handler.wfile.write(b"\x81" + size + data)

    def answer_google(self, handler):
        request = request_of(handler)
        turn = self.next_turn(request, list(tool_names(request)), [
            (part["functionResponse"]["id"], part["functionResponse"]["response"])
            for content in request["contents"] for part in content["parts"]
            if "functionResponse" in part])
        part = ({"text": turn} if isinstance(turn, str)
                else {"functionCall": dict(zip(("id", "name", "args"), turn))})
        stream(handler, [{
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}}])
