/* Questions to policy.local, on OpenShell's routes. The gateway reads what the sandbox wrote; the
 * supervisor decodes what the gateway wrote, and distrusts that too. */
#include "proto/question.h"

#include "lib/base/json.h"

#define DENIALS_USUAL 10
#define WAIT_SECONDS_USUAL 60
#define PROPOSALS "/v1/proposals"
#define STRING(number) #number
#define WORD(macro) STRING(macro)

static bool is_printable(uint8_t c)
{
    return c >= ' ' && c < 0x7f;
}

static bool proposal_is_sound(const struct proposed_rule *proposal)
{
    size_t bytes = strlen(proposal->host);
    bool sound = bytes > 0 && span_all(span_of(proposal->host), is_printable);
    for (int i = 0; i < 2; i++) {
        list_each (text, *(i ? &proposal->programs : &proposal->routes)) {
            bytes += strlen(*text) + 1;
            sound = sound && **text && span_all(span_of(*text), is_printable);
        }
    }
    return sound && bytes <= PROPOSAL_BYTES_MAX && proposal->port > 0 &&
           proposal->access <= ACCESS_TCP;
}

static bool has_only(json_t *object, const char *const *keys)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        if (!words_contain(keys, json_object_iter_key(at))) {
            return false;
        }
    }
    return json_is_object(object);
}

/* From here on, each reader returns NULL, or what is wrong. */
static const char *read_route(struct arena *arena, const json_t *object,
                              struct proposed_rule *proposal)
{
    const char *method = json_get_text(object, "method", NULL);
    const char *path = json_get_text(object, "path", NULL);
    if (!method || !path) {
        return "give both a method and a path, as strings";
    }
    const char *operation = json_get_text(object, "operation", "");
    strings_printf(arena, &proposal->routes, "%s %s%s%s", method,
                   str_equal(path, "**") ? "/**" : path, *operation ? " " : "", operation);
    return NULL;
}

static const char *read_access(struct arena *arena, const char *word,
                               struct proposed_rule *proposal)
{
    if (str_equal(word, "read-write")) {
        strings_extend(arena, &proposal->routes, WORDS("POST /**", "PUT /**", "PATCH /**"));
        word = "read-only";
    }
    for (unsigned i = 0; host_access_words[i]; i++) {
        if (str_equal(word, host_access_words[i])) {
            proposal->access = i + 1;
            return NULL;
        }
    }
    return "access is read-only, read-write, full or tcp";
}

static const char *read_grants(struct arena *arena, const json_t *endpoint,
                               struct proposed_rule *proposal)
{
    const char *problem = NULL;
    if (json_object_get(endpoint, "method") || json_object_get(endpoint, "path")) {
        problem = read_route(arena, endpoint, proposal);
    }
    const json_t *lines = json_object_get(endpoint, "allow");
    if (lines && json_array_size(lines) == 0) {
        return "allow is a list of lines such as \"POST /v1/search\"";
    }
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        strings_add(arena, &proposal->routes, arena_strdup(arena, line ? line : ""));
    }
    const json_t *rules = json_object_get(endpoint, "rules");
    for (size_t i = 0; !problem && i < json_array_size(rules); i++) {
        json_t *allow = json_object_get(json_array_get(rules, i), "allow");
        problem = has_only(allow, WORDS("method", "path")) ? read_route(arena, allow, proposal)
                                                           : "a rule is {allow: {method, path}}";
    }
    if (problem || (proposal->routes.len > 0 && !json_object_get(endpoint, "access"))) {
        return problem;
    }
    return read_access(arena,
                       json_object_get(endpoint, "access") ? json_get_text(endpoint, "access", "")
                                                           : "read-only",
                       proposal);
}

