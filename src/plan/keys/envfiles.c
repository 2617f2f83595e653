/* Reads --env and the files of --env-file. Runs in the planner. Such a file often lies in the
 * project, so it may bring in nothing of the host's: no variable that the policy does not pass, and
 * no file. */
#include "plan/keys/held.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/proxy/proxies.h"
#include "plan/keys/dotenv.h"
#include "plan/keys/vault.h"
#include "plan/mounts/grants.h"

#define FILE_BYTES_MAX MIB
#define VALUES_BYTES_MAX MIB
#define VARIABLES_MAX ((size_t)10000)
#define REFERENCE "file:"

struct loader {
    struct keyring *keyring;
    struct env_files *files;
    const char *real;
    bool writable; /* by a sandbox */
};

/* PATH, file:PATH or file://PATH. */
static const char *locate(const struct keyring *keyring, const char *text, const char *folder)
{
    struct arena *arena = keyring->context->arena;
    struct reader in = reader_of(span_of(text));
    best_effort(read_literal(&in, REFERENCE) && read_literal(&in, "//"));
    folder = read_literal(&in, "~/") ? keyring->context->places.home : folder;
    return path_clean(arena, folder, read_rest(&in).data);
}

/* The file may be a pipe, as from a shell's <(...). */
static int load(const struct keyring *keyring, const char *path, struct secret *text,
                const char **out_real, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    const char *real = path_real(arena, path);
    if (path_leads_into(arena, path, &keyring->writable) &&
        !path_is_within_any(real, &keyring->writable)) {
        error_fill(err, -EPERM, false, "%s leads through a link that a sandbox could have made",
                   path);
        return error_remedy(err, "if you do mean %s, name that", real);
    }
    AUTO_CLOSE int fd = sys_result(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    int r = fd < 0 ? fd : secret_read(text, fd);
    if (r == -EFBIG) {
        return error_set(err, r, "%s is larger than %zu KiB", path, text->cap / KIB);
    }
    if (r < 0) {
        return error_cause(err, r, "cannot read %s", path);
    }
    *out_real = real;
    return 0;
}

static const char *look_up(void *context, const char *name)
{
    const struct loader *loader = context;
    const struct policy *policy = loader->keyring->policy;
    const struct held_key *key = held_find(loader->keyring, span_of(name));
    const char *value = key ? key->binding->placeholder : NULL;
    value = value ? value : variables_get(&loader->files->variables, name);
    value = value ? value : variables_get(&policy->env_set, name);
    value = value || !strings_contain(&policy->env_pass, name) ? value : getenv(name);
    return value || !str_equal(name, "HOME")
               ? value
               : grants_home_inside(policy, loader->keyring->context->places.home,
                                    loader->keyring->project);
}

static void set_from_file(struct held_key *key, struct span text, const char *real,
                          const char *source)
{
    struct keyring *keyring = key->keyring;
    size_t before = keyring->seen.len;
    held_set_value(key, text, source);
    if (keyring->seen.len > before && !strings_contain(&keyring->key_files, real)) {
        strings_add(keyring->context->arena, &keyring->key_files, real);
    }
}

/* Only a key's value can be a reference: elsewhere "file:" begins an ordinary URL. */
static int take_key(const struct loader *loader, struct held_key *key, const struct dotenv *parser,
                    struct error *err)
{
    struct arena *arena = loader->keyring->context->arena;
    struct span value = secret_span(&parser->value);
    const char *place = arena_printf(arena, "%s:%u", parser->file, parser->line);
    if (!span_starts(value, REFERENCE)) {
        set_from_file(key, value, loader->real, arena_printf(arena, "the value at %s", place));
        return 0;
    }
    if (loader->writable) {
        error_fill(err, -EPERM, false,
                   "%s: a file that a sandbox can write may not name a file to read a key from",
                   place);
        return error_remedy(err, "move it out of the project, or run `ringfort key set %s < FILE`",
                            parser->name);
    }
    AUTO_SECRET struct secret text = secret_new(KEY_INPUT_MAX);
    const char *path = locate(loader->keyring, value.data, path_parent(arena, loader->real));
    const char *real = path;
    if (load(loader->keyring, path, &text, &real, err) < 0 ||
        key_check(key_trim(secret_span(&text)), path, err) < 0) {
        error_prefix(err, "%s", place);
        return error_code(err);
    }
    set_from_file(key, secret_span(&text), real, path);
    return 0;
}

static int take_variable(const struct loader *loader, const struct dotenv *parser,
                         struct error *err)
{
    struct arena *arena = loader->keyring->context->arena;
    struct env_files *files = loader->files;
    const char *value = &files->values.memory[files->values.len];
    if (!secret_add(&files->values, (struct span){parser->value.memory, parser->value.len + 1})) {
        return error_set(err, -E2BIG, "%s:%u: the values come to more than %zu MiB", parser->file,
                         parser->line, VALUES_BYTES_MAX / MIB);
    }
    const char *name = arena_strdup(arena, parser->name);
    variables_set(arena, &files->variables, name, value);
    if (files->tainted) {
        strings_add(arena, &files->distrusted, name);
    }
    return 0;
}

static int read_one(struct keyring *keyring, const char *given, struct env_files *files,
                    struct error *err)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    AUTO_SECRET struct secret text = secret_new(FILE_BYTES_MAX);
    struct loader loader = {keyring, files, .real = ""};
    AUTO(dotenv_clear) struct dotenv parser = {given, look_up, .context = &loader};
    if (load(keyring, locate(keyring, given, current ? current : "/"), &text, &loader.real, err) <
        0) {
        error_prefix(err, "--env-file");
        return error_code(err);
    }
    loader.writable = path_is_within_any(loader.real, &keyring->writable);
    files->tainted |= loader.writable; /* a later file can refer to its values */
    int r = dotenv_init(&parser, secret_span(&text), err);
    for (size_t count = 0; r == 0 && (r = dotenv_next(&parser, err)) > 0; count++) {
        if (count == VARIABLES_MAX) {
            return error_set(err, -E2BIG, "%s sets more than %zu variables", given, VARIABLES_MAX);
        }
        struct held_key *key = held_find(keyring, span_of(parser.name));
        r = key ? take_key(&loader, key, &parser, err) : take_variable(&loader, &parser, err);
    }
    return r;
}

