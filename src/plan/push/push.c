/* Works out the answer to `push`, and sees that its token does no more than that says. Runs in the
 * planner, and the latter in the broker too. The project chose its remotes, so the answer names
 * each repository that it opens. */
#include "plan/push/push.h"

#include "lib/base/builtin.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/judge.h"
#include "lib/policy/origins.h"
#include "plan/keys/vault.h"
#include "plan/push/forge.h"

bool push_find_answer(const struct context *context, const struct project *project,
                      struct setup_answer *out_answer)
{
    struct arena *arena = context->arena;
    struct forge_access access = {context->places.home, .remotes = remotes_find(arena, project)};
    struct repository repository;
    if (access.remotes.len == 0 || repository_locate(arena, project, "", &repository) < 0) {
        return false;
    }
    const char *variable = forge_token_variable(arena, access.remotes.items);
    const char *value = getenv(variable);
    access.has_token = (value && *value) || vault_has(context, variable);
    access.uses_lfs = file_exists(path_join(arena, repository.common_dir, "lfs/objects"));
    struct strings names = {0};
    list_each (remote, access.remotes) {
        strings_printf(arena, &names, "%s%s", remote->authority, remote->path);
    }
    AUTO_JSON json_t *policy = forge_policy(arena, &access);
    *out_answer = (struct setup_answer){ITEM_PUSH, strings_join(arena, &names, ", and read "),
                                        .policy = json_format(arena, policy, 0)};
    return true;
}

bool push_has_key(const struct key_binding *key)
{
    return key->origin && str_equal(key->origin, ORIGIN_SETUP ITEM_PUSH);
}

/* A key goes by method and path. So where some rule lets any program send any push or any GraphQL
 * there, the token would go with a deletion or a merge too. */
static int check_path(const struct policy *policy, const struct key_binding *key,
                      const struct route *route, struct error *err)
{
    if (!str_ends(route->path, "/git-receive-pack") && !str_ends(route->path, "/graphql")) {
        return 0;
    }
    struct access_request unread = {key->hosts.items[0], "POST", .path = span_of(route->path)};
    list_each (rule, policy->hosts) {
        struct host_rule open = *rule;
        open.names_programs = false;
        open.deny = (struct routes){0};
        struct policy alone = {policy->arena, .hosts = {&open, .len = 1}};
        if (judge_request(&alone, &unread).verdict == VERDICT_ALLOW) {
            error_fill(err, -EPERM, false,
                       "%s allows every POST to %s%s, so your token could delete or merge there",
                       rule->origin, unread.endpoint.host, route->path);
            return str_equal(rule->origin, key->origin)
                       ? error_remedy(err, "run `ringfort setup --with push` again")
                       : error_remedy(err, "narrow that rule, or bind a key of your own");
        }
    }
    return 0;
}

int push_check_policy(const struct policy *policy, const struct policy *layer, struct error *err)
{
    list_each (key, layer->keys) {
        list_each (route, key->paths) {
            if (push_has_key(key) && check_path(policy, key, route, err) < 0) {
                return error_code(err);
            }
        }
    }
    return 0;
}

struct strings push_withhold_token(struct arena *arena, struct policy *side)
{
    struct strings notices = {0};
    const struct policy whole = *side;
    memset(&side->keys, 0, sizeof side->keys);
    list_extend(arena, side->keys, whole.keys);
    list_each (key, side->keys) {
        struct routes kept = {0};
        struct error err;
        if (!push_has_key(key)) {
            continue;
        }
        list_each (route, key->paths) {
            if (check_path(&whole, key, route, &err) == 0) {
                list_add(arena, kept, *route);
            } else {
                strings_printf(arena, &notices, "%s, and so it is not sent; %s", err.what,
                               err.remedy);
            }
        }
        key->paths = kept;
    }
    return notices;
}

const char *push_describe(struct arena *arena, const struct answer_list *answers)
{
    list_each (answer, *answers) {
        if (str_equal(answer->item, ITEM_PUSH) && answer->state == ANSWER_YES) {
            return text_replace(arena, builtin_file("guide-push.md").data, "{repository}",
                                answer->term);
        }
    }
    return NULL;
}
