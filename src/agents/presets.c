/* Looks presets up. Runs in the supervisor. */
#include "agents/presets.h"

int presets_expand(struct policy *layer, const struct registry_search *search, struct error *err)
{
    (void)search;
    return layer->presets.len > 0 ? error_set(err, -ENOTSUP, "presets are not supported") : 0;
}
