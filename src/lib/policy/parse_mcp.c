/* The `mcp:` key. Runs wherever a policy is loaded, on files that a project brought along. */
#include "lib/base/path.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/parse.h"

struct entry_parser {
    struct mcp_entry *entry;
    const struct path_bases *bases;
    struct strings *patterns; /* the list being read */
};

/* The server does not start in the file's folder, and no shell reads its command. */
static int read_word(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    struct arena *arena = parser->entry->own.arena;
    const char *word = value->text;
    if (value->kind != NODE_SCALAR || (!*word && parser->entry->command.len == 0)) {
        return node_error(value, err, "expected a word of the command");
    }
    if (str_starts(word, "~/")) {
        word = path_clean(arena, parser->bases->home, path_join(arena, ".", &word[2]));
    } else if (str_starts(word, "./") || str_starts(word, "../")) {
        word = path_clean(arena, parser->bases->folder, word);
    }
    strings_add(arena, &parser->entry->command, word);
    return 0;
}

static int read_command(void *target, const struct node *value, struct error *err)
{
    if (value->kind != NODE_LIST || value->children.len == 0 ||
        value->children.len > POLICY_PATHS_MAX) {
        best_effort(node_error(value, err, "a server's command is a list of 1 to %zu arguments",
                               POLICY_PATHS_MAX));
        return error_remedy(err, "write it like [npx, -y, PACKAGE]; no shell reads it");
    }
    return node_read_list(value, read_word, target, err);
}

static int read_project(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    int choice = node_read_choice(value, mcp_project_words, err);
    parser->entry->project = (enum mcp_project)MAX(choice + 1, 0);
    return choice;
}

static int read_pattern(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    if (strlen(text) > MCP_PATTERN_BYTES_MAX || !span_all(span_of(text), is_visible) ||
        strpbrk(text, "?[")) {
        best_effort(node_error(value, err, "\"%.200s\" is not a pattern for tools", text));
        return error_remedy(err,
                            "write a tool's name, of at most %zu characters and no space; * "
                            "is the only wildcard",
                            MCP_PATTERN_BYTES_MAX);
    }
    if (parser->patterns->len >= MCP_PATTERNS_MAX) {
        return node_error(value, err, "more than %zu patterns", MCP_PATTERNS_MAX);
    }
    strings_add(parser->entry->own.arena, parser->patterns, text);
    return 0;
}

static int read_allow(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    parser->entry->tools.names_allow = true;
    parser->patterns = &parser->entry->tools.allow;
    return node_read_list(value, read_pattern, parser, err);
}

static int read_ask(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    parser->patterns = &parser->entry->tools.ask;
    return node_read_list(value, read_pattern, parser, err);
}

static int read_deny(void *target, const struct node *value, struct error *err)
{
    struct entry_parser *parser = target;
    parser->patterns = &parser->entry->tools.deny;
    return node_read_list(value, read_pattern, parser, err);
}

static int read_entry(struct entry_parser *parser, const struct node *map, struct error *err)
{
    static const struct field fields[] = {
        {"command", read_command},
        {"project", read_project},
        {"allow", read_allow},
        {"ask", read_ask},
        {"deny", read_deny},
        {"defaults", node_read_later},
        {"files", node_read_later},
        {"env", node_read_later},
        {"hosts", node_read_later},
        {"deny_hosts", node_read_later},
        {"keys", node_read_later},
        {"ports", node_read_later},
        {0},
    };
    struct mcp_entry *entry = parser->entry;
    struct node own = {NODE_MAP, map->file, map->line, map->column, .text = ""};
    if (node_read_map(map, fields, parser, err) < 0) {
        return error_code(err);
    }
    for (size_t i = 0; i < map->children.len; i += 2) {
        if (words_contain(MCP_POLICY_KEYS, map->children.items[i]->text)) {
            list_add(entry->own.arena, own.children, map->children.items[i]);
            list_add(entry->own.arena, own.children, map->children.items[i + 1]);
        }
    }
    if (policy_read_layer(&entry->own, &own, parser->bases, err) < 0) {
        return error_code(err);
    }
    if (entry->own.published.len > 0) {
        return node_error(map, err, "an MCP server cannot publish a port");
    }
    if (entry->command.len > 0 && str_equal(entry->name, MCP_EVERY)) {
        return node_error(map, err,
                          "\"" MCP_EVERY "\" holds for every server, so it has no command");
    }
    return 0;
}

int policy_read_mcp(struct policy *layer, const struct node *node, const struct path_bases *bases,
                    struct error *err)
{
    if (node->kind != NODE_MAP && node->kind != NODE_NULL) {
        return node_error(node, err,
                          "expected servers by name, such as {docs: {command: [docs-mcp]}}");
    }
    if (node->children.len / 2 > MCP_ENTRIES_MAX) {
        return node_error(node, err, "more than %d MCP servers", MCP_ENTRIES_MAX);
    }
    for (size_t i = 0; i < node->children.len; i += 2) {
        const struct node *name = node->children.items[i];
        if (!mcp_name_is_valid(name->text) && !str_equal(name->text, MCP_EVERY)) {
            best_effort(node_error(name, err, "\"%.100s\" is not a name for a server", name->text));
            return error_remedy(err, "use up to %d letters, digits, _ and -", MCP_NAME_MAX);
        }
        struct entry_parser parser = {mcp_entry_of(layer, name->text), .bases = bases};
        parser.entry->origin = node_origin(layer->arena, name);
        if (read_entry(&parser, node->children.items[i + 1], err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}
