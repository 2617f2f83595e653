/* Other sandboxes' policy files, on a machine that is made up. */
#include "fuzz.h"

#include "tools/import/import.h"

static int look(struct arena *arena, const char *path, struct strings *links, const char **out_real)
{
    (void)links;
    *out_real = arena_strdup(arena, path);
    return strstr(path, "missing")  ? PATH_MISSING
           : str_ends(path, ".pem") ? PATH_FILE
                                    : PATH_FOLDER;
}

static int list(struct arena *arena, const char *folder, struct strings *out_names)
{
    *out_names = (struct strings){0};
    strings_extend(arena, out_names, strlen(folder) < 20 ? WORDS("a.pem", "sub/") : NULL);
    return 0;
}

static int read_nothing(const char *path, size_t limit, struct buf *out)
{
    (void)path;
    (void)limit;
    (void)out;
    return -ENOENT;
}

static const struct span import_seeds[] = {
    BYTES("{\"network\": {\"allowedDomains\": [\"*.a.test\", \"b.test:8443\", \"localhost:5432\"], "
          "\"deniedDomains\": [\"x.a.test\"], \"allowUnixSockets\": [\"/s\"]}, \"filesystem\": "
          "{\"denyRead\": [\"~/.ssh\", \"**/*.pem\"], \"allowRead\": [\"~/.ssh/a\"], "
          "\"allowWrite\": [\".\", \"~/out\"], \"denyWrite\": [\"src/missing\"]}}"),
    BYTES("version: 1\nworkspace: read-write\npaths: {read_only: [/opt/a], read_write: "
          "[/b]}\nhosts:\n"
          "- {host: a.test, access: read-write, allow: ['POST /a/*/b']}\napprovals: person\n"),
    BYTES("version: 1\nfilesystem_policy: {include_workdir: true, read_only: [/usr, /srv/a], "
          "read_write: [/sandbox, /b]}\nnetwork_policies: {a: {binaries: [{path: /bin/a}], "
          "endpoints: "
          "[{host: '*.a.test', port: 443, protocol: rest, enforcement: enforce, rules: [{allow: "
          "{method: GET, path: '/a/**'}}], deny_rules: [{method: POST, path: /b, query: {c: d}}]}, "
          "{host: b.test, port: 22, allowed_ips: [10.0.0.0/8]}]}}\n"),
    BYTES(
        "version: 1\nnetwork_policies: {a: {binaries: [{path: /bin/a}], endpoints: [{host: a.test, "
        "port: 443, path: /g, protocol: graphql, enforcement: enforce, rules: [{allow: "
        "{operation_type: query, fields: ['a*']}}], deny_rules: [{operation_type: '*', fields: "
        "[b]}]}, {host: a.test, port: 443, path: /m, protocol: mcp, enforcement: enforce, rules: "
        "[{allow: {method: tools/call, tool: {any: ['a*', b]}}}], deny_rules: [{method: "
        "'resources/*'}]}]}}\n"),
    BYTES(
        "{\"meta\": {\"name\": \"a\"}, \"extends\": \"default\", // note\n\"filesystem\": "
        "{\"read\": "
        "[\"$HOME/a\", {\"path\": \"~/b\", \"when\": \"linux\"}], \"allow\": [\"~/c\"], \"deny\": "
        "[\"~/a/d\"]}, \"workdir\": {\"access\": \"readwrite\"}, \"network\": {\"allow_domain\": "
        "[\"*.a.test:1\", {\"domain\": \"b.test\", \"endpoints\": [{\"method\": \"GET\", \"path\": "
        "\"/**\"}]}]}, \"environment\": {\"allow_vars\": [\"A*\"], \"deny_vars\": [\"AB\"], "
        "\"set_vars\": {\"C\": \"1\"}}}"),
};

/* Whatever text the file holds, the policy that is printed has the rules that were imported and no
 * others, and its comments stay comments. */
FUZZ(import, 2500)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *root = NULL;
    AUTO_BUF struct buf text = {0};
    struct machine machine = {
        .home = "/home/a",
        .folder = "/home/a/p",
        .project = "/home/a/p",
        .env = (char *const *)WORDS("HOME=/home/a", "AB=1", "AC=2"),
        .look = look,
        .list = list,
        .read = read_nothing,
    };
    strings_add(&arena, &machine.own, "/home/a/.config/ringfort");
    struct import import = {&arena, "file", .machine = &machine};
    struct error err = {0};
    int format = import_parse("file", input, false, &root, &err);
    format = format < 0 ? format : import_recognise("file", root, &err);
    if (format < 0 || import_convert(&import, (enum import_format)format, root, &err) < 0 ||
        import_write(&import, (enum import_format)format, &text, &err) < 0) {
        require(strstr(err.what, "file"));
        return;
    }
    struct policy printed = fuzz_parse_rules(&arena, buf_span(&text));
    require(printed.hosts.len == import.policy.hosts.len && printed.mode == import.policy.mode);
    require(printed.deny_hosts.len == import.policy.deny_hosts.len);
    require(printed.files.len == import.policy.files.len);
    require(printed.env_pass.len == import.policy.env_pass.len);
    for (size_t i = 0; i < printed.hosts.len; i++) {
        const struct host_rule *a = &printed.hosts.items[i];
        const struct host_rule *b = &import.policy.hosts.items[i];
        require_same(span_of(a->host), span_of(b->host));
        require(a->access == b->access && a->allow.len == b->allow.len &&
                a->deny.len == b->deny.len);
    }
    fuzz_accepted();
}
