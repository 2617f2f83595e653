/* Prints a plan, which holds no key. Runs in ringfort. */
#include "cli/dry_run.h"

#include "cli/output.h"
#include "cli/reply.h"
#include "lib/base/text.h"
#include "lib/policy/emit.h"

static const char *const mount_words[] = {
    [MOUNT_HIDDEN_FILE] = "hidden",  [MOUNT_HIDDEN_FOLDER] = "hidden",
    [MOUNT_READ] = "read",           [MOUNT_WRITE] = "write",
    [MOUNT_SOCKET] = "socket",       [MOUNT_DEVICE] = "device",
    [MOUNT_SCRATCH] = "scratch",     [MOUNT_PROC] = "proc",
    [MOUNT_TERMINALS] = "terminals", [MOUNT_FOLDER] = "folder",
    [MOUNT_LINK] = "link",           [MOUNT_FILE] = "file",
    [MOUNT_LISTING] = "listing",     [MOUNT_OVERLAY] = "overlay",
    [MOUNT_QUEUES] = "queues",
};

/* One line that bash reads back as `word`. */
static const char *quoted(struct arena *arena, const char *word)
{
    if (str_equal(text_escaped(arena, word), word)) {
        return text_shell_word(arena, word);
    }
    AUTO_BUF struct buf text = {0};
    for (const uint8_t *c = (const uint8_t *)word; *c; c++) {
        if (*c == '\n') {
            buf_add_text(&text, "\\n");
        } else if (*c < ' ' || *c > '~') {
            buf_printf(&text, "\\x%02x", *c);
        } else {
            buf_printf(&text, "%s%c", strchr("'\\", *c) ? "\\" : "", *c);
        }
    }
    return arena_printf(arena, "$'%s'", buf_string(&text));
}

static void print_command(struct arena *arena, const struct page *page,
                          const struct sandbox_plan *sandbox)
{
    struct strings words = {0};
    list_each (word, sandbox->argv) {
        strings_add(arena, &words, quoted(arena, *word));
    }
    if (words.len > 0) {
        page_printf(page, COLOUR_BOLD, "command:");
        page_printf(page, COLOUR_PLAIN, "  %s", strings_join(arena, &words, " "));
    }
    page_printf(page, COLOUR_BOLD, "folder:");
    page_printf(page, COLOUR_PLAIN, "  %s", quoted(arena, sandbox->cwd));
    page_printf(page, COLOUR_BOLD, "environment:");
    struct strings sorted = strings_of(arena, sandbox->env.items);
    strings_sort(&sorted);
    list_each (variable, sorted) {
        size_t name_len = strcspn(*variable, "=") + 1;
        page_printf(page, COLOUR_PLAIN, "  %.*s%s", (int)name_len, *variable,
                    quoted(arena, &(*variable)[name_len]));
    }
}

/* Each has a source only if it is a link, or shows another path than its own. */
static struct layout mounts_in_effect(struct arena *arena, const struct layout *planned)
{
    struct layout *layout = &(struct layout){.arena = arena};
    struct layout shown = {.arena = arena};
    list_extend(arena, layout->mounts, planned->mounts);
    layout_finish(layout);
    list_each (mount, layout->mounts) {
        bool is_bind = mount->kind >= MOUNT_READ && mount->kind <= MOUNT_DEVICE;
        bool repeats = mount->kind == MOUNT_LINK && mount > layout->mounts.items &&
                       mount[-1].kind == MOUNT_LINK && str_equal(mount[-1].target, mount->target);
        if (repeats || (is_bind && mount->optional && access(mount->source, F_OK) < 0)) {
            continue;
        }
        bool has_source =
            mount->kind == MOUNT_LINK || (is_bind && !str_equal(mount->source, mount->target));
        list_add(arena, shown.mounts,
                 {mount->kind, mount->target, .source = has_source ? mount->source : NULL});
    }
    return shown;
}

static void print_mounts(struct arena *arena, const struct page *page, const struct layout *planned)
{
    struct layout layout = mounts_in_effect(arena, planned);
    page_printf(page, COLOUR_BOLD, "mounts:");
    list_each (mount, layout.mounts) {
        const char *source =
            mount->source ? arena_printf(arena, " %s %s", mount->kind == MOUNT_LINK ? "to" : "from",
                                         quoted(arena, mount->source))
                          : "";
        page_printf(page, COLOUR_PLAIN, "  %-9s %s%s", mount_words[mount->kind],
                    quoted(arena, mount->target), source);
    }
}

static void print_rules(const struct page *page, const struct policy *policy)
{
    AUTO_BUF struct buf text = {0};
    policy_to_yaml(policy, &text);
    page_printf(page, COLOUR_BOLD, "rules:");
    struct reader in = reader_of(buf_span(&text));
    for (struct span line; read_piece(&in, '\n', &line);) {
        page_printf(page, COLOUR_PLAIN, "  %.*s", SPAN_ARGS(line));
    }
}

/* A rule names its own origin, but a setting such as workspace.git has none. */
static void print_answers(const struct page *page, const struct planner *planner)
{
    bool is_first = true;
    list_each (answer, planner->base.answers) {
        if (answer_holds(answer, planner->agent ? planner->agent->name : NULL)) {
            if (is_first) {
                page_printf(page, COLOUR_BOLD, "setup:");
            }
            page_printf(page, COLOUR_PLAIN, "  %-13s %s", answer->item, answer->term);
            is_first = false;
        }
    }
}

static json_t *sandbox_to_json(struct arena *arena, const struct sandbox_plan *sandbox)
{
    struct layout layout = mounts_in_effect(arena, &sandbox->layout);
    json_t *mounts = json_array();
    list_each (mount, layout.mounts) {
        json_array_append_new(mounts, json_pack("{ss so so}", "kind", mount_words[mount->kind],
                                                "path", json_path(mount->target), "source",
                                                json_path(mount->source)));
    }
    struct strings env = strings_of(arena, sandbox->env.items);
    strings_sort(&env);
    return json_pack("{ss? so so so so so}", "side", sandbox->side, "command",
                     json_paths(&sandbox->argv), "folder", json_path(sandbox->cwd), "environment",
                     json_paths(&env), "mounts", mounts, "policy",
                     policy_to_json(&sandbox->policy));
}

int dry_run_print(const struct args *args, const struct plan *plan, const struct planner *planner,
                  struct error *err)
{
    struct arena *arena = planner->context->arena;
    if (reply_is_json(args)) {
        json_t *sandboxes = json_array();
        list_each (sandbox, plan->sandboxes) {
            json_array_append_new(sandboxes, sandbox_to_json(arena, sandbox));
        }
        return reply(args, EXIT_YES, json_pack("{so}", "sandboxes", sandboxes), err);
    }
    struct page page = page_open(false);
    list_each (sandbox, plan->sandboxes) {
        if (sandbox->server) {
            page_printf(&page, COLOUR_CYAN,
                        "# The sandbox for the MCP server %s, made when it is first used",
                        sandbox->server->name);
        } else if (sandbox->side) {
            page_printf(&page, COLOUR_CYAN, "# The sandbox for its shell commands");
        }
        print_command(arena, &page, sandbox);
        print_mounts(arena, &page, &sandbox->layout);
        print_rules(&page, &sandbox->policy);
    }
    print_answers(&page, planner);
    return page_close(&page, err);
}
