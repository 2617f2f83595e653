/* Tries a boundary with ringfort's own probes. */
#include "verify/walls.h"

void walls_try_own(const struct context *context, const struct rules *rules, struct report *report)
{
    (void)context;
    (void)rules;
    report->failure = "this version of ringfort has no probes";
}

void walls_try_wrapper(const struct context *context, const char *prefix, struct report *report)
{
    (void)prefix;
    walls_try_own(context, NULL, report);
}
