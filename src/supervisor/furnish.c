/* Decides what a sandbox holds. Runs in the supervisor, before anything runs inside. */
#include "supervisor/run.h"

#include "agents/registries.h"
#include "agents/toolchains.h"
#include "base/path.h"
#include "base/process.h"
#include "base/tree.h"
#include "sandbox/grants.h"
#include "supervisor/dial/proxies.h"
#include "supervisor/keys/login_guard.h"

/* For repositories that are made inside. */
static void seed_git_identity(struct run *run)
{
    AUTO_BUF struct buf text = {0};
    struct error ignored;
    struct git git;
    buf_add_text(&text, "[user]\n");
    for (const char *const *key = WORDS("user.name", "user.email"); *key; key++) {
        if (git_empty(&run->workspace, &git, &ignored) < 0) {
            return;
        }
        git.persons_config = true;
        const char *value = git_ask(&git, WORDS("config", *key), span_of(""), &ignored);
        if (value && *value) {
            buf_printf(&text, "\t%s = ", *key + strlen("user."));
            git_add_quoted(&text, value);
            buf_add_u8(&text, '\n');
        }
    }
    best_effort(replace_file(run->home_fd, ".config/git/config", buf_span(&text), 0644));
}

static int open_home(struct run *run, struct error *err)
{
    struct workspace *workspace = &run->workspace;
    const char *usual = run->has_agent ? run->agent.name : COMMANDS_HOME;
    const char *folder =
        path_join(workspace->arena, "homes", run->home_name ? run->home_name : usual);
    run->home = path_join(workspace->arena, workspace->path, folder);
    run->home_fd = open_beneath(workspace->fd, folder, O_PATH | O_DIRECTORY);
    if (run->home_fd == -ENOENT) {
        run->home_fd = mkdirs_beneath(workspace->fd, folder, 0700);
        home_seed_tools(run->home_fd, SANDBOX_HOME);
        seed_git_identity(run);
    }
    if (run->home_fd < 0) {
        return error_cause(err, run->home_fd, "cannot open %s", run->home);
    }
    best_effort(permit_beneath(workspace->fd, folder, S_IRWXU));
    layout_add(&run->layout,
               (struct mount){MOUNT_WRITE, SANDBOX_HOME, run->home, .owned = true, .ours = true});
    return 0;
}

static void add_copy(struct run *run)
{
    struct workspace *workspace = &run->workspace;
    const char *name = workspace->project.name;
    const char *kept;
    struct stat st;
    /* An in-place run may have left something in the home where the copy is mounted. */
    if (stat_beneath(run->home_fd, name, &st) == 0 && !S_ISDIR(st.st_mode) &&
        workspace_keep(workspace, run->home_fd, name, "home", &kept) == 0) {
        notify(workspace->notifier, "~/%s made way for the project, and is kept as %s", name, kept);
    }
    run->project_inside = path_join(workspace->arena, SANDBOX_HOME, name);
    layout_add(&run->layout,
               (struct mount){
                   run->policy.mode == MODE_COPY ? MOUNT_WRITE : MOUNT_READ, run->project_inside,
                   path_join(workspace->arena, workspace->path, WORK_FOLDER), .owned = true});
}

static void add_private_repository(struct run *run, const struct mirror *mirror)
{
    struct layout *layout = &run->layout;
    struct arena *arena = layout->arena;
    const struct repository *real = &mirror->repository;
    if (real->by_pointer) {
        grants_make_read_only(layout, path_join(arena, real->work_tree, ".git"));
    }
    if (!str_equal(real->common_dir, real->git_dir)) {
        grants_make_read_only(layout, real->common_dir);
    }
    struct strings siblings = repository_siblings(arena, real);
    for (size_t i = 0; i < siblings.len; i += 2) {
        if (!path_is_within(real->work_tree, siblings.items[i])) {
            grants_make_read_only(layout, siblings.items[i]);
        }
    }
    grants_pin_parents(layout, real->git_dir);
    layout_add(layout, (struct mount){MOUNT_WRITE, layout_place(arena, real->git_dir),
                                      path_join(arena, run->workspace.path, mirror->live),
                                      .owned = true, .ours = true});
    if (mirror->borrowed) {
        layout_add(layout,
                   (struct mount){MOUNT_READ, mirror_borrow_place(mirror),
                                  path_join(arena, real->common_dir, "objects"), .owned = true});
    }
}

