/* Picks the named settings out of one of an agent's files, and takes the secrets out of them. Runs
 * in the planner. A file that a project or a sandbox can write names no file of the host's. */
#include "plan/personal/personal.h"

#include "lib/base/path.h"
#include "lib/policy/mcp_entry.h"
#include "plan/personal/mcp.h"

struct settings_picker {
    struct personal *personal;
    const struct settings *file;
    bool may_name;
    json_t *picked;
};

static void tell(const struct settings_picker *picker, const char *part, const char *reason)
{
    struct arena *arena = picker->personal->arena;
    list_add(arena, *picker->personal->seeds,
             {SEED_NOT_COPIED, picker->file->name, reason, .is_local = picker->file->is_local,
              .names = strings_of(arena, WORDS(part))});
}

static bool holds_secret(const struct settings_picker *picker, const char *text)
{
    return secret_is_in(span_of(text), &picker->personal->known, SCRUTINY_ASSIGNED);
}

/* A header, a variable or an address can hold a secret under any name. */
static bool is_random_value(const struct settings_picker *picker, const char *map, const char *key,
                            json_t *value)
{
    const char *text = json_string_value(value);
    bool is_sent = strcasestr(map, "headers") || str_equal(map, "env") ||
                   str_equal(map, "environment") || str_equal(key, "url");
    return is_sent && text && *text != '/' &&
           secret_is_in(span_of(text), &picker->personal->known, SCRUTINY_RANDOM);
}

/* The words of a command are judged together, and `is_command` says whether these look like some.
 */
static bool words_hold_secret(const struct settings_picker *picker, json_t *list,
                              bool *out_is_command)
{
    AUTO_WIPED_BUF struct buf line = {0};
    json_each (i, item, list) {
        const char *word = json_is_string(item) ? json_string_value(item) : "";
        *out_is_command |= *word == '-';
        buf_printf(&line, "%s ", word);
    }
    return *out_is_command && holds_secret(picker, buf_string(&line));
}

/* Takes out each string that holds a secret, or the whole of the command or hook that it is part
 * of. Returns whether `value` itself has to go. */
static bool prune(const struct settings_picker *picker, const char *name, json_t *value,
                  size_t *count)
{
    size_t before = *count;
    bool is_whole = json_object_get(value, "command") ||
                    json_is_string(json_object_get(value, "bash")) || json_object_get(value, "url");
    const char *text = json_string_value(value);
    if (text ? secret_is_assigned(span_of(name), span_of(text)) || holds_secret(picker, text)
             : words_hold_secret(picker, value, &is_whole)) {
        ++*count;
        return true;
    }
    for (size_t i = json_array_size(value); i-- > 0;) {
        best_effort(prune(picker, "", json_array_get(value, i), count) &&
                    json_array_remove(value, i));
    }
    const char *key;
    json_t *inner;
    void *next;
    json_object_foreach_safe (value, next, key, inner) {
        bool in_pair = holds_secret(picker, key) || is_random_value(picker, name, key, inner);
        *count += in_pair;
        best_effort((in_pair || prune(picker, key, inner, count)) && json_object_del(value, key));
    }
    return is_whole && *count > before;
}

static void keep(const struct settings_picker *picker, const char *name, json_t *value)
{
    if (json_object_get(picker->file->all, name)) {
        json_object_set(picker->picked, name, value);
    } else {
        settings_set(picker->picked, name, picker->personal->project_inside, value);
    }
}

static void add_named(const struct settings_picker *picker, json_t *value, bool is_command)
{
    named_add_setting(picker->personal, value,
                      path_parent(picker->personal->arena, picker->file->path), picker->may_name,
                      is_command);
}

/* Codex files the review of a hook under the path of its settings, which may be another inside. */
static void move_keys(const struct settings_picker *picker, json_t *value)
{
    struct arena *arena = picker->personal->arena;
    const char *outside = path_parent(arena, picker->file->path);
    const char *inside =
        path_join(arena, picker->personal->home_inside, path_parent(arena, picker->file->name));
    AUTO_JSON json_t *before =
        json_is_object(value) && !str_equal(inside, outside) ? json_copy(value) : NULL;
    const char *key;
    json_t *inner;
    json_object_foreach (before, key, inner) {
        move_keys(picker, inner);
        if (*key == '/' && path_is_within(key, outside)) {
            json_object_set(value, path_join(arena, inside, path_beneath(key, outside)), inner);
        }
    }
}

static void pick_setting(const struct settings_picker *picker, const char *name, bool with_files)
{
    const struct personal *personal = picker->personal;
    bool is_all = str_equal(name, "*");
    AUTO_JSON json_t *value =
        json_deep_copy(settings_get(picker->file->all, name, personal->project));
    size_t count = 0;
    if (value && !prune(picker, "", value, &count)) {
        move_keys(picker, picker->file->is_local ? NULL : value);
        if (is_all) {
            json_object_update(picker->picked, value);
        } else {
            keep(picker, name, value);
        }
        add_named(picker, with_files ? value : NULL, strcasestr(name, "command") != NULL);
    }
    if (count > 0) {
        tell(picker, arena_printf(personal->arena, "an entry of \"%s\"", name),
             "it holds a secret");
    }
}

