/* Reads and merges the policy's layers. Runs in the supervisor, and distrusts the project's. */
#include "supervisor/layers/layers.h"

#include "agents/presets.h"
#include "base/builtin.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/grants.h"

#define WIDENINGS_SHOWN 8

enum source {
    SOURCE_NAMED,    /* on the command line, so it may be a pipe */
    SOURCE_OPTIONAL, /* found by us */
};

static int load_file(struct policy *layer, const char *path, const char *shown_as,
                     enum source source, const struct places *places, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd =
        source == SOURCE_NAMED ? sys_result(open(path, O_RDONLY | O_CLOEXEC)) : -EBADF;
    int r = source == SOURCE_NAMED ? (fd < 0 ? fd : read_all(fd, DOCUMENT_BYTES_MAX, &text))
                                   : read_file(path, DOCUMENT_BYTES_MAX, &text);
    struct stat st;
    if ((r == -ENOENT || r == -ENOTDIR) && source == SOURCE_OPTIONAL && lstat(path, &st) < 0) {
        return 0;
    }
    if (r == -EFBIG) {
        return error_set(err, r, "the policy %s is larger than %zu MiB", shown_as,
                         DOCUMENT_BYTES_MAX / MIB);
    }
    if (r < 0) {
        error_fill(err, r == -EPERM ? -EACCES : r, r != -EINVAL, "cannot read the policy %s",
                   shown_as);
        return error_remedy(err, "it must be a regular file that you can read");
    }
    struct path_bases bases = {places->home, path_parent(layer->arena, path)};
    return policy_parse(layer, shown_as, buf_span(&text), &bases, err);
}

static int add_defaults(struct policy *policy, const struct places *places,
                        const struct strings *distrusted, const struct notifier *notifier,
                        struct error *err)
{
    struct policy layer = {.arena = policy->arena};
    if (policy_parse(&layer, "defaults", builtin_file("defaults.yaml"),
                     &(struct path_bases){"/", "/"}, err) < 0) {
        return error_code(err);
    }
    list_each (rule, layer.hosts) {
        rule->origin = "defaults";
    }
    registries_add(&layer, &(struct registry_search){places->home, places->state_fd, places->state,
                                                     distrusted, notifier});
    policy_merge(policy, &layer);
    return 0;
}

static int refuse_widening(const struct policy *policy, const struct policy *layer,
                           const char *path, struct error *err)
{
    struct strings added = policy_widenings(policy, layer);
    if (added.len == 0) {
        return 0;
    }
    bool more = added.len > WIDENINGS_SHOWN;
    added.len = MIN(added.len, WIDENINGS_SHOWN);
    error_fill(err, -EPERM, false,
               "the project's " PROJECT_POLICY_FILE " would widen access: it adds %s%s",
               strings_join(policy->arena, &added, ", "), more ? ", and more" : "");
    return error_remedy(err,
                        "a project's own file may only narrow; if you have read it and trust it, "
                        "pass --policy %s",
                        text_shell_word(policy->arena, path));
}

/* What ringfort runs on the host must not come from a place that any of the layers opens. */
static struct strings distrusted_by(const struct layer_sources *sources, const struct policy *user,
                                    const struct policy *chosen)
{
    struct policy all = {.arena = user->arena};
    policy_merge(&all, user);
    policy_merge(&all, chosen);
    if (sources->flags) {
        policy_merge(&all, sources->flags);
    }
    return grants_distrusted(&all, sources->project);
}

int layers_load_alone(struct arena *arena, const struct places *places,
                      const struct layer_sources *sources, const char *file,
                      struct policy *out_policy, struct error *err)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    struct policy layer = {.arena = arena};
    struct policy policy = {
        .arena = arena, .defaults = SWITCH_ON, .mode = MODE_COPY, .git = GIT_HEAD};
    if (load_file(&layer, path_clean(arena, current ? current : "/", file), file, SOURCE_NAMED,
                  places, err) < 0) {
        return error_code(err);
    }
    struct strings distrusted = distrusted_by(sources, &policy, &layer);
    struct registry_search search = {places->home, places->state_fd, places->state, &distrusted,
                                     sources->notifier};
    if (presets_expand(&layer, &search, err) < 0 ||
        (layer.defaults != SWITCH_OFF &&
         add_defaults(&policy, places, &distrusted, sources->notifier, err) < 0)) {
        return error_code(err);
    }
    policy_merge(&policy, &layer);
    *out_policy = policy;
    return 0;
}

int layers_load(struct arena *arena, const struct places *places,
                const struct layer_sources *sources, struct policy *out_policy, struct error *err)
{
    struct policy user = {.arena = arena};
    struct policy chosen = {.arena = arena};
    const char *user_file = path_join(arena, places->config, USER_POLICY_FILE);
    const char *project_file = NULL;
    int r = load_file(&user, user_file, user_file, SOURCE_OPTIONAL, places, err);
    if (r == 0 && sources->policy_file) {
        AUTO_FREE char *current = getcwd(NULL, 0);
        r = load_file(&chosen, path_clean(arena, current ? current : "/", sources->policy_file),
                      sources->policy_file, SOURCE_NAMED, places, err);
    } else if (r == 0 && sources->project) {
        project_file = path_join(arena, sources->project, PROJECT_POLICY_FILE);
        r = load_file(&chosen, project_file, PROJECT_POLICY_FILE, SOURCE_OPTIONAL, places, err);
    }
    struct strings distrusted = distrusted_by(sources, &user, &chosen);
    struct registry_search search = {places->home, places->state_fd, places->state, &distrusted,
                                     sources->notifier};
    r = r < 0 ? r : presets_expand(&user, &search, err);
    r = r < 0 ? r : presets_expand(&chosen, &search, err);
    list_each (key, chosen.keys) {
        if (r == 0 && key->command.len > 0) {
            error_fill(err, -EINVAL, false, "%s: a key's command is accepted only from %s",
                       key->origin, user_file);
            r = error_remedy(err, "move that key there");
        }
    }
    const struct policy start = {
        .arena = arena, .defaults = SWITCH_ON, .mode = MODE_COPY, .git = GIT_HEAD};
    struct policy policy = start;
    if (r == 0 && (user.defaults != SWITCH_OFF || chosen.defaults == SWITCH_ON)) {
        r = add_defaults(&policy, places, &distrusted, sources->notifier, err);
    }
    policy_merge(&policy, &user);
    if (r < 0 || (project_file && refuse_widening(&policy, &chosen, project_file, err) < 0)) {
        return error_code(err);
    }
    /* Only now, since a project may drop the defaults and keep one of them. */
    if (chosen.defaults == SWITCH_OFF) {
        policy = start;
        policy_merge(&policy, &user);
    }
    policy_merge(&policy, &chosen);
    if (sources->flags) {
        policy_merge(&policy, sources->flags);
    }
    if (sources->agent) {
        policy_merge(&policy, &sources->agent->layer);
    }
    /* Whoever works in the real project expects its branches and its log. */
    if (policy.mode == MODE_IN_PLACE && !user.git && !chosen.git && policy.hide.len == 0) {
        policy.git = GIT_HISTORY;
    }
    *out_policy = policy;
    return 0;
}
