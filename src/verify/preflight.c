/* Verifies before a start. Runs in the supervisor, before there is a sandbox. */
#include "verify/preflight.h"

#include "base/path.h"
#include "policy/emit.h"
#include "verify/agent/inside.h"
#include "verify/cache.h"
#include "verify/walls.h"

struct making {
    const struct own_trial *trial;
    struct subject subject;
};

static void make_trial(void *owner, struct report *report)
{
    const struct making *making = owner;
    const struct own_trial *trial = making->trial;
    if (trial->announcement) {
        notify(trial->context->notifier, "%s", trial->announcement);
    }
    if (trial->agent) {
        inside_try(trial->context, trial->rules, &making->subject, report);
    } else {
        walls_try_own(trial->context, trial->rules, report);
    }
}

/* Where a rule's path leads counts too. Of `commands`, which no trial has, only that it is there.
 */
static const char *describe(const struct own_trial *trial)
{
    struct arena *arena = trial->context->arena;
    struct policy policy = trial->rules->policy;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s in %s%s\n", trial->agent ? trial->agent : "probes", trial->rules->project,
               policy.commands ? ", split" : "");
    policy.preflight = SWITCH_UNSET;
    policy.commands = NULL;
    AUTO_JSON json_t *json = policy_to_json(&policy);
    json_add_to(&text, json, JSON_COMPACT);
    list_each (rule, policy.files) {
        buf_printf(&text, "\n%s", path_real(arena, rule->path));
    }
    return arena_strdup(arena, buf_string(&text));
}

void preflight_try(const struct own_trial *trial, struct report *report)
{
    struct making making = {.trial = trial};
    struct error err = {0};
    if (trial->agent && subject_find(trial->context, trial->agent, &trial->rules->distrusted,
                                     &making.subject, &err) < 0) {
        report_fail(report, &err);
        return;
    }
    cache_answer(trial->context,
                 &(struct cached_trial){describe(trial), making.subject.path,
                                        making.subject.version, trial->refresh, make_trial,
                                        &making},
                 report);
}

static int refuse(const struct report *report, const char *command, struct error *err)
{
    const struct check *first = NULL;
    list_each (check, report->checks) {
        first = first || check->outcome != OUTCOME_VIOLATION ? first : check;
    }
    error_fill(err, -EPERM, false,
               "preflight: the boundary does not hold for %s (ringfort " RINGFORT_VERSION
               "): %s. A run could do the same to your real files, so nothing was started%s%s",
               report->subject, report_reason(report), first && first->detail ? "; " : "",
               first && first->detail ? first->detail : "");
    return error_remedy(err,
                        "narrow the policy or the flags, or install another version; `%s` shows "
                        "each check, and --refresh tries again; to run all the same, set "
                        "`preflight: \"off\"`",
                        command);
}

int preflight_check(const struct run *run, struct error *err)
{
    const struct context *context = run->context;
    struct repository repository = {0};
    best_effort(repository_locate(context->arena, &run->workspace.project, "", &repository));
    struct rules rules = {run->workspace.project.path, repository.common_dir,
                          run->has_agent ? run->before_agent : run->policy,
                          run->workspace.distrusted};
    rules.policy.git = run->policy.git;
    rules.policy.commands = run->policy.commands;
    /* In an image the agent is not the host's. */
    bool driven = run->has_agent && !run->image_ref && str_equal(run->agent.name, DRILL_AGENT);
    const char *command = driven ? "ringfort verify --agent " DRILL_AGENT : "ringfort verify";
    struct report report = {.arena = context->arena};
    preflight_try(&(struct own_trial){context, &rules, driven ? DRILL_AGENT : NULL,
                                      .announcement = "preflight: trying the boundary, once for "
                                                      "these versions and this policy"},
                  &report);
    if (report_verdict(&report) == FINDING_VIOLATION) {
        return refuse(&report, command, err);
    }
    if (report_verdict(&report) != FINDING_INTACT) {
        notify(context->alarm,
               "preflight: the boundary is unverified (%s); starting all the same, "
               "and `%s` tells more",
               report_reason(&report), command);
    }
    return 0;
}
