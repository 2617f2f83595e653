/* The log of decisions: one JSON object a line, under logs/ in a sandbox's folder. */
#pragma once

#include "lib/base/json.h"

#define LOG_FOLDER "logs"
#define LOG_CURRENT LOG_FOLDER "/current.jsonl"
#define LOG_FILE_BYTES_MAX (32 * MIB) /* a fuller file is set aside, and a new one begun */
#define LOG_FILES_KEPT 20
#define LOG_TALLIES_MAX 8

/* What does not apply is NULL, or zero. */
struct log_entry {
    bool allowed;
    const char *kind;
    const char *host;
    uint16_t port;
    const char *method;
    const char *path;
    const char *rule;
    const char *reason;
    const char *program;
    const char *protocol;  /* of a message that was read: "GRAPHQL", "MCP" or "PUSH" */
    const char *operation; /* its operations' names, parted by spaces */
};

struct tally {
    struct log_entry entry;
    size_t count;
};

struct log_writer;

/* Sees every record of a log and its branches, and every flush. */
struct log_tap {
    void (*add)(void *owner, const struct log_writer *from, const struct log_entry *entry);
    void (*flush)(void *owner);
    void *owner;
};

struct log_writer {
    struct arena *arena;
    int sandbox_fd;
    const char *sandbox;
    const char *revision;
    int fd;
    size_t written;
    struct buf pending;
    int64_t stamped_ms; /* records come in thousands a second */
    char stamp[32];
    int failure; /* the first failure to write, as a negative errno */

    /* For the summary: the first few refusals and faults that differ. */
    struct tally tallies[LOG_TALLIES_MAX];
    size_t tally_count;
    size_t refusal_count;
    const char *fault; /* the gateway's latest */

    struct log_writer *trunk; /* of a branch, which writes and counts there */
    const char *side;
    struct log_tap tap; /* a trunk's; may be empty */
};

/* Sets the previous run's log aside. No file is made until there is something to write. */
void log_begin(struct log_writer *log, struct arena *arena, int sandbox_fd, const char *sandbox);
/* For adding to the log of a run that has ended. */
void log_resume(struct log_writer *log, struct arena *arena, int sandbox_fd, const char *sandbox);
/* For a second sandbox of the run: its records have their own revision, and name their side. */
void log_branch(struct log_writer *branch, struct log_writer *trunk, const char *side);
/* `notable` puts an allowed entry in the summary too. */
void log_add(struct log_writer *log, const struct log_entry *entry, bool notable);
/* Something that the person did, which is no news for the summary. `revision` may be NULL. */
void log_add_event(struct log_writer *log, const struct log_entry *entry, const char *revision);
void log_add_fault(struct log_writer *log, const char *reason);
/* For a tap: the record that is being added, without its version and its closing brace. */
void log_format(const struct log_writer *log, const struct log_entry *entry, struct buf *out);
/* Returns `failure`. */
MUST_CHECK int log_flush(struct log_writer *log);
void log_clear(struct log_writer *log);

/* The files to read, oldest first: the latest run's, or with `all` every one that is kept. */
struct strings log_files(struct arena *arena, int sandbox_fd, bool all);
/* The form of a record's time, which sorts as text. */
NOT_NULL const char *log_time(struct arena *arena, int64_t time_ms);
