"""A sandbox that runs commands as they are typed, and the person's view of its requests."""
import json
import threading

from world import wait_until

SHELL = 'echo up; while read -r line && [ -n "$line" ]; do eval "$line" || :; echo; echo END; done'


class Shell:
    def __init__(self, world, *flags):
        self.world, self.process = world, world.start(SHELL, *flags)

    def send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def output(self):
        return "".join(iter(lambda: self.process.stdout.readline() or "END\n", "END\n")).strip()

    def __call__(self, line):
        self.send(line)
        return self.output()

    def status(self, words):
        return self(f"curl -gs -o /dev/null -w '%{{http_code}}' {words}")

    def local(self, route, body=None):
        data = "" if body is None else "-d '" + json.dumps(body) + "'"
        return json.loads(self(f"curl -s {data} 'http://policy.local{route}'"))

    def finish(self):
        return self.world.finish(self.process)[1]


def requests(world, *flags):
    return json.loads(world.ringfort("requests", "--json", *flags).stdout)


def request(world, **wanted):
    """The one pending request with these values, once there is one."""
    [found] = wait_until(lambda: [r for r in requests(world) if wanted.items() <= r.items()])
    return found


def slow_stream(origin, path):
    """Serves "first", and "second" once the returned event is set."""
    go_on = threading.Event()

    def serve(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", "13")
        handler.end_headers()
        handler.wfile.write(b"first\n")
        go_on.wait(60)
        handler.wfile.write(b"second\n")

    origin.routes[path] = serve
    return go_on
