"""`policy check` against Z3, on seeded random pairs of GRAPHQL, MCP and PUSH lines. The formulas are
written from docs/messages.md, in the manner of test_z3.py, and share nothing with the prover.

A path's segment is a name, and may be in capitals, and have ".git" and then some other extension. An
operation is a family, such as "mutation" or "own", and a bounded sequence of segments; all but refs
have just one."""
import json
import random

import pytest
import z3

from test_z3 import any_of, declare, glob, segment_matches, sequence_matches, truth
from world import write

PAIRS = 400
ROOM = 5
NAMES = ["a", "b", "git-receive-pack", "info", "refs"]
PATHS = ["/a", "/a", "/a", "/A", "/a.git", "/b", "/*", "/a/**", "/**"]
THIRD_WORDS = {
    "GRAPHQL": ["*", "query.*", "query.a", "query.a*", "mutation.*", "mutation.*b", "subscription.*"],
    "MCP": ["*", "a", "A", "a*", "*b", "ab", "method:*", "method:a"],
    "PUSH": ["**", "refs/**", "refs/*", "refs/a", "refs/a/**", "refs/*/b", "own:refs/**", "option:*",
             "option:a"],
}
PREAMBLE = """
(declare-datatypes ((Method 0)) (((GET) (HEAD) (POST) (DELETE) (WEBSOCKET) (OTHER))))
(declare-datatypes ((Kind 0)) (((UNREAD) (GRAPHQL) (MCP) (PUSH))))
(declare-datatypes ((Family 0))
  (((none) (query) (mutation) (subscription) (tool) (content) (ref) (own) (deleted) (option))))
(declare-const method Method) (declare-const kind Kind) (declare-const family Family)
(declare-const capitals Bool) (declare-const url_length (_ BitVec 3))
(assert (and (bvuge url_length #b001) (bvule url_length #b101)))
(assert (or (= family none)
  (and (= kind GRAPHQL) (or (= family query) (= family mutation) (= family subscription))
       (= name_length #b001))
  (and (= kind MCP) (or (= family tool) (= family content)) (= name_length #b001))
  (and (= kind PUSH) (or (= family ref) (= family own) (= family deleted)
                         (and (= family option) (= name_length #b001))))))
(assert (=> capitals (= family tool)))
""" + "".join(f"(declare-const url_{at} Int) (declare-const url_{at}_capitals Bool)"
              f"(declare-const url_{at}_git Bool) (declare-const url_{at}_more Bool)"
              for at in range(ROOM))


def draw_line(chance):
    word = chance.choice([*THIRD_WORDS, *THIRD_WORDS, "POST", "GET", "*"])
    if word in THIRD_WORDS:
        return f"{word} {chance.choice(PATHS)} {chance.choice(THIRD_WORDS[word])}"
    return f"{word} {chance.choice([*PATHS, '/a/git-receive-pack', '/a/info/refs'])}"


def draw_pair(seed):
    chance = random.Random(seed)
    first = {"host": "a.t", "allow": ["GET /b", *(draw_line(chance) for _ in range(chance.randint(1, 3)))],
             "deny": [draw_line(chance) for _ in range(chance.choice([0, 0, 1, 2]))]}
    if chance.random() < 0.35:
        first["access"] = chance.choice(["read-only", "full"])
    second = json.loads(json.dumps(first))
    lines = second[chance.choice(["allow", "allow", "deny"])]
    at = chance.randrange(len(lines)) if lines else 0
    words = lines[at].split() if lines else []
    if len(words) == 3 and chance.random() < 0.7:
        lines[at] = chance.choice([f"{words[0]} {words[1]} {chance.choice(THIRD_WORDS[words[0]])}",
                                   f"{words[0]} {chance.choice(PATHS)} {words[2]}",
                                   f"{chance.choice(['POST', '*'])} {words[1]}"])
    else:
        lines.append(draw_line(chance))
    return (first, second) if chance.random() < 0.5 else (second, first)


def url_is(pattern, any_case=False):
    def matches(name, segment):
        if segment == "*":
            return "true"
        bare, *extensions = segment.lower().split(".")
        git, more = f"{name}_git", f"{name}_more"
        ending = {(): f"(not (or {git} {more}))", ("git",): f"(and {git} (not {more}))",
                  ("*",): f"(or {git} {more})", ("git", "*"): f"(and {git} {more})"}[tuple(extensions)]
        case = "true" if any_case else f"(= {name}_capitals {truth(segment != segment.lower())})"
        return f"(and (= {name} {NAMES.index(bare)}) {ending} {case})"
    return sequence_matches("url", ROOM, pattern.split("/")[1:], "**", matches)


