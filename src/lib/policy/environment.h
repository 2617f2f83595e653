/* Variables on their way into a sandbox. */
#pragma once

#include "lib/policy/policy.h"

/* The terminal, locale and time-zone settings of our own environment. */
void variables_add_terminal(struct arena *arena, struct variables *env);
bool variables_is_terminal(const char *name);
/* As NAME=VALUE. */
struct strings variables_to_strings(struct arena *arena, const struct variables *env);
