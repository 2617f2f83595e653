/* Finds the words of a server's command that name what it will run. Runs in the planner. If the
 * agent could rewrite one of those, the server would run the agent's code with the server's keys.
 */
#include "plan/servers/code.h"

#include "lib/base/path.h"
#include "lib/base/process.h"

static bool has_ending_of_code(const char *word)
{
    for (const char *const *ending =
             WORDS(".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".pyz", ".rb", ".php", ".pl", ".sh",
                   ".go", ".jar", ".dll", ".csproj", ".tgz", ".whl", "/Cargo.toml");
         *ending; ending++) {
        if (str_ends(word, *ending)) {
            return true;
        }
    }
    return false;
}

static bool is_runner(const char *program)
{
    const char *name = path_name(program);
    return str_starts(name, "python") ||
           words_contain(WORDS("node", "npx", "tsx", "bun", "bunx", "deno", "uv", "uvx", "pipx",
                               "ruby", "perl", "php", "sh", "bash", "go", "env"),
                         name);
}

/* What a runner is given first, but for its options and its verb. */
static bool is_first_operand(const struct strings *command, size_t at)
{
    for (size_t i = 1; i < at; i++) {
        if (*command->items[i] != '-' && !words_contain(WORDS("run", "x"), command->items[i])) {
            return false;
        }
    }
    return is_runner(command->items[0]);
}

const char *server_code_at(struct arena *arena, const struct strings *command, size_t at)
{
    const char *word = command->items[at];
    if (at == 0) {
        return strchr(word, '/') ? (*word == '/' ? word : NULL)
                                 : process_find(arena, word, getenv("PATH"), NULL);
    }
    const char *equals = *word == '-' ? strchr(word, '=') : NULL;
    const char *option =
        equals ? arena_strndup(arena, word, (size_t)(equals - word)) : command->items[at - 1];
    const char *path = equals ? &equals[1] : word;
    bool names_code = words_contain(WORDS("--directory", "--project", "--from", "--with-editable",
                                          "--prefix", "--package", "--require", "--import"),
                                    option);
    return *path == '/' && (has_ending_of_code(path) || is_first_operand(command, at) ||
                            (names_code && is_runner(command->items[0])))
               ? path_clean(arena, "/", path)
               : NULL;
}

const char *server_code_within(struct arena *arena, const struct strings *command,
                               const struct strings *places)
{
    for (size_t i = 0; i < command->len; i++) {
        const char *path = server_code_at(arena, command, i);
        /* Such a folder is taken off the server's PATH, and another may have the program. */
        bool has_other = i == 0 && !strchr(command->items[0], '/') &&
                         process_find(arena, command->items[0], getenv("PATH"), places) && path &&
                         path_is_within_any(path_real(arena, path_parent(arena, path)), places);
        if (path && !has_other && path_leads_into(arena, path, places)) {
            return path;
        }
    }
    return NULL;
}
