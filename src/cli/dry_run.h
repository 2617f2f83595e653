/* ringfort run --dry-run. */
#pragma once

#include "supervisor/run.h"

/* For a dry run that run_execute has taken through. */
MUST_CHECK int dry_run_print(struct run *run, struct error *err);
