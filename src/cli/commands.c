/* The table of commands, and finding one by its words. Runs in ringfort itself. */
#include "cli/commands.h"

#include "cli/attach.h"
#include "cli/checkpoints.h"
#include "cli/login.h"
#include "cli/setup.h"
#include "lib/base/text.h"

const struct command *const commands[] = {
    &command_run,
    &command_status,
    &command_diff,
    &command_apply,
    &command_sync,
    &command_path,
    &command_ps,
    &command_attach,
    &command_wait,
    &command_shell,
    &command_exec,
    &command_stop,
    &command_undo,
    &command_checkpoints,
    &command_rewind,
    &command_fork,
    &command_discard,
    &command_restore,
    &command_rm,
    &command_gc,
    &command_requests,
    &command_approve,
    &command_deny,
    &command_log,
    &command_events,
    &command_why,
    &command_publish,
    &command_setup,
    &command_init,
    &command_trust,
    &command_policy_compile,
    &command_policy_check,
    &command_policy_reload,
    &command_policy_suggest,
    &command_policy_import,
    &command_key_set,
    &command_key_list,
    &command_key_remove,
    &command_login_set,
    &command_login_list,
    &command_login_forget,
    &command_team_login,
    &command_team_logout,
    &command_team_status,
    &command_team_sync,
    &command_team_show,
    &command_team_publish,
    &command_team_log,
    &command_team_token_create,
    &command_team_token_list,
    &command_team_token_revoke,
    &command_team_gateway,
    &command_agents,
    &command_doctor,
    &command_verify,
    &command_srt,
    &command_ssh_config,
    &command_ssh_proxy,
    NULL,
};

const char *command_in_group(const struct command *command, const char *group)
{
    size_t len = strlen(group);
    if (len == 0) {
        return command->name;
    }
    return str_starts(command->name, group) && command->name[len] == ' ' ? &command->name[len + 1]
                                                                         : NULL;
}

static const struct command *first_of_group(const char *group)
{
    const struct command *const *command = commands;
    while (*command && !(*group && command_in_group(*command, group))) {
        command++;
    }
    return *command;
}

static const char *take_name(struct arena *arena, const char *const **words)
{
    const char *name = *(*words)++;
    while (first_of_group(name) && **words && ***words != '-') {
        name = arena_printf(arena, "%s %s", name, *(*words)++);
    }
    return name;
}

const char *commands_find_group(struct arena *arena, const char *const **words)
{
    const char *name = take_name(arena, words);
    return first_of_group(name) ? name : NULL;
}

const struct command *commands_find(struct arena *arena, const char *const **words,
                                    struct error *err)
{
    const char *name = take_name(arena, words);
    struct strings known = {0};
    name = str_equal(name, "welcome") ? command_setup.name : name; /* its name in 0.1.0 */
    for (const struct command *const *command = commands; *command; command++) {
        if (str_equal((*command)->name, name)) {
            return *command;
        }
        strings_add(arena, &known, (*command)->name);
    }
    if (first_of_group(name)) {
        error_fill(err, -EINVAL, false, "`%s` needs another word, as in `ringfort %s`", name,
                   first_of_group(name)->name);
    } else {
        error_fill(err, -EINVAL, false, "unknown command \"%s\"%s", name,
                   text_suggest(arena, name, known.items));
    }
    error_fill_remedy(err, "`ringfort --help` lists the commands");
    return NULL;
}
