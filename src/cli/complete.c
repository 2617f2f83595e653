/* What may come next on a command line, for the scripts in data/completions. Runs in ringfort
 * itself. It prints "words" and then a word, a tab and its meaning on each line; or "files"; or
 * "command N" where the words from the Nth on are another program's. A shell may expand what it is
 * offered, so nothing that a sandbox chose is. */
#include "cli/commands.h"
#include "cli/output.h"

#include "cli/checkpoints.h"
#include "cli/registry.h"
#include "cli/setup.h"
#include "plan/agents/catalog.h"
#include "plan/keys/vault.h"
#include "workspace/store/trash.h"

struct completion {
    struct context context;
    const struct command *command;
    const char *typed;
    const char *operand; /* the first, if one was typed */
};

static void offer(const struct completion *completion, const char *word, const char *meaning)
{
    const char *name = str_starts(word, ITEM_MCP) ? &word[strlen(ITEM_MCP)] : word;
    if (str_starts(word, completion->typed) && span_all(span_of(name), is_portable_byte)) {
        printf("%s\t%s\n", word, meaning);
    }
}

static void offer_all(const struct completion *completion, const char *const *words,
                      const char *meaning)
{
    for (; words && *words; words++) {
        offer(completion, *words, meaning);
    }
}

static void offer_commands(const struct completion *completion, const char *group)
{
    struct arena *arena = completion->context.arena;
    struct strings offered = {0};
    for (const struct command *const *command = commands; *command; command++) {
        const char *rest = command_in_group(*command, group);
        const char *word = rest ? arena_strndup(arena, rest, strcspn(rest, " ")) : NULL;
        if (word && !strings_contain(&offered, word)) {
            strings_add(arena, &offered, word);
            offer(completion, word, str_equal(word, rest) ? (*command)->summary : "");
        }
    }
}

static void offer_sandboxes(const struct completion *completion)
{
    const struct context *context = &completion->context;
    const char *project = context_project_path(context);
    struct store store;
    struct error ignored;
    if (project &&
        store_open(context->arena, context->places.state, project, false, &store, &ignored) == 0) {
        struct sandbox_entries entries = {0};
        struct trash_items removed = {0};
        if (completion->command == &command_restore) {
            removed = trash_list(context->arena, &store);
        } else {
            entries = store_list(context->arena, &store);
        }
        list_each (entry, entries) {
            offer(completion, entry->name, entry->running ? "running" : "sandbox");
        }
        list_each (item, removed) {
            offer(completion, item->name, "removed");
        }
        fd_close(&store.fd);
    }
}

static void offer_keys(const struct completion *completion)
{
    struct vault_entries entries = {0};
    struct error ignored;
    best_effort(vault_list(&(struct vault){&completion->context, &(struct strings){0}}, &entries,
                           &ignored));
    list_each (entry, entries) {
        offer(completion, entry->name, "stored key");
    }
}

static void offer_requests(const struct completion *completion)
{
    const struct context *context = &completion->context;
    struct registry registry =
        registry_gather(context->arena, &context->places, context_project_path(context), false);
    list_each (filed, registry.requests) {
        if (filed->request->status == REQUEST_PENDING) {
            offer(completion, filed->request->id, "waiting request");
        }
    }
}

static void offer_checkpoints(const struct completion *completion)
{
    struct timeline timeline = checkpoints_find(&completion->context, completion->operand);
    list_each (entry, timeline.entries) {
        offer(completion, entry->id, checkpoints_describe(completion->context.arena, entry));
    }
}