/* A remote server that the policy does not allow is passed over, and `setup` offers it. */
static void pick_servers(const struct settings_picker *picker, const char *setting)
{
    const struct personal *personal = picker->personal;
    json_t *all = settings_get(picker->file->all, setting, personal->project);
    AUTO_JSON json_t *kept = json_object();
    const char *name;
    json_t *written;
    size_t count = 0;
    json_object_foreach (all, name, written) {
        if (++count > MCP_SERVERS_MAX) {
            tell(picker, "each further MCP server", "only 200 of a file are taken");
            break;
        }
        AUTO_JSON json_t *definition = json_deep_copy(written);
        if (mcp_entry_find(personal->policy, name)) {
            json_object_set_new(kept, name,
                                mcp_client_definition(personal->agent, name, definition));
            continue;
        }
        struct mcp_server server =
            mcp_examine(personal->agent, picker->file, setting, name, definition);
        bool is_on = !json_is_false(json_object_get(definition, "enabled"));
        if (server.kind == MCP_REMOTE && !mcp_admit(&server, personal->policy)) {
            continue;
        }
        AUTO_WIPED_BUF struct buf text = {0};
        json_add_to(&text, definition, JSON_ENCODE_ANY);
        if (!server.reason && secret_is_in(buf_span(&text), &personal->known, SCRUTINY_KNOWN)) {
            server.reason = "it needs a secret";
        }
        if (!server.reason) {
            json_object_set(kept, name, definition);
            add_named(picker, is_on && server.kind == MCP_PLAIN ? definition : NULL, true);
        } else if (is_on) {
            tell(picker, arena_printf(personal->arena, "the MCP server %s", name), server.reason);
        }
    }
    keep(picker, setting, json_object_size(kept) > 0 ? kept : NULL);
}

/* Under each of the file's names, since the one for the project outranks the project's own file. A
 * dot is part of a key, unless the name has the project among its steps. */
static void add_isolated(const struct settings_picker *picker, const char *setting)
{
    const struct personal *personal = picker->personal;
    json_t *all = settings_get(picker->picked, setting, personal->project_inside);
    AUTO_JSON json_t *servers = all ? json_incref(all) : json_object();
    list_each (server, personal->policy->mcp) {
        json_t *written = NULL;
        list_each (other, picker->file->entry->mcp) {
            written =
                json_object_get(settings_get(picker->picked, *other, personal->project_inside),
                                server->name)
                    ?: written;
        }
        if (!json_object_get(servers, server->name)) {
            json_object_set_new(servers, server->name,
                                mcp_client_definition(personal->agent, server->name, written));
        }
    }
    if (!all && strstr(setting, "{project}")) {
        settings_set(picker->picked, setting, personal->project_inside, servers);
    } else if (!all) {
        json_object_set(picker->picked, setting, servers);
    }
}

/* Qwen Code keeps its key among its settings, and so may a cloud. Holding a key is one mention
 * among the forbidden paths, and no reason to leave out what is picked by name. A denial would be
 * another mention. */
static bool is_withheld(const struct personal *personal, const struct settings *file,
                        const char *real)
{
    struct personal others = *personal;
    bool excused = strings_contain(&personal->with_keys, real);
    list_each (login, personal->agent->logins) {
        excused |= !file->is_local && login->file.path && str_equal(login->file.path, file->name);
    }
    others.forbidden = (struct strings){0};
    list_each (path, personal->forbidden) {
        if (excused && str_equal(*path, real)) {
            excused = false;
        } else {
            list_add(personal->arena, others.forbidden, *path);
        }
    }
    return personal_is_forbidden(&others, real);
}

void preferences_pick(struct personal *personal, const struct settings *file)
{
    struct arena *arena = personal->arena;
    AUTO_JSON json_t *picked = json_object();
    const struct settings_picker picker = {
        personal, file,
        !file->is_local && !path_leads_into(arena, file->path, personal->distrusted), picked};
    const char *real =
        file->is_local ? file->path : personal_follow(personal, file->name, file->path);
    if (file->is_local &&
        (personal->policy->mode == MODE_IN_PLACE || (!file->all && !file->problem))) {
        return;
    }
    if (real && is_withheld(personal, file, real)) {
        tell(&picker, NULL, "the policy denies it, or no sandbox may see it");
    } else if (real && file->problem) {
        tell(&picker, NULL, file->problem);
        list_add(arena, *personal->seeds,
                 {SEED_PREFERENCES, file->name, "", .is_local = file->is_local});
        return;
    } else if (real) {
        list_each (name, file->entry->preferences) {
            pick_setting(&picker, *name, false);
        }
        /* Else the agent would go by the tracked file, and elsewhere than the credential. */
        list_each (name, personal->overridden) {
            if (file->is_local) {
                pick_setting(&picker, arena_printf(arena, "env.%s", *name), false);
            }
        }
        list_each (name, file->entry->with_files) {
            pick_setting(&picker, *name, true);
        }
        list_each (name, file->entry->mcp) {
            pick_servers(&picker, *name);
        }
    }
    if (personal->policy->mcp.len > 0 && !file->is_local && !personal->has_isolated) {
        list_each (name, file->entry->mcp) {
            add_isolated(&picker, *name);
            personal->has_isolated = true;
        }
    }
    list_add(arena, *personal->seeds,
             {SEED_PREFERENCES, file->name, json_format(arena, picked, JSON_COMPACT),
              .is_local = file->is_local});
}
