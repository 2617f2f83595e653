/* Keeps the AWS CLI's settings away from sandboxes. Runs in the planner. They can hold credentials,
 * and can name programs that the CLI runs on the host at each renewal. */
#include "plan/keys/held.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"

#define SETTINGS_BYTES_MAX (16 * MIB)

static const struct aws_file {
    const char *variable; /* that moves it */
    const char *path;
    bool all_are_commands;
} files[] = {
    {"AWS_CONFIG_FILE", "~/.aws/config", false},
    {"AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", false},
    {NULL, "~/.aws/cli/alias", true},
};

static bool is_name_byte(uint8_t c)
{
    return c != '=' && c != ':';
}

/* As Python's configparser reads them: names have any case, and a value goes on over the lines that
 * are indented further. Every profile counts, since one's program may ask the CLI for another's. */
static struct strings find_commands(struct arena *arena, struct span text, bool all)
{
    struct strings commands = {0};
    struct reader lines = reader_of(text);
    size_t open_indent = SIZE_MAX; /* of the last command, if no other setting has followed it */
    for (struct span line; read_piece(&lines, '\n', &line);) {
        struct reader in = reader_of(line);
        size_t indent = read_while(&in, is_space_or_tab).len;
        if (span_trim(in.rest).len == 0 || strchr("#;\r", in.rest.data[0])) {
            continue;
        }
        if (indent > open_indent) {
            const char **last = &commands.items[commands.len - 1];
            *last = arena_printf(arena, "%s\n%.*s", *last, SPAN_ARGS(in.rest));
            continue;
        }
        struct span name = span_trim(read_while(&in, is_name_byte));
        bool runs = read_skip(&in, 1) && (all || span_is_nocase(name, "credential_process") ||
                                          span_is_nocase(name, "cli_legacy_plugin_path"));
        open_indent = runs ? indent : SIZE_MAX;
        if (runs) {
            read_while(&in, is_space_or_tab);
            read_literal(&in, "!"); /* an alias for a shell's line */
            strings_printf(arena, &commands, "%.*s", SPAN_ARGS(in.rest));
        }
    }
    return commands;
}

static int check_file(const struct keyring *keyring, const struct aws_file *file, const char *path,
                      struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_WIPED_BUF struct buf text = {0};
    if (*path != '/' || path_leads_into(&arena, path, &keyring->writable)) {
        error_fill(err, -EPERM, false, "the AWS CLI would read %s, which %s", path,
                   *path != '/' ? "is a relative path" : "a sandbox can write");
        return error_remedy(
            err,
            "keep it at an absolute path, outside the project and the paths under files.write");
    }
    /* The CLI, too, passes over a file that it cannot open. */
    if (read_file(path, SETTINGS_BYTES_MAX, &text) == -EFBIG) {
        return error_set(err, -EFBIG, "%s is longer than %zu MiB", path, SETTINGS_BYTES_MAX / MIB);
    }
    struct strings commands = find_commands(&arena, buf_span(&text), file->all_are_commands);
    list_each (command, commands) {
        if (helper_check_line(&arena, *command, keyring->context->places.home, &keyring->writable,
                              err) < 0) {
            error_prefix(err, "%s names code for the AWS CLI to run", path);
            return error_code(err);
        }
    }
    return 0;
}

static void hide(struct keyring *keyring, const char *path)
{
    struct arena *arena = keyring->context->arena;
    const char *real = path_real(arena, path);
    if (file_exists(real) && !path_is_within_any(real, &keyring->key_files)) {
        strings_add(arena, &keyring->key_files, real);
    }
}

int aws_settings_protect(struct keyring *keyring, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    const char *home = keyring->context->places.home;
    const char *folder = path_real(arena, path_join(arena, home, ".aws"));
    /* Its models, for one, say where a login is sent. */
    list_each (place, keyring->writable) {
        if (path_is_within(*place, folder)) {
            error_fill(err, -EPERM, false, "the AWS CLI would read %s, which a sandbox can write",
                       *place);
            return error_remedy(err, "take it out of files.write");
        }
    }
    hide(keyring, folder);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        const char *path = files[i].variable ? getenv(files[i].variable) : NULL;
        path = path && *path ? path : files[i].path;
        path = str_starts(path, "~/") ? path_join(arena, home, &path[2]) : path;
        if (check_file(keyring, &files[i], path, err) < 0) {
            return error_code(err);
        }
        hide(keyring, path);
    }
    return 0;
}
