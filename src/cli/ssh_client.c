/* See ssh_client.h. Runs in ringfort, before it connects, and reads only what the person's ssh
 * says.
 *
 * sshd runs inside, so its refusals are no wall. Nor can a Host block be one: the command line and
 * earlier blocks come before it, and RemoteForward and SendEnv lines add up across all blocks. So
 * the client is run again with -G, which prints the settings that it has arrived at. */
#include "cli/ssh_client.h"

#include "lib/base/fs.h"
#include "lib/base/inside.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/policy/environment.h"
#include "lib/secret/secret.h"

#include <fnmatch.h>

#define WORDS_BYTES_MAX (8 * MIB)
#define SETTINGS_BYTES_MAX MIB
#define PUT_FIRST "include the block of `ringfort ssh-config` on the first line of ~/.ssh/config"
#define LEAVE_OUT                                                                       \
    "in ~/.ssh/config, put it under a Host line that leaves sandboxes out, as `Host * " \
    "!*.ringfort` does"

struct ssh_client {
    struct arena *arena;
    const char *folder;  /* in /proc */
    struct secret words; /* its arguments and variables, among which may be keys */
    struct strings env;
    struct strings settings; /* lines, each a keyword in lower case, a space and a value */
};

static void client_clear(struct ssh_client *client)
{
    secret_wipe(&client->words);
}

static int read_words(struct ssh_client *client, const char *name, struct strings *out_words)
{
    const char *path = path_join(client->arena, client->folder, name);
    AUTO_CLOSE int fd = sys_result(open(path, O_RDONLY | O_CLOEXEC));
    size_t before = client->words.len;
    int r = fd < 0 ? fd : secret_read(&client->words, fd);
    struct reader in = reader_of(secret_span(&client->words));
    best_effort(read_skip(&in, before));
    for (const char *word; r == 0 && read_string(&in, &word);) {
        strings_add(client->arena, out_words, word);
    }
    return r;
}

static struct strings values_of(const struct ssh_client *client, const char *keyword)
{
    struct strings values = {0};
    list_each (line, client->settings) {
        struct reader in = reader_of(span_of(*line));
        if (read_literal(&in, keyword) && read_literal(&in, " ")) {
            strings_add(client->arena, &values, in.rest.data);
        }
    }
    return values;
}

static int read_settings(struct ssh_client *client, const char *const *first_words,
                         struct error *err)
{
    struct strings given = {0};
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int out_fd = memory_file(span_of(""));
    int r = out_fd < 0 ? out_fd : read_words(client, "cmdline", &given);
    r = r < 0 ? r : given.len == 0 ? -ESRCH : 0;
    r = r < 0 || client->env.len > 0 ? r : read_words(client, "environ", &client->env);
    client->settings = (struct strings){0};
    if (r < 0) {
        return error_cause(err, r, "cannot find out how ssh was started");
    }
    struct strings argv = strings_of(client->arena, first_words);
    strings_extend(client->arena, &argv, &given.items[1]);
    int pid = process_spawn(
        &(struct process_spec){path_join(client->arena, client->folder, "exe"), argv.items,
                               client->env.len > 0 ? client->env.items : WORDS(NULL),
                               .fds = {-EBADF, out_fd, -EBADF}, .fd_count = 3});
    if (pid > 0 && process_wait(pid) == 0 && lseek(out_fd, 0, SEEK_SET) == 0 &&
        read_all(out_fd, SETTINGS_BYTES_MAX, &text) == 0) {
        client->settings = strings_split(client->arena, buf_string(&text), "\n");
    }
    /* Without the line that has started us, these are not the settings in force. */
    if (values_of(client, "proxycommand").len == 0) {
        error_fill(err, -EPERM, false, "`ssh -G` does not show this connection's settings");
        return error_remedy(err, "give ssh its configuration in a file that can be read twice");
    }
    return 0;
}

static bool has(const struct ssh_client *client, const char *line)
{
    return strings_contain(&client->settings, line);
}

