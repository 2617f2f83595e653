/* Which snapshots are checkpoints, and how they are thinned. */
#pragma once

#include "proto/workspace_checkpoints.h"
#include "workspace/checkpoint/snapshot.h"

#define HISTORY_FILE "index.json"

struct history {
    struct snapshot_store *store;
    struct checkpoint_list list;
    int64_t last_id;
    int64_t run_ms; /* when the latest run began that made one */
    int64_t pinned; /* the one that it began from, which is never thinned */
    int64_t bytes;  /* at most so many are stored */
    int64_t unswept_bytes;
    int64_t spared; /* not stored: one that this process is about to rewind to */
};

/* An empty one if there is none yet. */
MUST_CHECK int history_load(struct snapshot_store *store, struct history *out_history,
                            struct error *err);
/* NULL if there is none. */
struct checkpoint *history_find(const struct history *history, int64_t id);
MUST_CHECK int history_load_snapshot(const struct history *history,
                                     const struct checkpoint *checkpoint,
                                     struct snapshot *out_snapshot, struct error *err);
/* It becomes the position. Its id and time are filled in. */
void history_add(struct history *history, struct checkpoint checkpoint);
MUST_CHECK int history_save(const struct history *history);
/* Drops checkpoints by age, number and size, and the data that neither the rest nor `latest` need.
 */
void history_thin(struct history *history, const struct snapshot *latest);
