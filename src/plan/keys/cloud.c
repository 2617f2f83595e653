/* Chooses the credential for an agent's cloud, and puts that cloud's endpoints in the place of the
 * provider's. Runs in the planner. The programs that make a credential run on the host, so nothing
 * that a sandbox can write may steer them. */
#include "plan/keys/held.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/policy/aws_hosts.h"
#include "plan/keys/vault.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#define REFRESH_TIME_MS_MAX (3 * 60 * 1000)
/* Where a provider's headers wait for custom_headers_hold, if the agent has no variable for them.
 */
#define HEADERS_VARIABLE "RINGFORT_PROVIDER_HEADERS"

int cloud_keys_find(struct keyring *keyring, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    struct cloud_search search = {keyring->context,
                                  keyring->agent,
                                  keyring->project,
                                  strings_of(arena, keyring->distrusted->items),
                                  keyring->argv ? *keyring->argv : (struct strings){0},
                                  keyring->answered_cloud};
    strings_add(arena, &search.writable, keyring->context->places.state);
    return cloud_read(&search, &keyring->cloud, err);
}

int cloud_keys_check_env_files(const struct keyring *keyring, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    struct strings names = cloud_find_conflicts(arena, &keyring->cloud, &keyring->files->variables);
    if (names.len == 0) {
        return 0;
    }
    error_fill(err, -EPERM, false,
               "--env or --env-file sets %s, but does not choose where your credential goes",
               strings_join(arena, &names, ", "));
    return error_remedy(err, "export %s with the same value", names.len == 1 ? "it" : "each");
}

static int refuse_writable(const struct keyring *keyring, const char *path, struct error *err)
{
    if (!path_leads_into(keyring->context->arena, path, &keyring->writable)) {
        return 0;
    }
    error_fill(err, -EPERM, false,
               "%s is in a folder that a sandbox can write, and your login to %s depends on it",
               path, keyring->cloud.title);
    return error_remedy(err, "keep it outside the project and the paths under files.write");
}

static int adopt_tool(struct keyring *keyring, struct agent *agent, const struct key_binding *key,
                      struct error *err)
{
    struct arena *arena = keyring->context->arena;
    const struct cloud_tool *tool = &keyring->cloud.tool;
    struct strings lines = strings_of(arena, WORDS(tool->refresh));
    list_extend(arena, lines, key->command);
    list_each (line, lines) {
        if (helper_check_line(arena, *line, keyring->context->places.home, &keyring->writable,
                              err) < 0) {
            return error_code(err);
        }
    }
    keyring->tool_key = held_find(keyring, span_of(key->env));
    bool runs = key->command.len > 0 || keyring->tool_key->value.len == 0;
    list_each (file, tool->files) {
        const char *real = path_real(arena, *file);
        /* Also one that is missing: a sandbox could make it before the next renewal. */
        if (runs && refuse_writable(keyring, *file, err) < 0) {
            return error_code(err);
        }
        /* Such a folder holds extensions, aliases and the address that tokens come from. */
        list_each (place, keyring->writable) {
            if (runs && path_is_within(*place, real) && refuse_writable(keyring, *place, err) < 0) {
                return error_code(err);
            }
        }
        if (file_exists(real) && !strings_contain(&keyring->key_files, real)) {
            strings_add(arena, &keyring->key_files, real);
        }
    }
    list_each (variable, tool->env) {
        if ((*variable->value ? setenv(variable->name, variable->value, true)
                              : unsetenv(variable->name)) < 0) {
            return error_errno(err, "cannot set %s", variable->name);
        }
    }
    list_extend(arena, agent->home, tool->home);
    agent->headers.line = tool->header;
    return 0;
}

/* One binding for each endpoint with TLS, or else one that only sets the placeholder. Returns
 * whether the key goes anywhere. */
