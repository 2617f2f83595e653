/* Passes the host's settings on to a live repository. Runs in ringfort-workspace. Only what has
 * changed on the host is written, so what the sandbox set for itself lasts. */
#include "workspace/git/live.h"

#include "lib/base/path.h"
#include "workspace/git/hooks.h"
#include "workspace/git/lfs.h"

#define FILE_BYTES_MAX MIB

/* Arguments come as KEY COUNT VALUE..., and a count of zero unsets. */
static const char set_script[] =
    "while [ $# -gt 0 ]; do key=$1 count=$2; shift 2; git config --local --unset-all \"$key\"; "
    "while [ $count -gt 0 ]; do git config --local --add \"$key\" \"$1\" || exit 2; shift; "
    "count=$((count - 1)); done; done";

static void add_value(json_t *config, const char *key, const char *value)
{
    if (!json_object_get(config, key)) {
        json_object_set_new(config, key, json_array());
    }
    json_array_append_new(json_object_get(config, key), json_name(value));
}

/* Why a forge would get other commits from here than from the host after an apply; or NULL. */
static const char *push_obstacle(const struct private_repo *repo, const struct host_facts *facts)
{
    bool is_filtered = facts->has_filtered;
    list_each (filter, facts->filters) {
        is_filtered |= filter->from_project && (filter->clean || filter->process);
    }
    if (is_filtered) {
        return "it would skip the git filters of the project, and publish what they encrypt or "
               "strip; commit, and the person pushes after ringfort apply";
    }
    bool is_remade = !str_equal(repo->base_id, repo->head_id);
    list_each (tip, repo->tips) {
        const char *on_host = refs_find(&repo->known, *tip);
        is_remade |= on_host && !str_equal(on_host, *tip);
    }
    if (!is_remade || repo->refs.len > 0) {
        return NULL;
    }
    return facts->hide.len > 0
               ? "files are hidden, so the commits here are not those of the project; commit, and "
                 "the person pushes after ringfort apply"
               : "without the history, the commits here are no longer those of the project; the "
                 "person pushes after ringfort apply, and ringfort setup --with history ends this";
}

/* Git's complaint then gives the cause, and nothing is sent. This stops a mistake, not an attack:
 * whoever may push can publish all that they can read. */
static void stop_pushes(const struct private_repo *repo, const struct host_facts *facts,
                        json_t *config)
{
    const char *obstacle = push_obstacle(repo, facts);
    if (!obstacle) {
        return;
    }
    const char *key =
        arena_printf(repo->workspace->arena, "url./no push; %s .pushinsteadof", obstacle);
    add_value(config, key, "https://");
    list_each (setting, facts->settings) {
        if (str_starts(setting->name, "remote.") && str_ends(setting->name, ".url") &&
            strchr(setting->value, ':')) {
            add_value(config, key, setting->value);
        }
    }
}

static json_t *config_of(const struct private_repo *repo, const struct host_facts *facts)
{
    json_t *config = json_object();
    add_value(config, "core.bare", "false");
    add_value(config, "core.logallrefupdates", "true");
    add_value(config, "gc.autodetach", "false");
    list_each (setting, facts->settings) {
        /* Those name remote-tracking branches, which come only with the history. */
        if ((facts->with_history || !str_starts(setting->name, "branch.")) &&
            !str_starts(setting->name, "remote." HOST_REMOTE ".")) {
            add_value(config, setting->name, setting->value);
        }
    }
    add_value(config, "remote." HOST_REMOTE ".url", private_repo_place(repo, HOST_REMOTE));
    add_value(config, "remote." HOST_REMOTE ".fetch", "+refs/heads/*:" HOST_REFS "*");
    /* Git's complaint about a push then names the way that works. */
    add_value(config, "remote." HOST_REMOTE ".pushurl",
              "/no push; commits come back with ringfort apply");
    stop_pushes(repo, facts, config);
    if (repo->has_attributes) {
        add_value(config, "core.attributesfile", private_repo_place(repo, "attributes"));
    }
    return config;
}

