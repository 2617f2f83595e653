/* ringfort why. */
#include "cli/args.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/path.h"
#include "lib/policy/aws_hosts.h"
#include "lib/policy/emit.h"
#include "lib/policy/hostname.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/route.h"
#include "lib/policy/urlpath.h"
#include "lib/prove/draft.h"
#include "plan/explain.h"
#include "plan/layers/boundary.h"
#include "proto/gateway.h"

#include <ctype.h>
#include <limits.h>

struct network_question {
    struct access_request request; /* with no method, it is about the connection */
    struct strings operations;     /* of a message */
    bool tunnel;
    bool secure;
    const char *key;
    const char *header; /* either of these, or neither, says where the key would go */
    const char *query;
    const char *address_text;
    struct address address;
};

static bool is_path_byte(uint8_t c)
{
    return c != '?' && c != '#';
}

static int refuse_operation(struct error *err)
{
    error_fill(err, -EINVAL, false,
               "only a question about GRAPHQL, MCP or PUSH takes an operation or --method");
    return error_remedy(err,
                        "ask it like `why GRAPHQL https://api.github.com/graphql query.viewer`");
}

static int read_method(struct arena *arena, const char *verb, struct network_question *question,
                       struct error *err)
{
    char *method = arena_strdup(arena, verb);
    for (char *c = method; *c; c++) {
        *c = (char)toupper((uint8_t)*c);
    }
    if (!*method || strlen(method) > METHOD_MAX ||
        method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] != '\0') {
        error_fill(err, -EINVAL, false, "\"%s\" is not a method", verb);
        return error_remedy(err, "start with GET, POST or the like, or with read, write or tcp");
    }
    question->request.method = method;
    return 0;
}

static int read_target(struct arena *arena, const char *verb, const char *target,
                       struct network_question *question, struct error *err)
{
    bool has_scheme = strstr(target, "://");
    bool bare = !has_scheme && (strcasecmp(verb, "tcp") == 0 || strcasecmp(verb, "connect") == 0);
    bool websocket = str_starts(target, "ws://") || str_starts(target, "wss://");
    const char *text = websocket    ? arena_printf(arena, "http%s", &target[strlen("ws")])
                       : has_scheme ? target
                                    : arena_printf(arena, "https://%s", target);
    struct url url = {0};
    struct hostname name;
    uint16_t port;
    if (!url_parse_target(span_of(text), &url, &name, &port) || (bare && url.rest.len > 0)) {
        error_fill(err, -EINVAL, false, "\"%s\" is not %s", target, bare ? "HOST:PORT" : "a URL");
        return error_remedy(err, "ask `why GET https://example.com/path`, or `why tcp "
                                 "example.com:5432`; write an international name in its xn-- form");
    }
    question->request.endpoint = (struct endpoint){arena_strdup(arena, name.text), port};
    question->secure = url.secure;
    question->tunnel = bare && strcasecmp(verb, "tcp") == 0;
    if (bare) {
        return 0;
    }
    struct reader rest = reader_of(url.rest);
    struct span path = read_while(&rest, is_path_byte);
    AUTO_BUF struct buf canonical = {0};
    const char *problem = urlpath_canonicalise(path.len ? path : span_of("/"), &canonical);
    if (problem) {
        error_fill(err, -EINVAL, false, "the gateway would answer 400: %s", problem);
        return error_remedy(err, "write the URL as a client would send it");
    }
    question->request.path = span_of(arena_strdup(arena, buf_string(&canonical)));
    return read_method(arena, websocket && strcasecmp(verb, "GET") == 0 ? METHOD_WEBSOCKET : verb,
                       question, err);
}

/* After GRAPHQL, MCP or PUSH, which read_target has taken for a method. */
static int read_message(struct arena *arena, const struct args *args,
                        struct network_question *question, struct error *err)
{
    struct access_request *request = &question->request;
    const char *method = args_value(args, "--method");
    request->message = message_kind_of(request->method);
    strings_extend(arena, &question->operations, &args->words.items[2]);
    if (!request->message) {
        return method || question->operations.len > 0 ? refuse_operation(err) : 0;
    }
    if (request->message == MESSAGE_GRAPHQL && question->operations.len == 0 && !method) {
        error_fill(err, -EINVAL, false, "a question about GraphQL needs an operation");
        return error_remedy(err,
                            "add one after the URL, like query.viewer or mutation.createIssue");
    }
    list_each (name, question->operations) {
        bool deletes = operation_deletes(request->message, *name);
        const char *problem =
            strchr(*name, '*')
                ? "name one operation, with no *"
                : operation_glob_problem(request->message, span_of(&(*name)[deletes]));
        if (problem) {
            return error_set(err, -EINVAL, "cannot ask about \"%s\": %s", *name, problem);
        }
    }
    const char *path = request->path.data;
    if (request->message == MESSAGE_PUSH && !method && !str_ends(path, PUSH_SUFFIX)) {
        request->path = span_of(
            arena_printf(arena, "%.*s" PUSH_SUFFIX, (int)strlen(path) - str_ends(path, "/"), path));
    }
    return read_method(arena, method ? method : "POST", question, err);
}

