/* Reads the accepted revision. Runs in the planner. The team is trusted with what a sandbox may
 * have, but not with running programs on the host. */
#include "plan/layers/team.h"

#include "lib/policy/mcp_entry.h"
#include "lib/policy/parse.h"

#include <inttypes.h>

bool origin_is_teams(const char *origin)
{
    return origin && str_starts(origin, ORIGIN_TEAM ":");
}

static int parse(struct policy *policy, const char *name, const char *text, const char *home,
                 struct error *err)
{
    if (policy_parse_stored(policy, name, span_of(text), &(struct path_bases){home, home}, err) <
        0) {
        return error_code(err);
    }
    policy_each_part (side, policy) {
        list_each (key, side->keys) {
            if (key->command.len > 0) {
                return error_set(err, -EINVAL, "%s: a team's key cannot have a command",
                                 key->origin);
            }
        }
    }
    return 0;
}

static void keep_present(struct file_rule *rules, size_t *len)
{
    size_t kept = 0;
    for (size_t at = 0; at < *len; at++) {
        if (rules[at].access == FILE_DENY || access(rules[at].path, F_OK) == 0) {
            rules[kept++] = rules[at];
        }
    }
    *len = kept;
}

/* One policy serves many machines, and a path that this one lacks must not stop its runs. */
static void drop_missing_paths(struct policy *layer)
{
    policy_each_part (side, layer) {
        keep_present(side->also.items, &side->also.len);
        keep_present(side->files.items, &side->files.len);
        keep_present(side->sockets.items, &side->sockets.len);
    }
}

static int parse_revision(struct team_rules *rules, const char *home, struct error *err)
{
    const struct team_revision *revision = &rules->enrolment.revision;
    if (parse(&rules->layer, ORIGIN_TEAM, revision->document, home, err) < 0) {
        return error_code(err);
    }
    if (!revision->boundary) {
        policy_merge(&rules->bounds, &rules->layer);
    } else if (parse(&rules->bounds, ORIGIN_TEAM_BOUNDARY, revision->boundary, home, err) < 0) {
        return error_code(err);
    }
    rules->layer.agents_origin = NULL;
    rules->layer.agents = (struct strings){0};
    drop_missing_paths(&rules->layer);
    return 0;
}

int team_rules_parse(struct arena *arena, const struct places *places,
                     const struct enrolment *enrolment, const struct team_rules **out_rules,
                     struct error *err)
{
    struct team_rules *rules = arena_alloc(arena, sizeof *rules);
    *rules = (struct team_rules){*enrolment, {.arena = arena}, {.arena = arena}};
    if (enrolment->revision.number > 0 && parse_revision(rules, places->home, err) < 0) {
        error_prefix(err, "cannot use revision %" PRId64 " of the team's policy",
                     enrolment->revision.number);
        error_fill_remedy(err, "upgrade ringfort, or have the team mend it and run "
                               "`ringfort team sync`");
        return err->code = -EBADMSG;
    }
    *out_rules = rules;
    return 0;
}

int team_rules_load(struct arena *arena, const struct places *places,
                    const struct team_rules **out_rules, struct error *err)
{
    struct enrolment enrolment;
    return enrolment_load(arena, places->state_fd, &enrolment, err) < 0
               ? error_code(err)
               : team_rules_parse(arena, places, &enrolment, out_rules, err);
}
