/* See covers.h. Runs in the spawner. Under a write grant, the sandbox can cause the events. */
#include "driver/ns/covers.h"

#include "lib/base/path.h"
#include "lib/io/events.h"

#include <sys/inotify.h>

#define EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)
/* Closing an inotify descriptor takes milliseconds, which a short run is spared. */
#define FIRST_LOOK_MS 100
#define EARLY_LOOKS 4
#define GATHER_MS 20
#define UNWATCHED_EVERY_MS 250

static const struct sandbox *sandbox_of(const struct covers *covers,
                                        const struct sandbox_plan *side)
{
    return &covers->sandboxes[side - covers->plan->sandboxes.items];
}

static void look_within(struct covers *covers, int ms)
{
    struct timeval wait = {ms / 1000, (suseconds_t)(ms % 1000) * 1000};
    struct timeval now;
    struct timeval due;
    event_base_gettimeofday_cached(event_get_base(covers->due), &now);
    evutil_timeradd(&now, &wait, &now);
    if (!evtimer_pending(covers->due, &due) || evutil_timercmp(&now, &due, <)) {
        evtimer_add(covers->due, &wait);
    }
}

/* Again and again, since a folder on the way may be new. Returns whether all are watched. */
static bool watch_folders(const struct covers *covers, const struct layout *layout)
{
    AUTO_ARENA struct arena arena = {0};
    bool all = true;
    list_each (real, layout->covered) {
        const char *folder = path_parent(&arena, *real);
        for (const struct mount *cover;
             (cover = layout_cover(layout, layout_place(&arena, folder))) && !cover->ours &&
             !str_equal(folder, "/");
             folder = path_parent(&arena, folder)) {
            all &= inotify_add_watch(covers->watch_fd, folder, EVENTS) >= 0 || errno == ENOENT ||
                   errno == ENOTDIR;
        }
    }
    return all;
}

static void restore(const struct covers *covers)
{
    list_each (side, covers->plan->sandboxes) {
        if (side->layout.needs_restoring) {
            watch_folders(covers, &side->layout);
            sandbox_restore_mounts(sandbox_of(covers, side), &side->layout);
        }
    }
}

static void on_change(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct covers *covers = context;
    char bytes[16 * KIB];
    ssize_t len = read(fd, bytes, sizeof bytes);
    struct reader in = reader_of((struct span){bytes, (size_t)MAX(len, 0)});
    struct inotify_event event;
    bool urgent = false;
    for (struct span name;
         read_bytes(&in, sizeof event, &event) && read_span(&in, event.len, &name);) {
        urgent |= name.len == 0 || strings_contain_sorted(&covers->names, name.data);
    }
    if (urgent) {
        restore(covers);
    }
    list_each (side, covers->plan->sandboxes) {
        if (side->layout.unlisted.len > 0) {
            look_within(covers, GATHER_MS);
        }
    }
}

static void on_due(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct covers *covers = context;
    if (!covers->changed && (covers->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0) {
        covers->changed =
            event_watch(event_get_base(covers->due), covers->watch_fd, on_change, covers);
    }
    list_each (side, covers->plan->sandboxes) {
        if (!watch_folders(covers, &side->layout) ||
            (side->layout.unlisted.len > 0 && sandbox_of(covers, side)->init > 0 &&
             listings_update(sandbox_of(covers, side), &side->layout))) {
            look_within(covers, UNWATCHED_EVERY_MS);
        }
    }
    restore(covers);
    /* Init may have been building the root still. */
    if (++covers->looks < EARLY_LOOKS) {
        look_within(covers, UNWATCHED_EVERY_MS);
    }
}

void covers_watch(struct covers *covers, const struct driver_context *context,
                  const struct sandbox *sandboxes)
{
    bool urgent = false;
    list_each (side, context->plan->sandboxes) {
        urgent |= side->layout.needs_restoring;
        list_each (real, side->layout.covered) {
            strings_extend(context->arena, &covers->names,
                           strings_split(context->arena, *real, "/").items);
        }
    }
    if (covers->names.len > 0) {
        strings_sort(&covers->names);
        covers->plan = context->plan;
        covers->sandboxes = sandboxes;
        covers->due = evtimer_new(context->events, on_due, covers);
        look_within(covers, urgent ? 0 : FIRST_LOOK_MS);
    }
}

void covers_look_again(struct covers *covers)
{
    if (covers->due) {
        look_within(covers, 0);
    }
}

void covers_clear(struct covers *covers)
{
    if (covers->changed) {
        event_free(covers->changed);
        close(covers->watch_fd);
    }
    event_clear(&covers->due);
}
