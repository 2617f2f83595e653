/* What the files behind keyring.h share. */
#pragma once

#include "supervisor/keys/helper.h"
#include "supervisor/keys/keyring.h"

struct renewal {
    struct helper helper;
    int timer_fd;
    struct event *due;
    struct event *progress;
    unsigned failures; /* in a row */
    struct error failure;
};

struct held_key {
    struct keyring *keyring;
    const struct key_binding *binding; /* the one with a command, if any has one */
    bool needed;                       /* some binding names a host */
    struct secret value;
    const char *source; /* of the value, in words */

    struct helper_program program;
    int64_t asked_ms; /* when the command last started, by CLOCK_BOOTTIME */
    struct renewal renewal;
};

/* A value that some source gave for a key. One that another source overrode is a secret still. */
struct sighting {
    struct secret value;
    const struct key_binding *binding;
};

/* keyring.c */
struct held_key *held_find(const struct keyring *keyring, struct span name);
/* Makes `text` the key's value, unless it is blank or only the placeholder. */
void held_offer(struct held_key *key, struct span text, const char *source);

/* envfiles.c. The values stay in `values` until they are known to hold no key. */
struct env_files {
    struct variables variables;
    struct secret values;
};

MUST_CHECK int env_files_read(struct keyring *keyring, struct env_files *files, struct error *err);
void env_files_clear(struct env_files *files);

/* command.c: the first value. Renewals are behind keyring_start. */
MUST_CHECK int command_fetch(struct held_key *key, struct error *err);

/* scrub.c */
/* Offers each key the value of its variable, and removes that from our environment. */
void scrub_take_variables(struct keyring *keyring);
/* Puts placeholders where other variables of ours hold a key. */
void scrub_environment(const struct keyring *keyring);
/* The same for all that goes inside: the arguments, and the env files' variables. */
MUST_CHECK int scrub_job(struct keyring *keyring, const struct variables *from_files,
                         struct error *err);
