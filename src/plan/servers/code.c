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

const char *server_take_folder(struct strings *command)
{
    const char **words = command->items;
    if (command->len < 4 || !str_equal(words[0], "env") || !str_equal(words[1], "-C") ||
        *words[2] != '/') {
        return NULL;
    }
    *command = (struct strings){&words[3], .len = command->len - 3};
    return words[2];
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

static bool loads_code(const char *variable)
{
    return words_contain(
        WORDS("NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE",
              "VIRTUAL_ENV", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "UV_WORKING_DIR", "RUBYLIB",
              "RUBYOPT", "GEM_HOME", "GEM_PATH", "BUNDLE_GEMFILE", "PERL5LIB", "PERL5OPT",
              "CLASSPATH", "JAVA_TOOL_OPTIONS", "LD_PRELOAD", "LD_LIBRARY_PATH", "BASH_ENV"),
        variable);
}

/* `text` is a list of folders, some options, or a line of shell. A path may have a space. */
static const char *path_among(struct arena *arena, const char *text, bool scripts_only,
                              const struct strings *places)
{
    for (const char *const *ends = WORDS(":=\"'", ":=\"' ;&|\n"); *ends; ends++) {
        char *rest = arena_strdup(arena, text);
        for (const char *piece; (piece = strsep(&rest, *ends));) {
            const char *path = *piece == '/' ? path_clean(arena, "/", piece) : NULL;
            if (path && (!scripts_only || has_ending_of_code(path)) &&
                path_leads_into(arena, path, places)) {
                return path;
            }
        }
    }
    return NULL;
}

static const char *loaded_within(struct arena *arena, const struct mcp_entry *server,
                                 const struct strings *places)
{
    const char *path = NULL;
    list_each (variable, server->own.env_set) {
        if (!path && loads_code(variable->name)) {
            path = path_among(arena, variable->value, false, places);
        }
    }
    list_each (name, server->own.env_pass) {
        if (!path && loads_code(*name)) {
            path = path_among(arena, getenv(*name) ?: "", false, places);
        }
    }
    /* As in `env PYTHONPATH=...`, and in `sh -c "node ..."`. */
    list_each (word, server->command) {
        const char *name = arena_strndup(arena, *word, strcspn(*word, "="));
        path = path ?: path_among(arena, *word, !loads_code(name), places);
    }
    return path;
}

const char *server_code_within(struct arena *arena, const struct mcp_entry *server,
                               const struct strings *places)
{
    struct strings rest = server->command;
    const struct strings *command = &rest;
    const char *folder = server_take_folder(&rest);
    if (folder && path_leads_into(arena, path_clean(arena, "/", folder), places)) {
        return folder;
    }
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
    return loaded_within(arena, server, places);
}
