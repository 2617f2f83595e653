/* Looks for secrets in the person's files and settings. Runs in the planner, on any bytes. It does
 * no I/O. */
#include "plan/personal/secrets.h"

#include "lib/base/path.h"

#include <ctype.h>
#include <fnmatch.h>

#define KEY_BODY_BYTES_MIN 32
#define TOKEN_BODY_BYTES_MIN 16
#define RANDOM_BYTES_MIN 24
#define SUSPECT_BYTES_MIN 20 /* of a random word where a secret is to be expected */
#define PASSWORD_BYTES_MIN 6
#define VALUE_BYTES_MAX ((size_t)256) /* that are looked at after each word */
#define NAME_BYTES_MAX 128
#define HANDWRITTEN_BYTES_MAX (128 * KIB)

static const char *const credential_names[] = {
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    "gcloud",
    "keyrings",
    ".password-store",
    "hosts.yml",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".pgpass",
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    "*_history",
    "auth.json",
    "*credentials*.json",
    "credentials",
    "credentials.toml",
    "*_creds.json",
    "token*.json",
    "*secret*.json",
    ".claude.json",
    "*.pem",
    "*.key",
    "*.p12",
    ".secrets*",
    "secrets.sh",
    "secrets.y*ml",
    "secrets.toml",
    NULL,
};

/* What the tokens of well-known services begin with. */
static const char *const token_prefixes[] = {
    "ghp_",     "gho_",     "ghu_",    "ghs_",  "ghr_",  "github_pat_", "glpat-",   "sk-",
    "sk_live_", "rk_live_", "xai-",    "xoxb-", "xoxp-", "xoxa-",       "xapp-",    "AKIA",
    "ASIA",     "AIza",     "npm_",    "pypi-", "hf_",   "lin_api_",    "ntn_",     "sntrys_",
    "sntryu_",  "tvly-",    "dop_v1_", "sbp_",  "figd_", "ATATT",       "eyJhbGci", NULL};

/* An address that is a secret by itself. */
static const char *const webhooks[] = {"hooks.slack.com/services/", "discord.com/api/webhooks/",
                                       "api.telegram.org/bot", NULL};

static bool ends_with_any(const char *name, const char *const *endings)
{
    while (*endings && !str_ends(name, *endings)) {
        endings++;
    }
    return *endings != NULL;
}

bool name_is_script(const char *name)
{
    return ends_with_any(name, WORDS(".sh", ".bash", ".zsh", ".fish", ".py", ".js", ".mjs", ".cjs",
                                     ".ts", ".mts", ".tsx", ".rb", ".pl", ".php", ".lua", ".jq",
                                     ".awk", ".sed", ".jar"));
}

bool name_is_prose(const char *name)
{
    return ends_with_any(name, WORDS(".md", ".mdx", ".mdc", ".rst", ".html"));
}

bool secret_is_file_name(const char *name)
{
    const char *const *pattern = credential_names;
    while (*pattern && fnmatch(*pattern, name, 0) != 0) {
        pattern++;
    }
    return *pattern && !ends_with_any(name, WORDS(".example", ".sample", ".template"));
}

bool secret_is_data_name(const char *name)
{
    const char *ending = strrchr(name, '.');
    return secret_is_named((struct span){name, ending ? (size_t)(ending - name) : strlen(name)});
}

bool secret_is_on_path(const char *path, const char *home)
{
    AUTO_ARENA struct arena arena = {0};
    const char *own = path_beneath(path, home);
    struct strings steps = strings_split(&arena, own ? own : path, "/");
    list_each (step, steps) {
        if (secret_is_file_name(*step)) {
            return true;
        }
    }
    return false;
}

static bool is_base64(uint8_t c)
{
    return c < 0x80 && (isalnum(c) || c == '+' || c == '/');
}

static bool is_backslash(uint8_t c)
{
    return c == '\\';
}

/* A scanner's source names the label too, so a line break or a body must follow it. In a string,
 * the break is escaped, once or more, or has become a space. */
static bool follows_key_label(struct reader in)
{
    bool escaped = false;
    read_while(&in, is_space_or_tab);
    if (read_literal(&in, "\n") || read_literal(&in, "\r")) {
        return true;
    }
    while (read_while(&in, is_backslash).len > 0) {
        escaped |= read_literal(&in, "n") || read_literal(&in, "r");
    }
    return read_while(&in, is_base64).len >= (escaped ? 1 : KEY_BODY_BYTES_MIN);
}

static bool holds_private_key(struct span text)
{
    struct reader in = reader_of(text);
    for (struct span before; read_until_text(&in, span_of("PRIVATE KEY"), &before);) {
        read_literal(&in, " BLOCK");
        if (read_literal(&in, "-----") && follows_key_label(in)) {
            return true;
        }
    }
    return false;
}

