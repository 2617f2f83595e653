/* File rules to mounts. Runs in the planner. The paths come from the person, but an earlier
 * sandbox may have left links in any place that it could write. */
#include "plan/mounts/grants.h"

#include "lib/base/lockdown.h"
#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "lib/policy/mcp_entry.h"

#define SOCKET_SEARCH_MAX 300000

struct grant {
    const char *real;
    enum file_access access;
    bool exists;
    const struct file_rule *rule; /* NULL for a denial of our own */
    struct strings links;
};

struct grant_list {
    struct grant *items;
    size_t len;
    size_t cap;
};

struct strings grants_distrusted(const struct policy *policy, const char *project)
{
    struct strings places = strings_of(policy->arena, WORDS(project));
    LIST_OF(const struct policy *) sides = {0};
    policy_each_part (side, policy) {
        list_add(policy->arena, sides, side);
    }
    if (policy->agent_side) {
        list_add(policy->arena, sides, policy->agent_side);
    }
    list_each (rule, policy->also) {
        strings_add(policy->arena, &places, path_real(policy->arena, rule->path));
    }
    list_each (side, sides) {
        list_each (rule, (*side)->files) {
            if (rule->access == FILE_WRITE) {
                strings_add(policy->arena, &places, path_real(policy->arena, rule->path));
            }
        }
    }
    return places;
}

static bool is_granted(const struct policy *policy, const char *real)
{
    list_each (rule, policy->files) {
        if (rule->access != FILE_DENY &&
            path_is_within(real, path_real(policy->arena, rule->path))) {
            return true;
        }
    }
    return false;
}

/* Written through a mount on the copy, a file would be committed inside while the copy's own stayed
 * as it was, and a later run would take that for an edit that reverts it. */
const struct file_rule *grants_displacing_copy(const struct policy *policy, const char *project)
{
    const struct policy *sides[] = {policy, policy->commands, policy->agent_side};
    for (size_t i = 0; project && policy->mode != MODE_IN_PLACE && i < ARRAY_LEN(sides); i++) {
        for (size_t at = 0; sides[i] && at < sides[i]->files.len; at++) {
            const struct file_rule *rule = &sides[i]->files.items[at];
            const char *rest = path_beneath(path_real(policy->arena, rule->path), project);
            if (rest && rule->access != FILE_DENY &&
                (rule->access == FILE_WRITE || !*rest || path_is_within(rest, ".git"))) {
                return rule;
            }
        }
    }
    return NULL;
}

const char *grants_home_inside(const struct policy *policy, const char *home, const char *project)
{
    bool is_systems = words_contain(WORDS("/", "/usr", "/usr/bin", "/usr/sbin", "/bin", "/sbin",
                                          "/tmp", "/var", "/var/tmp", "/run"),
                                    home);
    for (const char *const *own = WORDS("/proc", "/dev", "/sys", "/etc", SANDBOX_HOME); *own;
         own++) {
        is_systems |= path_is_within(home, *own);
    }
    return is_systems || is_granted(policy, home) || grants_displacing_copy(policy, project) ||
                   !file_exists(home)
               ? SANDBOX_HOME
               : home;
}

static int check_writable(const char *real, const char *what, const struct grant_context *context,
                          struct error *err)
{
    list_each (secret, context->secret) {
        if (path_is_within(*secret, real) || path_is_within(real, *secret)) {
            error_fill(err, -EPERM, false, "%s would make ringfort's own files in %s writable",
                       what, *secret);
            return error_remedy(err, "choose a narrower path");
        }
    }
    list_each (own, context->unwritable) {
        if (path_is_within(*own, real)) {
            error_fill(err, -EPERM, false, "%s would make ringfort's own %s writable", what, *own);
            return error_remedy(err, "choose a narrower path, or install ringfort elsewhere");
        }
    }
    return 0;
}

static int check_place(const struct grant *grant, const char *what,
                       const struct strings *distrusted, const struct grant_context *context,
                       struct error *err)
{
    list_each (link, grant->links) {
        list_each (place, *distrusted) {
            if (path_is_within(*link, *place) && !path_is_within(grant->real, *place)) {
                error_fill(err, -EPERM, false,
                           "cannot give %s: a sandbox could have made the link %s", what, *link);
                return error_remedy(err, "if you do mean %s, name that", grant->real);
            }
        }
    }
    if (path_is_within(grant->real, "/proc") || path_is_within(grant->real, "/dev") ||
        str_equal(grant->real, SANDBOX_HOME) ||
        (str_equal(grant->real, "/tmp") && grant->access == FILE_READ) ||
        path_is_within_any(grant->real, &context->secret)) {
        error_fill(err, -EPERM, false, "cannot give %s: that place is ringfort's own", what);
        return error_remedy(err, "choose another path, or a narrower one");
    }
    return 0;
}

