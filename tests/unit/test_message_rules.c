/* GRAPHQL, MCP and PUSH lines: how they are read, judged and drafted. */
#include "unit.h"

#include "lib/policy/route.h"
#include "lib/prove/draft.h"

#define PACK "/me/app.git/git-receive-pack"

TEST(test_message_lines_are_read)
{
    /* A line, and its canonical text or a part of what is wrong with it. */
    static const char *const cases[][2] = {
        {" graphql  /a/../%67  query.* ", "GRAPHQL /g query.*"},
        {"MCP /mcp a/b.*", "MCP /mcp a/b.*"},
        {"PUSH /** **", "PUSH /** **"},
        {"PUSH /r own:refs/heads/**", "PUSH /r own:refs/heads/**"},
        {"PUSH /r option:ci.*", "PUSH /r option:ci.*"},
        {"GRAPHQL /graphql", "has three words"},
        {"MCP /mcp", "has three words"},
        {"push /x", "has three words"},
        {"MCP /mcp a b", "has three words"},
        {"POST /graphql query.*", "only GRAPHQL, MCP and PUSH lines have a third word"},
        {"MCP mcp a", "does not start with /"},
        {"MCP /mcp?a b", "the query is no part"},
        {"MCP /mcp a?", "* is the only wildcard"},
        {"MCP /mcp café", "MCP /mcp café"},
        {"MCP /mcp a\xe2\x80\x8b", "cannot be seen"},
        {"PUSH /r refs/\xff", "cannot be seen"},
        {"MCP /mcp **", "one * already"},
        {"GRAPHQL /g viewer", "query.FIELD"},
        {"GRAPHQL /g Mutation.a", "query.FIELD"},
        {"GRAPHQL /g query.", "query.FIELD"},
        {"GRAPHQL /g query.a.b", "query.FIELD"},
        {"PUSH /r main", "named in full"},
        {"PUSH /r *", "named in full"},
        {"PUSH /r :refs/heads/a", "named in full"},
        {"PUSH /r refs/heads/", "no ref can"},
        {"PUSH /r refs/heads/a**", "whole segment"},
        {"PUSH /r option:", "names an option"},
        {"PUSH " PACK " **", "the repository's own path"},
    };
    AUTO_ARENA struct arena arena = {0};
    struct route route;
    each_case(c, cases)
    {
        const char *problem = parse_route(&arena, (*c)[0], &route);
        check(problem ? strstr(problem, (*c)[1]) != NULL
                      : str_equal(route_text(&arena, &route), (*c)[1]),
              (*c)[0]);
    }
    assert_null(parse_route(&arena, arena_printf(&arena, "MCP / %01024d", 0), &route));
    assert_non_null(parse_route(&arena, arena_printf(&arena, "MCP / %01025d", 0), &route));
}

#define ALLOWING                                                               \
    "allow: [GRAPHQL /g query.*, GRAPHQL /g mutation.a, MCP /m s_*, MCP /g t," \
    " PUSH /me/app.git refs/heads/agent/**, PUSH /me/app.git refs/tags/*,"     \
    " 'PUSH /me/app.git own:refs/heads/**']"
#define DENYING \
    "access: full, deny: [GRAPHQL /g mutation.d*, MCP /m d_*, PUSH /me/app.git refs/heads/main]"

