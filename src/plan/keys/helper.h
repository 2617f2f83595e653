/* A program of the person's own: a key's command, secret-tool, or an image's engine. */
#pragma once

#include "lib/base/arena.h"
#include "lib/secret/capture.h"

struct helper_program {
    const char *path;
    struct strings argv;
    const char *search_path;          /* its PATH: ours, less what a sandbox can write */
    const struct strings *distrusted; /* it loads no code from these folders; may be NULL */
};

/* Refuses a program that a sandbox could have written, or whose script or interpreter it could.
 * -ENOENT if there is none. `words` ends with NULL; one that begins with "~/" is expanded. */
MUST_CHECK int helper_find(struct arena *arena, const char *const *words, const char *home,
                           const struct strings *distrusted, struct helper_program *out_program,
                           struct error *err);
/* The same refusal for a command line that a shell or another program will run from "/". */
MUST_CHECK int helper_check_line(struct arena *arena, const char *line, const char *home,
                                 const struct strings *distrusted, struct error *err);
/* Our PATH, less what a sandbox can write. */
NOT_NULL const char *helper_search_path(struct arena *arena, const struct strings *distrusted);
/* Ours, less the places for code that a sandbox can write. */
struct strings helper_environment(struct arena *arena, const struct helper_program *program);

/* Starts it in "/", with our environment, and waits. With `may_prompt` it shares our terminal, if
 * we have one. capture_clear follows, whatever the result. */
MUST_CHECK int helper_run(const struct helper_program *program, bool may_prompt,
                          struct capture *capture, struct error *err);
