/* What an answer to a request must pass, and how it is logged. Runs in the broker, and in the
 * person's commands once a run has ended. The sandbox chose the rule. */
#include "broker/queue/checks.h"

int request_check_approval(const struct request *request, const struct policy *policy,
                           const struct boundary *boundary, struct error *err)
{
    struct decision decision = draft_denial(policy, &request->rule);
    if (cause_is_denial(decision.cause)) {
        error_fill(err, -EPERM, false, "%s (%s), which no approval overrides",
                   cause_words(decision.cause), policy_rule_origin(policy, decision.rule));
        return error_remedy(err, "to allow it, take that denial out");
    }
    return boundary ? boundary_check(boundary, policy, err) : 0;
}

int request_check_standing(const struct request *request, struct error *err)
{
    if (request->status != REQUEST_UNFOLDED) {
        return 0;
    }
    error_fill(err, -EPERM, false, "%s would also allow a request that you have denied",
               request->id);
    return error_remedy(err, "`ringfort requests` lists the narrower ones that it stood for");
}

int request_check_denial(const struct request *request, struct error *err)
{
    if (request->status != REQUEST_ALLOWED &&
        !(request_is_open(request) && request_is_granted_above(request))) {
        return 0;
    }
    error_fill(err, -EPERM, false, "another rule has allowed %s by now", request->id);
    return error_remedy(
        err, "`ringfort log` names it; deny that approval, or change the policy and reload it");
}

struct log_entry request_log_entry(struct arena *arena, const struct request *request, bool running,
                                   const struct error *failure)
{
    const char *what = failure                             ? failure->what
                       : request->status == REQUEST_DENIED ? "denied"
                       : request->status == REQUEST_SAVED  ? "approved for this project"
                       : running                           ? "approved for this run"
                                                           : "approved for the next run";
    return (struct log_entry){
        .allowed = !failure && request_is_granted(request),
        .kind = "approval",
        .host = request->rule.host,
        .port = request->rule.ports.items[0],
        .rule = consent_origin(arena, request->id, request->status != REQUEST_SAVED),
        .reason = arena_printf(arena, "%s: %s", what, draft_text(arena, &request->rule)),
    };
}

int request_check_call(const struct request *request, bool save, struct error *err)
{
    if (request->status != REQUEST_PENDING) {
        error_fill(err, -EPERM, false, "%s was one call of a tool, and has been %s", request->id,
                   request_status_words[request->status]);
        return error_remedy(err, "if the agent calls again, there will be a new request");
    }
    if (save) {
        error_fill(err, -EPERM, false, "%s is one call of a tool, which cannot be saved",
                   request->id);
        return error_remedy(err, "approve it without --save; to be asked no more, move the tool "
                                 "from `ask` to `allow` in the policy");
    }
    return 0;
}