static const struct {
    const char *rule;
    const char *method;
    const char *path;
    const char *kind; /* as which it must be read */
    const char *operations;
    enum cause cause;
    const char *names;
} messages[] = {
    {ALLOWING, "POST", "/g", "GRAPHQL", "query.x mutation.a", CAUSE_ALLOWED, "query.x mutation.a"},
    {ALLOWING, "POST", "/g", "GRAPHQL", "mutation.b query.x mutation.ab", CAUSE_UNLISTED_OPERATION,
     "mutation.b mutation.ab"},
    {ALLOWING, "POST", "/g", "MCP", "t", CAUSE_ALLOWED, "t"},
    {ALLOWING, "POST", "/g", "MCP", "query.x", CAUSE_UNLISTED_OPERATION, "query.x"},
    {ALLOWING, "PUT", "/g", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "POST", "/G", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "POST", "/m", "MCP", "s_a/b", CAUSE_ALLOWED, "s_a/b"},
    {ALLOWING, "POST", "/m", "MCP", "S_a", CAUSE_UNLISTED_OPERATION, "S_a"},
    {ALLOWING, "POST", "/m", "MCP", "method:prompts/get", CAUSE_ALLOWED, "method:prompts/get"},
    {ALLOWING ", deny: [MCP /m *]", "POST", "/m", "MCP", "method:a", CAUSE_ALLOWED, "method:a"},
    {ALLOWING ", deny: ['MCP /m method:*']", "POST", "/m", "MCP", "s_a method:a",
     CAUSE_DENIED_OPERATION, "method:a"},
    {ALLOWING, "POST", "/m", "MCP", "", CAUSE_ALLOWED, ""},
    {ALLOWING, "GET", "/m", "MCP", "", CAUSE_ALLOWED, ""},
    {ALLOWING, "DELETE", "/m", "MCP", "", CAUSE_ALLOWED, ""},
    {ALLOWING, "DELETE", "/m", "MCP", "s_a", CAUSE_UNLISTED_OPERATION, "s_a"},
    {ALLOWING, METHOD_WEBSOCKET, "/m", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "MCP", "/m", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "GET", "/me/app.git/info/refs", "PUSH", "", CAUSE_ALLOWED, ""},
    {ALLOWING, "POST", "/me/app.git/git-upload-pack", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "POST", "/me/app/git-receive-pack", NULL, "", CAUSE_UNLISTED_ROUTE, ""},
    {ALLOWING, "POST", PACK, "PUSH", "refs/heads/agent/a/b own:refs/heads/x own:refs/tags/1",
     CAUSE_ALLOWED, "refs/heads/agent/a/b refs/heads/x refs/tags/1"},
    {ALLOWING, "POST", PACK, "PUSH", "refs/heads/x refs/tags/a/b option:x",
     CAUSE_UNLISTED_OPERATION, "refs/heads/x refs/tags/a/b option:x"},
    {ALLOWING, "POST", PACK, "PUSH", "refs/heads/x :refs/heads/agent/a", CAUSE_DELETED_REF,
     ":refs/heads/agent/a"},
    {"allow: ['PUSH /** **']", "POST", PACK, "PUSH", ":refs/a", CAUSE_DELETED_REF, ":refs/a"},
    {"allow: ['PUSH /** **']", "POST", PACK, "PUSH", "option:a", CAUSE_UNLISTED_OPERATION,
     "option:a"},
    {ALLOWING ", deny: [POST /g]", "POST", "/g", NULL, "", CAUSE_DENIED_ROUTE, ""},
    {ALLOWING ", access: full", "POST", "/g", NULL, "", CAUSE_ALLOWED, ""},

    {DENYING, "POST", "/g", "GRAPHQL", "mutation.a", CAUSE_ALLOWED, "mutation.a"},
    {DENYING, "POST", "/g", "GRAPHQL", "query.a mutation.d", CAUSE_DENIED_OPERATION, "mutation.d"},
    {DENYING, "GET", "/G/", "GRAPHQL", "mutation.d", CAUSE_DENIED_OPERATION, "mutation.d"},
    {DENYING, "PUT", "//g;a/b", "GRAPHQL", "mutation.d", CAUSE_DENIED_OPERATION, "mutation.d"},
    {DENYING, "POST", "/gx", NULL, "", CAUSE_ALLOWED, ""},
    {DENYING, METHOD_WEBSOCKET, "/g", NULL, "", CAUSE_UNREAD_MESSAGE, ""},
    {DENYING, METHOD_WEBSOCKET, "/m", NULL, "", CAUSE_UNREAD_MESSAGE, ""},
    {DENYING, "POST", "/m", "MCP", "D_x", CAUSE_DENIED_OPERATION, "D_x"},
    {DENYING, "GET", "/m", "MCP", "", CAUSE_ALLOWED, ""},
    {DENYING, "GET", "/me/app.git/info/refs", NULL, "", CAUSE_ALLOWED, ""},
    {DENYING, "POST", "/me/app.git/git-upload-pack", NULL, "", CAUSE_ALLOWED, ""},
    {DENYING, "POST", "/me/apps/git-receive-pack", NULL, "", CAUSE_ALLOWED, ""},
    {DENYING, "POST", PACK, "PUSH", ":refs/heads/a", CAUSE_ALLOWED, ":refs/heads/a"},
    {DENYING, "POST", PACK, "PUSH", ":refs/heads/main", CAUSE_DENIED_OPERATION, ":refs/heads/main"},
    {DENYING, "POST", "/Me/App/git-receive-pack", "PUSH", "own:refs/heads/main",
     CAUSE_DENIED_OPERATION, "refs/heads/main"},
    {DENYING, "POST", "/me/app/.git/git-receive-pack", "PUSH", "refs/heads/main",
     CAUSE_DENIED_OPERATION, "refs/heads/main"},
    {"access: full, deny: [PUSH /me/app **]", "POST", PACK, "PUSH", "refs/a",
     CAUSE_DENIED_OPERATION, "refs/a"},
    {"access: full, deny: [MCP /g a, GRAPHQL /g query.a]", "POST", "/g", NULL, "",
     CAUSE_UNREAD_MESSAGE, ""},
    {"deny: [GRAPHQL /g query.a]", "GET", "/g", "GRAPHQL", "query.a", CAUSE_DENIED_OPERATION,
     "query.a"},
    {"deny: [GRAPHQL /g query.a]", "POST", "/g", "GRAPHQL", "query.b", CAUSE_UNLISTED_OPERATION,
     "query.b"},
};