/* As gitignore(5) and gitattributes(5) read it, from the top. A line cannot hold a newline. */
static const char *pattern_of(struct arena *arena, struct span path, bool is_glob)
{
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(path);
    buf_add_u8(&text, '/');
    for (uint8_t c; read_u8(&in, &c);) {
        buf_add_text(&text, strchr("\\[? \r", c) || (c == '*' && !is_glob) ? "\\" : "");
        buf_add_u8(&text, c == '\n' ? '?' : c);
    }
    return arena_strdup(arena, buf_string(&text));
}

/* In place, a hidden path is an empty stand-in, which git should not offer to add. In the copy only
 * an encrypted file is named, which the project's own attributes name anyway. */
static json_t *excludes_of(const struct private_repo *repo, const struct host_facts *facts)
{
    AUTO_BUF struct buf text = {0};
    buf_add_text(&text, facts->excludes);
    list_each (glob, repo->in_place ? facts->hide : facts->secrets) {
        const char *own = path_beneath(*glob, repo->repository.prefix);
        own = own ? own : *glob;
        if (strlen(own) > strlen("/**")) {
            buf_printf(&text, "\n%s",
                       pattern_of(repo->workspace->arena,
                                  (struct span){own, strlen(own) - strlen("/**")},
                                  !strings_contain(&facts->secrets, *glob)));
        }
    }
    buf_add_u8(&text, '\n');
    return json_name(buf_string(&text));
}

/* A filter comes first when git stores a file, so it has to get the bytes that are on disk. */
static json_t *attributes_of(const struct private_repo *repo, const struct host_facts *facts)
{
    AUTO_BUF struct buf text = {0};
    buf_add_text(&text, facts->info_attributes);
    list_each (file, facts->smudged) {
        buf_add_u8(&text, '\n');
        git_add_quoted(&text, pattern_of(repo->workspace->arena, span_of(file->path), false));
        buf_add_text(&text, " -text -ident -working-tree-encoding");
    }
    buf_add_text(&text, text.len ? "\n" : "");
    return json_name(buf_string(&text));
}

static json_t *alternates_of(const struct private_repo *repo)
{
    json_t *lines = json_array();
    if (lfs_alternate(repo)) {
        json_array_append_new(lines, json_name(lfs_alternate(repo)));
    }
    return lines;
}

static int put(const struct private_repo *repo, const char *folder, const char *name,
               const char *text, struct error *err)
{
    const struct workspace *workspace = repo->workspace;
    int r =
        replace_file(workspace->fd, path_join(workspace->arena, folder, name), span_of(text), 0644);
    /* What the sandbox has put in the way costs only the sandbox something. */
    return r == -ENOSPC || r == -EDQUOT ? error_cause(err, r, "cannot write to %s", workspace->path)
                                        : 0;
}

static int add_alternates(const struct private_repo *repo, const json_t *wanted, struct error *err)
{
    struct arena *arena = repo->workspace->arena;
    static const char name[] = "objects/info/alternates";
    struct strings lines = json_get_names(arena, wanted);
    AUTO_BUF struct buf text = {0};
    best_effort(read_file_beneath(repo->workspace->fd, path_join(arena, repo->live, name),
                                  FILE_BYTES_MAX, &text));
    list_each (line, lines) {
        if (!strstr(buf_string(&text), *line)) {
            buf_printf(&text, "%s%s\n", text.len && !str_ends(buf_string(&text), "\n") ? "\n" : "",
                       *line);
        }
    }
    return lines.len ? put(repo, repo->live, name, buf_string(&text), err) : 0;
}

static void add_section(struct arena *arena, struct buf *out, const char *key, const char *value)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    buf_printf(out, "[%.*s", (int)(first - key), key);
    if (last != first) {
        buf_add_u8(out, ' ');
        git_add_quoted(out, arena_strndup(arena, first + 1, (size_t)(last - first - 1)));
    }
    buf_printf(out, "]\n\t%s = ", last + 1);
    git_add_quoted(out, value);
    buf_add_u8(out, '\n');
}

static const char *config_text(const struct private_repo *repo, json_t *config)
{
    struct arena *arena = repo->workspace->arena;
    AUTO_BUF struct buf text = {0};
    const char *key;
    json_t *array;
    buf_add_text(&text, git_format_settings(repo->sha256));
    json_object_foreach (config, key, array) {
        struct strings values = json_get_names(arena, array);
        list_each (value, values) {
            add_section(arena, &text, key, *value);
        }
    }
    return arena_strdup(arena, buf_string(&text));
}

