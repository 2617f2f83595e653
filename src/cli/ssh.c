/* ringfort ssh-config, and the ssh-proxy that its block names. Runs in ringfort. The proxy confines
 * itself, and then passes bytes between the client and an sshd inside without reading them. */
#include "cli/exec.h"
#include "cli/exec_keys.h"
#include "cli/output.h"
#include "cli/reply.h"
#include "cli/ssh_client.h"
#include "cli/ssh_hosts.h"
#include "launch/control.h"
#include "launch/terminal/confine.h"
#include "launch/terminal/streams.h"
#include "lib/base/builtin.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/io/events.h"

/* No key is checked either way: the proxy is the only way in, and leads to nothing else. */
static const char settings[] =
    "    User " SANDBOX_USER "\n"
    "    CanonicalizeHostname no\n"
    "    ProxyUseFdpass no\n"
    "    ControlPath none\n"
    "    StrictHostKeyChecking no\n"
    "    UserKnownHostsFile /dev/null\n"
    "    GlobalKnownHostsFile /dev/null\n"
    "    UpdateHostKeys no\n"
    "    VerifyHostKeyDNS no\n"
    "    KexAlgorithms -sntrup*\n" /* a tenth of a second for each side */
    "    LogLevel ERROR\n"
    "    BatchMode yes\n"
    "    PreferredAuthentications none\n"
    "    PubkeyAuthentication no\n"

    "    IdentityAgent none\n"
    "    ForwardAgent no\n"
    "    ForwardX11 no\n"
    "    Tunnel no\n"
    "    SendEnv -*\n"
    "    SetEnv " SSH_OWN_VARIABLE "=1\n";

/* An editor that the desktop has started may lack the PATH and XDG_STATE_HOME of a shell. */
static const char *proxy_program(struct arena *arena, const struct places *places)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *program = text_shell_word(arena, places->self);
    if (state && *state == '/') {
        program =
            arena_printf(arena, "env XDG_STATE_HOME=%s %s", text_shell_word(arena, state), program);
    }
    return text_replace(arena, program, "%", "%%");
}

static void list_hosts(const struct context *context, const struct page *page)
{
    struct ssh_hosts hosts = ssh_hosts_list(context->arena, context->places.state);
    int width = 0;
    list_each (host, hosts) {
        width = MAX(width, (int)strlen(host->name));
    }
    list_each (host, hosts) {
        page_printf(page, COLOUR_PLAIN, "%-*s  %s  %s", width, host->name,
                    host->running ? "running" : "stopped", host->project);
    }
}

static json_t *hosts_to_json(const struct context *context)
{
    struct ssh_hosts hosts = ssh_hosts_list(context->arena, context->places.state);
    json_t *list = json_array();
    list_each (host, hosts) {
        json_array_append_new(list,
                              json_pack("{ss ss so so sb}", "host", host->name, "lasting_host",
                                        host->exact, "sandbox", json_text(host->sandbox), "project",
                                        json_path(host->project), "running", host->running));
    }
    return list;
}

static int run_ssh_config(const struct context *context, const struct args *args, struct error *err)
{
    const char *program = proxy_program(context->arena, &context->places);
    if (!text_is_plain(span_of(program))) {
        error_fill(err, -EINVAL, false, "ssh's configuration cannot hold %s", program);
        return error_remedy(err, "use paths with no control characters");
    }
    /* A shell gets the host name, which may come from a submodule's URL. Before 9.6, ssh lets one
     * through that would end the quotes. */
    const char *block =
        arena_printf(context->arena,
                     "Host *" SSH_HOST_SUFFIX " \"!*'*\"\n"
                     "    ProxyCommand %s ssh-proxy%s -- '%%h'\n%s",
                     program, args_has(args, "--any-client") ? " --any-client" : "", settings);
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES,
                     json_pack("{ss so}", "config", block, "hosts", hosts_to_json(context)), err);
    }
    struct page page = page_open(false);
    if (args_has(args, "--list")) {
        list_hosts(context, &page);
    } else {
        fputs(block, page.file);
        if (page.on_terminal) {
            say("save this as ~/.ssh/ringfort with mode 600, and make `Include ringfort` the first "
                "line of ~/.ssh/config");
            say_more("`ringfort ssh-config --list` has the host names");
        }
    }
    return page_close(&page, err);
}

const struct command command_ssh_config = {
    "ssh-config",
    "[OPTION...]",
    "Print a Host block, so that ssh and editors reach NAME.PROJECT.ringfort",
    "ringfort ssh-config > ~/.ssh/ringfort",
    (const struct option_spec[]){
        {"--list", NULL, "print the sandboxes' host names instead"},
        {"--any-client", NULL, "also let in clients other than ssh, whose forwarding is unchecked"},
        JSON_OPTION,
        {0},
    },
    .run = run_ssh_config,
};

static void on_job_message(UNUSED evutil_socket_t fd, UNUSED short what, void *events)
{
    event_base_loopbreak(events);
}

/* Unlike console_run, this leaves the terminal to ssh, and ends at any signal. Init then hangs up
 * on sshd. */
static int relay_connection(struct event_base *events, int channel, struct job *job, uid_t owner,
                            struct error *err)
{
    AUTO(streams_clear) struct streams streams = {0};
    if (streams_open(&streams, job, owner, err) < 0 ||
        relay_confine(&(struct strings){0}, err) < 0 || job_send(channel, job, err) < 0) {
        return error_code(err);
    }
    streams_start(&streams, events);
    event_base_once(events, channel, EV_READ, on_job_message, events, NULL);
    event_base_dispatch(events);
    struct error ignored;
    best_effort(streams_finish(&streams, true, &ignored));
    return job_await(channel, err);
}

static int run_ssh_proxy(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    struct ssh_host host;
    if (ssh_hosts_find(arena, context->places.state, args_word(args), &host, err) < 0 ||
        ssh_client_check(arena, args_has(args, "--any-client"), err) < 0) {
        return error_code(err);
    }
    AUTO_CLOSE int sandbox_fd = open_exact(host.folder, O_PATH | O_DIRECTORY);
    if (sandbox_fd < 0) {
        return error_cause(err, sandbox_fd, "cannot open %s", host.folder);
    }
    struct exec_target target = exec_target_of(arena, sandbox_fd);
    AUTO_CLOSE int channel = control_attach(sandbox_fd, err);
    struct event_base *events = channel < 0 ? NULL : events_new();
    if (!events) {
        return channel < 0 ? channel : error_errno(err, "cannot start the event loop");
    }
    struct job job = {
        strings_of(arena, WORDS(target.shell, "-c", builtin_file("sshd.sh").data, target.shell)),
        .cwd = target.project};
    exec_keys_wipe_variables();
    int r = relay_connection(events, channel, &job, target.owner, err);
    event_base_free(events);
    if (r == -EPIPE || r == -ECONNRESET) {
        return error_set(err, r, "the run in %s has ended, and this connection with it",
                         host.sandbox);
    }
    return r;
}

const struct command command_ssh_proxy = {
    "ssh-proxy",
    "[--any-client] HOST",
    "Carry one connection for ssh, which runs this as its ProxyCommand",
    "ringfort ssh-proxy default.app.ringfort",
    (const struct option_spec[]){
        {"--any-client", NULL, "also serve clients other than ssh, whose forwarding is unchecked"},
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_ssh_proxy,
};