static struct policy policy_with(struct arena *arena, const char *rule)
{
    return policy_of(arena, arena_printf(arena, "hosts: [{host: a.test, %s}]", rule));
}

TEST(test_messages_are_judged)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf names = {0};
    each_case(c, messages)
    {
        const char *label = arena_printf(&arena, "%s %s %s", c->method, c->path, c->operations);
        struct policy policy = policy_with(&arena, c->rule);
        struct access_request request = {{"a.test", 443}, c->method, .path = span_of(c->path)};
        struct strings operations = strings_split(&arena, c->operations, " ");
        if (judge_request(&policy, &request).verdict != VERDICT_ALLOW) {
            request.message = message_kind_of(c->kind);
            request.message = judge_message_kind(&policy, &request);
        }
        check(request.message == message_kind_of(c->kind), label);
        struct decision decision = judge_message(&policy, &request, &operations, &names);
        check(decision.cause == c->cause && str_equal(buf_string(&names), c->names), label);
        check((decision.verdict == VERDICT_ALLOW) == (c->cause == CAUSE_ALLOWED), label);
    }
}

TEST(test_a_deny_line_chooses_the_kind_and_ends_a_tunnel)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy policy =
        policy_of(&arena, "hosts: [{host: a.test, access: tcp},\n"
                          "{host: a.test, allow: [MCP /g *], deny: [GRAPHQL /g *]}]");
    struct access_request request = {
        {"a.test", 443}, "POST", span_of("/g"), .message = MESSAGE_MCP};
    assert_int_equal(judge_message_kind(&policy, &request), MESSAGE_GRAPHQL);
    assert_int_equal(judge_tunnel(&policy, request.endpoint, &request.caller).verdict,
                     VERDICT_DENY);
    policy.hosts.items[1].deny.len = 0;
    assert_int_equal(judge_tunnel(&policy, request.endpoint, &request.caller).verdict,
                     VERDICT_ALLOW);
}

TEST(test_lists_of_operations_are_bounded)
{
    AUTO_BUF struct buf list = {0};
    operation_list_add(&list, "a b\n");
    assert_string_equal(buf_string(&list), "a?b?");
    for (int i = 0; i < 1000; i++) {
        operation_list_add(&list, "whole");
    }
    assert_in_range(list.len, OPERATION_LIST_MAX - 8, OPERATION_LIST_MAX);
    assert_true(str_ends(buf_string(&list), " whole ?"));
}

TEST(test_message_lines_are_drafted)
{
    /* The method, path, kind and operations of a call, and the lines for it. */
    static const char *const cases[][5] = {
        {"POST", "/g", "GRAPHQL", "mutation.b query.x mutation.c mutation.b",
         "GRAPHQL /g mutation.b, GRAPHQL /g mutation.c"},
        {"POST", "/g", "GRAPHQL", "mutation.b ?", "GRAPHQL /g mutation.b"},
        {"POST", "/a%2Fb", "MCP", "t", "MCP /a%2Fb t, MCP /a/b t"},
        {"POST", "/m", "MCP", "a\",\"b", "MCP /m a\",\"b"},
        {"POST", PACK, "PUSH", "refs/heads/x", "PUSH /me/app.git refs/heads/x"},
        {"POST", "/git-receive-pack", "PUSH", "refs/x", "PUSH / refs/x"},
        {"GET", "/g", "GRAPHQL", "query.x", "GET /g"},
        {"POST", "/g", "GRAPHQL", "query.x", NULL},
        {"POST", "/g", "GRAPHQL", "mutation.b mutation.d", NULL},
        {"POST", "/m", "MCP", "*", NULL},
        {"POST", "/m", "MCP", "a*", NULL},
        {"POST", "/m", "MCP", "a?b", NULL},
        {"POST", "/m", "MCP", "?", NULL},
        {"POST", PACK, "PUSH", "refs/heads/x refs/**", NULL},
        {"POST", PACK, "PUSH", ":refs/heads/x", NULL},
    };
    AUTO_ARENA struct arena arena = {0};
    struct policy policy = policy_with(&arena, ALLOWING ", deny: [GRAPHQL /g mutation.d]");
    each_case(c, cases)
    {
        struct refused_call call = {"a.test",
                                    443,
                                    (*c)[0],
                                    (*c)[1],
                                    .message = message_kind_of((*c)[2]),
                                    .operation = (*c)[3]};
        struct host_rule rule;
        bool drafted = draft_rule(&arena, &policy, &call, &rule);
        check(drafted == ((*c)[4] != NULL), (*c)[3]);
        if (drafted) {
            assert_string_equal(&draft_words(&arena, &rule)[strlen("a.test: ")], (*c)[4]);
        }
    }
}
