/* Hides the secrets that the system's own folders may hold: stores of keys, logins in settings, and
 * sockets. Runs in ringfort, on the system's own files. */
#include "plan/sandbox/draft.h"

#include "lib/base/lockdown.h"
#include "lib/base/path.h"
#include "lib/prove/prove.h"

#define SETTINGS_BYTES_MAX MIB
#define SOCKET_TABLE_BYTES_MAX (64 * MIB)
#define COPIES "system"

/* Usually only root's, but often opened to a group that the user is in, or to all. */
static const char *const stores[] = {
    "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/krb5.keytab", "/etc/kubernetes",
    "/etc/letsencrypt",   "/etc/nix/netrc",       "/etc/openvpn",     "/etc/pki/tls/private",
    "/etc/rancher",       "/etc/shadow",          "/etc/ssl/private", "/etc/wireguard",
};

/* Where a company's image keeps the login for its proxy or its mirror. */
static const char *const settings[] = {
    "/etc/apt/apt.conf", "/etc/apt/sources.list", "/etc/conda/.condarc",     "/etc/environment",
    "/etc/gemrc",        "/etc/gitconfig",        "/etc/maven/settings.xml", "/etc/npmrc",
    "/etc/pip.conf",     "/etc/uv/uv.toml",       "/etc/xdg/pip/pip.conf",   "/usr/local/etc/npmrc",
};
/* Of these folders, the files with "prox" in their name. */
static const char *const settings_folders[] = {"/etc/apt/apt.conf.d", "/etc/profile.d"};

static const char *const secret_words[] = {"passw",  "passphrase", "token",       "secret", "_auth",
                                           "apikey", "_key",       "extraheader", NULL};

static bool is_setting_name_byte(uint8_t c)
{
    return c != '=' && c != '>';
}

static bool is_authority_byte(uint8_t c)
{
    return c > ' ' && c != '/';
}

static bool is_secret_name(const char *name)
{
    const char *const *word = secret_words;
    while (*word && !strcasestr(name, *word)) {
        word++;
    }
    return *word != NULL;
}

/* If the line opens an element with a secret's name, consumes the lines up to the element's end. */
static bool opens_secret_element(struct span line, struct reader *lines)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(line);
    bool found = false;
    for (struct span before; read_until(&in, '<', &before);) {
        struct span tag = read_while(&in, is_portable_byte);
        const char *name = arena_strndup(&arena, tag.data, tag.len);
        struct span end = span_of(arena_printf(&arena, "</%s", name));
        if (is_secret_name(name) && span_contains(in.rest, end)) {
            found = true;
        } else if (is_secret_name(name) && read_until_text(lines, end, &before)) {
            found = true;
            in = reader_of(read_piece(lines, '\n', &before) ? before : span_of(""));
        }
    }
    return found;
}

/* NAME=VALUE, or <NAME>VALUE. */
static bool sets_secret(struct span line)
{
    char name[256];
    struct reader in = reader_of(span_trim(line));
    if (span_starts(in.rest, "#") ||
        !span_copy(read_while(&in, is_setting_name_byte), name, sizeof name) ||
        !read_skip(&in, 1) || span_trim(in.rest).len == 0 || strstr(name, "://")) {
        return false;
    }
    return is_secret_name(name);
}

/* Leaves out each line that sets a secret, and the login of each URL. What XML's comments hold,
 * such as the examples in Maven's file, stays. */
void settings_redact(struct buf *out, struct span text)
{
    struct reader lines = reader_of(text);
    bool in_comment = false;
    for (struct span line; read_piece(&lines, '\n', &line);) {
        struct reader rest = reader_of(line);
        struct span code = line;
        bool opens = read_until_text(&rest, span_of("<!--"), &code);
        bool secret = !in_comment && (opens_secret_element(code, &lines) || sets_secret(code));
        in_comment = (in_comment || opens) && !span_contains(line, span_of("-->"));
        if (secret) {
            if (in_comment) {
                buf_printf(out, "<!--%.*s\n", SPAN_ARGS(rest.rest));
            }
            continue;
        }
        struct reader in = reader_of(line);
        for (struct span before; read_until_text(&in, span_of("://"), &before);) {
            buf_printf(out, "%.*s://", SPAN_ARGS(before));
            struct reader authority = reader_of(read_while(&in, is_authority_byte));
            while (read_until(&authority, '@', &before)) {
            }
            buf_add(out, authority.rest);
        }
        buf_add(out, in.rest);
        buf_add_text(out, "\n");
    }
}