static int check_grant(struct arena *arena, const struct grant *grant,
                       const struct strings *distrusted, const struct grant_context *context,
                       struct error *err)
{
    const struct file_rule *rule = grant->rule;
    const char *what = arena_printf(arena, "%s access to %s (%s)", file_access_words[rule->access],
                                    rule->path, rule->origin);
    if (!grant->exists) {
        error_fill(err, -ENOENT, false, "cannot give %s: it does not exist", what);
        return error_remedy(err, "create it, or remove it from the policy");
    }
    if (check_place(grant, what, distrusted, context, err) < 0) {
        return error_code(err);
    }
    return rule->access == FILE_WRITE ? check_writable(grant->real, what, context, err) : 0;
}

/* At a tie the strictest comes first, but the person's rule before a denial of ours. */
static int compare_grants(const void *a, const void *b)
{
    const struct grant *x = a;
    const struct grant *y = b;
    int order = path_compare(x->real, y->real);
    order = order ? order : (x->rule == NULL) - (y->rule == NULL);
    return order ? order : (int)x->access - (int)y->access;
}

static int resolve_rules(struct arena *arena, const struct policy *policy,
                         const struct grant_context *context, struct grant_list *grants,
                         struct error *err)
{
    struct strings distrusted = {0};
    if (policy->files.len > 0) {
        distrusted = grants_distrusted(policy, context->project);
    }
    list_each (rule, policy->files) {
        struct grant grant = {.real = rule->path, .access = rule->access, .rule = rule};
        int r = path_resolve(arena, rule->path, &grant.links, &grant.real);
        if (r < 0 && r != -ENOENT && rule->access != FILE_DENY) {
            return error_cause(err, r, "cannot reach %s (%s)", rule->path, rule->origin);
        }
        grant.exists = r == 0;
        if (rule->access != FILE_DENY &&
            check_grant(arena, &grant, &distrusted, context, err) < 0) {
            return error_code(err);
        }
        if (!strings_contain(&context->also, grant.real)) {
            list_add(arena, *grants, grant);
        }
    }
    return 0;
}

/* The sandbox has its own of the others, and the host's sockets live in /run. */
static void show_whole_host(struct layout *layout)
{
    struct dir_listing listing = dir_list(layout->arena, open_exact("/", O_RDONLY | O_DIRECTORY));
    list_each (entry, listing) {
        struct strings place = {0};
        const char *path = path_join(layout->arena, "/", entry->name);
        strings_add(layout->arena, &place, path);
        if (words_contain(WORDS("/proc", "/dev", "/run", "/tmp", SANDBOX_HOME), path) ||
            layout_shown_by(layout, path)) {
            continue;
        }
        if (entry->type == DT_LNK) {
            layout_show_links(layout, &place);
        } else if (entry->type == DT_DIR || entry->type == DT_REG) {
            layout_show(layout, path, MOUNT_READ, false);
        }
    }
}

void grants_pin_parents(struct layout *layout, const char *real)
{
    struct strings folders = {0};
    const char *parent = path_parent(layout->arena, real);
    const struct mount *cover = layout_shown_by(layout, parent);
    while (cover && cover->kind == MOUNT_WRITE && !str_equal(cover->source, parent)) {
        strings_add(layout->arena, &folders, parent);
        parent = path_parent(layout->arena, parent);
    }
    layout_pin(layout, &folders);
}

void grants_cover(struct layout *layout, const char *real)
{
    struct stat st;
    if (!layout_shown_by(layout, real)) {
        return;
    }
    strings_add(layout->arena, &layout->covered, real);
    if (lstat(real, &st) == 0) {
        grants_pin_parents(layout, real);
        layout_hide(layout, real);
    } else if (errno == ENOENT) {
        /* Passed over at the start, and there for sandbox_restore_mounts. */
        layout_add(layout, (struct mount){MOUNT_HIDDEN_FILE, layout_place(layout->arena, real),
                                          .optional = true});
    }
}

void grants_make_read_only(struct layout *layout, const char *real)
{
    const struct mount *cover = layout_shown_by(layout, real);
    if (cover && cover->kind == MOUNT_WRITE) {
        grants_pin_parents(layout, real);
        layout_add(layout, (struct mount){MOUNT_READ, layout_place(layout->arena, real), real,
                                          .optional = true, .owned = true});
    }
}

