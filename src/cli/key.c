/* ringfort key set, list and remove. A value comes from standard input and is never shown. */
#include "cli/key.h"

#include "cli/args.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/json.h"
#include "plan/keys/vault.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <time.h>

/* How long the rest of a pasted text may take to arrive. */
#define PASTE_MS 50

static struct vault open_vault(const struct context *context)
{
    struct strings *distrusted = arena_alloc(context->arena, sizeof *distrusted);
    strings_extend(context->arena, distrusted,
                   WORDS(context->places.state, context_project_path(context)));
    return (struct vault){context, distrusted};
}

/* A word that is no name may be the key itself, so none is repeated. */
static int check_name(const struct args *args, struct error *err)
{
    if (args->words.len > 1 || strchr(args_word(args), '=')) {
        error_fill(err, -EINVAL, false,
                   "a key is never given as an argument, where other users and the shell's history "
                   "see it");
        return error_remedy(err, "give only the name; then type the key, or pipe it in");
    }
    if (!vault_name_is_valid(args_word(args))) {
        error_fill(err, -EINVAL, false, "that is not a variable's name");
        return error_remedy(err, "use up to %d letters, digits and _, as in ANTHROPIC_API_KEY",
                            VAULT_NAME_MAX);
    }
    return 0;
}

/* We edit the line ourselves, since the terminal would cut it at 4095 bytes. Whatever follows the
 * line at once is taken too: the rest of a paste must not reach the shell. */
static int read_typed(const struct termios *modes, struct secret *text)
{
    bool entered = false;
    bool fits = true;
    while (!entered || poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, PASTE_MS) > 0) {
        cc_t c;
        if (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &c, 1)) != 1 || c == modes->c_cc[VEOF]) {
            break;
        }
        if (c == modes->c_cc[VINTR]) {
            return -EINTR;
        }
        if (c == modes->c_cc[VERASE] || c == '\b') {
            secret_truncate(text, text->len - (text->len > 0));
        } else if (c == modes->c_cc[VKILL]) {
            secret_truncate(text, 0);
        } else {
            entered |= c == '\n' || c == '\r';
            fits &= secret_add(text, BYTES_OF(c));
        }
    }
    return fits ? 0 : -EFBIG;
}

static int prompt(const char *name, struct secret *text)
{
    struct termios modes;
    if (tcgetattr(STDIN_FILENO, &modes) < 0) {
        return errno_code();
    }
    struct termios hidden = modes;
    hidden.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON | ISIG);
    hidden.c_cc[VMIN] = 1;
    hidden.c_cc[VTIME] = 0;
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) < 0) {
        return errno_code();
    }
    fprintf(stderr, "Type or paste %s (it is not shown): ", name);
    int r = read_typed(&modes, text);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &modes);
    fputc('\n', stderr);
    if (r == -EINTR) {
        raise(SIGINT);
    }
    return r;
}

int key_read_input(const char *name, struct secret *text)
{
    int r = isatty(STDIN_FILENO) ? prompt(name, text) : secret_read(text, STDIN_FILENO);
    while (r == -EAGAIN) {
        poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, -1);
        r = secret_read(text, STDIN_FILENO);
    }
    return r;
}

static int run_set(const struct context *context, const struct args *args, struct error *err)
{
    if (check_name(args, err) < 0) {
        return error_code(err);
    }
    const char *name = args_word(args);
    bool typed = isatty(STDIN_FILENO);
    AUTO_SECRET struct secret text = secret_new(KEY_INPUT_MAX);
    int r = key_read_input(name, &text);
    if (r < 0) {
        return error_cause(err, r, "cannot read the key from standard input");
    }
    struct span key = key_trim(secret_span(&text));
    if (key_check(key, typed ? "what you typed" : "standard input", err) < 0) {
        return error_code(err);
    }
    const char *exported = getenv(name);
    bool shadowed = exported && *exported && !span_is(key, exported);
    unsetenv(name); /* secret-tool has no use for it */
    struct vault vault = open_vault(context);
    bool in_file = args_has(args, "--file") || !vault_has_keyring(&vault);
    if (vault_save(&vault, name, key, in_file ? VAULT_FILE : VAULT_KEYRING, err) < 0) {
        return error_code(err);
    }
    if (in_file) {
        say("stored %s in %s/" VAULT_FOLDER ", which only you can read%s", name,
            context->places.state,
            args_has(args, "--file") ? "" : "; no desktop keyring answers to secret-tool");
    } else {
        say("stored %s in the desktop keyring", name);
    }
    if (shadowed) {
        say_more("the variable %s is set too, and comes first: run `unset %s`", name, name);
    }
    return reply(args, EXIT_YES,
                 json_pack("{ss ss sb}", "name", name, "in",
                           vault_place_words[in_file ? VAULT_FILE : VAULT_KEYRING], "shadowed",
                           shadowed),
                 err);
}

const struct command command_key_set = {
    "key set",
    "[--file] NAME [--json]",
    "Store a key, from a hidden prompt or standard input",
    "ringfort key set ANTHROPIC_API_KEY",
    (const struct option_spec[]){
        {"--file", NULL, "use a private file even if there is a desktop keyring"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run_set,
};

static int run_list(const struct context *context, const struct args *args, struct error *err)
{
    struct vault_entries entries;
    if (vault_list(&(struct vault){.context = context}, &entries, err) < 0) {
        return error_code(err);
    }
    bool as_json = reply_is_json(args);
    json_t *list = json_array();
    struct page page = page_open(false);
    list_each (entry, entries) {
        char saved[64] = "";
        struct tm utc;
        if (gmtime_r(&(time_t){entry->saved_ms / 1000}, &utc)) {
            strftime(saved, sizeof saved, "%Y-%m-%dT%H:%M:%SZ", &utc);
        }
        const char *place = vault_place_words[entry->place];
        json_array_append_new(
            list, json_pack("{ss ss ss}", "name", entry->name, "in", place, "saved", saved));
        if (!as_json) {
            page_printf(&page, COLOUR_PLAIN, "%-30s  %-7s  %s", entry->name, place, saved);
        }
    }
    if (!as_json && entries.len == 0) {
        say("no key is stored; `ringfort key set NAME` stores one");
    }
    return reply(args, page_close(&page, err), list, err);
}

const struct command command_key_list = {
    "key list",          "[--json]",        "List the stored keys, without their values",
    "ringfort key list", json_option_alone, .run = run_list,
};

static int run_remove(const struct context *context, const struct args *args, struct error *err)
{
    struct vault vault = open_vault(context);
    int r =
        check_name(args, err) < 0 ? error_code(err) : vault_remove(&vault, args_word(args), err);
    if (r < 0) {
        return r;
    }
    if (r == 0) {
        error_fill(err, -ENOENT, false,
                   "no key is stored as %s; `ringfort key list` shows those that are",
                   args_word(args));
        return reply_failure(args, EXIT_NO, err);
    }
    say("removed %s", args_word(args));
    return reply(args, EXIT_YES, json_pack("{ss}", "name", args_word(args)), err);
}

const struct command command_key_remove = {
    "key remove",      "NAME [--json]", "Remove a stored key", "ringfort key remove GITHUB_TOKEN",
    json_option_alone, .min_words = 1,  .max_words = 1,        .run = run_remove,
};