/* Its real path, or NULL if it is not in sight by default. */
static const char *shown_unasked(const struct sandbox_draft *draft, const char *path)
{
    const char *real = path_real(draft->plan.layout.arena, path);
    const struct file_rule *rule = policy_file_rule(draft->in.policy, real);
    return layout_shown_by(&draft->plan.layout, real) && !(rule && str_equal(rule->path, path))
               ? real
               : NULL;
}

static void show_instead(struct sandbox_draft *draft, const char *path, const char *text)
{
    struct arena *arena = draft->plan.layout.arena;
    const char *real = shown_unasked(draft, path);
    if (!real) {
        return;
    }
    const char *copy = path_join(arena, COPIES, &real[1]);
    draft_add_seed(draft, SEED_OWN_FILE, copy, arena_strdup(arena, text));
    layout_add(&draft->plan.layout,
               (struct mount){MOUNT_READ, layout_place(arena, real),
                              .source = path_join(arena, draft->in.work->workspace.path, copy)});
}

static void redact(struct sandbox_draft *draft, const char *path)
{
    AUTO_WIPED_BUF struct buf text = {0};
    AUTO_BUF struct buf clean = {0};
    if (read_file(path, SETTINGS_BYTES_MAX, &text) < 0) {
        return;
    }
    settings_redact(&clean, buf_span(&text));
    if (clean.len < text.len) {
        show_instead(draft, path, buf_string(&clean));
    }
}

/* Started by root, the sandbox is a user who owns nothing. */
static bool is_readable(const char *path)
{
    struct stat st;
    return geteuid() == 0 ? stat(path, &st) == 0 && (st.st_mode & (S_IROTH | S_IXOTH))
                          : access(path, R_OK) == 0 || (errno == EACCES && access(path, X_OK) == 0);
}

static void hide_files(struct sandbox_draft *draft)
{
    struct arena *arena = draft->plan.layout.arena;
    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        const char *real = is_readable(stores[i]) ? shown_unasked(draft, stores[i]) : NULL;
        if (real) {
            layout_hide(&draft->plan.layout, real);
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
        redact(draft, settings[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(settings_folders); i++) {
        struct dir_listing listing =
            dir_list(arena, open(settings_folders[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        list_each (entry, listing) {
            if (strcasestr(entry->name, "prox")) {
                redact(draft, path_join(arena, settings_folders[i], entry->name));
            }
        }
    }
}

static void hide_sockets(struct sandbox_draft *draft)
{
    struct arena *arena = draft->plan.layout.arena;
    AUTO_BUF struct buf table = {0};
    struct strings paths = {0};
    if (draft->in.host->landlock_abi >= LANDLOCK_ABI_SOCKETS || draft->plan.no_unix_sockets ||
        read_file("/proc/net/unix", SOCKET_TABLE_BYTES_MAX, &table) < 0) {
        return;
    }
    struct reader lines = reader_of(buf_span(&table));
    for (struct span line, numbers; read_piece(&lines, '\n', &line);) {
        struct reader in = reader_of(line);
        /* Most are in /run, which no grant of the whole host shows either. */
        if (read_until_text(&in, span_of(" /"), &numbers) && !span_starts(in.rest, "run/")) {
            strings_printf(arena, &paths, "/%.*s", SPAN_ARGS(in.rest));
        }
    }
    strings_sort(&paths);
    list_each (path, paths) {
        const char *real = path_real(arena, path_clean(arena, "/", *path));
        struct stat st;
        if (lstat(real, &st) == 0 && S_ISSOCK(st.st_mode)) {
            layout_hide(&draft->plan.layout, real);
        }
    }
}

int draft_hide_system_secrets(struct sandbox_draft *draft, UNUSED struct error *err)
{
    const struct keyring *keyring = draft->in.keyring;
    if (keyring && keyring->managed_inside) {
        show_instead(draft, keyring->agent->managed_in, keyring->managed_inside);
    }
    hide_files(draft);
    hide_sockets(draft);
    return 0;
}