static const char *read_endpoint(struct arena *arena, json_t *endpoint, const json_t *binaries,
                                 struct question *question)
{
    if (!has_only(endpoint,
                  WORDS("host", "port", "method", "path", "operation", "access", "allow", "rules",
                        "protocol", "enforcement", "tls", "reason", "intent_summary")) ||
        !words_contain(WORDS("rest", ""), json_get_text(endpoint, "protocol", ""))) {
        return "an endpoint has a host, a port, and either access, allow, or a method and a path; "
               "for GraphQL or MCP, allow takes lines like \"MCP /mcp search\"";
    }
    const json_t *port = json_object_get(endpoint, "port");
    json_int_t number = port ? json_integer_value(port) : HTTPS_PORT;
    if (number < 1 || number > UINT16_MAX) {
        return "a port is a number from 1 to 65535";
    }
    struct proposed_rule proposal = {arena_strdup(arena, json_get_text(endpoint, "host", "")),
                                     .port = (uint16_t)number};
    for (size_t i = 0; i < json_array_size(binaries); i++) {
        strings_add(arena, &proposal.programs,
                    arena_strdup(arena, json_get_text(json_array_get(binaries, i), "path", "")));
    }
    const char *problem = read_grants(arena, endpoint, &proposal);
    if (!problem && !proposal_is_sound(&proposal)) {
        problem = "an endpoint needs a host, and is at most " WORD(
            PROPOSAL_BYTES_MAX) " bytes of printable ASCII";
    }
    list_add(arena, question->proposals, proposal);
    return question->proposals.len > QUESTION_PROPOSALS_MAX
               ? "more than " WORD(QUESTION_PROPOSALS_MAX) " endpoints"
               : problem;
}

static const char *read_operations(struct arena *arena, const json_t *operations,
                                   struct question *question)
{
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < json_array_size(operations); i++) {
        const json_t *rule =
            json_object_get(json_object_get(json_array_get(operations, i), "addRule"), "rule");
        const json_t *endpoints = json_object_get(rule, "endpoints");
        if (json_array_size(endpoints) == 0) {
            return "an operation is {addRule: {rule: {endpoints: [...]}}}";
        }
        for (size_t j = 0; !problem && j < json_array_size(endpoints); j++) {
            problem = read_endpoint(arena, json_array_get(endpoints, j),
                                    json_object_get(rule, "binaries"), question);
        }
    }
    return question->proposals.len > 0 || problem ? problem : "there is no operation";
}

static const char *read_proposal(struct arena *arena, struct span body, struct question *question)
{
    json_error_t failure;
    AUTO_JSON json_t *root =
        json_loadb(body.len ? body.data : "", body.len, JSON_REJECT_DUPLICATES, &failure);
    if (!json_is_object(root)) {
        return arena_printf(arena, "the body is not a JSON object: %s",
                            root ? "it is a list" : failure.text);
    }
    question->kind = QUESTION_PROPOSE;
    question->text = arena_strdup(
        arena, json_get_text(root, "intent_summary", json_get_text(root, "reason", "")));
    if (strlen(question->text) > QUESTION_REASON_MAX) {
        return "the reason is longer than " WORD(QUESTION_REASON_MAX) " bytes";
    }
    const json_t *operations = json_object_get(root, "operations");
    return operations ? read_operations(arena, operations, question)
                      : read_endpoint(arena, root, NULL, question);
}

/* A number out of range is brought into it. */
static const char *read_number(struct span query, const char *name, uint16_t max, uint16_t *number)
{
    struct reader in = reader_of(query);
    for (struct span piece; read_piece(&in, '&', &piece);) {
        struct reader parameter = reader_of(piece);
        uint64_t value;
        if (!read_literal(&parameter, name)) {
            continue;
        }
        if (!span_to_u64(parameter.rest, UINT64_MAX, &value)) {
            return "the query's value is not a whole number";
        }
        *number = (uint16_t)MAX(MIN(value, max), 1);
    }
    return NULL;
}

static int refuse(int status, const char *error, const char *detail, struct buf *out)
{
    AUTO_JSON json_t *json =
        json_pack("{ss so ss}", "error", error, "detail", json_text(detail), "next_step",
                  "GET http://policy.local/ explains the routes.");
    json_add_to(out, json, JSON_ENSURE_ASCII);
    buf_add_u8(out, '\n');
    return status;
}

