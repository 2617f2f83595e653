/* See ssh_hosts.h. Runs in ringfort. A host name may come from a URL that a sandbox wrote, and is
 * only ever compared. */
#include "cli/ssh_hosts.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/store/store.h"

#include <ctype.h>

/* ssh lowers a name's case, and refuses spaces and much punctuation. */
static const char *spell_for_ssh(struct arena *arena, const char *text)
{
    char *spelled = arena_strdup(arena, text);
    size_t len = 0;
    for (; *text; text++) {
        int c = is_portable_byte((uint8_t)*text) ? tolower(*text) : '-';
        if (c != '-' || len == 0 || spelled[len - 1] != '-') {
            spelled[len++] = (char)c;
        }
    }
    spelled[len] = '\0';
    return spelled;
}

static struct ssh_host describe(struct arena *arena, const struct store *store,
                                const struct sandbox_entry *entry)
{
    const char *stem = arena_printf(arena, "%s.%s", entry->name, path_name(store->project_path));
    uint64_t hash = span_hash(span_of(path_join(arena, store->project_path, entry->name)));
    return (struct ssh_host){
        .plain = spell_for_ssh(arena, arena_printf(arena, "%s" SSH_HOST_SUFFIX, stem)),
        .exact = spell_for_ssh(arena, arena_printf(arena, "%s-%08x" SSH_HOST_SUFFIX, stem,
                                                   (unsigned)(hash ^ (hash >> 32)))),
        .sandbox = entry->name,
        .project = store->project_path,
        .folder = path_join(arena, store->path, store_sandbox_folder(arena, store, entry->name)),
        .running = entry->running};
}

static bool answers_to(const struct ssh_host *host, const char *name)
{
    return str_equal(host->plain, name) || str_equal(host->exact, name);
}

struct ssh_hosts ssh_hosts_list(struct arena *arena, const char *state)
{
    struct ssh_hosts hosts = {0};
    struct store_listings listings = store_list_all(arena, state);
    list_each (listing, listings) {
        list_each (entry, listing->entries) {
            list_add(arena, hosts, describe(arena, &listing->store, entry));
        }
    }
    list_each (host, hosts) {
        host->name = host->plain;
        list_each (other, hosts) {
            host->name = other != host && answers_to(other, host->plain) ? host->exact : host->name;
        }
    }
    return hosts;
}

int ssh_hosts_find(struct arena *arena, const char *state, const char *typed,
                   struct ssh_host *out_host, struct error *err)
{
    const char *name = spell_for_ssh(arena, typed);
    struct ssh_hosts hosts = ssh_hosts_list(arena, state);
    struct strings all = {0};
    struct strings meant = {0};
    const struct ssh_host *found = NULL;
    list_each (host, hosts) {
        strings_add(arena, &all, host->name);
        if (answers_to(host, name)) {
            found = host;
            strings_printf(arena, &meant, "%s (%s in %s)", host->name, host->sandbox,
                           host->project);
        }
    }
    if (!found) {
        error_fill(err, -ENOENT, false, "no sandbox has the host name %.255s%s", typed,
                   hosts.len > 0 ? text_suggest(arena, name, all.items) : "");
        return error_remedy(err, "`ringfort ssh-config --list` has the names");
    }
    /* Stopped ones count, or a copy meant for one project would land in the other. */
    if (meant.len > 1) {
        error_fill(err, -EINVAL, false, "%s could mean several sandboxes", name);
        return error_remedy(err, "use %s", strings_join(arena, &meant, " or "));
    }
    if (!found->running) {
        error_fill(err, -ESRCH, false, "no command in %s is running", found->sandbox);
        return error_remedy(err,
                            "in %s, `ringfort run --name %s --detach -- sleep infinity` keeps it "
                            "running",
                            found->project, found->sandbox);
    }
    *out_host = *found;
    return 0;
}