/* Were a link on the way to a denied path changed, the next run would deny some other place. */
static void add_links(struct layout *layout, const struct grant *grant)
{
    if (grant->access != FILE_DENY) {
        layout_show_links(layout, &grant->links);
        return;
    }
    list_each (link, grant->links) {
        struct stat st;
        /* An editor may save the file in the link's place. */
        if (stat(*link, &st) == 0 && S_ISREG(st.st_mode)) {
            grants_cover(layout, *link);
        }
        grants_make_read_only(layout, *link);
    }
}

static int add_denial(struct layout *layout, const struct grant *grant, struct error *err)
{
    const struct mount *cover = layout_shown_by(layout, grant->real);
    if (!cover && grant->rule && !grant->exists && path_is_within(grant->real, SANDBOX_HOME)) {
        error_fill(err, -EINVAL, false, "cannot deny %s (%s): files.deny takes the host's paths",
                   grant->rule->path, grant->rule->origin);
        return error_remedy(err, "list a path of the project under workspace.hide");
    }
    if (!cover) {
        return 0;
    }
    if (!grant->exists && grant->rule && cover->kind == MOUNT_WRITE) {
        error_fill(err, -ENOENT, false,
                   "cannot deny %s (%s): it does not exist, and the sandbox could create it",
                   grant->rule->path, grant->rule->origin);
        return error_remedy(err, "create it, even empty, or remove it from the policy");
    }
    if (grant->rule) {
        grants_cover(layout, grant->real);
    } else if (grant->exists) {
        grants_pin_parents(layout, grant->real);
        layout_hide(layout, grant->real);
    }
    return 0;
}

static void add_grant(struct layout *layout, const struct grant *grant,
                      const struct grant_context *context)
{
    bool writable = grant->access == FILE_WRITE;
    struct stat st;
    if (!writable && geteuid() == 0 && stat(grant->real, &st) == 0 && !(st.st_mode & S_IROTH)) {
        notify(context->notifier,
               "%s will be unreadable inside: started by root, a sandbox reads only what every "
               "user can (chmod o+rX)",
               grant->real);
    }
    if (str_equal(grant->real, "/")) {
        show_whole_host(layout);
        return;
    }
    grants_pin_parents(layout, grant->real);
    layout_show(layout, grant->real, writable ? MOUNT_WRITE : MOUNT_READ, writable);
}

int grants_add(struct layout *layout, const struct policy *policy,
               const struct grant_context *context, struct error *err)
{
    struct arena *arena = layout->arena;
    struct grant_list grants = {0};
    if (resolve_rules(arena, policy, context, &grants, err) < 0 ||
        (context->project_in_place &&
         check_writable(context->project, "working in place", context, err) < 0)) {
        return error_code(err);
    }
    /* A home or a project may lie under /opt or /app, which are in sight by default. */
    if (!str_equal(context->home, "/") && !is_granted(policy, context->home)) {
        list_add(arena, grants, {.real = context->home, .exists = true});
    }
    if (!context->project_in_place) {
        list_add(arena, grants, {.real = context->project, .exists = true});
    }
    list_each (real, context->also) {
        list_add(arena, grants, {.real = *real, .exists = true});
    }
    list_each (secret, context->secret) {
        list_add(arena, grants, {.real = *secret, .exists = true});
    }
    list_sort(grants, compare_grants);
    const char *previous = "";
    list_each (grant, grants) {
        if (str_equal(grant->real, previous)) {
            continue;
        }
        previous = grant->real;
        if (grant->access != FILE_DENY) {
            add_grant(layout, grant, context);
        } else if (add_denial(layout, grant, err) < 0) {
            return error_code(err);
        }
    }
    list_each (grant, grants) {
        add_links(layout, grant);
    }
    return 0;
}

