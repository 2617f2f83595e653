/* Chooses the trial for `ringfort verify`. */
#include "cli/verify_agent.h"

#include "policy/emit.h"
#include "verify/walls.h"

int verify_choose_trial(const struct context *context, const struct args *args,
                        struct report *report, struct error *err)
{
    for (const char *const *name = WORDS("--agent", "--host", "--refresh"); *name; name++) {
        if (args_has(args, *name)) {
            return error_set(err, -ENOTSUP, "%s is not supported by this version", *name);
        }
    }
    struct rules rules;
    if (rules_load(context, args_value(args, "--policy"), &rules, err) < 0) {
        return error_code(err);
    }
    report->fingerprint = policy_revision(&rules.policy, context->arena);
    walls_try_own(context, &rules, report);
    return 0;
}