static bool bind_key(const struct cloud *cloud, struct key_binding key, struct policy *layer)
{
    size_t before = layer->keys.len;
    list_each (endpoint, cloud->endpoints) {
        struct key_binding bound = key;
        if (endpoint->place.kind != BASE_SECURE) {
            continue;
        }
        list_add(layer->arena, bound.hosts, endpoint->place.endpoint);
        bound.names_paths = true;
        bound.paths = endpoint->rule.allow;
        bound.service = key.signs ? endpoint->service : NULL;
        bound.region = key.signs ? endpoint->region : NULL;
        list_add(layer->arena, layer->keys, bound);
        key.command = (struct strings){0};
        key.lifetime_ms = 0;
    }
    if (layer->keys.len > before) {
        return true;
    }
    key.command = (struct strings){0};
    key.lifetime_ms = 0;
    list_add(layer->arena, layer->keys, key);
    return false;
}

static bool is_at_hand(const struct keyring *keyring, const struct held_key *key)
{
    return key->value.len > 0 || key->binding->command.len > 0 ||
           policy_key_is_managed(keyring->policy, key->binding->env) ||
           vault_has(keyring->context, key->binding->env);
}

/* Adds to `out_sources` where each key that is sent comes from. */
static int choose_keys(struct keyring *keyring, struct agent *agent, struct policy *layer,
                       struct strings *out_sources, struct error *err)
{
    const struct cloud *cloud = &keyring->cloud;
    list_each (candidate, cloud->keys) {
        struct key_binding key = candidate->binding;
        const struct held_key *held = held_find(keyring, span_of(key.env));
        if ((cloud->takes_one_key && layer->keys.len > 0) ||
            (candidate->optional && !is_at_hand(keyring, held))) {
            continue;
        }
        if (held->binding->command.len > 0) { /* the policy's own wins */
            key.command = (struct strings){0};
            key.lifetime_ms = 0;
        }
        if (!candidate->optional) {
            variables_merge(layer->arena, &agent->env, &cloud->tool.inside);
        }
        if (!bind_key(cloud, key, layer)) {
            continue;
        }
        if ((key.signs || key.command.len > 0) && adopt_tool(keyring, agent, &key, err) < 0) {
            return error_code(err);
        }
        strings_add(layer->arena, out_sources,
                    key.signs ? "requests that are signed outside"
                    : key.command.len > 0
                        ? arena_printf(layer->arena, "a token from %s", key.command.items[0])
                    : str_starts(key.env, "RINGFORT_") ? "the token in your settings"
                                                       : key.env);
    }
    return 0;
}

static void announce(const struct keyring *keyring, struct strings sources)
{
    struct arena *arena = keyring->context->arena;
    const struct base_place *place = &keyring->cloud.endpoints.items[0].place;
    strings_sort(&sources);
    notify(
        keyring->context->notifier, "the model is at %s (%s)%s", place->url, keyring->cloud.title,
        sources.len > 0 ? arena_printf(arena, ", and gets %s", strings_join(arena, &sources, ", "))
        : place->kind == BASE_PLAIN    ? "; no key is sent without TLS"
        : place->kind == BASE_LOOPBACK ? "; no key is sent to a port of this machine"
                                       : ", and gets no key");
}

static void add_endpoints(const struct cloud *cloud, struct agent *agent, struct policy *layer)
{
    list_each (endpoint, cloud->endpoints) {
        uint16_t port = endpoint->place.endpoint.port;
        bool known = false;
        list_each (link, layer->host_ports) {
            known |= link->outer == port;
        }
        if (endpoint->place.kind != BASE_LOOPBACK) {
            list_add(layer->arena, layer->hosts, endpoint->rule);
        } else if (!known) {
            list_add(layer->arena, layer->host_ports, {port, port, cloud->title});
        }
        list_add(layer->arena, agent->cloud_places, endpoint->place);
    }
    for (size_t i = agent->layer.keys.len; i < agent->layer.hosts.len; i++) {
        list_add(layer->arena, layer->hosts, agent->layer.hosts.items[i]);
    }
}

/* The settings may hold other keys too, whose sources are not the cloud's to change. */
static bool is_of_cloud(const struct cloud *cloud, const char *env)
{
    bool found = false;
    list_each (key, cloud->keys) {
        found |= str_equal(key->binding.env, env) ||
                 (key->binding.signs &&
                  words_contain(WORDS(AWS_SECRET_VARIABLE, AWS_TOKEN_VARIABLE), env));
    }
    return found;
}

