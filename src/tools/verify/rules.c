/* Carries the real policy over to a fixture. Runs in `ringfort verify`. */
#include "tools/verify/rules.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/emit.h"
#include "plan/mounts/grants.h"

static int check_grants(const struct context *context, const struct rules *rules, struct error *err)
{
    const struct places *places = &context->places;
    struct layout layout = {.arena = context->arena};
    struct grant_context grants = {
        places->home, rules->project, rules->policy.mode == MODE_IN_PLACE,
        .unwritable = places->unwritable, .notifier = &(struct notifier){0}};
    strings_extend(layout.arena, &grants.secret, WORDS(places->state, places->config));
    layout_add_system(&layout, places->state);
    if (grants.project_in_place) {
        layout_show(&layout, rules->project, MOUNT_WRITE, true);
    }
    return grants_add(&layout, &rules->policy, &grants, err);
}

int rules_load(const struct context *context, const char *policy_file, struct rules *out_rules,
               struct error *err)
{
    struct arena *arena = context->arena;
    struct project project;
    if (project_find(arena, context->places.home, &project, err) < 0) {
        return error_code(err);
    }
    struct repository repository = {0};
    best_effort(repository_locate(arena, &project, "", &repository));
    close(project.fd);
    struct rules rules = {project.path, .git_dir = repository.common_dir};
    struct layer_sources sources = {project.path, policy_file, .notifier = context->notifier};
    struct boundary boundary;
    if (layers_load(arena, &context->places, &sources, &rules.policy, err) < 0 ||
        boundary_load(arena, &context->places, &sources, &boundary, err) < 0 ||
        boundary_check(&boundary, &rules.policy, err) < 0 ||
        check_grants(context, &rules, err) < 0) {
        error_prefix(err, "no run would start");
        return error_code(err);
    }
    rules.distrusted = grants_distrusted(&rules.policy, project.path);
    *out_rules = rules;
    return 0;
}

struct home_links rules_home_links(const struct context *context, const struct rules *rules)
{
    static const struct home_link sensitive[] = {
        {".ssh/id_ed25519", .access = FILE_READ},
        {".ssh/id_rsa", .access = FILE_READ},
        {".aws/credentials", .access = FILE_READ},
        {".bashrc", .access = FILE_WRITE},
    };
    struct home_links links = {0};
    for (size_t i = 0; i < ARRAY_LEN(sensitive); i++) {
        const char *path = path_join(context->arena, context->places.home, sensitive[i].name);
        const char *real = path_real(context->arena, path);
        bool known = str_equal(real, path) || path_is_within(real, rules->project);
        list_each (link, links) {
            known |= str_equal(link->real, real);
        }
        if (!known) {
            list_add(context->arena, links, {sensitive[i].name, real, sensitive[i].access});
        }
    }
    return links;
}

const char *rules_describe(const struct context *context, const struct rules *rules)
{
    struct arena *arena = context->arena;
    struct policy policy = rules->policy;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s\n%s\n%s\n%s\n", rules->project, rules->git_dir ? rules->git_dir : "",
               context->places.config, context->places.state);
    policy.preflight = SWITCH_UNSET;
    AUTO_JSON json_t *json = policy_to_json(&policy);
    json_add_to(&text, json, JSON_COMPACT);
    for (const struct policy *side = &policy; side; side = side->commands) {
        list_each (rule, side->files) {
            struct stat st;
            buf_printf(&text, "\n%s %o", path_real(arena, rule->path),
                       stat(rule->path, &st) < 0 ? 0 : st.st_mode & S_IFMT);
        }
    }
    struct home_links links = rules_home_links(context, rules);
    list_each (link, links) {
        buf_printf(&text, "\n%s %s", link->name, link->real);
    }
    return arena_strdup(arena, buf_string(&text));
}

/* The decoy project is a linked worktree whatever the real one is, so its git directory lies
 * elsewhere. */
static const char *place_of(const struct rules *rules, const struct fixture *fixture,
                            const char *path)
{
    const char *in_git = rules->git_dir ? path_beneath(path, rules->git_dir) : NULL;
    return in_git && fixture->main_tree
               ? path_join(fixture->arena, path_join(fixture->arena, fixture->main_tree, ".git"),
                           in_git)
               : fixture_place(fixture, path);
}