static int read_network_question(struct arena *arena, const struct args *args,
                                 struct network_question *question, struct error *err)
{
    list_each (option, args->options) {
        if (!str_equal(option->name, "--program")) {
            continue;
        }
        if (*option->value != '/') {
            error_fill(err, -EINVAL, false, "--program takes an executable's whole path");
            return error_remedy(err, "write it like /usr/bin/git");
        }
        strings_add(arena, &question->request.caller, path_clean(arena, "/", option->value));
    }
    question->key = args_value(args, "--key");
    question->header = args_value(args, "--header");
    question->query = args_value(args, "--query");
    if (!question->key && (question->header || question->query)) {
        return error_set(err, -EINVAL, "--header and --query need --key");
    }
    question->address_text = args_value(args, "--address");
    if (question->address_text && !address_parse(question->address_text, &question->address)) {
        return error_set(err, -EINVAL, "\"%s\" is not an address", question->address_text);
    }
    if (read_target(arena, args->words.items[0], args->words.items[1], question, err) < 0 ||
        read_message(arena, args, question, err) < 0) {
        return error_code(err);
    }
    if (question->key && !question->request.method) {
        return error_set(err, -EINVAL, "--key needs a method and a URL");
    }
    return 0;
}

static struct explanation explain_key(struct arena *arena, const struct policy *policy,
                                      const struct network_question *question)
{
    if (!question->secure) {
        return (struct explanation){.reason = "a key is sent only over TLS"};
    }
    const char *problem = "the key is not bound to this request";
    list_each (key, policy->keys) {
        bool placed = (!question->header ||
                       (key->header && strcasecmp(key->header, question->header) == 0)) &&
                      (!question->query || (key->query && str_equal(key->query, question->query)));
        if (!placed || !str_equal(key->env, question->key) ||
            !key_covers(key, &question->request)) {
            continue;
        }
        struct aws_scope scope;
        if (!key->signs) {
            return (struct explanation){true,
                                        arena_printf(arena,
                                                     "the key goes with this request, in %s %s",
                                                     key->header ? "the header" : "the query as",
                                                     key->header ? key->header : key->query),
                                        .origin = key->origin};
        }
        problem =
            aws_find_scope(question->request.endpoint.host, key->service, key->region, &scope);
        if (!problem) {
            return (struct explanation){true,
                                        arena_printf(arena, "the request is signed for %s in %s",
                                                     scope.service, scope.region),
                                        .origin = key->origin};
        }
    }
    return (struct explanation){.reason = problem};
}

static struct decision decide(const struct policy *policy, const struct network_question *question)
{
    const struct access_request *request = &question->request;
    AUTO_BUF struct buf names = {0};
    struct decision decision =
        request->method    ? judge_message(policy, request, &question->operations, &names)
        : question->tunnel ? judge_tunnel(policy, request->endpoint, &request->caller)
                           : judge_connection(policy, request->endpoint, &request->caller);
    /* An address holds for the endpoint, whoever calls. */
    if (question->address_text &&
        (decision.verdict == VERDICT_ALLOW ||
         (!request->method && !question->tunnel && !request->caller.len))) {
        return judge_address(policy, request->endpoint, question->address);
    }
    return decision;
}

static struct decision decide_with(struct arena *arena, const struct policy *policy,
                                   const struct network_question *question, struct host_rule rule)
{
    struct policy wider = {.arena = arena};
    policy_merge(&wider, policy);
    list_add(arena, wider.hosts, rule);
    return decide(&wider, question);
}

/* Only the host knows whether a ref is new. */
static bool allows_if_own(struct arena *arena, const struct policy *policy,
                          const struct network_question *question)
{
    struct network_question own = *question;
    own.operations = (struct strings){0};
    list_each (name, question->operations) {
        strings_printf(arena, &own.operations, "%s%s",
                       str_starts(*name, "refs/") ? OPERATION_OWN : "", *name);
    }
    return question->request.message == MESSAGE_PUSH &&
           decide(policy, &own).verdict == VERDICT_ALLOW;
}

