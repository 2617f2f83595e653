/* See trust.h. Runs in the planner. Whoever wrote the project wrote its policy file, and its git
 * directory too. */
#include "plan/layers/trust.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/mcp_entry.h"
#include "lib/prove/losses.h"
#include "lib/prove/prove.h"
#include "workspace/store/project.h"

#define WIDENINGS_SHOWN 8

static const char *common_dir_of(struct arena *arena, const char *path, struct repository *out)
{
    AUTO_CLOSE int fd = open_exact(path, O_PATH | O_DIRECTORY);
    return fd >= 0 && repository_locate(arena, &(struct project){path, .fd = fd}, "", out) == 0
               ? out->common_dir
               : NULL;
}

/* Any repository can list a trusted project as its work tree, so that must name it in turn. */
struct strings trust_work_trees(struct arena *arena, const char *project)
{
    struct strings found = strings_of(arena, WORDS(project));
    struct repository own;
    struct strings siblings = common_dir_of(arena, project, &own) ? repository_siblings(arena, &own)
                                                                  : (struct strings){0};
    for (size_t i = 0; i < siblings.len; i += 2) {
        struct repository other;
        const char *common = common_dir_of(arena, siblings.items[i], &other);
        if (common && str_equal(common, own.common_dir)) {
            strings_add(arena, &found, siblings.items[i]);
        }
    }
    return found;
}

/* Paths are read as they were where the file was trusted. One within that work tree stands for the
 * same one within this, but `../data` may lead somewhere else. */
static struct strings find_unseen(const struct project_file *file, const struct strings *added,
                                  const struct consent *here, const struct consent *there)
{
    struct arena *arena = here->arena;
    struct policy old = {.arena = arena};
    struct strings unseen = {0};
    struct error ignored;
    int r = policy_parse(&old, PROJECT_POLICY_FILE, there->trusted,
                         &(struct path_bases){here->places->home, there->project}, &ignored);
    policy_each_part (side, &old) {
        r = r < 0 ? r : presets_expand(side, &file->search, &ignored);
    }
    struct strings seen = r < 0 ? unseen : policy_widenings(&file->below, &old);
    strings_sort(&seen);
    list_each (words, *added) {
        const char *moved = text_replace(arena, *words, arena_printf(arena, " %s/", here->project),
                                         arena_printf(arena, " %s/", there->project));
        if (!strings_contain_sorted(&seen, *words) && !strings_contain_sorted(&seen, moved)) {
            strings_add(arena, &unseen, *words);
        }
    }
    return unseen;
}

struct trust trust_find(const struct project_file *file, const struct consent *consent)
{
    if (!file->bytes.data || consent_covers(consent, file->bytes)) {
        return (struct trust){true, .work_tree = consent->project, consent->trusted};
    }
    struct strings added = policy_widenings(&file->below, &file->layer);
    struct trust best = {added.len == 0, .unseen = added};
    struct strings trees =
        best.holds ? (struct strings){0} : trust_work_trees(consent->arena, consent->project);
    for (size_t i = 0; i < trees.len && !best.holds; i++) {
        struct consent other;
        struct error ignored;
        if (consent_load(consent->arena, consent->places, trees.items[i], &other, &ignored) < 0 ||
            !other.trusted.data) {
            continue;
        }
        struct strings unseen = find_unseen(file, &added, consent, &other);
        bool holds = unseen.len == 0 && consent_covers(&other, file->bytes);
        if (holds || !best.work_tree) {
            best = (struct trust){holds, unseen, other.project, other.trusted};
        }
    }
    return best;
}

int trust_require(const struct project_file *file, const struct consent *consent, struct error *err)
{
    struct trust trust = trust_find(file, consent);
    if (trust.holds) {
        return 0;
    }
    if (trust.unseen.len == 0) {
        error_fill(err, -EPERM, false,
                   "the project's " PROJECT_POLICY_FILE " has changed since you trusted it");
        return error_remedy(err, "`ringfort trust` shows how, and asks whether to allow that");
    }
    bool more = trust.unseen.len > WIDENINGS_SHOWN;
    trust.unseen.len = MIN(trust.unseen.len, WIDENINGS_SHOWN);
    error_fill(err, -EPERM, false,
               "the project's " PROJECT_POLICY_FILE " %swould widen access: it adds %s%s",
               trust.work_tree ? "has changed since you trusted it, and " : "",
               strings_join(consent->arena, &trust.unseen, "; "), more ? "; and more" : "");
    return error_remedy(err,
                        "`ringfort trust` shows all that it adds, and asks whether to allow that");
}

struct strings trust_lost(const struct project_file *file, const struct consent *consent)
{
    struct arena *arena = consent->arena;
    struct policy old = {.arena = arena};
    struct strings lost = {0};
    struct error ignored;
    if (!consent->binding.data || span_equal(consent->binding, file->bytes)) {
        return lost;
    }
    if (policy_parse(&old, PROJECT_POLICY_FILE, consent->binding,
                     &(struct path_bases){consent->places->home, consent->project}, &ignored) < 0) {
        strings_add(arena, &lost, "what an earlier version said, which cannot be read now");
        return lost;
    }
    return policy_losses(&file->below, &old, &file->layer);
}

/* Nothing tells who changed the file: a sandbox under a write grant, an apply, or the person. */
int trust_keep_restrictions(const struct project_file *file, const struct consent *consent,
                            struct error *err)
{
    struct strings lost = trust_lost(file, consent);
    if (lost.len == 0) {
        return span_equal(consent->binding, file->bytes) ? 0
                                                         : consent_bind(consent, file->bytes, err);
    }
    bool more = lost.len > WIDENINGS_SHOWN;
    lost.len = MIN(lost.len, WIDENINGS_SHOWN);
    error_fill(err, -EPERM, false, "the project's " PROJECT_POLICY_FILE " %s: %s%s",
               file->bytes.data ? "has lost a restriction" : "is gone, and with it",
               strings_join(consent->arena, &lost, "; "), more ? "; and more" : "");
    return error_remedy(err, "put that back, or let it go with `ringfort trust`");
}