int question_read(struct arena *arena, const char *method, struct span path, struct span query,
                  struct span body, struct question *out, struct buf *out_error_json)
{
    struct question question = {QUESTION_KIND_COUNT, .text = ""};
    const char *problem = NULL;
    struct reader in = reader_of(path);
    bool reads = words_contain(WORDS("GET", "HEAD"), method);
    if (str_equal(method, "POST") && span_is(path, PROPOSALS)) {
        problem = read_proposal(arena, body, &question);
    } else if (reads && span_is(path, "/")) {
        question.kind = QUESTION_GUIDE;
    } else if (reads && span_is(path, "/v1/policy/current")) {
        question.kind = QUESTION_POLICY;
    } else if (reads && span_is(path, "/v1/denials")) {
        question = (struct question){QUESTION_DENIALS, DENIALS_USUAL, .text = ""};
        problem = read_number(query, "last=", QUESTION_DENIALS_MAX, &question.number);
    } else if (reads && read_literal(&in, PROPOSALS "/")) {
        struct span id = read_while(&in, is_hex_digit);
        if (read_literal(&in, "/wait")) {
            question.number = WAIT_SECONDS_USUAL;
            problem = read_number(query, "timeout=", QUESTION_WAIT_SECONDS_MAX, &question.number);
        }
        question.text = arena_strndup(arena, id.data, MIN(id.len, QUESTION_REASON_MAX));
        question.kind = reader_left(&in) == 0 ? QUESTION_STATUS : question.kind;
    }
    if (problem) {
        return refuse(400, "bad_request", problem, out_error_json);
    }
    if (question.kind == QUESTION_KIND_COUNT) {
        return refuse(404, "not_found", "there is no such route; only the person can approve",
                      out_error_json);
    }
    *out = question;
    return 0;
}

static void encode_texts(const struct strings *texts, struct buf *out)
{
    list_each (text, *texts) {
        buf_add_string(out, *text);
    }
    buf_add_string(out, "");
}

void question_encode(const struct question *question, struct buf *out)
{
    buf_add_u8(out, (uint8_t)question->kind);
    buf_add_be16(out, question->number);
    buf_add_string(out, question->text);
    buf_add_u8(out, (uint8_t)question->proposals.len);
    list_each (proposal, question->proposals) {
        buf_add_string(out, proposal->host);
        buf_add_be16(out, proposal->port);
        buf_add_u8(out, (uint8_t)proposal->access);
        encode_texts(&proposal->routes, out);
        encode_texts(&proposal->programs, out);
    }
}

static bool decode_texts(struct arena *arena, struct reader *in, struct strings *texts)
{
    for (const char *text; read_string(in, &text);) {
        if (!*text) {
            return true;
        }
        strings_add(arena, texts, text);
    }
    return false;
}

bool question_decode(struct arena *arena, struct reader *in, struct question *out)
{
    struct question question = {0};
    uint8_t kind;
    uint8_t count;
    if (!read_u8(in, &kind) || kind >= QUESTION_KIND_COUNT || !read_be16(in, &question.number) ||
        question.number > QUESTION_WAIT_SECONDS_MAX || !read_string(in, &question.text) ||
        strlen(question.text) > QUESTION_REASON_MAX || !read_u8(in, &count) ||
        count > QUESTION_PROPOSALS_MAX) {
        return false;
    }
    question.kind = kind;
    while (count-- > 0) {
        struct proposed_rule proposal = {0};
        uint8_t access;
        if (!read_string(in, &proposal.host) || !read_be16(in, &proposal.port) ||
            !read_u8(in, &access) || !decode_texts(arena, in, &proposal.routes) ||
            !decode_texts(arena, in, &proposal.programs)) {
            return false;
        }
        proposal.access = access;
        if (!proposal_is_sound(&proposal)) {
            return false;
        }
        list_add(arena, question.proposals, proposal);
    }
    *out = question;
    return true;
}
