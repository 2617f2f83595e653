/* Names of operations. Runs where policies are read, and in the gateway, on names that the sandbox
 * chose. */
#include "lib/policy/operation.h"

#include "lib/policy/glob.h"

const char *const message_words[MESSAGE_KINDS] = {
    [MESSAGE_GRAPHQL] = "GRAPHQL",
    [MESSAGE_MCP] = "MCP",
    [MESSAGE_PUSH] = "PUSH",
};

enum message_kind message_kind_of(const char *word)
{
    for (enum message_kind kind = MESSAGE_GRAPHQL; word && kind < MESSAGE_KINDS; kind++) {
        if (str_equal(word, message_words[kind])) {
            return kind;
        }
    }
    return MESSAGE_NONE;
}

static bool is_glob_byte(uint8_t c)
{
    return c > ' ' && c != 0x7f && c != '?';
}

static bool is_field_byte(uint8_t c)
{
    return c == '*' || (is_portable_byte(c) && c != '-' && c != '.');
}

static bool is_ref_byte(uint8_t c)
{
    return !strchr("~^:[\\", c);
}

static bool is_field_glob(struct span glob)
{
    struct reader in = reader_of(glob);
    bool typed = read_literal(&in, "query.") || read_literal(&in, "mutation.") ||
                 read_literal(&in, "subscription.");
    return span_is(glob, "*") || (typed && in.rest.len > 0 && span_all(in.rest, is_field_byte));
}

/* See git-check-ref-format(1). A glob that no ref can match would be a deny line that never
 * holds. */
static const char *ref_glob_problem(struct span glob)
{
    char text[OPERATION_MAX + 1];
    if (!span_is(glob, "**") && !span_starts(glob, "refs/")) {
        return "a ref is named in full, like refs/heads/main, and ** is every ref";
    }
    if (!span_copy(glob, text, sizeof text) || !span_all(glob, is_ref_byte) || strstr(text, "//") ||
        strstr(text, "/.") || strstr(text, "..") || str_ends(text, "/")) {
        return "no ref can have such a name";
    }
    return glob_is_valid(text) ? NULL : "** must be a whole segment";
}

const char *operation_glob_problem(enum message_kind kind, struct span glob)
{
    if (glob.len == 0 || glob.len > OPERATION_MAX) {
        return "an operation's name has from 1 to 1024 bytes";
    }
    if (!span_all(glob, is_glob_byte)) {
        return "an operation's name cannot have a space, a control character or ?; * is the only "
               "wildcard";
    }
    if (kind == MESSAGE_PUSH && !span_starts(glob, OPERATION_OPTION)) {
        struct reader in = reader_of(glob);
        read_literal(&in, OPERATION_OWN);
        return ref_glob_problem(in.rest);
    }
    if (kind == MESSAGE_PUSH && span_is(glob, OPERATION_OPTION)) {
        return "option:NAME names an option of the push";
    }
    if (kind == MESSAGE_MCP && span_is(glob, OPERATION_METHOD)) {
        return "method:NAME names a method, like method:resources/read";
    }
    if (span_contains(glob, span_of("**"))) {
        return "one * already matches any run of characters here";
    }
    return kind == MESSAGE_GRAPHQL && !is_field_glob(glob)
               ? "an operation is query.FIELD, mutation.FIELD or subscription.FIELD, and * is "
                 "every "
                 "one"
               : NULL;
}

bool operation_deletes(enum message_kind kind, const char *name)
{
    return kind == MESSAGE_PUSH && str_starts(name, OPERATION_DELETES);
}

bool operation_matches(enum message_kind kind, const char *glob, const char *name)
{
    if (kind == MESSAGE_MCP && str_starts(name, OPERATION_METHOD)) {
        return !str_equal(name, OPERATION_OTHER) || str_equal(glob, "*");
    }
    if (kind != MESSAGE_PUSH || str_starts(glob, OPERATION_OPTION)) {
        return glob_matches_word(span_of(glob), span_of(name));
    }
    struct reader ref = reader_of(span_of(name));
    bool is_own = read_literal(&ref, OPERATION_OWN);
    bool wants_own = str_starts(glob, OPERATION_OWN);
    return (is_own || !wants_own) && !operation_deletes(kind, name) &&
           !str_starts(name, OPERATION_OPTION) &&
           glob_matches(&glob[wants_own ? strlen(OPERATION_OWN) : 0], ref.rest);
}

bool operation_denied(enum message_kind kind, const char *glob, const char *name)
{
    if (kind == MESSAGE_MCP) {
        AUTO_BUF struct buf lower_glob = {0};
        AUTO_BUF struct buf lower_name = {0};
        glob_add_lower(&lower_glob, span_of(glob));
        glob_add_lower(&lower_name, span_of(name));
        return str_equal(name, OPERATION_OTHER) ||
               (str_starts(glob, OPERATION_METHOD) == str_starts(name, OPERATION_METHOD) &&
                glob_matches_word(buf_span(&lower_glob), buf_span(&lower_name)));
    }
    return operation_matches(kind, glob,
                             &name[operation_deletes(kind, name) ? strlen(OPERATION_DELETES) : 0]);
}

void operation_list_add(struct buf *list, const char *name)
{
    if (str_ends(buf_string(list), " ?")) {
        return;
    }
    buf_add_text(list, list->len > 0 ? " " : "");
    if (!*name || list->len + strlen(name) + strlen(" ?") > OPERATION_LIST_MAX) {
        name = "?";
    }
    for (const char *c = name; *c; c++) {
        buf_add_u8(list, is_glob_byte((uint8_t)*c) ? (uint8_t)*c : '?');
    }
}