/* After the grants, so that none of them opens these again. */
static void protect_in_place(struct run *run)
{
    struct layout *layout = &run->layout;
    const char *project = run->workspace.project.path;
    run->spec.restorable |= run->place.read_only.len + run->place.hidden.len > 0;
    list_each (path, run->place.read_only) {
        grants_make_read_only(layout, path_join(layout->arena, project, *path));
    }
    list_each (path, run->place.hidden) {
        const char *real = path_join(layout->arena, project, *path);
        grants_pin_parents(layout, real);
        layout_hide(layout, real);
    }
    list_each (mirror, run->place.mirrors) {
        add_private_repository(run, mirror);
    }
}

static int check_in_place_grants(const struct run *run, struct error *err)
{
    list_each (rule, run->policy.files) {
        const char *real = path_real(run->policy.arena, rule->path);
        list_each (mirror, run->place.mirrors) {
            if (rule->access == FILE_WRITE && path_is_within(real, mirror->repository.common_dir)) {
                error_fill(err, -EPERM, false,
                           "%s (%s) is in the real git directory, which is never writable",
                           rule->path, rule->origin);
                return error_remedy(err, "remove it; commits are carried back when the run ends");
            }
        }
    }
    return 0;
}

static void link_grants_from_home(const struct run *run)
{
    struct arena *arena = run->layout.arena;
    const char *home = run->context->places.home;
    struct strings names = {0};
    list_each (rule, run->policy.files) {
        const char *name = path_beneath(rule->path, home);
        if (rule->access != FILE_DENY && name && *name &&
            !path_is_within(name, run->workspace.project.name)) {
            strings_add(arena, &names, name);
        }
    }
    strings_sort(&names);
    struct strings taken =
        home_set_links(arena, run->home_fd, home, &names, run->workspace.fd,
                       arena_printf(arena, "homes/%s.json", path_name(run->home)));
    list_each (name, taken) {
        notify(run->context->notifier,
               "the sandbox has a ~/%s of its own, so yours is only at %s/%s", *name, home, *name);
    }
}

static int add_files(struct run *run, struct error *err)
{
    const struct places *places = &run->context->places;
    struct layout *layout = &run->layout;
    bool in_place = run->policy.mode == MODE_IN_PLACE;
    struct grant_context grants = {places->home, run->workspace.project.path, in_place,
                                   .notifier = run->context->notifier};
    strings_extend(layout->arena, &grants.secret, WORDS(places->state, places->config));
    grants.unwritable = places->unwritable;
    if (!in_place) {
        add_copy(run);
    }
    size_t first_of_host = layout->mounts.len;
    if (in_place) {
        run->project_inside = grants.project;
        layout_show(layout, grants.project, MOUNT_WRITE, true);
    }
    if (check_in_place_grants(run, err) < 0 || grants_add(layout, &run->policy, &grants, err) < 0 ||
        sockets_furnish(run, &grants, err) < 0) {
        return error_code(err);
    }
    if (!grants_hide_sockets(layout, first_of_host, run->spec.landlock_abi)) {
        if (run->sockets.len > 0) {
            error_fill(err, -E2BIG, false,
                       "files.sockets cannot work: the granted paths are too large to search for "
                       "the host's other sockets, and this kernel's Landlock does not cover them");
            return error_remedy(err, "grant narrower paths");
        }
        run->spec.no_unix_sockets = true;
        notify(run->context->alarm,
               "Unix sockets are off inside: the granted paths are too large to search "
               "for the host's, and this kernel's Landlock does not cover them");
    }
    if (in_place) {
        protect_in_place(run);
    } else if (run->policy.include.len > 0) {
        /* An included virtual environment or build names the project by the host's path. */
        layout_add(layout, (struct mount){MOUNT_LINK, grants.project, run->project_inside,
                                          .optional = true});
    }
    link_grants_from_home(run);
    return 0;
}

static bool is_shown(void *layout, const char *real)
{
    return layout_shown_by(layout, real) != NULL;
}

/* A host path in the project, as it is inside; NULL for any other. */
static const char *in_project(const struct run *run, const char *path)
{
    const char *rest = path_beneath(path, run->workspace.project.path);
    return rest ? path_join(run->layout.arena, run->project_inside, rest) : NULL;
}

