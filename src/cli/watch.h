/* `ps --watch`: what its three files share. */
#pragma once

#include "cli/overview.h"
#include "cli/screen.h"
#include "lib/base/map.h"

#define WATCH_COLUMN_COUNT 7
/* A key that comes sooner was not meant for a new request. X repeats a held key after 660 ms. */
#define WATCH_READING_MS 800

/* What takes another process to find out about a sandbox. */
struct watch_facts {
    uint64_t stamp; /* of the sandbox's files, just before the rest was found; zero for never */
    struct work_counts counts;
};

/* What is remembered of a sandbox for as long as the list is open. */
struct watch_memory {
    struct watch_facts facts;
    int64_t attended_ns; /* the start of the latest run that was told that someone is there */
};

struct watch_list {
    const struct context *context;
    struct arena arena;       /* of the overview */
    struct overview overview; /* what needs the person first */
    struct map memories;      /* by folder */
    int changes_fd;
    int counter_fd; /* negative unless a fork of ours is counting */
    pid_t counter;
    bool may_be_stale;   /* some facts may be out of date */
    int64_t read_ms;     /* when the overview was gathered */
    int64_t read_due_ms; /* and when it will be again */
    int64_t count_due_ms;
    bool has_changed; /* since then, so `changes_fd` has no more news */
};

struct watch {
    struct watch_list list;
    struct screen screen;
    bool coloured;

    /* Only a key changes these, or a first sandbox or request where there was none. */
    char chosen[PATH_MAX]; /* a sandbox's folder */
    char request_id[REQUEST_ID_LEN + 1];
    size_t place; /* of the chosen row, or where it last was */

    /* What was last drawn. */
    char shown_id[REQUEST_ID_LEN + 1]; /* "" if no request was */
    bool shown_running;
    bool shown_whole;      /* all that it would allow */
    bool shown_keys;       /* the keys that answer it; none does until then */
    int64_t answerable_ms; /* when they are due */
    size_t first;          /* the row at the top */
    size_t page_rows;
    size_t widths[WATCH_COLUMN_COUNT]; /* the widest cells so far, so that the columns stay put */

    char message[sizeof(struct error)];
    bool message_is_bad;
};

/* watch.c. Returns when the person leaves. */
MUST_CHECK int watch_run(const struct context *context, struct error *err);

/* watch_list.c */
void watch_list_open(struct watch_list *list, const struct context *context);
void watch_list_close(struct watch_list *list);
/* Gathers the overview now. Every pointer into the last one is then stale. */
void watch_list_read(struct watch_list *list);
/* Does what is due, and takes what `changes_fd` and `counter_fd` have. Returns the milliseconds
 * until more is due. */
int watch_list_update(struct watch_list *list);
NOT_NULL struct watch_memory *watch_list_memory(struct watch_list *list, const char *folder);

/* watch_view.c */
/* NULL if that sandbox has gone, or there is none. */
struct overview_row *watch_chosen_row(const struct watch *watch);
/* NULL unless the chosen request can still be answered. */
struct filed_request *watch_chosen_request(const struct watch *watch);
void watch_draw(struct watch *watch);
