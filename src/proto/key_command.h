/* A key's command, which the planner runs first and the supervisor has run again. */
#pragma once

#include "lib/base/arena.h"
#include "lib/secret/capture.h"

/* This clock goes on while the machine sleeps, as a token's age does. */
int64_t key_clock_ms(void);
/* Without its runner. `login_spec` is NULL unless the command is ringfort-login. */
struct capture key_prepare_command(const char *login_spec, int64_t lifetime_ms,
                                   struct span old_value);
/* `out_login_wait_ms` is given for ringfort-login, and gets when to ask again. */
MUST_CHECK int key_read_output(const struct capture *capture, int64_t *out_login_wait_ms,
                               struct span *out_value, struct error *err);

/* Adds the way out to the failure of a command that was to print AWS credentials. */
int key_advise_on_aws(const struct strings *argv, const struct strings *env, struct error *err);
