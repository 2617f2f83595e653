"""`policy check` against Z3, on seeded random pairs. The formulas are written from the manual,
and share nothing with the prover. Host, path, program and file are each a bounded sequence of
segments of letters, since Z3's theory of strings can take minutes over one pair. A bound too low
for some counterexample would show as a disagreement.

These patterns have no ";", "%", "\\" or "//", so a path with several readings shows nothing that a
plain one does not. tests/unit/test_prover.c covers the patterns that do."""
import copy
import functools
import ipaddress
import json
import random

import pytest
import z3

from world import write

PAIRS = 2000
ROOM, SEGMENT_ROOM, LETTERS = 6, 2, "abcdt"
HOSTS = ["a.t", "b.t", "b.a.t", "*.t", "*.a.t", "**.t", "**.a.t"]
METHODS = ["GET", "POST", "WEBSOCKET"]
PRIVATE = ["10.0.0.0/8", "127.0.0.0/8"]  # all that the ranges below reach
RANGES = ["10.0.0.0/8", "10.0.0.0/9", "10.128.0.0/9", "10.0.0.1/32", "8.0.0.0/6", "127.0.0.1/32"]
FILES = ["/d", "/d/a", "/d/a/b", "/d/ab", "/d/a/b/c"]
MODES = ["read-only", "copy"]


def some(chance, draw, most):
    return [draw(chance) for _ in range(chance.randint(0, most))]


def draw_glob(chance):
    return "".join("/" + chance.choice(["a", "b", "*", "*", "**", "**", "a*", "*b"])
                   for _ in range(chance.randint(1, 3)))


def draw_route(chance):
    return f"{chance.choice(['*', *METHODS])} {draw_glob(chance)}"


def draw_rule(chance):
    rule = {"host": chance.choice(HOSTS), "port": chance.choice([[443], [443], [80, 443], "any"]),
            "addresses": chance.sample(RANGES, chance.choice([0, 0, 1, 2]))}
    access = chance.choice([None, None, None, "read-only", "read-only", "full", "full", "tcp"])
    if access:
        rule["access"] = access
    if access != "tcp":
        rule.update(allow=some(chance, draw_route, 2), deny=some(chance, draw_route, 1))
    if chance.random() < 0.25:
        rule["programs"] = some(chance, draw_glob, 2)
    return rule


def draw_key(chance):
    # A policy gets at most one: two bindings that share a path's readings would bring those in.
    key = {"env": "K", "hosts": chance.sample(HOSTS, 2), "port": chance.choice([443, 443, 80]),
           chance.choice(["header", "header", "query"]): "k"}
    return {**key, "paths": some(chance, draw_route, 2)} if chance.random() < 0.6 else key


PARTS = {
    ("hosts",): lambda chance: some(chance, draw_rule, 3),
    ("deny_hosts",): lambda chance: chance.sample([*HOSTS, "10.0.0.1", "9.9.9.9"], chance.randint(0, 1)),
    ("keys",): lambda chance: some(chance, draw_key, 1),
    **{("files", kind): lambda chance: chance.sample(FILES, chance.randint(0, 2))
       for kind in ("read", "write", "deny", "sockets")},
    ("env", "pass"): lambda chance: chance.sample("ABC", chance.randint(0, 3)),
    ("ports", "publish"): lambda chance: chance.sample([1, 2], chance.randint(0, 2)),
    ("ports", "host"): lambda chance: chance.sample([1, 2], chance.randint(0, 2)),
    ("workspace", "mode"): lambda chance: chance.choice(MODES),
    ("limits", "processes"): lambda chance: chance.choice([10, 20]),
}


def redraw(policy, part, chance):
    holder = policy.setdefault(part[0], {}) if len(part) == 2 else policy
    holder[part[-1]] = PARTS[part](chance)