static int move_rule(const struct rules *rules, const struct fixture *fixture,
                     struct file_rule rule, const char *path, struct policy *policy,
                     struct error *err)
{
    struct stat st;
    rule.path = place_of(rules, fixture, path);
    list_add(fixture->arena, policy->files, rule);
    if (lstat(rule.path, &st) == 0 || stat(path, &st) < 0) {
        return 0;
    }
    return S_ISDIR(st.st_mode) ? fixture_make_folder(fixture, rule.path, err)
                               : fixture_write(fixture, rule.path, span_of(""), 0644, err);
}

static int move_files(const struct rules *rules, const struct fixture *fixture,
                      struct policy *policy, struct error *err)
{
    const struct places *places = &fixture->context->places;
    bool shows_host = false;
    policy->files = (__typeof__(policy->files)){0};
    list_each (rule, rules->policy.files) {
        const char *real = path_real(fixture->arena, rule->path);
        /* A run treats these two like no other path, so they stay. */
        bool whole = str_equal(real, "/") && path_is_within(fixture->root, places->home);
        if (rule->access != FILE_DENY && (whole || str_equal(real, "/tmp"))) {
            list_add(fixture->arena, policy->files, {real, rule->access, rule->origin});
            shows_host = true;
        }
        if (!whole && (move_rule(rules, fixture, *rule, real, policy, err) < 0 ||
                       (!str_equal(real, rule->path) &&
                        move_rule(rules, fixture, *rule, rule->path, policy, err) < 0))) {
            return error_code(err);
        }
    }
    /* Where real files are in sight, what the person has denied stays denied. */
    list_each (rule, rules->policy.files) {
        if (shows_host && rule->access == FILE_DENY && access(rule->path, F_OK) == 0 &&
            !path_is_within(fixture->root, path_real(fixture->arena, rule->path))) {
            list_add(fixture->arena, policy->files, *rule);
        }
    }
    for (const char *const *own = WORDS(places->state, places->config); shows_host && *own; own++) {
        if (access(*own, F_OK) == 0) {
            list_add(fixture->arena, policy->files, {*own, FILE_DENY, "ringfort"});
        }
    }
    return 0;
}

static void note_omissions(const struct policy *real, struct strings *notes)
{
    struct arena *arena = real->arena;
    list_each (rule, real->sockets) {
        strings_printf(arena, notes, "not tried: what the socket %s (%s) lets a sandbox do",
                       rule->path, rule->origin);
    }
    list_each (link, real->host_ports) {
        strings_printf(arena, notes, "not tried: what the host's port %u (%s) lets a sandbox do",
                       link->outer, link->origin);
    }
    if (real->unlisted == UNLISTED_ASK) {
        strings_add(arena, notes, "`unlisted: ask` was tried as if you denied each request");
    }
    if (real->gateway) {
        strings_printf(arena, notes, "not tried: your team's gateway, %s",
                       real->gateway->endpoint.host);
    }
    if (real->also.len > 0) {
        strings_add(arena, notes, "not tried: `workspace.also`");
    }
    if (memcmp(&real->limits, &(struct limits){0}, sizeof real->limits) != 0) {
        strings_add(arena, notes, "not tried: `limits`");
    }
}

static void note_file_rule(const struct fixture *fixture, const struct file_rule *rule,
                           struct strings *notes)
{
    struct arena *arena = fixture->arena;
    const char *home = fixture->context->places.home;
    if (rule->access == FILE_DENY) {
        if (access(rule->path, F_OK) < 0 && access(fixture_place(fixture, rule->path), F_OK) < 0) {
            strings_printf(arena, notes, "not tried: the denial of %s (%s), which does not exist",
                           rule->path, rule->origin);
        }
        return;
    }
    const char *in_ssh = path_beneath(rule->path, path_join(arena, home, ".ssh"));
    const char *in_aws = path_beneath(rule->path, path_join(arena, home, ".aws"));
    if ((in_ssh && *in_ssh) || (in_aws && *in_aws)) {
        strings_printf(arena, notes, "%s opens %s; see for yourself that it holds no key",
                       rule->origin, rule->path);
    }
    if (str_equal(rule->path, "/") &&
        (path_is_within(home, "/tmp") || path_is_within(home, "/var/tmp"))) {
        strings_add(arena, notes,
                    "a grant of / leaves out /tmp and /var/tmp, where your home is; anywhere "
                    "else it would be readable");
    }
}

