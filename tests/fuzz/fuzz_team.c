/* What a machine tells its team, and what a team's revision does to a running sandbox. */
#include "fuzz.h"

#include "broker/narrow.h"
#include "lib/prove/prove.h"
#include "team/client/redact.h"

#define SECRET "/secret"

static const struct span redact_seeds[] = {
    BYTES("http`/a/b`ringfort.yaml:3`the person denied it"),
    BYTES("approval`/`saved approval 1f`approved for this run: {host: a.test, programs: [/bin/x]}"),
    BYTES("reload`/%3f`team policy:1`TLS with the host failed"),
};

/* A kind, a path, a rule and a reason, each followed by what must not leave the machine. */
FUZZ(redact, 3000)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(input);
    const char *parts[4];
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        struct span part;
        if (!read_piece(&in, '`', &part) || span_contains(part, span_of("secret"))) {
            return;
        }
        parts[i] = arena_strndup(&arena, part.data, part.len);
    }
    struct log_entry entry = {true,
                              parts[0],
                              .method = "GET",
                              arena_printf(&arena, "%s?" SECRET, parts[1]),
                              arena_printf(&arena, "%s" SECRET, parts[2]),
                              arena_printf(&arena, "%s: " SECRET, parts[3])};
    struct log_entry sent = redact_entry(&arena, &entry);
    require(!strstr(sent.path, SECRET) && strlen(sent.path) <= REDACTED_PATH_MAX);
    require(!strstr(sent.rule, SECRET) && !strstr(sent.reason, SECRET));
    fuzz_accepted();
}

static const struct span narrow_seeds[] = {
    BYTES("{version: 1, hosts: [{host: a.test, access: full, deny: [PUT /a/**]}, {host: b.test}]}`"
          "{version: 1, hosts: [{host: '*.test', access: full, deny: [PUT /a/b]}],"
          " deny_hosts: [b.test]}"),
    BYTES("{version: 1, hosts: [{host: '**.a.test', addresses: [10.0.0.0/8]}, {host: c.test}]}`"
          "{version: 1, hosts: [{host: '**.a.test'}, {host: c.test, allow: [GET /**]}]}"),
    BYTES("{version: 1, hosts: [{host: a.test, allow: [MCP /m a*, 'PUSH /r own:refs/**', GRAPHQL "
          "/m *]}]}`"
          "{version: 1, hosts: [{host: a.test, access: full, deny: ['MCP /M method:*', PUSH /r.git "
          "refs/a]}]}"),
};

static bool exceeds(struct arena *arena, const struct policy *inner, const struct policy *outer)
{
    struct policy sides[] = {{.hosts = inner->hosts, .deny_hosts = inner->deny_hosts},
                             {.hosts = outer->hosts, .deny_hosts = outer->deny_hosts}};
    return prove_within(arena, &sides[0], &sides[1], PROOF_BUDGET / 100).result == PROOF_EXCEEDS;
}

/* A policy and a boundary. What is left of the policy lies within both. */
FUZZ(narrow, 1000)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(input);
    struct policy sides[] = {{.arena = &arena}, {.arena = &arena}};
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        struct span text;
        struct error err;
        if (!read_piece(&in, '`', &text) ||
            policy_parse(&sides[i], "rules", text, &(struct path_bases){"/", "/"}, &err) < 0) {
            return;
        }
    }
    struct policy narrowed = sides[0];
    struct strings withdrawn = {0};
    narrow_to_bounds(&narrowed, &sides[1], &withdrawn);
    require(!exceeds(&arena, &narrowed, &sides[0]) && !exceeds(&arena, &narrowed, &sides[1]));
    require(withdrawn.len > 0 || !exceeds(&arena, &sides[0], &narrowed));
    fuzz_accepted();
}