static int check_forwarding(const struct ssh_client *client, struct error *err)
{
    /* With IdentityAgent none, ssh forgets the agent that "yes" would forward. */
    bool agent = !has(client, "forwardagent no") &&
                 !(has(client, "forwardagent yes") && has(client, "identityagent none"));
    const struct {
        bool is_open;
        const char *what;
        const char *remedy;
    } ways[] = {
        {agent, "your ssh agent (ForwardAgent)", "leave out -A, and " PUT_FIRST},
        {!has(client, "forwardx11 no"), "your display (ForwardX11)",
         "leave out -X and -Y, and " PUT_FIRST},
        {!has(client, "tunnel false"), "a network device (Tunnel)", "leave out -w, and " PUT_FIRST},
        {has(client, "gssapidelegatecredentials yes") &&
             (!has(client, "preferredauthentications none") ||
              has(client, "gssapikeyexchange yes")),
         "your Kerberos ticket (GSSAPIDelegateCredentials)", "leave out -K, and " PUT_FIRST},
        {values_of(client, "remoteforward").len > 0, "a way to this machine (RemoteForward)",
         "use `ringfort run --host-port` in place of -R; or, " LEAVE_OUT},
    };
    for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
        if (ways[i].is_open) {
            error_fill(err, -EPERM, false, "ssh would give the sandbox %s", ways[i].what);
            return error_remedy(err, "%s", ways[i].remedy);
        }
    }
    return 0;
}

/* What every run gets anyway, what distributions send by default, and git's protocol version. */
static bool is_harmless(const char *name)
{
    return variables_is_terminal(name) ||
           words_contain(WORDS(SSH_OWN_VARIABLE, "GIT_PROTOCOL", "XMODIFIERS", "LC_BYOBU",
                               "LC_TERMINAL", "LC_TERMINAL_VERSION"),
                         name);
}

static const char *name_in(struct arena *arena, const char *setting)
{
    return arena_strndup(arena, setting, strcspn(setting, "="));
}

static int check_variables(const struct ssh_client *client, struct error *err)
{
    struct strings patterns = values_of(client, "sendenv");
    struct strings settings = values_of(client, "setenv");
    list_each (setting, client->env) {
        const char *name = name_in(client->arena, *setting);
        list_each (pattern, patterns) {
            if (fnmatch(*pattern, name, FNM_NOESCAPE) == 0 && !is_harmless(name)) {
                error_fill(err, -EPERM, false, "ssh would give the sandbox your %s (SendEnv %s)",
                           name, *pattern);
                return error_remedy(err, "unset the variable; or, " LEAVE_OUT);
            }
        }
    }
    list_each (setting, settings) {
        const char *name = name_in(client->arena, *setting);
        if (!is_harmless(name)) {
            error_fill(err, -EPERM, false, "ssh would give the sandbox your %s (SetEnv)", name);
            return error_remedy(err, "set variables with `ringfort run --env`, and " PUT_FIRST);
        }
    }
    return 0;
}

int ssh_client_check(struct arena *arena, bool any_client, struct error *err)
{
    AUTO(client_clear)
    struct ssh_client client = {arena, arena_printf(arena, "/proc/%d", getppid()),
                                .words = secret_new(WORDS_BYTES_MAX)};
    const char *program = "";
    best_effort(read_link(arena, AT_FDCWD, path_join(arena, client.folder, "exe"), &program));
    if (!words_contain(WORDS("ssh", "ssh (deleted)"), path_name(program))) {
        if (any_client) {
            return 0;
        }
        error_fill(err, -EPERM, false,
                   "%s is not OpenSSH's ssh, so ringfort cannot tell what it would forward",
                   *program ? program : "the client");
        return error_remedy(err, "switch off its agent, X11 and remote forwarding, and use the "
                                 "block of `ringfort ssh-config --any-client`");
    }
    if (read_settings(&client, WORDS("ssh", "-G"), err) < 0) {
        return error_code(err);
    }
    /* scp clears the forwardings, but a later ssh that shares its connection would ask for them. */
    bool hides = has(&client, "clearallforwardings yes") && !has(&client, "controlmaster false") &&
                 values_of(&client, "controlpath").len > 0;
    if ((hides &&
         read_settings(&client, WORDS("ssh", "-G", "-oClearAllForwardings=no"), err) < 0) ||
        check_forwarding(&client, err) < 0 || check_variables(&client, err) < 0) {
        return error_code(err);
    }
    if (!has(&client, "user " SANDBOX_USER)) {
        error_fill(err, -EINVAL, false, "a sandbox's only user is " SANDBOX_USER);
        return error_remedy(err, "name no user, and " PUT_FIRST);
    }
    return 0;
}