static const char *search_path(struct run *run, struct toolchains *found)
{
    struct arena *arena = found->arena;
    const char *given = getenv("PATH");
    struct strings entries = strings_split(arena, given ? given : "", ":");
    struct strings kept = {0};
    strings_extend(arena, &entries, WORDS("/usr/local/bin", "/usr/bin", "/bin"));
    list_each (entry, entries) {
        const char *folder = path_clean(arena, "/", *entry);
        const char *inside = in_project(run, folder);
        if (**entry != '/' || strings_contain(&kept, inside ? inside : folder)) {
            continue;
        }
        if (inside ||
            (path_is_within_any(folder, &found->avoid) ? is_shown(&run->layout, folder)
                                                       : toolchains_add_folder(found, folder))) {
            strings_add(arena, &kept, inside ? inside : folder);
        }
    }
    strings_add(arena, &kept, SANDBOX_HOME_PATH);
    return strings_join(arena, &kept, ":");
}

static void set_command(struct run *run, const char *word)
{
    struct arena *arena = run->layout.arena;
    const char *inside = *word == '/' && run->image ? in_project(run, word) : NULL;
    strings_add(arena, &run->job.argv, inside ? inside : word);
    list_each (arg, run->agent.args) {
        strings_add(arena, &run->job.argv, agent_expand(arena, *arg, run->project_inside));
    }
    strings_extend(arena, &run->job.argv, &run->argv.items[1]);
}

static int choose_command(struct run *run, struct toolchains *found, struct error *err)
{
    struct arena *arena = found->arena;
    const char *word = run->has_agent ? run->agent.command : run->argv.items[0];
    const char *path =
        strchr(word, '/') ? word : process_find(arena, word, getenv("PATH"), &found->avoid);
    if (!path && run->has_agent && !process_find(arena, word, getenv("PATH"), NULL)) {
        run->outcome.status = 127;
        error_fill(err, -ENOENT, false, "%s is not installed: there is no %s on PATH",
                   run->agent.title, word);
        return run->agent.install
                   ? error_remedy(err, "install it with `%s`", run->agent.install)
                   : error_remedy(err, "install it, or correct \"command\" in %s", run->agent.file);
    }
    if (path && *path == '/') {
        const char *inside = in_project(run, path_clean(arena, "/", path));
        size_t shown_before = found->paths.len + found->links.len;
        if (!inside && !layout_shown_by(&run->layout, path)) {
            toolchains_add_program(found, path);
        }
        if (inside || found->paths.len + found->links.len > shown_before) {
            word = inside ? inside : path;
        }
    }
    set_command(run, word);
    return 0;
}

int run_add_programs(struct run *run, struct variables *env, struct error *err)
{
    if (run->image) {
        const char *word;
        if (image_add_programs(run, env, &word, err) < 0) {
            return error_code(err);
        }
        set_command(run, word);
        return 0;
    }
    const struct places *places = &run->context->places;
    struct layout *layout = &run->layout;
    struct toolchains found = {layout->arena, places->home, .is_shown = is_shown,
                               .context = layout};
    strings_extend(found.arena, &found.avoid, run->workspace.distrusted.items);
    strings_extend(found.arena, &found.avoid,
                   WORDS(places->state, places->config, "/proc", "/dev", "/sys"));
    list_each (rule, run->policy.files) {
        if (rule->access == FILE_DENY) {
            strings_add(found.arena, &found.avoid, path_real(found.arena, rule->path));
        }
    }
    variables_set(found.arena, env, "PATH", search_path(run, &found));
    toolchains_add_homes(&found);
    if (choose_command(run, &found, err) < 0) {
        return error_code(err);
    }
    strings_sort(&found.paths);
    list_each (path, found.paths) {
        struct stat st;
        if (!layout_shown_by(layout, *path)) {
            bool private = geteuid() == 0 && stat(*path, &st) == 0 && !(st.st_mode & S_IROTH);
            layout_show(layout, *path, MOUNT_READ, private);
            layout->mounts.items[layout->mounts.len - 1].toolchain = true;
        }
    }
    strings_sort(&found.links);
    layout_show_links(layout, &found.links);
    list_each (name, found.copies) {
        home_copy_versions(run->home_fd, places->home, *name);
    }
    variables_merge(found.arena, env, &found.env);
    return 0;
}

/* Before the programs are added, since an agent may be installed beside its login. */
static int hide_logins(struct run *run, struct login_guard *guard, struct error *err)
{
    bool shows_host = run->policy.mode == MODE_IN_PLACE;
    list_each (rule, run->policy.files) {
        shows_host |= rule->access != FILE_DENY;
    }
    if (!shows_host) {
        login_guard_add_agent(guard, &run->agent);
    } else if (login_guard_add_catalog(guard, err) < 0) {
        return error_code(err);
    }
    login_guard_hide(guard, &run->layout);
    list_each (real, guard->files) {
        if (!strings_contain(&run->keyring.key_files, *real)) {
            strings_add(run->layout.arena, &run->keyring.key_files, *real);
        }
    }
    return 0;
}

