/* --image: the read-only system comes from an image, in place of the host's.
 *
 *   STATE/images/KEY/            locked shared by each run that uses it; its time is its last use
 *                    image.json  where it came from, and its variables; written last
 *                    root/       the tree
 *                    lock draft/ while it is unpacked
 *                    old-N/      a tree whose record was damaged; a run may still have it */
#pragma once

#include "plan/host/host.h"
#include "plan/keys/helper.h"
#include "plan/layers/boundary.h"
#include "proto/unpack.h"
#include "workspace/store/workspace.h"

/* An image that is asked for, and what it must not show. */
struct image_request {
    const struct context *context;
    const char *ref;
    const struct policy *policy;
    const struct boundary *boundary;
    const struct workspace *workspace;
    const struct strings *key_files;
};

struct image {
    struct image_request request;
    const char *folder; /* real */
    int fd;
    int root_fd;
    const char *shell;
    struct variables env;
};

/* cache.c: finds it, and unpacks it on first use. `*out_image` is to be closed even on failure. */
MUST_CHECK int image_prepare(const struct image_request *request, struct image **out_image,
                             struct error *err);
void image_close(struct image *image);
/* Removes those that are unfinished, superseded or long unused, and returns how many. */
size_t image_collect(const struct context *context, int64_t stale_ns);

/* source.c */
struct image_source {
    const char *name; /* a real path, or the engine's name for it */
    const char *key;  /* changes with the content */
    struct helper_program engine;
    const char *id; /* NULL for a path */
};

MUST_CHECK int image_find(const struct image_request *request, struct image_source *out_source,
                          struct error *err);
/* Runs ringfort-unpack on it. */
MUST_CHECK int image_unpack(const struct context *context, const struct image_source *source,
                            int draft_fd, struct strings *out_env, struct error *err);
/* Refuses a host path that holds, or lies in, something that the run must not see. */
MUST_CHECK int image_check_private(const struct image_request *request, const char *real,
                                   struct error *err);

/* system.c: gives the tree the sandbox's own files in /etc. */
MUST_CHECK int image_write_etc(struct image *image);
/* After all else has been laid out: binds the tree around what is there. */
MUST_CHECK int image_add_mounts(const struct image *image, struct layout *layout,
                                struct error *err);

/* programs.c: what programs_add does on the host's system. */
MUST_CHECK int image_add_programs(const struct image *image, const struct program_search *search,
                                  struct sandbox_plan *sandbox, struct variables *env,
                                  struct error *err);
/* Lets our programs in the folder `inside`, which were built for the host, run in the image.
 * `folder` is the plan's. */
void image_add_own_programs(const char *inside, const char *folder, struct sandbox_plan *sandbox);
/* The mode of what `path` leads to in the tree, or zero. */
mode_t image_mode_of(const struct image *image, const char *path);
