"""What a sandbox of its own adds to each call of a stdio MCP server, and to the start of a run."""
import json
import subprocess

from measure import RINGFORT, Bench, compare, report_added

ROUNDS = 5000
SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {"content": [{"type": "text", "text": request["params"]["arguments"]["text"]}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
# The same server is started by the agent itself and through the client, and the two are called in turn.
TIMER = """
import json, statistics, subprocess, sys, time
servers = [subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=-1)
           for words in (["python3", "-c", sys.argv[2]], ["/.ringfort/mcp/echo"])]
times = [[], []]
for turn in range(2 * int(sys.argv[1])):
    server = servers[turn % 2]
    call = json.dumps({"jsonrpc": "2.0", "id": turn, "method": "tools/call",
                       "params": {"name": "echo", "arguments": {"text": "x" * 2000}}}).encode() + b"\\n"
    start = time.perf_counter()
    server.stdin.write(call)
    server.stdin.flush()
    answer = server.stdout.readline()
    times[turn % 2].append(time.perf_counter() - start)
    assert json.loads(answer)["result"]["content"][0]["text"] == "x" * 2000
print(*map(statistics.median, times))
"""


def isolated_mcp() -> None:
    bench = Bench()
    bench.fill(20)
    policy = bench.project.parent / "mcp.yaml"
    policy.write_text(json.dumps({"version": 1, "mcp": {"echo": {"command": ["python3", "-c", SERVER]}}}))
    run = [str(RINGFORT), "run", "--quiet", "--policy", str(policy), "--"]
    direct, through = map(float, subprocess.check_output(
        [*run, "python3", "-c", TIMER, str(ROUNDS), SERVER],
        env=bench.env, cwd=bench.project, stdin=subprocess.DEVNULL).split())
    report_added(f"One call of a tool, with 2 KB each way (median of {ROUNDS})",
                 ("a server that the agent starts", "an isolated server"), direct, through)
    compare("A run of `true`", {
        "ringfort run": bench.action(RINGFORT, "run", "--", "true"),
        "with a server that is not used": bench.action(*run, "true"),
    }, 50)
