// Sends generated and mutated requests to a gateway that denies every operation, and so names them, and
// compares that with the reference parser. Arguments: its folder, a URL, a seed, a count, and any files
// that hold further documents. Prints the counts and the differences, as JSON.
const fs = require("fs"), http = require("http");
const [folder, url, seed, count, ...files] = process.argv.slice(2);
const {parse} = require(folder);

// What the reference takes, and we refuse on purpose.
const STRICTER = /control character|only some servers|read differently|repeats a key|JSON key|stored query|with POST|not text/;

let state = +seed;
function below(n) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor(state / 2 ** 32 * n);
}
const pick = list => list[below(list.length)];
const maybe = (make, odds = 3) => below(odds) ? "" : make();
const some = (make, most = 3) => Array.from({length: 1 + below(most)}, make).join(gap());
const gap = () => pick([" ", " ", " ", ",", "\n", "\r\n", "\t", "\ufeff", ' # mutation { x } "é\n']);
const join = (...parts) => parts.filter(Boolean).join(gap());
const name = () => pick(["a", "b", "c_1", "_", "__typename", "on", "query", "mutation", "fragment", "null", "e1"]);
const string = () => pick(['""', '"} x {"', '"#"', '"\\"\\\\"', '"\\u00e9\\u{1F600}\\uD83D\\uDE00\\n\\/"', '"é😀\u2028"',
                           '""""""', '"""\n} "x" ""y \\ \\""" #\r\n"""']);

function value(depth, constant) {
    return pick([name, string, () => pick(["0", "-0", "12", "-1.50", "1e9", "2.5E-3"]),
                 () => constant ? "true" : "$" + name(),
                 () => join("[", depth && maybe(() => some(() => value(depth - 1, constant)), 1 + below(2)), "]"),
                 () => join("{", depth && some(() => pair(depth - 1, constant)), "}")])();
}
const pair = (depth, constant) => join(name(), ":", value(depth, constant));
const args = constant => maybe(() => join("(", some(() => pair(1, constant), 2), ")"));
const directives = constant => maybe(() => some(() => join("@" + name(), args(constant)), 2), 5);
const type = () => (below(3) ? name() : join("[", type(), "]")) + maybe(() => "!");
const variable = () => join(maybe(string, 8), "$" + name(), ":", type(), maybe(() => "=" + value(1, true)), directives(true));

function selections(depth, fragments) {
    const field = () => join(maybe(() => name() + ":"), name(), args(), directives(),
                             depth && maybe(() => selections(depth - 1, fragments)));
    const inline = () => depth ? join("...", maybe(() => join("on", name()), 2), directives(),
                                      selections(depth - 1, fragments)) : field();
    const spread = () => fragments.length ? join("...", pick(fragments), directives()) : field();
    return join("{", some(() => pick([field, field, inline, spread])()), "}");
}

function generate() {
    const fragments = ["F", "query", "H"].slice(below(4)), operations = below(4) ? [maybe(() => "A", 2)] : ["A", "on"];
    const parts = operations.map(own => join(!own && !below(3) ? "" : join(
        maybe(string, 8), pick(["query", "mutation", "subscription"]), own,
        maybe(() => join("(", some(variable, 2), ")")), directives()), selections(2, fragments)));
    fragments.forEach((own, i) => parts.splice(below(parts.length + 1), 0, join(
        maybe(string, 8), "fragment", own, "on", name(), directives(), selections(1, fragments.slice(i + 1)))));
    return {query: join(...parts), operationName: operations.length > 1 || below(2) ? pick(operations) || null : undefined};
}

const PIECES = [...'{}()[]:!$@=|&#"\\.,-+0e \n\r\0\x0b\x7f\x85\u00a0\u2028\ufeff', '"""', '\\"""', "...", "...F", "on", "\\u",
                "\\uD800", "\\u{", "mutation", "{b}", "type T {a: B}", "fragment F on T {c}", '"query":', ',"Query":"{z}"'];

function mutate(text) {
    const points = [...text];
    for (let left = 1 + below(2); left > 0; left--) {
        const at = below(points.length + 1), from = below(points.length);
        points.splice(at, pick([0, 0, 1, 1, 4]), ...pick([[], [pick(PIECES)], [pick(PIECES)], points.slice(from, from + below(20))]));
    }
    return points.join("");
}

// Throws where a server could run nothing, or would have to guess what.
function rootFields({query, operationName}) {
    const operations = new Map(), fragments = new Map(), fields = [];
    const need = holds => { if (!holds) throw new Error("invalid"); };
    for (const each of parse(query).definitions) {
        const known = {OperationDefinition: operations, FragmentDefinition: fragments}[each.kind];
        need(known && !known.has(each.name?.value));
        known.set(each.name?.value, each);
    }
    need(operations.size === 1 || (operationName && !operations.has(undefined)));
    const operation = operationName ? operations.get(operationName) : [...operations.values()][0];
    const visit = (node, within) => node.selectionSet.selections.forEach(each => {
        if (each.kind === "Field") {
            fields.push(`${operation.operation}.${each.name.value}`);
        } else if (each.kind === "InlineFragment") {
            visit(each, within);
        } else {
            need(!within.includes(each.name.value));
            visit(fragments.get(each.name.value), [...within, each.name.value]);
        }
    });
    visit(operation, []);
    return fields;
}

function expect({body, search}) {
    try {
        const sent = body === undefined ? Object.fromEntries(new URLSearchParams(search)) : JSON.parse(body);
        return [...new Set([sent].flat().flatMap(rootFields))].sort().join(" ") || undefined;
    } catch {
        return undefined;
    }
}

const agent = new http.Agent({keepAlive: true});
const send = ({body, search = ""}) => new Promise((resolve, reject) => http.request(
    url + search, {agent, method: search ? "GET" : "POST", headers: {"Content-Type": "application/json"}}, answer => {
        const pieces = [];
        answer.on("data", piece => pieces.push(piece));
        answer.on("end", () => resolve([JSON.parse(Buffer.concat(pieces))].flat()[0].errors[0].extensions));
    }).on("error", reject).end(body));

function* cases() {
    for (const file of files) {
        yield {body: JSON.stringify({query: fs.readFileSync(file, "utf8")})};
    }
    for (let i = 0; i < count; i++) {
        const one = generate(), changed = {...one, query: mutate(one.query)};
        yield pick([
            () => ({ordinary: true, body: JSON.stringify(below(4) ? one : [one, generate()])}),
            () => ({search: "?" + new URLSearchParams({query: pick([one, changed]).query, operationName: one.operationName ?? ""})}),
            () => ({body: mutate(JSON.stringify({...one, variables: {a: [1.5, "é\n", {b: null}]}}))}),
            ...Array(4).fill(() => ({body: JSON.stringify(changed)}))])();
    }
}

(async () => {
    const result = {same: 0, refused: 0, stricter: 0, differences: []}, all = cases();
    await Promise.all(Array.from({length: 8}, async () => {
        for (const each of all) {
            const expected = expect(each), {operation, reason} = await send(each);
            if (operation === expected && (operation || !each.ordinary)) {
                result[operation ? "same" : "refused"]++;
            } else if (!operation && !each.ordinary && STRICTER.test(reason)) {
                result.stricter++;
            } else if (result.differences.length < 10) {
                result.differences.push({...each, expected, operation, reason});
            }
        }
    }));
    agent.destroy();
    console.log(JSON.stringify(result));
})();