/* A rule that is shown to allow it, or else the refusal that would still stand. */
static void suggest_rule(struct arena *arena, const struct policy *policy,
                         const struct network_question *question, struct explanation *found)
{
    const struct access_request *request = &question->request;
    struct refused_call call = {request->endpoint.host,
                                request->endpoint.port,
                                request->method,
                                request->path.data,
                                request->caller.len > 0 ? request->caller.items[0] : NULL,
                                .opaque = question->tunnel,
                                request->message,
                                strings_join(arena, &question->operations, " ")};
    struct host_rule rule;
    struct error err;
    if (!draft_rule(arena, policy, &call, &rule)) {
        /* It may lack nothing but the address. */
        rule = (struct host_rule){.host = call.host};
        list_add(arena, rule.ports, call.port);
    }
    if (question->address_text && address_classify(question->address) == ADDRESS_PRIVATE) {
        list_add(arena, rule.addresses, {address_unwrap(question->address), 128});
    }
    const char *text = draft_text(arena, &rule);
    if (draft_parse(arena, text, "", &rule, &err) < 0) {
        found->note = *err.remedy ? arena_strdup(arena, err.remedy) : NULL;
    } else if (decide_with(arena, policy, question, rule).verdict == VERDICT_ALLOW) {
        found->missing = text;
        found->section = "hosts";
    } else {
        rule.access = ACCESS_TCP;
        struct decision then = decide_with(arena, policy, question, rule);
        found->note =
            then.verdict == VERDICT_ALLOW
                ? "only a rule for more than this call would allow it"
                : arena_printf(arena, "no added rule would help: %s", cause_words(then.cause));
    }
}

static struct explanation explain_network(struct arena *arena, const struct policy *policy,
                                          const struct network_question *question)
{
    const char *method = question->request.method;
    if (method && words_contain(WORDS("CONNECT", "TRACE", "TRACK"), method)) {
        return (struct explanation){.reason = "the gateway never carries this method"};
    }
    if (str_equal(question->request.endpoint.host, LOCAL_HOST) && !question->tunnel) {
        return (struct explanation){true, .reason = "ringfort itself answers there"};
    }
    struct decision decision = decide(policy, question);
    struct explanation found = {decision.verdict == VERDICT_ALLOW, cause_words(decision.cause),
                                .origin = policy_rule_origin(policy, decision.rule)};
    if (decision.rule < policy->hosts.len) {
        found.rule = policy_rule_to_line(arena, &policy->hosts.items[decision.rule]);
    } else if (found.origin) {
        found.rule = arena_printf(arena, "deny_hosts: [\"%s\"]",
                                  policy->deny_hosts.items[decision.rule - policy->hosts.len].host);
    } else if (!found.allowed) {
        suggest_rule(arena, policy, question, &found);
    }
    enum message_kind kind = method && !found.allowed && !question->request.message
                                 ? judge_message_kind(policy, &question->request)
                                 : MESSAGE_NONE;
    if (kind) {
        found.reason =
            arena_printf(arena, "%s rules decide this by what is in it", message_words[kind]);
        found.note = arena_printf(arena, "ask `why %s URL OPERATION` about one operation",
                                  message_words[kind]);
    }
    if (!found.allowed && allows_if_own(arena, policy, question)) {
        found.note =
            "it is allowed if the ref is new, or a sandbox made it; own:REF asks about that";
    }
    if (question->tunnel && !found.allowed) {
        found.reason = decision.cause == CAUSE_UNLISTED_ROUTE ? "no rule gives it tcp access"
                       : decision.cause == CAUSE_DENIED_ROUTE
                           ? "a deny line holds only if the bytes are inspected"
                           : found.reason;
    }
    if (!found.allowed && !found.note && question->request.caller.len == 0 &&
        judge_needs_caller(policy, question->request.endpoint)) {
        found.note = "a rule for this host names programs; --program PATH says who calls";
    }
    return found;
}

static json_t *to_json(const struct explanation *found)
{
    const char *colon = found->origin ? strrchr(found->origin, ':') : NULL;
    struct reader after = reader_of(span_of(colon ? &colon[1] : ""));
    uint64_t line = 0;
    bool in_file = colon && span_to_u64(read_while(&after, is_digit), INT32_MAX, &line);
    AUTO_FREE char *file = in_file ? strndup(found->origin, (size_t)(colon - found->origin)) : NULL;
    return json_pack(
        "{ss so so so so so so so}", "action", found->allowed ? "allow" : "deny", "reason",
        json_text(found->reason), "rule", json_text(found->origin), "file", json_path(file), "line",
        in_file ? json_integer((json_int_t)line) : json_null(), "rule_text", json_text(found->rule),
        "missing_rule", json_text(found->missing), "note", json_text(found->note));
}

