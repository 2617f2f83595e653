"""Stands in for AWS: checks each signature with botocore's signer, and keeps S3's objects."""
import hashlib
import re
import time
from calendar import timegm

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from origins import Origin

REGION = "eu-north-1"
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d{8})/([\w-]+)/([\w-]+)/aws4_request, "
                           r"SignedHeaders=([\w;-]+), Signature=([0-9a-f]{64})")


def made_up(number):
    """Temporary credentials, as a credential_process prints them."""
    return {"Version": 1, "AccessKeyId": f"ASIAMADEUP{number:010}",
            "SecretAccessKey": f"made/up+secret/{number:025}",
            "SessionToken": f"made/up+token/{number:05}/" + "0123456789abcdef" * 50 + "=="}


def verify(method, target, headers, body, known):
    """Returns who signed and for what, or raises ValueError. `headers` is a list of pairs."""
    last = {name.lower(): value for name, value in headers}
    found = AUTHORIZATION.fullmatch(last.get("authorization", ""))
    keys = found and next((each for each in known if each["AccessKeyId"] == found[1]), None)
    if not keys or last.get("x-amz-security-token") != keys.get("SessionToken"):
        raise ValueError("InvalidAccessKeyId")
    _, day, region, service, names, signature = found.groups()
    date, names = last["x-amz-date"], names.split(";")
    if not {"host", *(name for name in last if name.startswith("x-amz-"))} <= set(names):
        raise ValueError("UnsignedHeaders")
    if not date.startswith(day) or abs(timegm(time.strptime(date, "%Y%m%dT%H%M%SZ")) - time.time()) > 300:
        raise ValueError("RequestTimeTooSkewed")
    claim = last.get("x-amz-content-sha256", "")
    if (claim or service == "s3") and "UNSIGNED" not in claim and claim != hashlib.sha256(body).hexdigest():
        raise ValueError("XAmzContentSHA256Mismatch")
    request = AWSRequest(method, f"https://{last['host']}{target}", data=body)
    for name, value in headers:
        if name.lower() in names:
            request.headers.add_header(name, value)
    request.context["timestamp"] = date
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
        Credentials(found[1], keys["SecretAccessKey"]), service, region)
    canonical = signer.canonical_request(request)
    if signer.signature(signer.string_to_sign(request, canonical), request) != signature:
        raise ValueError("SignatureDoesNotMatch")
    return {"id": found[1], "service": service, "region": region, "canonical": canonical,
            "signature": signature}


class Aws(Origin):
    """Each of `seen` gains `signed`: what `verify` gave, or its complaint."""

    def __init__(self, authority, known, address="192.0.2.1", port=0):
        super().__init__(address, port, authority.context())
        self.known, self.objects, self.observe = known, {}, self.check
        self.patterns["*"] = self.serve

    def check(self, handler):
        seen = next(each for each in reversed(self.seen) if each["peer"] == handler.client_address[1])
        try:
            seen["signed"] = verify(seen["method"], seen["path"], handler.headers.items(), handler.body,
                                    self.known)
        except ValueError as error:
            seen["signed"] = str(error)
        handler.signed, handler.target = seen["signed"], seen["path"]

    def serve(self, handler):
        if isinstance(handler.signed, str):
            return handler.reply(f"<Error><Code>{handler.signed}</Code></Error>".encode(), 403, "text/xml")
        if handler.signed["service"] != "s3":
            return handler.reply(b'{"modelSummaries": [{"modelId": "made-up"}], "TableNames": ["made-up"]}')
        path = handler.target.split("?")[0]
        if handler.command == "PUT":
            self.objects[path] = handler.body
        handler.reply(b"" if handler.command == "PUT" else self.objects.get(path, b""), kind="text/plain")

    def host(self, name):
        return f"{name}.{REGION}.amazonaws.com:{self.port}"

    def scopes(self):
        return [signed if isinstance(signed, str) else f"{signed['region']}/{signed['service']}"
                for signed in (each["signed"] for each in self.seen)]