static int check_socket(const struct layout *layout, const struct policy *policy,
                        const struct grant *grant, const struct grant_context *context,
                        struct error *err)
{
    struct arena *arena = layout->arena;
    const char *what =
        arena_printf(arena, "the socket %s (%s)", grant->rule->path, grant->rule->origin);
    struct strings distrusted = grants_distrusted(policy, context->project);
    if (check_place(grant, what, &distrusted, context, err) < 0) {
        return error_code(err);
    }
    struct stat st;
    if (lstat(grant->real, &st) == 0 && !S_ISSOCK(st.st_mode)) {
        error_fill(err, -ENOTSOCK, false, "cannot give %s: it is not a socket", what);
        return error_remedy(err, "name the socket itself; files and folders go under files.read");
    }
    list_each (rule, policy->files) {
        if (rule->access == FILE_DENY && str_equal(path_real(arena, rule->path), grant->real)) {
            error_fill(err, -EPERM, false, "cannot give %s: %s denies it", what, rule->origin);
            return error_remedy(err, "remove one of the two");
        }
    }
    const struct mount *cover = layout_shown_by(layout, grant->real);
    if (cover && cover->kind == MOUNT_WRITE) {
        error_fill(
            err, -EPERM, false,
            "cannot give %s: the sandbox can write to %s, and could put another in its place", what,
            cover->source);
        return error_remedy(err, "have the server listen outside that folder, or on a port");
    }
    return 0;
}

int grants_add_socket(struct layout *layout, const struct policy *policy,
                      const struct file_rule *rule, const char *ours,
                      const struct grant_context *context, struct socket_grant *out_grant,
                      struct error *err)
{
    struct arena *arena = layout->arena;
    struct grant grant = {.real = rule->path, .access = rule->access, .rule = rule};
    int r = path_resolve(arena, rule->path, &grant.links, &grant.real);
    if (r < 0 && r != -ENOENT) {
        return error_cause(err, r, "cannot reach %s (%s)", rule->path, rule->origin);
    }
    if (check_socket(layout, policy, &grant, context, err) < 0) {
        return error_code(err);
    }
    layout_show_links(layout, &grant.links);
    const char *place = layout_place(arena, grant.real);
    const struct mount *cover = layout_cover(layout, place);
    if (cover && cover->kind == MOUNT_SOCKET) {
        return 0;
    }
    if (r == -ENOENT) {
        notify(context->notifier, "there is no socket %s yet; it will work inside once there is",
               rule->path);
    }
    bool shown = layout_shown_by(layout, grant.real) != NULL;
    layout_add(layout, (struct mount){MOUNT_SOCKET, place, ours, .optional = shown});
    if (shown) {
        layout_add(layout,
                   (struct mount){MOUNT_SOCKET, path_join(arena, SANDBOX_SOCKETS, path_name(ours)),
                                  .source = ours});
    }
    *out_grant = (struct socket_grant){grant.real, rule->origin, shown};
    return 1;
}

struct socket_search {
    struct layout *layout;
    const char *root;
    bool sockets;
    bool fifos;
    size_t budget;
};

static int hide_if_socket(void *context, const struct tree_entry *entry)
{
    struct socket_search *search = context;
    if (search->budget == 0) {
        return -E2BIG;
    }
    search->budget--;
    if ((entry->type == DT_SOCK && search->sockets) || (entry->type == DT_FIFO && search->fifos)) {
        layout_hide(search->layout, path_join(search->layout->arena, search->root, entry->path));
    }
    return TREE_ENTER;
}

/* Landlock's rights flow down to all that is mounted beneath a folder. */
static bool lies_in_writable(const struct layout *layout, const struct mount *mount)
{
    list_each (other, layout->mounts) {
        if ((other->kind == MOUNT_WRITE || other->kind == MOUNT_SCRATCH) &&
            path_is_within(mount->target, other->target)) {
            return true;
        }
    }
    return false;
}

bool grants_hide_sockets(struct layout *layout, size_t first, int abi)
{
    struct socket_search search = {layout, .sockets = abi < LANDLOCK_ABI_SOCKETS,
                                   .budget = SOCKET_SEARCH_MAX};
    for (size_t i = first, count = layout->mounts.len; i < count && search.budget > 0; i++) {
        struct mount mount = layout->mounts.items[i];
        if ((mount.kind != MOUNT_READ && mount.kind != MOUNT_WRITE) ||
            !str_equal(mount.target, layout_place(layout->arena, mount.source))) {
            continue;
        }
        search.root = mount.source;
        search.fifos = mount.kind == MOUNT_READ && lies_in_writable(layout, &mount);
        struct stat st;
        AUTO_CLOSE int fd = search.sockets || search.fifos ? open_exact(mount.source, O_PATH) : -1;
        if (fd >= 0 && fstat(fd, &st) == 0) {
            best_effort(hide_if_socket(
                &search, &(struct tree_entry){.path = "", .type = (uint8_t)IFTODT(st.st_mode)}));
            best_effort(
                tree_walk(fd, "", &(struct tree_walker){hide_if_socket, tree_pass_over, &search}));
        }
    }
    return search.budget > 0 || !search.sockets;
}
