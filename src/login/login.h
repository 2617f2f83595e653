/* What the files of ringfort-login share. `spec` is as in supervisor/keys/login_protocol.h. */
#pragma once

#include "base/fs.h"
#include "base/json.h"

/* record.c: the login's file, as it was at one moment. The texts are "" where it has none. */
struct record {
    json_t *root;
    const char *token;
    const char *refresh_token;
    int64_t expires_ms; /* these two are since 1970, and INT64_MAX for never */
    int64_t due_ms;     /* when to refresh */
    struct stat stat;
};

/* Replaces what `record` held. -ENOENT if there is no file. */
MUST_CHECK int record_load(const json_t *spec, struct record *record, struct error *err);
void record_clear(struct record *record);
/* The value under a dotted name, or NULL. */
json_t *record_field(const struct record *record, const char *name);
/* Whether a new file of that size can be written there. */
MUST_CHECK int record_check_writable(const json_t *spec, const struct record *record,
                                     struct error *err);
/* Puts a token server's answer (RFC 6749 section 5.1) in the file, and keeps all else. -ENOENT if
 * the login has been taken out of it. */
MUST_CHECK int record_save(const json_t *spec, struct record *record, const json_t *answer,
                           struct error *err);

/* locks.c: folders that stand for locks, and are touched to show that their holder lives. */
struct locks {
    struct arena arena;
    struct strings held;
};

/* Takes it, also from a holder that has been silent for `stale_ms`. Else -EBUSY. */
MUST_CHECK int locks_try(struct locks *locks, const char *path, int64_t stale_ms);
void locks_touch(const struct locks *locks);
void locks_release(struct locks *locks);

/* refresh.c: leaves `record` with a token that is not due, by our refresh or by someone else's. */
MUST_CHECK int refresh_login(const json_t *spec, struct record *record, struct error *err);
