"""The scripted model behind the routes of Bedrock, Vertex and Foundry."""
import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote

from model import request_of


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
