/* ringfort team status and show. Neither uses the network. */
#include "cli/team.h"

#include "cli/log.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "launch/control.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "team/client/enrolment.h"
#include "team/client/spool.h"

/* NULL if it has ended meanwhile. */
static json_t *ask_run(const char *folder)
{
    AUTO_CLOSE int fd = open_exact(folder, O_PATH | O_DIRECTORY);
    AUTO_BUF struct buf text = {0};
    struct error err = {0};
    int r = control_change(fd, BROKER_TEAM, "", &text, &err);
    json_t *answer = json_loadb(buf_string(&text), text.len, 0, NULL);
    return answer || r == -ESRCH ? answer : json_pack("{so}", "failure", json_text(err.what));
}

json_t *team_ask_runs(const struct context *context)
{
    struct arena *arena = context->arena;
    struct store_listings listings = store_list_all(arena, context->places.state);
    json_t *runs = json_array();
    list_each (listing, listings) {
        const struct store *store = &listing->store;
        list_each (entry, listing->entries) {
            const char *folder = arena_printf(arena, "%s/sandboxes/%s", store->path, entry->name);
            json_t *run = entry->running ? ask_run(folder) : NULL;
            if (run) {
                json_object_set_new(run, "sandbox", json_text(entry->name));
                json_object_set_new(run, "project", json_text(store->project_path));
                json_array_append_new(runs, run);
            }
        }
    }
    return runs;
}

const char *team_describe_run(struct arena *arena, const json_t *run)
{
    const char *failure = json_get_text(run, "failure", NULL);
    intmax_t revision = json_get_number(run, "team_revision");
    return arena_printf(
        arena, "the run in %s of %s: %s", json_get_text(run, "sandbox", ""),
        path_name(json_get_text(run, "project", "")),
        failure         ? failure
        : revision == 0 ? "it is on its own rules"
        : str_equal(json_get_text(run, "state", ""), "current")
            ? arena_printf(arena, "it is on revision %jd", revision)
            : arena_printf(arena, "it is on revision %jd, as far as a running sandbox can be",
                           revision));
}

static json_t *time_or_null(struct arena *arena, int64_t time_ms)
{
    return json_text(time_ms > 0 ? log_time(arena, time_ms) : NULL);
}

json_t *team_status_to_json(const struct context *context, const struct enrolment *enrolment)
{
    struct arena *arena = context->arena;
    AUTO_CLOSE int fd = open_beneath(context->places.state_fd, TEAM_FOLDER, O_PATH | O_DIRECTORY);
    struct team_status status = team_status_read(arena, fd);
    return json_pack("{sb ss ss ss ss ss ss sI ss? so so ss? sI so}", "enrolled", true, "url",
                     enrolment->url, "team", enrolment->team, "machine", enrolment->machine, "name",
                     enrolment->name, "role", enrolment->role, "signing_key",
                     enrolment->signing_key, "revision", (json_int_t)enrolment->revision.number,
                     "published", enrolment->revision.published, "synced",
                     time_or_null(arena, status.synced_ms), "attempted",
                     time_or_null(arena, status.attempted_ms), "failure", status.failure, "unsent",
                     (json_int_t)spool_total_unsent(fd), "sandboxes", team_ask_runs(context));
}

static void print_status(struct arena *arena, const struct page *page, const json_t *status)
{
    const char *published = json_get_text(status, "published", NULL);
    const char *synced = json_get_text(status, "synced", NULL);
    const char *failure = json_get_text(status, "failure", NULL);
    intmax_t unsent = json_get_number(status, "unsent");
    const json_t *runs = json_object_get(status, "sandboxes");
    page_printf(page, COLOUR_PLAIN, "server       %s", json_get_text(status, "url", ""));
    page_printf(page, COLOUR_PLAIN, "machine      %s, with the role %s",
                json_get_text(status, "name", ""), json_get_text(status, "role", ""));
    page_printf(page, COLOUR_PLAIN, "signing key  %s", json_get_text(status, "signing_key", ""));
    page_printf(page, COLOUR_PLAIN, "policy       %s",
                published ? arena_printf(arena, "revision %jd, of %s",
                                         (intmax_t)json_get_number(status, "revision"),
                                         log_local_time(arena, published, true))
                          : "none has been published");
    page_printf(page, COLOUR_PLAIN, "last sync    %s",
                synced ? log_local_time(arena, synced, true) : "never");
    if (failure) {
        page_printf(page, COLOUR_RED, "since then   %s", failure);
    }
    page_printf(page, unsent ? COLOUR_YELLOW : COLOUR_PLAIN, "unsent       %jd record%s", unsent,
                plural((size_t)unsent));
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *notes = json_object_get(json_array_get(runs, i), "notes");
        page_printf(page, COLOUR_PLAIN, "%s", team_describe_run(arena, json_array_get(runs, i)));
        for (size_t at = 0; at < json_array_size(notes); at++) {
            page_printf(page, COLOUR_YELLOW, "  %s", json_string_value(json_array_get(notes, at)));
        }
    }
}

static int run_status(const struct context *context, const struct args *args, struct error *err)
{
    struct enrolment enrolment;
    if (enrolment_load(context->arena, context->places.state_fd, &enrolment, err) < 0) {
        return error_code(err);
    }
    AUTO_JSON json_t *status = enrolment.url ? team_status_to_json(context, &enrolment)
                                             : json_pack("{sb}", "enrolled", false);
    if (reply_is_json(args)) {
        return reply(args, enrolment.url ? EXIT_YES : EXIT_NO, json_incref(status), err);
    }
    struct page page = page_open(false);
    if (enrolment.url) {
        print_status(context->arena, &page, status);
    } else {
        enrolment_absent(err);
        say_error(err);
    }
    return page_close(&page, err) < 0 ? error_code(err) : enrolment.url ? EXIT_YES : EXIT_NO;
}

const struct command command_team_status = {
    "team status",
    "[--json]",
    "Show this machine's team, its revision, the last sync and the unsent records",
    "ringfort team status",
    json_option_alone,
    .run = run_status,
};

static int run_show(const struct context *context, const struct args *args, struct error *err)
{
    struct enrolment enrolment;
    if (enrolment_load(context->arena, context->places.state_fd, &enrolment, err) < 0 ||
        (!enrolment.url && enrolment_absent(err) < 0)) {
        return error_code(err);
    }
    const struct team_revision *revision = &enrolment.revision;
    if (revision->number == 0) {
        error_fill(err, -ENOENT, false, "the team has no policy yet");
        return reply_failure(args, EXIT_NO, err);
    }
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES,
                     json_pack("{sI so so}", "revision", (json_int_t)revision->number, "policy",
                               json_text(revision->document), "boundary",
                               json_text(revision->boundary)),
                     err);
    }
    bool of_boundary = args_has(args, "--boundary") && revision->boundary;
    const char *text = of_boundary ? revision->boundary : revision->document;
    say("revision %jd: %s", (intmax_t)revision->number,
        of_boundary          ? "the boundary"
        : revision->boundary ? "the policy; --boundary prints the room around it"
                             : "the policy, which is the boundary too");
    struct page page = page_open(true);
    page_yaml(&page, text);
    return page_close(&page, err);
}

const struct command command_team_show = {
    "team show",
    "[--boundary] [--json]",
    "Print the team's policy, as this machine has accepted it",
    "ringfort team show > team.yaml",
    (const struct option_spec[]){
        {"--boundary", NULL, "print its boundary"},
        JSON_OPTION,
        {0},
    },
    .run = run_show,
};
