/* Names and paths are the sandbox's, and `say` escapes them. */
#include "cli/summary.h"

#include "cli/log.h"
#include "cli/output.h"

#include "broker/queue/queue.h"
#include "cli/report.h"
#include "lib/base/text.h"
#include "lib/policy/hostname.h"

#define REQUESTS_SHOWN 5

static void show_requests(struct arena *arena, const struct request_queue *queue, bool in_team)
{
    const struct request *first = NULL;
    size_t count = 0;
    list_each (item, queue->requests) {
        const struct request *request = *item;
        if (request->status != REQUEST_PENDING || request->call.server) {
            continue;
        }
        first = first ? first : request;
        if (count++ == 0) {
            say("to allow this in the next run (with --save, in every run of the project):");
        }
        if (count <= REQUESTS_SHOWN) {
            /* The sandbox chose these words, so they stay off the line that will be pasted. */
            say_more("%s", draft_words(arena, &request->rule));
            const char *about_keys = request_key_words(arena, request);
            if (about_keys) {
                say_more("%s", about_keys);
            }
            say_more("  ringfort approve %s", request->id);
        }
    }
    if (count > REQUESTS_SHOWN) {
        say_more("and %zu more, which `ringfort requests` lists", count - REQUESTS_SHOWN);
    }
    if (count == 1 && first->rule.access == ACCESS_READ_ONLY && !first->rule.names_programs) {
        AUTO_BUF struct buf host = {0};
        uint16_t port = first->rule.ports.items[0];
        authority_add(&host, first->rule.host, port == HTTPS_PORT ? 0 : port);
        say_more("or run again with --allow-host %s", buf_string(&host));
    }
    if (count > 0 && in_team) {
        say_more("that works only within the team's boundary; beyond it, ask the team");
    }
}

static void show_tallies(struct arena *arena, const struct api_outcome *outcome, bool allowed)
{
    list_each (tally, outcome->tallies) {
        const char *target = log_describe_target(arena, &tally->entry);
        if (tally->entry.allowed == allowed) {
            (allowed ? say : say_more)(
                "%s%s%s%s", target, *target ? ": " : "", tally->entry.reason,
                tally->count > 1 ? arena_printf(arena, " (%zu times)", tally->count) : "");
        }
    }
}

void summary_of_network(const struct workspace *workspace, const struct api_outcome *outcome,
                        bool in_team, bool is_kept)
{
    struct arena *arena = workspace->arena;
    struct request_queue queue;
    if (outcome->refusal_count > 0) {
        say("%zu attempt%s refused%s", outcome->refusal_count, plural(outcome->refusal_count),
            is_kept ? arena_printf(arena, "; `ringfort log%s --deny` lists them",
                                   workspace_operand(workspace))
                    : "");
    }
    show_tallies(arena, outcome, false);
    show_tallies(arena, outcome, true);
    if (is_kept && queue_load(arena, workspace->fd, &queue) == 0) {
        show_requests(arena, &queue, in_team);
    }
}

static bool writes_elsewhere(const struct policy *policy)
{
    list_each (rule, policy->files) {
        if (rule->access == FILE_WRITE) {
            return true;
        }
    }
    return false;
}

void summary_of_work(const struct work *work)
{
    report_work(&work->workspace, &work->report,
                work->wrote_beside || writes_elsewhere(work->policy));
}

static bool is_id_byte(uint8_t c)
{
    return is_hex_digit(c) || c == '-';
}

/* The summary may end up in a CI's log. */
static const char *value_to_show(struct arena *arena, const struct given_option *option)
{
    const char *equals =
        words_contain(WORDS("--env", "-e"), option->name) ? strchr(option->value, '=') : NULL;
    const char *name =
        equals ? arena_strndup(arena, option->value, (size_t)(equals - option->value)) : NULL;
    return name && secret_is_variable(name, &equals[1]) ? name : option->value;
}

/* The same options give the same home, system and rules. */
static struct strings options_again(const struct planner *planner, const struct args *args)
{
    struct arena *arena = planner->context->arena;
    const char *name = planner->work.workspace.name;
    struct strings words = {0};
    if (!str_equal(name, SANDBOX_DEFAULT_NAME)) {
        strings_extend(arena, &words, WORDS("--name", name));
    }
    if (planner->options.login) {
        strings_extend(arena, &words, WORDS("--login", planner->options.login));
    }
    list_each (option, args->options) {
        if (!words_contain(WORDS("--name", "--login", "--acp"), option->name)) {
            strings_extend(arena, &words, WORDS(option->name, value_to_show(arena, option)));
        }
    }
    return words;
}

void summary_of_conversation(const struct planner *planner, const struct args *args)
{
    struct arena *arena = planner->context->arena;
    const char *id = planner->work.conversation;
    /* The line will be pasted, so the sandbox gets to choose nothing of it but a UUID's digits. */
    if (!planner->agent || !id || *id == '-' || !span_all(span_of(id), is_id_byte)) {
        return;
    }
    struct strings words = options_again(planner, args);
    strings_add(arena, &words, planner->agent->name);
    list_each (arg, planner->agent->conversations.resume) {
        if (!*id && strstr(*arg, "{id}")) {
            return;
        }
        strings_add(arena, &words, text_replace(arena, *arg, "{id}", id));
    }
    list_each (word, words) {
        *word = text_shell_word(arena, *word);
    }
    say("to resume this conversation: ringfort run %s", strings_join(arena, &words, " "));
}

void summary_of_exec_error(const struct context *context, const char *word, int code)
{
    struct arena *arena = context->arena;
    if (code == ENOENT) {
        struct strings agents = catalog_names(arena, context->places.config);
        say("%s: command not found in the sandbox, or its interpreter is not", word);
        say_more("the agents are: %s; an ignored file needs workspace.include, and another host "
                 "file --read",
                 strings_join(arena, &agents, ", "));
    } else if (code != 0) {
        say("cannot run %s: %s", word, strerror(code));
    }
}
