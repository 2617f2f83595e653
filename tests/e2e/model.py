"""A scripted model: just enough of Anthropic's Messages API to walk an agent through some steps.

Each step is a tool's name and its input. The step's number travels in the tool call's id, so the
script needs no state but the results that it collects.
"""
import gzip
import json
import re

DONE = "SCRIPT_IS_DONE"


class Model:
    def __init__(self, origin, steps):
        self.steps, self.results = steps, {}
        origin.routes["/v1/messages"] = self.answer
        for path in ("/api/claude_code/settings", "/api/claude_code/policy_limits"):
            origin.routes[path] = lambda handler: handler.reply(b"{}", 404)

    def next_block(self, request):
        if not any(tool.get("name") == "Bash" for tool in request.get("tools", [])):
            return {"type": "text", "text": "A title"}
        number = 0
        for message in request["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else []:
                if block["type"] == "tool_result":
                    step = int(re.search(r"step(\d+)", block["tool_use_id"])[1])
                    self.results[step] = json.dumps(block.get("content"))
                    number = step + 1
        if number == len(self.steps):
            return {"type": "text", "text": DONE}
        name, given = self.steps[number]
        return {"type": "tool_use", "id": f"toolu_step{number}", "name": name, "input": given}

    def answer(self, handler):
        zipped = handler.headers.get("Content-Encoding") == "gzip"
        request = json.loads(gzip.decompress(handler.body) if zipped else handler.body)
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
        text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        handler.reply(text.encode(), kind="text/event-stream")