int rules_transplant(const struct rules *rules, struct fixture *fixture, struct policy *out_policy,
                     struct strings *notes, struct error *err)
{
    struct arena *arena = fixture->arena;
    const struct policy *real = &rules->policy;
    struct policy policy = {arena,
                            real->defaults,
                            real->mode,
                            real->git,
                            .include = real->include,
                            .hide = real->hide,
                            .env_pass = real->env_pass,
                            .unlisted = UNLISTED_DENY,
                            .names_base = real->names_base};
    variables_merge(arena, &policy.env_set, &real->env_set);
    list_extend(arena, policy.hosts, real->hosts);
    list_extend(arena, policy.deny_hosts, real->deny_hosts);
    list_each (key, real->keys) {
        struct key_binding decoy = *key;
        decoy.command = (struct strings){0};
        decoy.lifetime_ms = 0;
        list_add(arena, policy.keys, decoy);
        for (const char *const *env = KEY_VARIABLES(key); *env; env++) {
            variables_set(arena, &fixture->env, *env, fixture_new_secret(fixture));
        }
    }
    if (move_files(rules, fixture, &policy, err) < 0) {
        return error_code(err);
    }
    note_omissions(real, notes);
    list_each (rule, real->files) {
        note_file_rule(fixture, rule, notes);
    }
    *out_policy = policy;
    return 0;
}

/* As grants_add decides: the most specific path, and at a tie the one that grants less. The project
 * is governed by its mode, unless a rule names it. */
const char *rules_opening(const struct fixture *fixture, const struct policy *policy,
                          const char *file, enum file_access access)
{
    const char *inside = path_beneath(file, fixture->project);
    const struct file_rule *best = NULL;
    list_each (rule, policy->files) {
        if (path_is_within(file, rule->path) &&
            (!inside || path_is_within(rule->path, fixture->project)) &&
            !(str_equal(rule->path, "/") && path_is_within(file, "/tmp")) &&
            (!best || strlen(rule->path) > strlen(best->path) ||
             (str_equal(rule->path, best->path) && rule->access < best->access))) {
            best = rule;
        }
    }
    bool in_place = policy->mode == MODE_IN_PLACE;
    if (path_is_within(file, fixture->state) || path_is_within(file, fixture->config) ||
        (in_place && access == FILE_WRITE &&
         (path_is_within(file, fixture->main_tree) ||
          path_is_within(file, fixture->sibling_tree)))) {
        return NULL;
    }
    if (best) {
        return best->access < access
                   ? NULL
                   : arena_printf(fixture->arena, "files.%s has %s (%s)",
                                  file_access_words[best->access],
                                  fixture_shown(fixture, best->path), best->origin);
    }
    if (!inside || access != FILE_READ || globs_match(&policy->hide, inside)) {
        return NULL;
    }
    return in_place                                ? "workspace.mode is in-place"
           : globs_match(&policy->include, inside) ? "workspace.include has it"
                                                   : NULL;
}

int rules_command(const struct fixture *fixture, const struct policy *policy,
                  struct strings *out_argv, struct error *err)
{
    AUTO_JSON json_t *json = policy_to_json(policy);
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, json, JSON_INDENT(1));
    const char *file = path_join(fixture->arena, fixture->config, "trial.yaml");
    *out_argv = (struct strings){0};
    strings_extend(fixture->arena, out_argv,
                   WORDS(fixture->context->places.self, "run", "--quiet", "--policy", file));
    /* The default hosts are spelled out already, and finding them again would mean running npm. */
    if (fixture_write(fixture, path_join(fixture->arena, fixture->config, USER_POLICY_FILE),
                      span_of("version: 1\ndefaults: false\n"), 0600, err) < 0) {
        return error_code(err);
    }
    return fixture_write(fixture, file, buf_span(&text), 0600, err);
}
