/* What the project's protected links lead to. */
#pragma once

#include "workspace/manifest.h"
#include "workspace/protected.h"

/* Adds each place in the project that a protected link of the host's tree leads to or through.
 * Of the ignored folders, only the protected ones are searched for links. */
void protected_add_targets(const struct manifest *manifest, struct protected_paths *list);
