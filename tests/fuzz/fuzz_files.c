/* What a project or a sandbox may have written: policies, dotenv files, git's listings, and text.
 */
#include "fuzz.h"

#include "lib/base/text.h"
#include "lib/policy/emit.h"
#include "plan/keys/dotenv.h"
#include "workspace/git/index.h"

static const struct span policy_seeds[] = {
    BYTES("{version: 1, hosts: [{host: a.test, allow: [GRAPHQL /g query.*, 'PUSH /r.git "
          "own:refs/**'], "
          "deny: [MCP /m/** a*, 'PUSH /*/ option:a']}]}"),
    BYTES("version: 1\ngateway: {url: 'https://[::1]:8/', keys: [K], recheck: 90s, grace: 1d2h,\n"
          "  ca: \"-----BEGIN CERTIFICATE-----\\n\"}\n"),
    BYTES("version: 1\nhosts: [{host: a, port: [1], allow: &a ['* /**'], deny: *a}]\n"
          "env: {set: {A: b}, pass: [C]}\nlimits: {memory: 8G, processes: 64, "
          "scratch: 1G, disk_reserve: 2G}\n"),
    BYTES("version: 1\nworkspace: {mode: in-place, git: none, include: [a], hide: ['b/**']}\n"
          "files: {read: [~/a], write: [/b/../c], deny: [d], sockets: [/s]}\n"
          "ports: {publish: [3000, '1:2'], host: [5432]}\ndns: {range: 198.18.0.0/16}\n"),
    BYTES("{\"version\": 1, \"unlisted\": \"ask\", \"deny_hosts\": [\"**.b.test\"], \"hosts\": [\n"
          "{host: '*.a.test', port: any, access: tcp, programs: [/bin/*], addresses: [10.0.0.0/8]},"
          "{host: 192.0.2.1, access: full, deny: ['GET /a%2fb/%41*']}],\n"
          "keys: [{env: K, hosts: [a.test], query: k, paths: ['POST /v1/**']}]}"),
};

static void write_rules(const struct policy *policy, struct buf *out)
{
    AUTO_JSON json_t *json = policy_network_to_json(policy);
    json_add_to(out, json, JSON_INDENT(1));
}

/* The gateway is sent the rules as text, and `policy compile` prints them: both read back as the
 * same rules. */
FUZZ(policy, 4000)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy policy = {.arena = &arena, .mode = MODE_COPY, .git = GIT_HEAD};
    struct policy layer = {.arena = &arena};
    struct error err = {0};
    if (policy_parse(&layer, "file", input, &(struct path_bases){"/home", "/here"}, &err) < 0) {
        require(str_starts(err.what, "file"));
        return;
    }
    policy_merge(&policy, &layer);
    AUTO_BUF struct buf sent = {0};
    AUTO_BUF struct buf again = {0};
    write_rules(&policy, &sent);
    struct policy received = fuzz_parse_rules(&arena, buf_span(&sent));
    write_rules(&received, &again);
    require_same(buf_span(&sent), buf_span(&again));

    AUTO_BUF struct buf printed = {0};
    policy_to_yaml(&policy, &printed);
    struct policy compiled = fuzz_parse_rules(&arena, buf_span(&printed));
    require_same(span_of(policy_revision(&policy, &arena)),
                 span_of(policy_revision(&compiled, &arena)));
    fuzz_accepted();
}

static const char *look_up(void *context, const char *name)
{
    (void)context;
    return str_equal(name, "SET") ? "value" : NULL;
}

/* Writes the variables that it reads, each in double quotes. */
static int rewrite_dotenv(struct span text, struct buf *out)
{
    AUTO(dotenv_clear) struct dotenv parser = {"file", .look_up = look_up};
    struct error err = {0};
    int r = dotenv_init(&parser, text, &err);
    while (r >= 0 && (r = dotenv_next(&parser, &err)) > 0) {
        require(*parser.name && !strchr(parser.name, '='));
        buf_printf(out, "%s=\"", parser.name);
        struct reader value = reader_of(secret_span(&parser.value));
        for (uint8_t c; read_u8(&value, &c);) {
            require(c != 0);
            buf_add_text(out, strchr("\r\"\\$", c) ? "\\" : "");
            buf_add_u8(out, c == '\r' ? 'r' : c);
        }
        buf_add_text(out, "\"\n");
    }
    require(r == 0 || str_starts(err.what, "file"));
    return r;
}

static const struct span dotenv_seeds[] = {
    BYTES("# note\r\nexport A = b # c\nB='it\\'s'\nC=\"x\\n${SET}\\\n${NO:-y}\"\nD: `e\nf`\nE=\n"),
    BYTES("\xff\xfe"
          "A\0=\0\x3d\xd8\0\xde\r\0\n\0"),
};

FUZZ(dotenv, 2500)
{
    AUTO_BUF struct buf once = {0};
    AUTO_BUF struct buf twice = {0};
    if (rewrite_dotenv(input, &once) == 0) {
        require(rewrite_dotenv(buf_span(&once), &twice) == 0);
        require_same(buf_span(&once), buf_span(&twice));
        fuzz_accepted();
    }
}

#define ID "0123456789012345678901234567890123456789"

static const struct span index_seeds[] = {
    BYTES("100644 " ID
          " 0\ta/.git_\0  ctime: 1:2\n  mtime: 3:4\n  dev: 5\tino: 6\n  uid: 7\tgid: 8\n"
          "  size: 9\tflags: 40004000\n"),
    BYTES("120000 blob " ID "\t.../b\000160000 commit " ID "\tc\0"),
};

/* No path leads out of the project or into a repository. */
FUZZ(index, 10000)
{
    AUTO_ARENA struct arena arena = {0};
    struct index_entries entries = {0};
    if (index_parse(&arena, input, &entries) < 0) {
        return;
    }
    list_each (entry, entries) {
        const char *path = arena_printf(&arena, "/%s/", entry->path);
        require(!strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../"));
        require(!strcasestr(path, "/.git/") && entry->stage <= 3);
        require(strlen(entry->id) == 40 || strlen(entry->id) == 64);
        fuzz_accepted();
    }
}

static bool is_harmless(uint8_t c)
{
    return c == '\t' || (c >= ' ' && c != 0x7f);
}

static const struct span text_seeds[] = {
    BYTES("a\t\x1b[2J\xc2\x9b\xe2\x80\xae\xf0\x9f\x98\x80\xff%\\")};

/* Escaped text is valid UTF-8 that a terminal does not act on. A stored name comes back exactly. */
FUZZ(text, 5000)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf escaped = {0};
    text_escape(&escaped, input);
    AUTO_JSON json_t *valid = json_string(buf_string(&escaped));
    require(valid && span_all(buf_span(&escaped), is_harmless));
    struct reader in = reader_of(buf_span(&escaped));
    for (struct span before; read_until(&in, '\xc2', &before);) {
        require(fuzz_byte(&in) >= 0xa0); /* below that are the C1 controls */
    }
    const char *name = arena_strndup(&arena, input.data, input.len);
    AUTO_JSON json_t *stored = json_name(name);
    require_same(span_of(name), span_of(json_get_name(&arena, stored)));
    fuzz_accepted();
}