static const char *name_of_word(const struct keyring *keyring, const char *word)
{
    return arena_strndup(keyring->context->arena, word, strcspn(word, "="));
}

static int refuse_key(const char *name, const char *key, struct error *err)
{
    error_fill(err, -EPERM, false,
               "--env %s has the key %s on the command line, where other users see it", name, key);
    return error_remedy(err, "export %s, and write just `--env %s`; the sandbox gets a placeholder",
                        name, name);
}

/* A word that is no name may be a secret, so none is repeated. */
static int take_word(struct keyring *keyring, const char *word, struct env_files *files,
                     struct error *err)
{
    const char *name = name_of_word(keyring, word);
    const char *equals = strchr(word, '=');
    const char *value = equals ? &equals[1] : getenv(name);
    const struct held_key *key = held_find(keyring, span_of(name));
    if (!vault_name_is_valid(name)) {
        error_fill(err, -EINVAL, false,
                   "--env takes NAME=VALUE, or NAME for the value that you have");
        return error_remedy(err, "a name has up to %d letters, digits and _", VAULT_NAME_MAX);
    }
    if (key && equals && *value && !str_equal(value, key->binding->placeholder)) {
        return refuse_key(name, name, err);
    }
    if (value && !equals && proxies_own_variable(name)) {
        notify(keyring->context->notifier,
               "%s is not passed in: ringfort uses that proxy for the sandbox", name);
    } else if (value && !key) {
        const char *kept = &files->values.memory[files->values.len];
        if (!secret_add(&files->values, (struct span){value, strlen(value) + 1})) {
            return error_set(err, -E2BIG, "--env: the values come to more than %zu MiB",
                             VALUES_BYTES_MAX / MIB);
        }
        variables_set(keyring->context->arena, &files->variables, name, kept);
    }
    return 0;
}

int env_files_read(struct keyring *keyring, struct env_files *files, struct error *err)
{
    if (keyring->env_files.len + keyring->env_words.len > 0) {
        files->values = secret_new(VALUES_BYTES_MAX);
    }
    list_each (given, keyring->env_files) {
        if (read_one(keyring, *given, files, err) < 0) {
            return error_code(err);
        }
    }
    list_each (word, keyring->env_words) {
        if (take_word(keyring, *word, files, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int env_words_check(const struct keyring *keyring, struct error *err)
{
    list_each (word, keyring->env_words) {
        const char *name = name_of_word(keyring, *word);
        const char *value = variables_get(&keyring->files->variables, name);
        AUTO_WIPED_BUF struct buf masked = {0};
        const char *key = scrub_mask(keyring, span_of(value ? value : ""), &masked);
        if (key && strchr(*word, '=')) {
            return refuse_key(name, key, err);
        }
        if (value && !key && secret_is_variable(name, value)) {
            notify(keyring->context->alarm,
                   "--env %s looks like a secret, and the sandbox gets it as it is; under `keys` "
                   "in a policy, it would get a placeholder",
                   name);
        }
    }
    return 0;
}

void env_files_clear(struct env_files *files)
{
    secret_wipe(&files->values);
}