def among(name, values):
    return any_of(f"(= {name} {value})" for value in values)


def names(kind, word, denying):
    """Whether the third word matches the operation."""
    if kind == "GRAPHQL":
        family, _, field = word.partition(".")
        return "(not (= family none))" if word == "*" else \
            f"(and (= family {family}) {segment_matches('name_0', field)})"
    if kind == "MCP":
        if word.startswith("method:"):
            return f"(and (= family content) {segment_matches('name_0', word.removeprefix('method:'))})"
        case = "true" if denying or word == "*" else f"(= capitals {truth(word != word.lower())})"
        return f"(and (= family tool) {case} {segment_matches('name_0', word.lower())})"
    if word.startswith("option:"):
        return f"(and (= family option) {segment_matches('name_0', word.removeprefix('option:'))})"
    families = ["own"] if word.startswith("own:") else ["ref", "own", *["deleted"] * denying]
    beneath_refs = "/" + word.removeprefix("own:").removeprefix("refs/")
    return f"(and {among('family', families)} {glob('name', beneath_refs)})"


def allows(line):
    kind, path, *word = line.split()
    if not word:
        return f"(and {'true' if kind == '*' else f'(= method {kind})'} {url_is(path)})"
    posted = (f"(and (= method POST) {url_is(path + '/git-receive-pack' * (kind == 'PUSH'))} "
              f"(or {among('family', ['none', 'content'])} {names(kind, word[0], False)}))")
    along = {"GRAPHQL": "false", "MCP": f"(and {among('method', ['GET', 'DELETE'])} {url_is(path)})",
             "PUSH": f"(and (= method GET) {url_is(path + '/info/refs')})"}[kind]
    return f"(and (= kind {kind}) (or {posted} (and (= family none) {along})))"


def denies(line):
    kind, path, *word = line.split()
    if not word:
        methods = "true" if kind == "*" else among("method", [kind, *["WEBSOCKET"] * (kind == "GET")])
        return f"(and {methods} {url_is(path)})"
    bare = path.removesuffix(".git")
    endpoint = path.removesuffix("/**")
    paths = [path, *[endpoint + ".*"] * (endpoint not in ("", "/*"))] if kind != "PUSH" else \
        [f"{repository}/**/git-receive-pack" for repository in [bare, *[bare + ".git"] * ("*" not in bare)]]
    spared = {"GRAPHQL": [], "MCP": ["HEAD"], "PUSH": ["GET", "HEAD"]}[kind]
    return (f"(and {any_of(url_is(each + '/**', True) for each in paths)} (not {among('method', spared)}) "
            f"(or (not (= kind {kind})) (= method WEBSOCKET) {names(kind, word[0], True)}))")


def allowed(rule):
    by_access = {None: "false", "read-only": among("method", ["GET", "HEAD"]),
                 "full": "true"}[rule.get("access")]
    return (f"(and (or {by_access} {any_of(map(allows, rule['allow']))}) "
            f"(not {any_of(map(denies, rule['deny']))}))")


@pytest.mark.unsanitized
def test_prover_agrees_with_z3_on_messages(world):
    context = z3.Context()

    def ask(script):
        return z3.Z3_eval_smtlib2_string(context.ref(), script).strip()

    def policy(name, rule):
        return write(world.root / name, json.dumps({"version": 1, "defaults": False, "hosts": [rule]}))
    assert ask(declare("name") + PREAMBLE) == ""
    found = []
    for seed in range(PAIRS):
        inner, outer = draw_pair(seed)
        done = world.ringfort("policy", "check", policy("p", inner), "--json", "--boundary",
                              policy("b", outer), status=None)
        answer = ask(f"(push) (assert {allowed(inner)}) (assert (not {allowed(outer)})) (check-sat) (pop)")
        assert done.returncode == {"unsat": 0, "sat": 1}[answer], (inner, outer, done.stdout, done.stderr)
        example = json.loads(done.stdout)["counterexample"]
        found.append(example and example.get("protocol", "unread"))
    assert PAIRS / 3 < found.count(None) < PAIRS * 3 / 4
    assert all(found.count(kind) >= 10 for kind in [*THIRD_WORDS, "unread"]), found
