/* See overview.h. Runs in ringfort, and reads only ringfort's own records. */
#include "cli/overview.h"

#include "cli/report.h"
#include "lib/base/clock.h"

struct overview overview_gather(struct arena *arena, const struct places *places)
{
    struct overview overview = {0};
    struct store_listings listings = store_list_all(arena, places->state);
    list_each (listing, listings) {
        const struct store *store = &listing->store;
        list_each (entry, listing->entries) {
            struct overview_row row = {
                store, entry, arena_printf(arena, "%s/sandboxes/%s", store->path, entry->name),
                .counts = {store->project_path, .entry = entry}};
            registry_add_sandbox(arena, store, entry, false, &row.registry);
            list_each (filed, row.registry.requests) {
                bool is_pending = filed->request->status == REQUEST_PENDING;
                row.pending += is_pending;
                row.waiting += is_pending && filed->request->held > 0;
            }
            list_add(arena, overview.rows, row);
        }
    }
    return overview;
}

void overview_count(const struct context *context, struct overview_row *rows, size_t count)
{
    struct work_counts *all = arena_alloc(context->arena, count * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        all[i] = rows[i].counts;
    }
    work_counts_fill(context, all, count);
    for (size_t i = 0; i < count; i++) {
        rows[i].counts = all[i];
    }
}

const char *overview_state(struct arena *arena, const struct sandbox_entry *entry)
{
    if (entry->running) {
        return entry->detached ? "detached" : "attached";
    }
    return entry->killed                          ? "killed"
           : !entry->busy && entry->exit_code > 0 ? arena_printf(arena, "exit %d", entry->exit_code)
                                                  : report_state(entry);
}

/* No seconds, so that a live list can rest. */
const char *overview_since(struct arena *arena, const struct sandbox_entry *entry)
{
    int64_t minutes = (clock_ns(CLOCK_REALTIME) - entry->used_ns) / NS_PER_SECOND / 60;
    int64_t hours = minutes / 60;
    return !entry->used_ns ? "-"
           : minutes < 1   ? "now"
           : hours < 1     ? arena_printf(arena, "%jdm", (intmax_t)minutes)
           : hours < 24    ? arena_printf(arena, "%jdh", (intmax_t)hours)
                           : arena_printf(arena, "%jdd", (intmax_t)(hours / 24));
}

const char *overview_requests(struct arena *arena, const struct overview_row *row)
{
    return row->waiting > 0   ? arena_printf(arena, "%zu waiting", row->waiting)
           : row->pending > 0 ? arena_printf(arena, "%zu open", row->pending)
                              : "-";
}
