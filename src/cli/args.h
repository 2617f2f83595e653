/* Commands and their options, as tables. */
#pragma once

#include "lib/format/options.h"
#include "workspace/client/context.h"

enum exit_code {
    EXIT_YES = 0,
    EXIT_NO = 1,
    EXIT_UNSURE = 2,
    EXIT_RUN_FAILED = 125,
};

struct args {
    LIST_OF(struct given_option) options;
    struct strings words;
    bool dashed;          /* the words came after a "--" */
    struct strings paths; /* those after a "--", for a command that takes paths */
};

struct command {
    const char *name; /* one word or several */
    const char *operands;
    const char *summary;
    const char *example;
    const struct option_spec *options; /* ends with a NULL name; may be NULL */
    size_t min_words;
    size_t max_words;
    bool takes_command; /* the first word ends the options, and failures exit 125 */
    bool takes_paths;   /* after a "--"; with takes_command, the command comes only there */
    /* Returns the exit code; or a negative errno, with `err` filled in. */
    int (*run)(const struct context *context, const struct args *args, struct error *err);
};

/* `words` ends with NULL. --help is always known. `args` is empty at first, and has the sound
 * options even after a failure, since they say how that is to be reported. */
MUST_CHECK int args_parse(struct arena *arena, const struct command *command,
                          const char *const *words, struct args *args, struct error *err);
bool args_has(const struct args *args, const char *name);
/* The last value given, or NULL. */
const char *args_value(const struct args *args, const char *name);
/* The first word, or NULL. */
const char *args_word(const struct args *args);

extern const struct command command_team_gateway;
extern const struct command command_agents;
extern const struct command command_exec, command_ssh_config, command_ssh_proxy;
extern const struct command command_verify, command_events;
extern const struct command command_restore;
extern const struct command command_status, command_path;
extern const struct command command_run, command_shell, command_ps, command_stop, command_rm,
    command_gc, command_diff, command_apply, command_sync, command_discard, command_undo,
    command_log, command_policy_compile, command_doctor, command_key_set, command_key_list,
    command_key_remove, command_publish, command_policy_check, command_why, command_trust,
    command_init, command_srt, command_policy_import, command_policy_suggest;
extern const struct command command_requests, command_approve, command_deny, command_policy_reload;
extern const struct command command_team_login, command_team_logout, command_team_status,
    command_team_sync, command_team_show, command_team_publish, command_team_log,
    command_team_token_create, command_team_token_list, command_team_token_revoke;