/* Settings that give a secret are hidden like an env file that does. */
static void take_values(struct keyring *keyring)
{
    struct cloud *cloud = &keyring->cloud;
    size_t before = keyring->seen.len;
    list_each (key, keyring->keys) {
        const char *env = (*key)->binding->env;
        if (is_of_cloud(cloud, env)) {
            held_set_value(*key, span_of(json_get_text(cloud->values, env, "")),
                           "the value in your settings");
        }
    }
    if (keyring->seen.len == before && cloud->headers.len == 0) {
        cloud->files = (struct strings){0};
    }
    list_each (file, cloud->files) {
        if (!strings_contain(&keyring->key_files, *file)) {
            strings_add(keyring->context->arena, &keyring->key_files, *file);
        }
    }
}

int cloud_keys_adopt(struct keyring *keyring, struct agent *agent, struct error *err)
{
    struct cloud *cloud = &keyring->cloud;
    struct policy layer = {.arena = keyring->context->arena};
    struct strings sources = {0};
    take_values(keyring);
    list_each (endpoint, cloud->endpoints) {
        AUTO_WIPED_BUF struct buf masked = {0};
        const char *key = scrub_mask(keyring, span_of(endpoint->place.prefix), &masked);
        if (key) {
            error_fill(err, -EPERM, false,
                       "the URL of %s holds the key %s, which the agent would see", cloud->title,
                       key);
            return error_remedy(err, "use an address that takes the key in a header");
        }
    }
    if (choose_keys(keyring, agent, &layer, &sources, err) < 0) {
        return error_code(err);
    }
    add_endpoints(cloud, agent, &layer);
    agent->layer = layer;
    variables_merge(layer.arena, &agent->env, &cloud->env);
    strings_extend(layer.arena, &agent->args, cloud->args.items);
    if (cloud->headers.len > 0) {
        agent->headers = (struct custom_headers){.env = HEADERS_VARIABLE};
        secret_wipe(&keyring->headers);
        keyring->headers = secret_of(secret_span(&cloud->headers));
    }
    cloud_clear(cloud);
    announce(keyring, sources);
    return 0;
}

/* Its output goes to standard error, since an editor may be reading the other. Returns its status,
 * or a negative errno. */
static int run_on_host(const struct keyring *keyring, const char *const *words, bool shown,
                       struct error *err)
{
    struct arena *arena = keyring->context->arena;
    struct helper_program program;
    if (helper_find(arena, words, keyring->context->places.home, &keyring->writable, &program,
                    err) < 0) {
        return error_code(err);
    }
    int out = shown ? STDERR_FILENO : -1;
    int pid = process_spawn(&(struct process_spec){program.path, program.argv.items,
                                                   helper_environment(arena, &program).items, "/",
                                                   .fds = {-1, out, out}, .fd_count = 3});
    if (pid < 0) {
        return error_cause(err, pid, "cannot start %s", program.path);
    }
    AUTO_CLOSE int ended_fd = sys_result(syscall(SYS_pidfd_open, pid, 0));
    if (ended_fd < 0 ||
        poll(&(struct pollfd){ended_fd, .events = POLLIN}, 1, REFRESH_TIME_MS_MAX) <= 0) {
        kill(pid, SIGKILL);
    }
    return process_wait(pid);
}

void cloud_keys_refresh(const struct keyring *keyring)
{
    const struct cloud_tool *tool = &keyring->cloud.tool;
    struct error err;
    if (!tool->refresh || tool->check.len == 0) {
        return;
    }
    /* Without the cloud's tool nothing tells whether the login has lapsed. */
    if (run_on_host(keyring, tool->check.items, false, &err) <= 0) {
        return;
    }
    const struct notifier *alarm = keyring->context->alarm;
    notify(alarm,
           "your login to %s has lapsed, so the refresh command of your settings runs now, "
           "outside the sandbox",
           keyring->cloud.title);
    int status = run_on_host(keyring, WORDS("/bin/sh", "-c", tool->refresh), true, &err);
    if (status != 0) {
        notify(alarm, "the refresh command failed: %s",
               status < 0 ? err.what : arena_printf(keyring->context->arena, "status %d", status));
    }
}