def draw_pair(seed):
    """Two policies that differ in a few places, so that either answer is likely."""
    chance = random.Random(seed)
    first = {"version": 1, "defaults": False}
    for part in PARTS:
        redraw(first, part, chance)
    first["hosts"].append(draw_rule(chance))
    second = copy.deepcopy(first)
    while second == first or chance.random() < 0.4:
        rule, other, way = chance.choice(second["hosts"]), draw_rule(chance), chance.random()
        if way < 0.3:
            redraw(second, chance.choice(list(PARTS)[1:]), chance)
        elif way < 0.4:
            second["hosts"].append(other)
        elif way < 0.45:
            second["keys"] = [{**key, "paths": some(chance, draw_route, 3)} for key in second["keys"]]
        elif "tcp" not in (rule.get("access"), other.get("access")):
            field = chance.choice([*other, "allow", "deny"])
            rule[field] = other[field]
    return (first, second) if chance.random() < 0.6 else (second, first)


def any_of(terms):
    return f"(or false {' '.join(terms)})"


def truth(value):
    return "true" if value else "false"


def sequence_matches(name, room, items, star, item_matches, at=0):
    """Whether the sequence `name`, from `at` on, matches `items`, in which `star` is any run."""
    if not items:
        return f"(= {name}_length (_ bv{at} 3))"
    if items[0] == star:
        return any_of(sequence_matches(name, room, items[1:], star, item_matches, end)
                      for end in range(at, room + 1))
    if at == room:
        return "false"
    rest = sequence_matches(name, room, items[1:], star, item_matches, at + 1)
    return f"(and {item_matches(f'{name}_{at}', items[0])} {rest})"


def letter_matches(name, letter):
    return f"(= {name} (_ bv{LETTERS.index(letter)} 3))"


def segment_matches(name, pattern):
    if pattern == "*":
        return "true"
    return sequence_matches(name, SEGMENT_ROOM, pattern, "*", letter_matches)


@functools.cache
def glob(name, pattern):
    return sequence_matches(name, ROOM, pattern.split("/")[1:], "**", segment_matches)


def host_is(pattern):
    return glob("host", "/" + pattern.replace("**", "*.**").replace(".", "/"))


def address_in(ranges):
    return any_of(f"(= (bvand address #x{int(network.netmask):08x}) #x{int(network.network_address):08x})"
                  for network in map(ipaddress.ip_network, ranges))


def routes(lines, denying=False):
    def method_is(method):
        also = ["WEBSOCKET"] if denying and method == "GET" else []
        return "true" if method == "*" else any_of(f"(= method {name})" for name in [method, *also])
    return any_of(f"(and {method_is(line.split()[0])} {glob('path', line.split()[1])})" for line in lines)


def network(policy):
    open_to_some, connects, tunnels, allows, denies, inspected, listed = ([] for _ in range(7))
    for rule in policy["hosts"]:
        ports = "true" if rule["port"] == "any" else any_of(f"(= port {port})" for port in rule["port"])
        here = f"(and {host_is(rule['host'])} {ports})"
        admitted = "true" if "programs" not in rule else \
            f"(and known {any_of(glob('program', program) for program in rule['programs'])})"
        access = rule.get("access")
        grants = truth((access or rule["allow"]) and rule.get("programs", True))
        by_access = "(or (= method GET) (= method HEAD))" if access == "read-only" else truth(access)
        open_to_some.append(f"(and {here} {grants})")
        connects.append(f"(and {here} {grants} {admitted})")
        tunnels.append(f"(and {here} {truth(access == 'tcp')} {admitted})")
        allows.append(f"(and {here} {admitted} (or {by_access} {routes(rule.get('allow', []))}))")
        denies.append(f"(and {here} {routes(rule.get('deny', []), True)})")
        inspected.append(f"(and {here} {truth(rule.get('deny'))})")
        listed.append(f"(and {here} {address_in(rule['addresses'])})")
    named = f"(not {any_of(host_is(name) for name in policy['deny_hosts'] if not name[0].isdigit())})"
    barred = address_in(name for name in policy["deny_hosts"] if name[0].isdigit())
    return {
        "connect": f"(and {named} {any_of(connects)})",
        "tcp": f"(and {named} {any_of(tunnels)} (not {any_of(inspected)}))",
        "request": f"(and {named} {any_of(allows)} (not {any_of(denies)}))",
        "address": f"(and {named} {any_of(open_to_some)} (not {barred}) "
                   f"(or (not {address_in(PRIVATE)}) {any_of(listed)}))",
    }