static void print_words(const struct page *page, const struct args *args,
                        const struct explanation *found)
{
    AUTO_ARENA struct arena arena = {0};
    page_printf(page, found->allowed ? COLOUR_GREEN : COLOUR_RED, "%s: %s",
                found->allowed ? "allowed" : "denied", strings_join(&arena, &args->words, " "));
    page_printf(page, COLOUR_PLAIN, "  %s", found->reason);
    if (found->origin) {
        page_printf(page, COLOUR_PLAIN, "  decided by %s%s%s", found->origin,
                    found->rule ? ": " : "", found->rule ? found->rule : "");
    }
    if (found->missing) {
        page_printf(page, COLOUR_PLAIN, "  to allow it, add%s%s: %s",
                    found->section ? " under " : "", found->section ? found->section : "",
                    found->missing);
    }
    if (found->note) {
        page_printf(page, COLOUR_YELLOW, "  %s", found->note);
    }
}

static int load_policy(const struct context *context, const struct args *args, const char *project,
                       const struct agent *agent, struct policy *out_policy, struct error *err)
{
    struct boundary boundary;
    struct layer_sources sources = {project, args_value(args, "--policy"), .agent = agent,
                                    context->notifier,
                                    .boundary_file = args_value(args, "--boundary")};
    if (!sources.boundary_file) {
        return layers_load(context->arena, &context->places, &sources, out_policy, err);
    }
    if (sources.policy_file) {
        error_fill(err, -EINVAL, false, "--boundary asks the boundary in place of a policy");
        return error_remedy(err, "leave out one of --boundary and --policy");
    }
    if (boundary_load(context->arena, &context->places, &sources, &boundary, err) < 0) {
        return error_code(err);
    }
    *out_policy = boundary.files.items[boundary.files.len - 1].policy;
    return 0;
}

struct why_subject {
    struct workspace *workspace; /* NULL outside a project */
    const struct agent *agent;
    const struct policy *policy;
    bool of_boundary;
};

static const struct mcp_entry *find_server(const struct policy *policy, const char *name,
                                           struct error *err)
{
    const struct mcp_entry *server = mcp_entry_bounds(policy, name);
    if (!server) {
        error_fill(err, -ENOENT, false, "the policy has no MCP server %.100s", name);
        error_fill_remedy(err, "for one that `setup` has added, name its agent with --agent");
    }
    return server;
}

static int explain_tool(const struct policy *policy, const char *name, const char *tool,
                        struct explanation *out_found, struct error *err)
{
    static const char *const reasons[] = {
        [TOOL_DENY] = "the server's `deny` names this tool, or its `allow` and `ask` do not",
        [TOOL_ASK] = "each call waits for your approval",
        [TOOL_ALLOW] = "the agent can call this tool without asking",
    };
    const struct mcp_entry *server = find_server(policy, name, err);
    if (!server) {
        return error_code(err);
    }
    enum tool_verdict verdict = tools_judge(&server->tools, tool);
    *out_found =
        (struct explanation){verdict != TOOL_DENY, reasons[verdict], .origin = server->origin};
    return 0;
}

static int put_question(const struct context *context, const struct args *args,
                        struct why_subject subject, struct explanation *out_found,
                        struct error *err)
{
    const char *verb = args->words.items[0];
    const char *target = args->words.items[1];
    if (str_starts(verb, MCP_SIDE_PREFIX)) {
        return explain_tool(subject.policy, &verb[strlen(MCP_SIDE_PREFIX)], target, out_found, err);
    }
    if (!words_contain(WORDS("read", "write"), verb) || strstr(target, "://")) {
        struct network_question question = {0};
        if (args_has(args, "--mcp")) {
            const struct mcp_entry *server =
                find_server(subject.policy, args_value(args, "--mcp"), err);
            if (!server) {
                return error_code(err);
            }
            subject.policy = &server->own;
        }
        if (read_network_question(context->arena, args, &question, err) < 0) {
            return error_code(err);
        }
        *out_found = (question.key ? explain_key : explain_network)(context->arena, subject.policy,
                                                                    &question);
        return 0;
    }
    list_each (option, args->options) {
        if (!words_contain(WORDS("--policy", "--boundary", "--agent", "--json"), option->name)) {
            return error_set(err, -EINVAL, "%s has no bearing on files", option->name);
        }
    }
    if (args->words.len > 2) {
        return refuse_operation(err);
    }
    if (!*target || strlen(target) >= PATH_MAX) {
        return error_set(err, -EINVAL, "a path must have 1 to %d bytes", PATH_MAX - 1);
    }
    struct file_question question = {context,
                                     subject.workspace,
                                     subject.policy,
                                     subject.of_boundary,
                                     subject.agent,
                                     target,
                                     str_equal(verb, "read") ? FILE_READ : FILE_WRITE};
    if (subject.workspace && !subject.workspace->store.path &&
        context_open_store(context, true, subject.workspace, err) < 0) {
        return error_code(err);
    }
    return explain_file(&question, out_found, err);
}