/* A placeholder is of no use beside a file that has the real key. */
static int hide_key_files(struct run *run, struct error *err)
{
    list_each (real, run->keyring.key_files) {
        const char *name = path_beneath(*real, run->workspace.project.path);
        struct stat st;
        if (name && run->policy.mode != MODE_IN_PLACE &&
            stat_beneath(run->review.manifest.work_fd, name, &st) == 0) {
            error_fill(err, -EPERM, false, "%s holds a key, and the sandbox's copy would have it",
                       name);
            return error_remedy(err, "list it under workspace.hide, or have git ignore it and "
                                     "keep it out of workspace.include");
        }
        if (layout_shown_by(&run->layout, *real)) {
            grants_pin_parents(&run->layout, *real);
            layout_hide(&run->layout, *real);
            if (name && run->policy.mode == MODE_IN_PLACE) {
                /* An editor's save replaces the file, and the watcher then hides the new one. */
                strings_add(run->layout.arena, &run->place.known, name);
                strings_sort(&run->place.known);
                run->spec.restorable = true;
            }
            notify(run->context->notifier, "%s holds a key, so it cannot be opened inside", *real);
        }
    }
    return 0;
}

static const char *start_folder(const struct run *run)
{
    const struct workspace *workspace = &run->workspace;
    const char *subfolder = workspace->project.subfolder;
    struct stat st;
    if (*subfolder &&
        (run->policy.mode == MODE_IN_PLACE
             ? globs_match(&workspace->hide, subfolder) || has_git_component(subfolder)
             : stat_beneath(run->review.manifest.work_fd, subfolder, &st) < 0 ||
                   !S_ISDIR(st.st_mode))) {
        notify(workspace->notifier,
               "%s is not in the sandbox, so the command starts at the project's top", subfolder);
        subfolder = "";
    }
    return path_join(workspace->arena, run->project_inside, subfolder);
}

int run_furnish(struct run *run, struct error *err)
{
    struct arena *arena = run->context->arena;
    struct variables env = {0};
    struct login_guard logins = {.context = run->context};
    run->layout.arena = arena;
    run->spec.layout = &run->layout;
    run->spec.networked = true;
    if (run->image) {
        layout_add_bare(&run->layout);
    } else {
        layout_add_system(&run->layout, run->context->places.state);
    }
    trust_add_mounts(&run->trust, &run->layout);
    if (open_home(run, err) < 0 || add_files(run, err) < 0 || hide_logins(run, &logins, err) < 0 ||
        run_add_programs(run, &env, err) < 0 || login_guard_check(&logins, &run->layout, err) < 0 ||
        hide_key_files(run, err) < 0 || (run->has_agent && run_settle_agent(run, err) < 0)) {
        return error_code(err);
    }
    registries_write_files(&run->policy, run->home_fd);
    run->job.cwd = start_folder(run);
    variables_set(arena, &env, "HOME", SANDBOX_HOME);
    variables_set(arena, &env, "PWD", run->job.cwd);
    variables_set(arena, &env, "USER", SANDBOX_USER);
    variables_set(arena, &env, "LOGNAME", SANDBOX_USER);
    variables_set(arena, &env, "SHELL", run->image ? run->image->shell : sandbox_shell());
    variables_set(arena, &env, "RINGFORT_SANDBOX", run->workspace.name);
    console_add_variables(arena, &env);
    trust_add_variables(arena, &env);
    variables_merge(arena, &env, &run->agent.env);
    list_each (name, run->policy.env_pass) {
        if (getenv(*name) && proxies_own_variable(*name)) {
            notify(run->context->notifier,
                   "%s is not passed in: ringfort uses that proxy for the sandbox", *name);
        } else if (getenv(*name)) {
            variables_set(arena, &env, *name, getenv(*name));
        }
    }
    variables_merge(arena, &env, &run->policy.env_set);
    trust_add_java_options(arena, &env);
    variables_merge(arena, &env, &run->keyring.env);
    /* Last, so that no rule can put the real key in its place. */
    list_each (key, run->policy.keys) {
        variables_set(arena, &env, key->env, key->placeholder);
    }
    run->job.env = variables_to_strings(arena, &env);
    return run->image ? image_add_mounts(run, err) : 0;
}
