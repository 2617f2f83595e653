/* ringfort run --dry-run. */
#pragma once

#include "cli/args.h"
#include "plan/planner.h"

MUST_CHECK int dry_run_print(const struct args *args, const struct plan *plan,
                             const struct planner *planner, struct error *err);