/* For a file that no sandbox has written: no git has to be started. */
static int write_config(const struct private_repo *repo, json_t *config, struct error *err)
{
    return put(repo, repo->live, "config", config_text(repo, config), err);
}

static int change_config(const struct private_repo *repo, json_t *config, json_t *old,
                         struct error *err)
{
    struct arena *arena = repo->workspace->arena;
    struct strings args = {0};
    const char *key;
    json_t *array;
    json_object_foreach (old, key, array) {
        if (!json_object_get(config, key)) {
            strings_extend(arena, &args, WORDS(key, "0"));
        }
    }
    json_object_foreach (config, key, array) {
        struct strings values = json_get_names(arena, array);
        if (!json_equal(array, json_object_get(old, key))) {
            strings_extend(arena, &args, WORDS(key, arena_printf(arena, "%zu", values.len)));
            strings_extend(arena, &args, values.items);
        }
    }
    return MIN(live_run(repo, true, (struct confined_git){set_script, .args = args.items}, err), 0);
}

int live_pass_settings(struct private_repo *repo, const struct host_facts *facts, struct error *err)
{
    struct workspace *workspace = repo->workspace;
    struct arena *arena = workspace->arena;
    const char *file = path_join(arena, repo->folder, LIVE_SETTINGS_FILE);
    AUTO_JSON json_t *old = NULL;
    best_effort(stored_load(workspace->fd, file, &old));
    AUTO_JSON json_t *now =
        json_pack("{so so so so so}", "config", config_of(repo, facts), "alternates",
                  alternates_of(repo), "attributes", json_name(facts->attributes), "info/exclude",
                  excludes_of(repo, facts), "info/attributes", attributes_of(repo, facts));
    json_object_set_new(now, "hooks", hooks_describe(facts, arena));
    bool written = repo->written || private_repo_live_stamps(repo).all != repo->given.all;
    bool changed = false;
    const char *key;
    json_t *value;
    json_object_foreach (now, key, value) {
        json_t *was = json_object_get(old, key);
        const char *text = json_get_name(arena, value);
        int r = 0;
        if (json_equal(value, was) || (!was && json_is_string(value) && !*text)) {
            continue;
        }
        if (str_equal(key, "config")) {
            r = written ? change_config(repo, value, was, err) : write_config(repo, value, err);
        } else if (str_equal(key, "hooks")) {
            hooks_give(repo, facts, was);
        } else if (str_equal(key, "alternates")) {
            r = add_alternates(repo, value, err);
        } else {
            r = put(repo,
                    strchr(key, '/') ? repo->live : path_join(arena, repo->folder, "template"), key,
                    text, err);
        }
        if (r < 0) {
            return r;
        }
        changed = true;
    }
    if (changed && !written) {
        repo->given = private_repo_live_stamps(repo);
    }
    int r = changed ? stored_save(workspace->fd, file, now, false) : 0;
    return r < 0 ? error_cause(err, r, "cannot write to %s", workspace->path) : 0;
}

int live_copy_given_settings(const struct private_repo *repo, const char *git_dir,
                             struct error *err)
{
    struct arena *arena = repo->workspace->arena;
    AUTO_JSON json_t *given = NULL;
    AUTO_BUF struct buf config = {0};
    AUTO_BUF struct buf attributes = {0};
    if (stored_load(repo->workspace->fd, path_join(arena, repo->folder, LIVE_SETTINGS_FILE),
                    &given) == 0) {
        buf_add_text(&config, config_text(repo, json_object_get(given, "config")));
        buf_add_text(&attributes, json_get_name(arena, json_object_get(given, "info/attributes")));
    } else {
        /* An earlier release kept them in the template. */
        const char *old = repo->template.git_dir;
        best_effort(read_file(path_join(arena, old, "config"), FILE_BYTES_MAX, &config));
        best_effort(
            read_file(path_join(arena, old, "info/attributes"), FILE_BYTES_MAX, &attributes));
    }
    AUTO_CLOSE int fd = open_exact(git_dir, O_PATH);
    int r = fd < 0 ? fd : replace_file(fd, "config", buf_span(&config), 0644);
    r = r < 0 ? r : replace_file(fd, "info/attributes", buf_span(&attributes), 0644);
    return r < 0 ? error_cause(err, r, "cannot write to %s", git_dir) : 0;
}