/* `kind` is what the help calls the value. */
static void offer_values(struct completion *completion, const char *kind)
{
    struct context *context = &completion->context;
    struct error ignored;
    if (words_contain(WORDS("FILE", "PATH", "REF"), kind)) {
        puts("files");
        return;
    }
    puts("words");
    if (places_find(context->arena, &context->places, &ignored) < 0) {
        return;
    }
    if (str_equal(kind, "AGENT")) {
        offer_all(completion, catalog_names(context->arena, context->places.config).items, "agent");
    } else if (str_equal(kind, "NAME") && command_in_group(completion->command, "key")) {
        offer_keys(completion);
    } else if (str_equal(kind, "NAME") && !command_in_group(completion->command, "team")) {
        offer_sandboxes(completion);
    } else if (str_equal(kind, "ID") &&
               (completion->command == &command_rewind || completion->command == &command_fork)) {
        offer_checkpoints(completion);
    } else if (str_equal(kind, "ID") && !command_in_group(completion->command, "team") &&
               completion->command != &command_restore) {
        offer_requests(completion);
    } else if (str_equal(kind, "ITEM")) {
        offer_all(completion, setup_item_names(context).items, "item");
    } else if (str_equal(kind, "METHOD")) {
        offer_all(completion, WORDS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"), "method");
        offer_all(completion, WORDS("GRAPHQL", "MCP", "PUSH"), "message");
        offer_all(completion, WORDS("read", "write", "tcp", "connect"), "");
    }
}

/* What the usage line calls the operand at `place`, or "". */
static const char *operand_kind(struct arena *arena, const struct command *command, size_t place)
{
    const char *line = arena_strndup(arena, command->operands, strcspn(command->operands, "\n"));
    struct strings parts = strings_split(arena, line, " ");
    for (size_t i = 0; i < parts.len; i++) {
        const char *part = parts.items[i] + strspn(parts.items[i], "[");
        if (*part == '-') {
            i += strchr(part, ']') == NULL; /* its value */
        } else if (!str_starts(part, "OPTION") && place-- == 0) {
            return arena_strndup(arena, part, strcspn(part, "]."));
        }
    }
    return "";
}

static void offer_options(const struct completion *completion)
{
    puts("words");
    for (const struct option_spec *spec = completion->command->options; spec && spec->name;
         spec++) {
        if (spec->help) {
            offer(completion, spec->name, spec->help);
        }
    }
    offer(completion, "--help", "show the options");
}

/* `words` follow the command's name, which has `before` words itself. */
static void complete_arguments(struct completion *completion, const char *const *words,
                               size_t before)
{
    const struct command *command = completion->command;
    struct strings operands = {0};
    size_t i = 0;
    for (; words[i]; i++) {
        bool dashes = str_equal(words[i], "--");
        const struct option_spec *spec = options_find(command->options, span_of(words[i]));
        if (command->takes_command && (dashes || (words[i][0] != '-' && !command->takes_paths))) {
            printf("command %zu\n", before + i + dashes + 1);
            return;
        }
        if (command->takes_paths && dashes) {
            puts("files");
            return;
        }
        if (spec && spec->value && !words[++i]) {
            bool other_name = str_equal(spec->value, "NAME") && !str_equal(spec->name, "--name");
            completion->operand = operands.len > 0 ? operands.items[0] : NULL;
            offer_values(completion, other_name ? "" : spec->value);
            return;
        }
        if (!spec && words[i][0] != '-') {
            strings_add(completion->context.arena, &operands, words[i]);
        }
    }
    const char *kind = operand_kind(completion->context.arena, command, operands.len);
    if (completion->typed[0] == '-') {
        offer_options(completion);
    } else if (str_equal(kind, "COMMAND")) {
        printf("command %zu\n", before + i + 1);
    } else {
        bool of_path = operands.len == 1 && command == &command_why &&
                       words_contain(WORDS("read", "write"), operands.items[0]);
        offer_values(completion, of_path ? "PATH" : kind);
    }
}

void complete_print(struct arena *arena, const char *const *words)
{
    struct completion completion = {{arena, &notifier_silent, .alarm = &notifier_silent},
                                    .typed = ""};
    struct strings earlier = {0};
    for (; *words; words++) {
        if (words[1]) {
            strings_add(arena, &earlier, *words);
        } else {
            completion.typed = *words;
        }
    }
    const char *const *rest = earlier.items;
    struct error ignored;
    completion.command = earlier.len > 0 ? commands_find(arena, &rest, &ignored) : NULL;
    if (completion.command) {
        complete_arguments(&completion, rest, (size_t)(rest - earlier.items));
    } else {
        puts("words");
        offer_commands(&completion, strings_join(arena, &earlier, " "));
    }
}
