/* See exec_keys.h. Runs in ringfort, before it reads anything that a sandbox printed. */
#include "cli/exec_keys.h"

#include "cli/output.h"
#include "launch/control.h"
#include "lib/policy/environment.h"
#include "lib/secret/secret.h"
#include "plan/personal/secrets.h"

/* In the answer's text, as in the question's, each word ends in a NUL. */
static int ask_supervisor(struct arena *arena, int sandbox_fd, const struct strings *words,
                          struct api_masking *out_masking, struct error *err)
{
    size_t size = 0;
    list_each (word, *words) {
        size += strlen(*word) + 1;
    }
    AUTO_SECRET struct secret text = secret_new(size);
    list_each (word, *words) {
        best_effort(secret_add(&text, (struct span){*word, strlen(*word) + 1}));
    }
    return control_mask(sandbox_fd, arena, secret_span(&text), out_masking, err);
}

/* Returns the name of a key that `given` held, or NULL. */
static const char *take_word(struct arena *arena, const struct key_masks *keys, struct reader *in,
                             const char *given, const char **out_masked)
{
    AUTO_BUF struct buf masked = {0};
    const char *answered = "";
    best_effort(read_string(in, &answered));
    const char *found = key_masks_apply(keys, span_of(answered), &masked);
    list_each (key, *keys) {
        if (!found && !str_equal(answered, given) && strstr(answered, key->placeholder)) {
            found = key->env;
        }
    }
    *out_masked = arena_strdup(arena, buf_string(&masked));
    return found;
}

/* `found` is a key that its value holds, or NULL. */
static int check_setting(struct arena *arena, const struct key_masks *keys, const char *setting,
                         const char *found, struct error *err)
{
    const char *name = arena_strndup(arena, setting, strcspn(setting, "="));
    const char *value = &setting[strlen(name) + 1];
    bool is_key = false;
    list_each (key, *keys) {
        if (str_equal(key->env, name)) {
            is_key = true;
            found = *value && !str_equal(value, key->placeholder) ? name : found;
        }
    }
    if (found) {
        error_fill(err, -EPERM, false,
                   "--env %s has the key %s on the command line, where other users see it", name,
                   found);
        return error_remedy(err, "leave it out; inside, $%s is the key's placeholder", found);
    }
    if (!is_key && secret_is_variable(name, value)) {
        say("--env %s looks like a secret, and the sandbox gets it as it is", name);
    }
    return 0;
}

int exec_keys_mask(struct arena *arena, int sandbox_fd, struct strings *argv,
                   const struct strings *settings, struct error *err)
{
    struct strings words = {0};
    struct api_masking masking;
    list_extend(arena, words, *settings);
    list_extend(arena, words, *argv);
    if (ask_supervisor(arena, sandbox_fd, &words, &masking, err) < 0) {
        return error_code(err);
    }
    /* This shell's value may be another than the run's, and is a secret still. */
    list_each (key, masking.keys) {
        const char *own = getenv(key->env) ?: "";
        key->value = str_equal(own, key->placeholder) ? span_of("") : key_trim(span_of(own));
    }
    struct reader in = reader_of(masking.text);
    const char *masked;
    list_each (setting, *settings) {
        const char *key = take_word(arena, &masking.keys, &in, *setting, &masked);
        if (check_setting(arena, &masking.keys, *setting, key, err) < 0) {
            return error_code(err);
        }
    }
    list_each (word, *argv) {
        const char *key = take_word(arena, &masking.keys, &in, *word, &masked);
        if (key) {
            memset((char *)*word, '*', strlen(*word));
            say("an argument holds the key %s; inside, it has the placeholder", key);
        }
        *word = masked;
    }
    return 0;
}

void exec_keys_wipe_variables(void)
{
    AUTO_ARENA struct arena arena = {0};
    char **kept = environ;
    for (char **variable = environ; *variable; variable++) {
        const char *name = arena_strndup(&arena, *variable, strcspn(*variable, "="));
        if (variables_is_terminal(name) ||
            words_contain(WORDS("STY", "TMUX", "RINGFORT_LANDLOCK_ABI"), name)) {
            *kept++ = *variable;
        } else {
            explicit_bzero(*variable, strlen(*variable));
        }
    }
    *kept = NULL;
}