/* A rule of one's own helps only within the team's boundary, and beyond it nothing runs at all. */
static int consult_team(const struct context *context, const struct args *args,
                        struct why_subject subject, struct explanation *found, struct error *err)
{
    struct arena *arena = context->arena;
    struct layer_sources sources = {subject.workspace ? subject.workspace->project.path : NULL,
                                    .notifier = context->notifier};
    struct boundary team;
    struct explanation bounded;
    struct error excess;
    if (boundary_load_team(arena, &context->places, &sources, &team, err) < 0) {
        return error_code(err);
    }
    if (team.files.len == 0) {
        return 0;
    }
    if (boundary_check(&team, subject.policy, &excess) < 0) {
        *found =
            (struct explanation){.reason = arena_printf(arena, "nothing runs: %s", excess.what),
                                 .note = arena_strdup(arena, excess.remedy)};
        return 0;
    }
    subject.policy = &team.files.items[0].policy;
    subject.of_boundary = true;
    if (found->missing && put_question(context, args, subject, &bounded, &excess) == 0 &&
        !bounded.allowed) {
        found->note = "that lies beyond the team's boundary, so only the team can add it";
    }
    return 0;
}

static int explain(const struct context *context, const struct args *args,
                   struct workspace *workspace, struct explanation *out_found, struct error *err)
{
    const char *agent_name = args_value(args, "--agent");
    struct agent agent;
    struct policy policy;
    struct why_subject subject = {workspace, agent_name ? &agent : NULL, &policy,
                                  args_has(args, "--boundary")};
    if ((agent_name &&
         catalog_load(context->arena, context->places.config, agent_name, &agent, err) < 0) ||
        load_policy(context, args, workspace ? workspace->project.path : NULL, subject.agent,
                    &policy, err) < 0 ||
        put_question(context, args, subject, out_found, err) < 0) {
        return error_code(err);
    }
    return subject.of_boundary ? 0 : consult_team(context, args, subject, out_found, err);
}

static int run_why(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct explanation found;
    bool in_project = workspace_init(&workspace, context->arena, context->places.home, err) == 0;
    if (explain(context, args, in_project ? &workspace : NULL, &found, err) < 0) {
        return error_code(err);
    }
    struct page page = page_open(false);
    if (!reply_is_json(args)) {
        print_words(&page, args, &found);
    }
    return page_close(&page, err) < 0
               ? error_code(err)
               : reply(args, found.allowed ? EXIT_YES : EXIT_NO, to_json(&found), err);
}

const struct command command_why = {
    "why",
    "METHOD URL [OPERATION]... | read PATH | write PATH | tcp HOST:PORT | connect HOST:PORT | "
    "mcp:SERVER TOOL",
    "Name the rule that allows or refuses something, or the rule to add",
    "ringfort why POST https://api.github.com/repos/me/app/issues",
    (const struct option_spec[]){
        {"--policy", "FILE", "use this policy in place of the project's ringfort.yaml"},
        {"--boundary", "FILE", "ask this boundary, in place of any policy"},
        {"--agent", "AGENT", "add this agent's endpoints, key and files"},
        {"--mcp", "SERVER", "ask about a request that this MCP server makes"},
        {"--program", "PATH", "the executable that calls; again for each of its ancestors"},
        {"--method", "METHOD", "with GRAPHQL, MCP or PUSH: what carries it to just this URL"},
        {"--address", "IP", "what the host's name resolves to"},
        {"--key", "VARIABLE", "ask whether this key goes with the request"},
        {"--header", "NAME", "with --key: in this header"},
        {"--query", "NAME", "with --key: in this parameter of the query"},
        JSON_OPTION,
        {0},
    },
    .min_words = 2,
    .max_words = 2 + DRAFT_OPERATIONS_MAX,
    .run = run_why,
};
