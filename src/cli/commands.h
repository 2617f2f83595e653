/* Every command, and what is made from their tables: help and completions. */
#pragma once

#include "cli/args.h"

#include <stdio.h>

/* In the order of the help; ends with NULL. */
extern const struct command *const commands[];

/* Takes the command's words off the front. */
const struct command *commands_find(struct arena *arena, const char *const **words,
                                    struct error *err);
/* As commands_find, if the words name a group such as "team token". Otherwise NULL. */
const char *commands_find_group(struct arena *arena, const char *const **words);
/* What follows `group` in the command's name, or NULL. All commands are in the group "". */
const char *command_in_group(const struct command *command, const char *group);

/* help.c */
void help_print_commands(FILE *file);
void help_print_group(const char *group);
void help_print_command(const struct command *command);
/* For programs, such as the one that makes the manual page. */
void help_print_json(void);

/* complete.c. The shells' scripts call it, with the words up to the one being typed. */
#define COMPLETE_COMMAND "complete"
void complete_print(struct arena *arena, const char *const *words);