def file_level(policy):
    """0 for none, 1 to read, 2 to write. The last rule to be wrapped round is the first to count."""
    rules = [(len(path), -level, path) for level, kind in enumerate(["deny", "read", "write"])
             for path in policy["files"][kind]]
    term = "0"
    for _, level, path in sorted(rules):
        term = f"(ite {glob('file', path + '/**')} {-level} {term})"
    return term


def allowed(policy):
    """For each kind of act, the condition under which the policy allows it."""
    def key_goes(place):
        return any_of(f"(and {any_of(map(host_is, key['hosts']))} (= port {key['port']}) "
                      f"{routes(key['paths']) if 'paths' in key else 'true'})"
                      for key in policy["keys"] if place in key)
    return {
        **network(policy),
        **{place: key_goes(place) for place in ("header", "query")},
        "key": any_of(f"(= number {int('header' in key)})" for key in policy["keys"]),
        "read": f"(>= {file_level(policy)} 1)",
        "write": f"(>= {file_level(policy)} 2)",
        "socket": any_of(f"(= number {FILES.index(path)})" for path in policy["files"]["sockets"]),
        "pass": any_of(f"(= number {ord(name)})" for name in policy["env"]["pass"]),
        **{kind: any_of(f"(= port {port})" for port in policy["ports"][key])
           for kind, key in (("publish", "publish"), ("host-port", "host"))},
        "mode": f"(<= number {MODES.index(policy['workspace']['mode'])})",
        "limit": f"(<= number {policy['limits']['processes']})",
    }


PREAMBLE = """
(declare-datatypes ((Method 0)) (((GET) (HEAD) (POST) (WEBSOCKET) (OTHER))))
(declare-const method Method) (declare-const port Int) (declare-const number Int)
(declare-const known Bool) (declare-const address (_ BitVec 32))
"""


def declare(name):
    """Only a URL's segments may be empty."""
    def length(of, least, most):
        return (f"(declare-const {of}_length (_ BitVec 3)) (assert (bvuge {of}_length (_ bv{least} 3)))"
                f"(assert (bvule {of}_length (_ bv{most} 3)))")
    return length(name, 1, ROOM) + "".join(
        length(f"{name}_{at}", int(name != "path"), SEGMENT_ROOM) +
        "".join(f"(declare-const {name}_{at}_{place} (_ BitVec 3))" for place in range(SEGMENT_ROOM))
        for at in range(ROOM))


def z3_kinds_of_excess(ask, policy, boundary):
    inner, outer = allowed(policy), allowed(boundary)
    answers = {kind: ask(f"(push) (assert {inner[kind]}) (assert (not {outer[kind]})) (check-sat) (pop)")
               for kind in inner if inner[kind] != outer[kind]}
    assert set(answers.values()) <= {"sat", "unsat"}, answers
    return {"key" if kind in ("header", "query") else kind for kind in answers if answers[kind] == "sat"}


@pytest.mark.unsanitized
def test_prover_agrees_with_z3(world):
    context = z3.Context()

    def ask(script):
        return z3.Z3_eval_smtlib2_string(context.ref(), script).strip()
    assert ask(PREAMBLE + "".join(map(declare, ["host", "path", "program", "file"]))) == ""
    kinds = []
    for seed in range(PAIRS):
        policy, boundary = draw_pair(seed)
        done = world.ringfort("policy", "check", write(world.root / "p", json.dumps(policy)), "--json",
                              "--boundary", write(world.root / "b", json.dumps(boundary)), status=None)
        kinds.append((json.loads(done.stdout)["counterexample"] or {"kind": "none"})["kind"])
        expected = z3_kinds_of_excess(ask, policy, boundary)
        assert done.returncode == bool(expected), (policy, boundary, done.stdout, expected)
        assert kinds[-1] in (expected or ["none"]), (policy, boundary, done.stdout, expected)
    assert PAIRS / 3 < kinds.count("none") < PAIRS * 3 / 4
    assert set(kinds) >= {"request", "tcp", "connect", "address", "key", "read", "write", "socket",
                          "pass", "publish", "host-port", "mode", "limit"}
