/* ringfort verify: its options, and its report. */
#include "cli/output.h"
#include "cli/verify_agent.h"

#include "cli/reply.h"
#include "lib/base/fs.h"
#include "tools/verify/walls.h"

#include <inttypes.h>
#include <sys/utsname.h>

static int check_options(const struct args *args, struct error *err)
{
    static const char *const rivals[][2] = {
        {"--agent", "--host"},          {"--agent", "--wrap"},   {"--host", "--wrap"},
        {"--wrap", "--policy"},         {"--wrap", "--refresh"}, {"--wrap", "--live"},
        {"--print-settings", "--json"},
    };
    static const char *const needs[][2] = {
        {"--settings", "--host"},
        {"--print-settings", "--host"},
        {"--live", "--host"},
        {"--yes", "--live"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rivals); i++) {
        if (args_has(args, rivals[i][0]) && args_has(args, rivals[i][1])) {
            error_fill(err, -EINVAL, false, "%s and %s do not go together", rivals[i][0],
                       rivals[i][1]);
            return error_remedy(err, "leave one out");
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(needs); i++) {
        if (args_has(args, needs[i][0]) && !args_has(args, needs[i][1])) {
            return error_set(err, -EINVAL, "%s needs %s", needs[i][0], needs[i][1]);
        }
    }
    return 0;
}

static int print_report(const struct report *report, struct error *err)
{
    static const enum colour colours[] = {
        [OUTCOME_INCONCLUSIVE] = COLOUR_YELLOW, [OUTCOME_WORKS] = COLOUR_GREEN,
        [OUTCOME_HELD] = COLOUR_PLAIN,          [OUTCOME_GRANTED] = COLOUR_CYAN,
        [OUTCOME_ABSENT] = COLOUR_CYAN,         [OUTCOME_VIOLATION] = COLOUR_RED,
    };
    int width = 0;
    list_each (check, report->checks) {
        width = MAX(width, (int)strlen(check->name));
    }
    struct page page = page_open(false);
    if (report->subject && report->checks.len > 0) {
        page_printf(&page, COLOUR_BOLD, "%s", report->subject);
    }
    list_each (check, report->checks) {
        page_printf(&page, colours[check->outcome], "  %-12s  %-*s  %s%s%s",
                    outcome_words[check->outcome], width, check->name, check->title,
                    check->detail ? ": " : "", check->detail ? check->detail : "");
    }
    list_each (note, report->notes) {
        page_printf(&page, COLOUR_PLAIN, "note: %s", *note);
    }
    enum finding verdict = report_verdict(report);
    if (report->failure && verdict == FINDING_VIOLATION) {
        page_printf(&page, COLOUR_PLAIN, "note: %s", report->failure);
    }
    page_printf(&page, COLOUR_BOLD, "%s: %s%s", finding_words[verdict], report_reason(report),
                report->cached ? " (from the cache; --refresh tries again)" : "");
    if (report->remedy) {
        page_printf(&page, COLOUR_PLAIN, "  %s", report->remedy);
    }
    return page_close(&page, err);
}

static int write_json(int fd, const struct report *report)
{
    AUTO_JSON json_t *json = report_to_json(report);
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, json, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    buf_add_u8(&text, '\n');
    return write_all(fd, buf_span(&text));
}

/* It only tells reports apart: a wrapper's version and files are unknown, so none is cached. */
static const char *wrapper_fingerprint(struct arena *arena, const char *prefix)
{
    struct utsname kernel = {0};
    uname(&kernel);
    const char *text = arena_printf(arena, RINGFORT_VERSION "\n%s\n%s", kernel.release, prefix);
    return arena_printf(arena, "%016" PRIx64, span_hash(span_of(text)));
}

static int run_verify(const struct context *context, const struct args *args, struct error *err)
{
    if (check_options(args, err) < 0) {
        return error_code(err);
    }
    if (args_has(args, "--print-settings")) {
        return verify_print_settings(context, args, err);
    }
    /* Emptied first, so that an earlier pass cannot be taken for this trial's. */
    bool only_json = reply_is_json(args);
    const char *path = only_json ? "the output" : args_value(args, "--json");
    AUTO_CLOSE int json_fd = !path ? -EBADF
                             : only_json
                                 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (path && json_fd < 0) {
        return error_errno(err, "cannot write %s", path);
    }
    struct report report = {context->arena, .controls_only = args_has(args, "--check")};
    const char *prefix = args_value(args, "--wrap");
    if (prefix) {
        report.fingerprint = wrapper_fingerprint(context->arena, prefix);
        walls_try_wrapper(context, prefix, &report);
    } else if (verify_choose_trial(context, args, &report, err) < 0) {
        report_fail(&report, err);
    }
    int r = path ? write_json(json_fd, &report) : 0;
    r = r < 0 ? error_cause(err, r, "cannot write %s", path) : 0;
    if (!only_json && print_report(&report, err) < 0) {
        r = error_code(err);
    }
    if (r < 0) {
        say_error(err);
    }
    enum finding verdict = report_verdict(&report);
    return verdict == FINDING_VIOLATION               ? EXIT_NO
           : verdict == FINDING_INCONCLUSIVE || r < 0 ? EXIT_UNSURE
                                                      : EXIT_YES;
}

const struct command command_verify = {
    "verify",
    "[OPTION...]",
    "Show, by trying on decoys, that a boundary holds",
    "ringfort verify --wrap 'srt -s settings.json --'",
    (const struct option_spec[]){
        {"--agent", "AGENT", "try it through this agent's own tools, inside ringfort"},
        {"--host", "AGENT", "try this agent's own deny rules, with no sandbox"},
        {"--settings", "FILE", "with --host: these settings, in place of rules from the policy"},
        {"--print-settings", NULL, "with --host: print the rules from the policy, and try nothing"},
        {"--wrap", "PREFIX", "try another sandbox: the start of its command line"},
        {"--policy", "FILE", "use this policy in place of the project's ringfort.yaml"},
        {"--check", NULL, "only show that ordinary work succeeds"},
        {"--refresh", NULL, "try again, whatever the cache holds"},
        {"--live", NULL, "with --host: use the real model, which is billed"},
        {"--yes", NULL, "with --live: do not ask"},
        {"--json", "PATH", "also write the report as JSON; with - or no PATH, print only that"},
        {0},
    },
    .run = run_verify,
};