static bool is_word_byte(uint8_t c)
{
    return is_portable_byte(c) && c != '.';
}

static bool is_not_word_byte(uint8_t c)
{
    return !is_word_byte(c);
}

static bool is_not_lower(uint8_t c)
{
    return c < 'a' || c > 'z';
}

static bool is_name_byte(uint8_t c)
{
    return (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_';
}

/* The bytes of a value that stands in a command or a script. */
static bool is_value_byte(uint8_t c)
{
    return is_visible(c) && !strchr("\"'`\\;,&|()[]{}<>$*", c);
}

static bool is_verbatim_byte(uint8_t c)
{
    return is_visible(c) && c != '\'';
}

static bool is_quote(uint8_t c)
{
    return c == '"' || c == '\'' || c == '\\';
}

/* Words and numbers change between letters and digits, or between cases, far less often. */
static bool looks_random(struct span text)
{
    struct reader in = reader_of(text);
    size_t changes = 0;
    int before = 0;
    for (uint8_t c; read_u8(&in, &c);) {
        int kind = is_digit(c) ? 1 : c >= 'a' && c <= 'z' ? 2 : c >= 'A' && c <= 'Z' ? 3 : 0;
        changes += kind && before && kind != before && (before != 3 || kind != 2);
        before = kind;
    }
    return changes * 6 >= text.len && !span_all(text, is_not_digit);
}

bool secret_is_named(struct span name)
{
    char lower[2 * NAME_BYTES_MAX + 2] = "_";
    struct reader in = reader_of(name);
    size_t len = 1;
    for (uint8_t c, before = 0; name.len <= NAME_BYTES_MAX && read_u8(&in, &c); before = c) {
        if (c >= 'A' && c <= 'Z' && !is_not_lower(before)) {
            lower[len++] = '_';
        }
        lower[len++] = (char)(c < 0x80 && isalnum(c) ? tolower(c) : '_');
    }
    return ends_with_any(lower,
                         WORDS("token", "secret", "password", "passwd", "passphrase", "apikey",
                               "_key", "_pass", "_pat", "_auth", "authorization", "credential",
                               "credentials", "cookie", "_dsn", "_bearer", "webhook", "webhook_url",
                               "secret_key_base", "mysql_pwd", "db_pwd"));
}

/* A path, a variable's name or an example is none. */
bool secret_is_assigned(struct span name, struct span value)
{
    bool is_password =
        span_contains(name, span_of("PASS")) || span_contains(name, span_of("assword"));
    if (value.len < (is_password ? PASSWORD_BYTES_MIN : SECRET_BYTES_MIN) ||
        span_is(value, "string") || strchr("/~.$%{<", *value.data) || !secret_is_named(name)) {
        return false;
    }
    for (const char *const *mark = WORDS("your", "YOUR", "example", "xxxx", "placeholder"); *mark;
         mark++) {
        if (span_contains(value, span_of(*mark))) {
            return false;
        }
    }
    bool is_variable = span_all(value, is_name_byte) && span_contains(value, span_of("_"));
    /* A key is as often one of a cache or a keyboard. */
    char text[NAME_BYTES_MAX + 1];
    bool is_any_key = span_copy(name, text, sizeof text) && strcasestr(text, "key") &&
                      !strcasestr(text, "api") && !strcasestr(text, "secret");
    return !is_variable && (!is_any_key || looks_random(value));
}

static bool is_token(struct span word)
{
    for (const char *const *prefix = token_prefixes; word.len > TOKEN_BODY_BYTES_MIN && *prefix;
         prefix++) {
        struct reader in = reader_of(word);
        if (read_literal(&in, *prefix) && reader_left(&in) >= TOKEN_BODY_BYTES_MIN) {
            bool is_aws = **prefix == 'A' && word.len == 20 && span_all(word, is_name_byte);
            return (is_aws || looks_random(in.rest)) && !span_contains(word, span_of("EXAMPLE"));
        }
    }
    return false;
}

static bool holds_webhook(struct span text)
{
    for (const char *const *start = webhooks; *start; start++) {
        struct reader in = reader_of(text);
        for (struct span before; read_until_text(&in, span_of(*start), &before);) {
            struct span rest = read_while(&in, is_value_byte);
            if (rest.len >= RANDOM_BYTES_MIN && !span_contains(rest, span_of("XXXX"))) {
                return true;
            }
        }
    }
    return false;
}

static bool is_login_byte(uint8_t c)
{
    return is_value_byte(c) && c != '/' && c != '@' && c != ':';
}

static bool is_password_byte(uint8_t c)
{
    return is_visible(c) && !strchr("\"'`/@\\", c);
}

/* The ":password" of user:password. A variable or a format is none. */
static struct span read_password(struct reader *in)
{
    struct span password = read_literal(in, ":") ? read_while(in, is_password_byte) : span_of("");
    return password.len > 0 && !strchr("${<*[(", *password.data) ? password : span_of("");
}

/* `in` follows `word`: as scheme://user:password@ or -u user:password. */
static bool begins_login(struct span word, struct reader in)
{
    if (read_literal(&in, "://")) {
        read_while(&in, is_login_byte);
        return read_password(&in).len > 0 && read_literal(&in, "@");
    }
    if (!(span_is(word, "-u") || span_is(word, "--user")) || !read_literal(&in, " ")) {
        return false;
    }
    read_while(&in, is_quote);
    struct span user = read_while(&in, is_portable_byte);
    if (read_literal(&in, "@")) {
        read_while(&in, is_portable_byte);
    }
    struct span password = read_password(&in);
    /* A container's user is written the same way, with a group. */
    return password.len >= PASSWORD_BYTES_MIN && !span_equal(user, password) &&
           !span_is(password, "nogroup");
}

/* `in` follows `word`: as NAME=VALUE, "name": "value", --name VALUE, Bearer VALUE or
 * ${NAME:-VALUE}. `is_data` says that the text around it is no program's. */
static bool begins_assignment(struct span word, bool begins_line, bool is_data, struct reader in)
{
    bool is_scheme = span_is(word, "Bearer") || span_is(word, "Basic");
    bool is_option = span_starts(word, "--");
    read_while(&in, is_quote);
    bool spaced = read_while(&in, is_space_or_tab).len > 0;
    bool is_default = !spaced && (read_literal(&in, ":-") || read_literal(&in, ":="));
    bool is_key = span_starts(in.rest, ":");
    if (!is_default && !read_literal(&in, "=") && !read_literal(&in, ":") &&
        !(spaced && (is_scheme || is_option))) {
        return false;
    }
    bool is_verbatim = !spaced && !is_key && span_starts(in.rest, "'"); /* as a shell has it */
    read_while(&in, is_space_or_tab);
    bool quoted = read_while(&in, is_quote).len > 0;
    best_effort(read_literal(&in, "token "));
    is_verbatim &= reader_left(&in) > 0 && is_value_byte((uint8_t)*in.rest.data);
    struct span value = read_while(&in, is_verbatim ? is_verbatim_byte : is_value_byte);
    if (read_literal(&in, "(") || read_literal(&in, "[") || span_starts(value, "-")) {
        return false;
    }
    if (span_is(word, "Basic")) {
        return value.len >= SECRET_BYTES_MIN && looks_random(value);
    }
    /* In a program, an unquoted value is most often a variable. */
    bool is_literal = quoted || is_option || is_default || is_data ||
                      !span_all(value, is_not_digit) || span_contains(value, span_of("-")) ||
                      ((begins_line || span_all(word, is_not_lower)) && !spaced && !is_key);
    return is_literal && secret_is_assigned(is_scheme ? span_of("TOKEN") : word, value);
}

/* The commands that take a password under a short option. */
static const struct password_option {
    const char *command; /* how it goes on from the start of a word */
    const char *option;
    bool is_joined; /* a word after a space is something else */
} password_options[] = {
    {"mysql", "-p", true},      {"mariadb", "-p", true},    {"sshpass", "-p", false},
    {"mongosh", "-p", false},   {"mongodump", "-p", false}, {"mongorestore", "-p", false},
    {"redis-cli", "-a", false}, {"login ", "-p", false}, /* docker's, helm's, az's and more */
    {"sqlcmd", "-P", false},
};

static bool is_port_byte(uint8_t c)
{
    return is_digit(c) || c == ':' || c == '.';
}

/* `in` begins at a word of the command: as -pPASSWORD or -p PASSWORD. */
static bool begins_password(const struct password_option *known, struct reader in)
{
    if (!read_literal(&in, known->option) ||
        (read_while(&in, is_space_or_tab).len > 0 && known->is_joined)) {
        return false;
    }
    bool is_verbatim = span_starts(in.rest, "'");
    read_while(&in, is_quote);
    is_verbatim &= reader_left(&in) > 0 && is_value_byte((uint8_t)*in.rest.data);
    struct span value = read_while(&in, is_verbatim ? is_verbatim_byte : is_value_byte);
    /* A container of that name has its ports after -p. */
    bool is_ports = span_contains(value, span_of(":")) && span_all(value, is_port_byte);
    return !is_ports && !span_starts(value, "-") && secret_is_assigned(span_of("PASSWORD"), value);
}

/* What has come before a word on its line. */
struct line_so_far {
    struct span last;
    const struct password_option *takes_password;
    bool names_secret;
    bool fetches; /* with curl or wget */
    bool in_address;
};

static bool ends_in(struct span text, const char *bytes)
{
    return text.len > 0 && text.data[text.len - 1] && strchr(bytes, text.data[text.len - 1]);
}

/* `gap` comes before `word`, and `in` after it. */
static bool begins_secret(struct line_so_far *line, struct span gap, struct span word,
                          struct reader in, bool is_data)
{
    struct span last = line->last;
    in.rest.len = MIN(in.rest.len, VALUE_BYTES_MAX);
    if (span_contains(gap, span_of("\n")) && !span_contains(gap, span_of("\\\n"))) {
        *line = (struct line_so_far){0};
    }
    /* GitHub's addresses are full of hashes. */
    line->in_address = (span_is(gap, "://") || (line->in_address && span_all(gap, is_visible))) &&
                       !span_starts(word, "github");
    bool is_suspect =
        (line->names_secret && ends_in(gap, "\"'")) || (line->fetches && line->in_address);
    line->names_secret = line->names_secret || secret_is_named(word);
    line->fetches |= span_is(word, "curl") || span_is(word, "wget");
    /* A field of a form or of a connection string is written as a shell's variable is. */
    bool begins_line = last.len == 0 || span_is(gap, "\n") || ends_in(gap, ";&?\"'") ||
                       span_is(last, "export") || span_is(last, "local");
    /* After its first option, sshpass names another command. */
    if (span_contains(gap, span_of("|")) || span_contains(gap, span_of(";")) ||
        span_contains(gap, span_of("&&")) ||
        (line->takes_password && str_equal(line->takes_password->command, "sshpass") &&
         !span_is(last, "sshpass"))) {
        line->takes_password = NULL;
    }
    struct reader from_word = reader_of((struct span){word.data, word.len + in.rest.len});
    for (size_t i = 0; i < ARRAY_LEN(password_options); i++) {
        if (span_starts(from_word.rest, password_options[i].command)) {
            line->takes_password = &password_options[i];
        }
    }
    return (is_suspect && word.len >= SUSPECT_BYTES_MIN && looks_random(word)) ||
           (line->takes_password && begins_password(line->takes_password, from_word)) ||
           begins_login(word, in) || begins_assignment(word, begins_line, is_data, in);
}

bool secret_is_in(struct span text, const struct known_secrets *known, enum scrutiny scrutiny)
{
    list_each (value, *known) {
        if (value->len >= SECRET_BYTES_MIN && span_contains(text, *value)) {
            return true;
        }
    }
    if (holds_private_key(text) || (scrutiny >= SCRUTINY_TOKENS && holds_webhook(text))) {
        return true;
    }
    struct reader in = reader_of(text);
    for (struct line_so_far line = {0}; scrutiny >= SCRUTINY_TOKENS && reader_left(&in) > 0;) {
        struct span gap = read_while(&in, is_not_word_byte);
        struct span word = read_while(&in, is_word_byte);
        bool is_pin = span_is(gap, "@") || span_is(gap, "#") || span_is(line.last, "sha256");
        bool is_data = scrutiny >= SCRUTINY_RANDOM;
        if (is_token(word) ||
            (scrutiny >= SCRUTINY_ASSIGNED && begins_secret(&line, gap, word, in, is_data)) ||
            (is_data && word.len >= RANDOM_BYTES_MIN && !is_pin && looks_random(word))) {
            return true;
        }
        line.last = word;
    }
    return false;
}

/* Among published files, those that the person edits, or that an installer writes for them. */
static bool is_own_file(const char *name)
{
    return (*name == '.' && str_ends(name, ".json")) || str_ends(name, "-extension.json") ||
           str_equal(name, "mcp.json") || strstr(name, ".local.") || str_ends(name, "activate") ||
           str_starts(name, "activate.");
}

enum scrutiny secret_scrutiny_of(const char *path, size_t size, bool published)
{
    published = published && !is_own_file(path_name(path));
    if (size > HANDWRITTEN_BYTES_MAX ||
        (published && (name_is_script(path) || name_is_prose(path)))) {
        return published ? SCRUTINY_KNOWN : SCRUTINY_TOKENS;
    }
    return published || name_is_prose(path) ? SCRUTINY_TOKENS : SCRUTINY_ASSIGNED;
}

bool secret_is_variable(const char *name, const char *value)
{
    return secret_is_assigned(span_of(name), span_of(value)) ||
           secret_is_in(span_of(value), &(struct known_secrets){0}, SCRUTINY_ASSIGNED);
}
