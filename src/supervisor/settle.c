/* Fills an agent's home, within what the run may see. Runs in the supervisor, before init exists.
 */
#include "supervisor/run.h"

#include "agents/personal.h"
#include "base/path.h"

/* The project may be the user's dotfiles. */
static bool is_hidden(const void *context, const char *real)
{
    const struct workspace *workspace = context;
    const char *name = path_beneath(real, workspace->project.path);
    return name && globs_match(&workspace->hide, name);
}

int run_settle_agent(struct run *run, struct error *err)
{
    struct arena *arena = run->context->arena;
    const struct places *places = &run->context->places;
    struct personal personal = {arena,
                                &run->agent,
                                places->home,
                                run->home_fd,
                                run->workspace.fd,
                                arena_printf(arena, "homes/%s.copied.json", run->agent.name),
                                &run->workspace.distrusted,
                                .is_hidden = is_hidden,
                                .context = &run->workspace,
                                .notifier = run->context->notifier};
    strings_extend(arena, &personal.forbidden,
                   WORDS(places->state, places->config, "/proc", "/dev", "/sys", "/run"));
    strings_extend(arena, &personal.forbidden, run->keyring.key_files.items);
    list_each (rule, run->policy.files) {
        if (rule->access == FILE_DENY) {
            strings_add(arena, &personal.forbidden, path_real(arena, rule->path));
        }
    }
    for (size_t i = 0; i < run->keyring.sightings.len; i++) {
        struct span key = keyring_sighting(&run->keyring, i);
        if (key.len > 0) {
            list_add(arena, personal.keys, key);
        }
    }
    personal_bring_in(&personal);
    return home_seed_agent(run->home_fd, &run->agent, run->project_inside, err);
}
