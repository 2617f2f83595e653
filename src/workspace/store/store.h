/* Where a project's sandboxes are kept, and who is using them.
 *
 *   STATE/projects/NAME-HASH/project.json     the project's path and folder
 *                            applying/        an apply under way
 *                            applied/         past ones; see apply/history.h
 *                            sandboxes/NAME/  one sandbox; see workspace.h
 *                            trash/           what can be restored; see trash.h
 *                            also/ joint/     for other repositories; see also.h */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/policy.h"
#include "lib/state/lock.h"
#include "workspace/store/project.h"

#define SANDBOX_NAME_MAX 64
#define SANDBOX_DEFAULT_NAME "default"
#define ALSO_FOLDER "also" /* in a store, and in a sandbox's folder */
#define STORE_APPLYING_FOLDER "applying"
#define STORE_FORKING_FOLDER "forking"   /* in a sandbox's: a fork of it, until that is whole */
#define STORE_REWINDING_FILE "rewinding" /* in a sandbox's: the journal of a rewind */
#define STORE_MOVING_FOLDER "moving"     /* in a sandbox's: its copy, to or from the trash */

/* Zero if it is not known. A device's number may change at each boot, so it has no part in it. */
struct folder_id {
    int64_t inode;
    int64_t born_ns; /* zero where the file system does not say */
};

/* A helper's part in a change to several repositories, which ringfort leads: see client/joint.c. */
struct joint_part {
    const char *id;          /* NULL for a change of its own */
    bool (*await_all)(void); /* says that we are ready, and returns whether to go on */
    bool may_recover;        /* ringfort holds the joint lock, so nothing is decided meanwhile */
};

struct store {
    const char *path;
    const char *project_path;
    int fd;
    const char *state;
    struct folder_id project_id;
    struct folder_id earlier_id; /* of a folder that the project's has replaced */
    bool has_several;            /* sandboxes, when it was opened */
    const struct store *owner;   /* of another repository's store: the project's */
    struct joint_part joint;
};

struct sandbox_entry {
    const char *name;
    int64_t used_ns;
    bool busy;
    /* Of the latest run. */
    const char *command;
    const char *mode;
    const char *agent; /* NULL for a plain command */
    int64_t started_ns;
    bool takes_checkpoints;
    bool has_run;
    bool held;     /* it has or had a holder: see lib/state/holder.h */
    bool detached; /* it is running, and its holder has no terminal */
    int exit_code; /* -1 while it runs, and if it was killed */

    bool running;
    bool is_rewinding; /* a rewind or a fork of it is under way, or never got to its end */
    bool killed;       /* it, or a move of its copy, never got to its end */
    pid_t pid;         /* of the ringfort that runs it, or of whoever holds the lock */
};

struct sandbox_entries {
    struct sandbox_entry *items;
    size_t len;
    size_t cap;
};

struct store_listing {
    struct store store;
    struct sandbox_entries entries;
};

struct store_listings {
    struct store_listing *items;
    size_t len;
    size_t cap;
};

struct folder_id folder_identify(int dir_fd);
/* Where its store is, or would be. */
NOT_NULL const char *store_path(struct arena *arena, const char *state, const char *project_path);
/* Without `create`, a project that has no sandbox yet is -ENOENT. */
MUST_CHECK int store_open(struct arena *arena, const char *state, const char *project_path,
                          bool create, struct store *out_store, struct error *err);
void store_clear(struct store *store);
/* Notes which folder the project is, if there is room for that. */
void store_bind(struct store *store, struct folder_id id);
/* Files the store under another project path. -ENOTEMPTY if that has one. */
MUST_CHECK int store_move(struct arena *arena, struct store *store, const char *project_path,
                          struct error *err);
/* `name` if no sandbox has it, else one like it. */
NOT_NULL const char *store_free_name(struct arena *arena, const struct store *store,
                                     const char *name);
/* Makes `folder` a sandbox of the store, under such a name. */
MUST_CHECK int store_receive(struct arena *arena, const struct store *store, int from_fd,
                             const char *folder, const char *name, const char **out_name);
/* The paths of all projects that have a store. */
struct strings store_list_projects(struct arena *arena, const char *state);
/* The most recently used first. Not for a process that holds a sandbox's lock: closing any
 * descriptor of a locked file lets the lock go. */
struct sandbox_entries store_list(struct arena *arena, const struct store *store);
/* The same for every project whose store opens. Each store is closed again. */
struct store_listings store_list_all(struct arena *arena, const char *state);
/* From the folder of the store's owner if it has one, and else from its own. */
NOT_NULL const char *store_sandbox_folder(struct arena *arena, const struct store *store,
                                          const char *name);
/* Whether an apply or an undo has been committed to, and has not ended. */
bool store_is_applying(const struct store *store);

MUST_CHECK int store_check_name(const char *name, struct error *err);

/* For the next command to type: " NAME", or "" if the default sandbox is the only one. */
NOT_NULL const char *store_operand(struct arena *arena, const struct store *store,
                                   const char *name);
/* A sandbox's lock file also holds the record of its latest run. */
MUST_CHECK int store_write_run(int lock_fd, json_t *run);
/* NULL if there is none. */
json_t *store_read_run(int lock_fd);
/* Whether that record, which may be NULL, is of a run that goes on or was killed. */
bool store_run_is_unfinished(const json_t *run);
