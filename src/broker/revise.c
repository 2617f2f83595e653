/* Puts a team's new revision in force in a running sandbox. Runs in the broker. The local files
 * are not read again: the person has not asked for that, and the sandbox may have written one. */
#include "broker/broker.h"

#include "broker/narrow.h"
#include "lib/policy/commands.h"
#include "lib/policy/emit.h"
#include "plan/layers/consent.h"

#include <inttypes.h>

#define ORIGINS_SHOWN 8

struct team_change {
    struct team_link *link;
    int64_t number;
    struct policy layer;
    const struct boundary_file *boundary; /* NULL if the revision cannot be used */
    struct strings withdrawn;
    bool unproved;
};

static struct policy layer_for(const struct broker_side *side, const struct policy *layer)
{
    if (!side->agents) {
        return *layer;
    }
    struct policy part = commands_ground(layer);
    if (layer->commands) {
        policy_merge(&part, layer->commands);
    }
    return part;
}

/* Such an approval waits again, and so goes to the team. */
static void reopen_withdrawn(const struct request_queue *queue, const struct strings *withdrawn)
{
    list_each (origin, *withdrawn) {
        const char *id = consent_id_in(*origin, ORIGIN_APPROVED);
        id = id ? id : consent_id_in(*origin, ORIGIN_SAVED);
        struct request *request = id ? queue_find(queue, id) : NULL;
        if (request) {
            request_reopen(request);
        }
    }
}

static void revise_side(struct team_change *revision, struct broker_side *side)
{
    struct broker *broker = side->broker;
    struct arena *arena = &broker->arena;
    struct policy old = layer_for(side, revision->link->layer);
    struct policy layer = layer_for(side, &revision->layer);
    struct policy *written = arena_alloc(arena, sizeof *written);
    *written = *side->written;
    narrow_swap_layer(written, &old, &layer);
    struct policy *policy = side_compose(side, written);
    const struct policy *bounds = revision->boundary ? &revision->boundary->policy : NULL;
    revision->unproved |= !narrow_to_bounds(policy, bounds, &revision->withdrawn);
    struct api_origins closed = {0};
    struct error ignored;
    best_effort(api_call(BROKER_FD_API, API_WITHDRAW,
                         API_VALUE(api_rules, side->sandbox, bounds ? *bounds : (struct policy){0}),
                         arena, (struct api_value){&api_origins_schema, &closed}, &ignored));
    strings_extend(arena, &revision->withdrawn, closed.origins.items);
    reopen_withdrawn(&broker->queue, &revision->withdrawn);
    const char *change = side_describe_change(arena, side->policy, policy);
    side->written = written;
    side->base = policy;
    side_enforce(side, policy, NULL);
    const char *reason =
        arena_printf(arena, "team revision %" PRId64 ": %s", revision->number, change);
    side_log(side, &(struct log_entry){true, "reload", .reason = reason},
             side_revision(side, arena));
    side_flush(side);
}

static int read_revision(struct team_change *revision, struct error *err)
{
    struct broker *broker = revision->link->broker;
    struct fresh_revision fresh;
    if (broker_helper_call(&broker->helper, HELPER_TEAM_REVISION, API_NOTHING, &broker->arena,
                           (struct api_value){&fresh_revision_schema, &fresh}, err) < 0) {
        return error_code(err);
    }
    boundary_put_team(&broker->arena, &broker->setup.boundary, fresh.boundary);
    revision->layer = fresh.layer;
    revision->boundary = boundary_of_team(&broker->setup.boundary);
    return 0;
}

static struct policy without_network(struct policy policy)
{
    policy.hosts.len = policy.keys.len = policy.sockets.len = 0;
    policy.published.len = policy.host_ports.len = policy.mcp.len = 0;
    policy.commands = NULL;
    return policy;
}

/* What the sandbox has that the revision forbids, and that cannot be taken back. */
static const char *find_excess(struct arena *arena, const struct team_change *revision)
{
    const struct broker *broker = revision->link->broker;
    struct boundary team = {.roots = broker->setup.boundary.roots};
    list_add(arena, team.files, *revision->boundary);
    for (size_t i = 0; i < broker->setup.sides.len; i++) {
        struct policy held = without_network(*broker->sides[i].first);
        struct boundary_proof found = boundary_prove(arena, &team, &held);
        if (found.proof.result != PROOF_WITHIN) {
            return found.proof.result == PROOF_EXCEEDS
                       ? counterexample_words(arena, &found.proof.counterexample)
                       : "more than can be proved within it";
        }
    }
    return NULL;
}

static struct strings find_waiting(struct arena *arena, const struct team_change *revision)
{
    AUTO_BUF struct buf lines = {0};
    for (const struct broker_side *side = revision->link->broker->sides; side;
         side = side->commands) {
        struct policy parts[] = {layer_for(side, revision->link->first_layer),
                                 layer_for(side, &revision->layer)};
        for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
            parts[i].mode = parts[i].mode ? parts[i].mode : MODE_COPY;
            parts[i].git = parts[i].git ? parts[i].git : GIT_HEAD;
            parts[i].commands = NULL;
        }
        side_list_waiting(&parts[0], &parts[1], side->agents ? "commands." : "", &lines);
    }
    return strings_split(arena, buf_string(&lines), "\n");
}

static void describe_effects(struct arena *arena, struct team_change *revision)
{
    struct team_link *link = revision->link;
    const char *excess = find_excess(arena, revision);
    struct strings waiting = find_waiting(arena, revision);
    struct strings *withdrawn = &revision->withdrawn;
    strings_sort(withdrawn);
    bool more = withdrawn->len > ORIGINS_SHOWN;
    withdrawn->len = MIN(withdrawn->len, ORIGINS_SHOWN);
    if (revision->unproved) {
        strings_add(arena, &link->notes,
                    "the network is cut, since its rules cannot be proved within the team's");
    } else if (withdrawn->len > 0) {
        strings_printf(arena, &link->notes, "withdrawn, as beyond it: %s%s",
                       strings_join(arena, withdrawn, ", "), more ? ", and more" : "");
    }
    if (waiting.len > 0) {
        strings_printf(arena, &link->notes, "changed, but not in force until the next run: %s",
                       strings_join(arena, &waiting, ", "));
    }
    if (excess) {
        strings_printf(arena, &link->notes, "until it ends, the run still allows %s", excess);
    }
    link->state = excess || revision->unproved ? TEAM_DIFFERENT
                  : waiting.len > 0            ? TEAM_STALE
                                               : TEAM_CURRENT;
}

void team_link_revise(struct team_link *link)
{
    struct broker *broker = link->broker;
    struct arena *arena = &broker->arena;
    struct team_change revision = {link, link->revision, .layer.arena = arena};
    struct error err = {0};
    int r = read_revision(&revision, &err);
    for (size_t i = 0; i < broker->setup.sides.len; i++) {
        revise_side(&revision, &broker->sides[i]);
    }
    struct policy *layer = arena_alloc(arena, sizeof *layer);
    *layer = revision.layer;
    link->layer = layer;
    link->notes = (struct strings){0};
    if (r == 0) {
        describe_effects(arena, &revision);
        servers_check(&broker->servers, &link->notes);
        return;
    }
    /* Nor may an approval or a reload open it again. */
    boundary_close_team(arena, &broker->setup.boundary);
    strings_printf(arena, &link->notes, "the network is cut: %s", err.what);
    servers_check(&broker->servers, &link->notes);
    link->state = TEAM_DIFFERENT;
}
