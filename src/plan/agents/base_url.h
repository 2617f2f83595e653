/* An endpoint of the user's own in place of the provider's: an entry's `base_url`. */
#pragma once

#include "lib/policy/policy.h"

#define BASE_URL_MAX 2048

struct agent;

struct base_url {
    const char *env;     /* NULL if the entry has none */
    const char *path;    /* the part of the endpoint's paths that such a URL includes, or "" */
    struct strings args; /* these may hold {base_url} */
    struct variables sets;
};

enum base_kind {
    BASE_USUAL,    /* the provider's own endpoint */
    BASE_SECURE,   /* the key goes there */
    BASE_PLAIN,    /* no TLS, and so no key */
    BASE_LOOPBACK, /* a host port, which the gateway does not see, and so no key */
};

struct base_place {
    enum base_kind kind;
    const char *url;
    struct endpoint endpoint;
    const char *prefix; /* without a closing slash */
};

/* Reads `base_url` from the entry's root. */
MUST_CHECK int base_url_read(struct agent *agent, const struct node *root, struct error *err);
/* Returns NULL, or what is wrong with the URL, in words that follow its name. */
const char *base_url_split(struct arena *arena, const char *value, struct base_place *place);
/* A rule for its host that has no routes yet. */
struct host_rule base_url_rule(struct arena *arena, const struct base_place *place,
                               const char *origin);
/* `value` is the variable's, or NULL. No failure shows it, since a URL can hold a password. */
MUST_CHECK int base_url_parse(const struct agent *agent, const char *value,
                              struct base_place *out_place, struct error *err);
/* Moves the agent's endpoint and its key's binding there, and tells the agent. The lists that
 * change are new ones. */
MUST_CHECK int base_url_adopt(struct agent *agent, const struct base_place *place,
                              struct error *err);
/* Fails if `value`, of a variable under `redirected_by`, says that the key is meant for another
 * host than the agent's endpoint. */
MUST_CHECK int base_url_refuse_redirect(const struct agent *agent, const char *name,
                                        const char *value, struct error *err);
/* Whether `value` is a switch that is on, or names anything but the agent's endpoint. */
bool base_url_leads_away(const struct agent *agent, const char *value);

/* redirects.c: fails if one of the user's settings under `redirected_in` leads away. */
MUST_CHECK int redirects_refuse(const struct agent *agent, const char *home, struct error *err);
