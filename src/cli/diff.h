/* Shows a review. */
#pragma once

#include "workspace/review.h"

/* All of it, or one change. With `stat`, only how much each file changed. */
MUST_CHECK int diff_show(const struct review *review, const struct change *only, bool stat,
                         struct error *err);
