/* ringfort team login, logout and sync. ringfort-team does the talking. */
#include "cli/team.h"

#include "cli/key.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/hostname.h"
#include "team/client/enrolment.h"
#include "team/client/rpc.h"

#include <sys/utsname.h>

#define SPOOL_MIB_USUAL 64
#define SPOOL_MIB_MAX 65536
#define CA_BYTES_MAX (4 * MIB)

int team_fail(const struct args *args, const struct error *err)
{
    bool is_refusal = err->code == -EKEYREJECTED || err->code == -EACCES || err->code == -EPERM;
    return reply_failure(args, is_refusal ? EXIT_NO : EXIT_UNSURE, err);
}

int team_read_text(const char *path, size_t limit, json_t **out_text, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = sys_result(open(path, O_RDONLY | O_CLOEXEC));
    int r = fd < 0 ? fd : read_all(fd, limit, &text);
    if (r == -EFBIG) {
        return error_set(err, r, "%s is larger than %zu MiB", path, limit / MIB);
    }
    if (r < 0) {
        return error_cause(err, r, "cannot read %s", path);
    }
    json_t *string = strlen(buf_string(&text)) == text.len ? json_string(buf_string(&text)) : NULL;
    if (!string) {
        return error_set(err, -EILSEQ, "%s is not text in UTF-8", path);
    }
    *out_text = string;
    return 0;
}

static bool is_url_byte(uint8_t c)
{
    return c > ' ' && c < 0x7f && c != '?' && c != '#';
}

static int read_url(const char *text, json_t *input, struct error *err)
{
    struct url url;
    struct hostname host;
    uint16_t port;
    struct span whole = span_of(text);
    while (whole.len > 0 && text[whole.len - 1] == '/') {
        whole.len--;
    }
    if (!url_parse_target(whole, &url, &host, &port) || url.userinfo.len > 0 ||
        !span_all(whole, is_url_byte)) {
        error_fill(err, -EINVAL, false, "that is not a server's address");
        return error_remedy(err, "write it like https://ringfort.example.com, with no password");
    }
    if (!url.secure && !hostname_is_loopback(host.text)) {
        error_fill(err, -EINVAL, false, "plain http would show the token to the network");
        return error_remedy(err, "use https; http is for this machine's loopback alone");
    }
    json_object_set_new(input, "url", json_stringn(text, whole.len));
    return 0;
}

static int read_token(const char *file, json_t *input, struct error *err)
{
    AUTO_SECRET struct secret text = secret_new(KEY_INPUT_MAX);
    AUTO_CLOSE int fd = file ? sys_result(open(file, O_RDONLY | O_CLOEXEC)) : -EBADF;
    const char *source = file ? file : "standard input";
    int r = !file    ? key_read_input("the team's token", &text)
            : fd < 0 ? fd
                     : secret_read(&text, fd);
    if (r < 0) {
        return error_cause(err, r, "cannot read the token from %s", source);
    }
    struct span token = key_trim(secret_span(&text));
    if (token.len == 0 || token.len > KEY_BYTES_MAX || !span_all(token, is_url_byte)) {
        error_fill(err, -EINVAL, false, "%s does not hold a token", source);
        return error_remedy(err, "the team's admin makes one with `ringfort team token create`; "
                                 "give it as --token-file FILE");
    }
    json_object_set_new(input, "token", json_stringn(token.data, token.len));
    return 0;
}

static int read_login(const struct args *args, json_t *input, struct error *err)
{
    struct utsname system = {0};
    const char *name = args_value(args, "--name");
    const char *spool = args_value(args, "--spool-mib");
    const char *ca_file = args_value(args, "--ca");
    uint64_t spool_mib = SPOOL_MIB_USUAL;
    json_t *ca = NULL;
    if (spool && (!span_to_u64(span_of(spool), SPOOL_MIB_MAX, &spool_mib) || spool_mib == 0)) {
        return error_set(err, -EINVAL, "--spool-mib takes a number from 1 to %d", SPOOL_MIB_MAX);
    }
    if (read_url(args_word(args), input, err) < 0 ||
        (ca_file && team_read_text(ca_file, CA_BYTES_MAX, &ca, err) < 0)) {
        return error_code(err);
    }
    uname(&system);
    json_object_update_new(input, json_pack("{sb so sI so*}", "named", name != NULL, "name",
                                            json_text(name ? name : system.nodename), "spool_bytes",
                                            (json_int_t)spool_mib * (json_int_t)MIB, "ca", ca));
    if (ca_file && !strstr(json_get_text(input, "ca", ""), "CERTIFICATE-----")) {
        return error_set(err, -EINVAL, "%s holds no certificate in PEM", ca_file);
    }
    return read_token(args_value(args, "--token-file"), input, err);
}

void team_update_runs(const struct context *context)
{
    AUTO_JSON json_t *runs = team_ask_runs(context);
    AUTO_JSON json_t *outcome = NULL;
    struct error ignored;
    json_each (i, run, runs) {
        const json_t *notes = json_object_get(run, "notes");
        say("%s", team_describe_run(context->arena, run));
        for (size_t at = 0; at < json_array_size(notes); at++) {
            say_more("%s", json_string_value(json_array_get(notes, at)));
        }
    }
    /* So that the server has what came of it. */
    best_effort(json_array_size(runs) > 0 &&
                team_rpc_call(&context->places, TEAM_RPC_SYNC, NULL, &outcome, &ignored));
}

/* A sandbox gets the project's untracked files too. */
static void warn_of_token_file(const struct context *context, const char *file)
{
    const char *project = file ? context_project_path(context) : NULL;
    AUTO_FREE char *real = project ? realpath(file, NULL) : NULL;
    if (real && path_is_within(real, project)) {
        say("%s lies in this project, where a sandbox may get it; move it, or remove it", file);
    }
}

static int run_login(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_JSON json_t *input = json_object();
    AUTO_JSON json_t *outcome = NULL;
    struct enrolment enrolment;
    if (read_login(args, input, err) < 0) {
        return error_code(err);
    }
    if (team_rpc_call(&context->places, TEAM_RPC_LOGIN, input, &outcome, err) < 0 ||
        enrolment_load(context->arena, context->places.state_fd, &enrolment, err) < 0) {
        return team_fail(args, err);
    }
    say("enrolled as %s in the team at %s", enrolment.name, enrolment.url);
    say_more("its signing key is pinned: %s", enrolment.signing_key);
    if (enrolment.revision.number > 0) {
        say_more("revision %jd holds from now on; `ringfort team show` prints it",
                 (intmax_t)enrolment.revision.number);
    } else {
        say_more("it has no policy yet; an admin gives it one with `ringfort team publish FILE`");
    }
    say_more("the team will see each network decision: host, method and path, and no content");
    warn_of_token_file(context, args_value(args, "--token-file"));
    team_update_runs(context);
    return reply_is_json(args)
               ? reply(args, EXIT_YES, team_status_to_json(context, &enrolment), err)
               : EXIT_YES;
}

const struct command command_team_login = {
    "team login",
    "URL [--token-file FILE] [--name NAME] [--ca FILE] [--spool-mib N] [--json]",
    "Enrol this machine in a team, and pin the key that signs its policy",
    "ringfort team login https://ringfort.example.com --token-file ~/token",
    (const struct option_spec[]){
        {"--token-file", "FILE", "the token; else it is asked for, or read from standard input"},
        {"--name", "NAME", "what the team calls this machine; its host name by default"},
        {"--ca", "FILE", "trust just these certificates for the server"},
        {"--spool-mib", "N", "keep this much of unsent records; 64 by default"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_login,
};

static int run_logout(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_JSON json_t *outcome = NULL;
    if (team_rpc_call(&context->places, TEAM_RPC_LOGOUT, NULL, &outcome, err) < 0 &&
        err->code != -ENOENT) {
        return error_code(err);
    }
    say("%s",
        outcome ? "left the team; a run that is under way keeps the rules that it has" : err->what);
    const char *untold = json_get_text(outcome, "untold", NULL);
    intmax_t unsent = json_get_number(outcome, "unsent");
    if (untold) {
        say_more("the server could not be told: %s", untold);
    }
    if (unsent > 0) {
        say_more("%jd record%s never reached it", unsent, plural((size_t)unsent));
    }
    return reply(args, EXIT_YES,
                 json_pack("{sb ss? sI}", "was_enrolled", outcome != NULL, "failure", untold,
                           "unsent", (json_int_t)unsent),
                 err);
}

const struct command command_team_logout = {
    "team logout",          "[--json]",        "Send the last records, tell the team, and leave it",
    "ringfort team logout", json_option_alone, .run = run_logout,
};

static int run_sync(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_JSON json_t *outcome = NULL;
    json_decref(team_ask_runs(context)); /* their latest requests go along */
    if (team_rpc_call(&context->places, TEAM_RPC_SYNC, NULL, &outcome, err) < 0) {
        struct enrolment enrolment;
        struct error ignored;
        int code = team_fail(args, err);
        if (enrolment_load(context->arena, context->places.state_fd, &enrolment, &ignored) == 0 &&
            enrolment.revision.number > 0) {
            say("revision %jd holds", (intmax_t)enrolment.revision.number);
        }
        return code;
    }
    intmax_t revision = json_get_number(outcome, "revision");
    intmax_t sent = json_get_number(outcome, "sent");
    say("%s; sent %jd record%s",
        revision == 0 ? "the team has no policy yet"
        : revision == json_get_number(outcome, "before")
            ? arena_printf(context->arena, "revision %jd is the newest", revision)
            : arena_printf(context->arena, "took revision %jd", revision),
        sent, plural((size_t)sent));
    team_update_runs(context);
    return reply(args, EXIT_YES,
                 json_pack("{sI sI sI}", "revision", (json_int_t)revision, "before",
                           (json_int_t)json_get_number(outcome, "before"), "sent",
                           (json_int_t)sent),
                 err);
}

const struct command command_team_sync = {
    "team sync",
    "[--json]",
    "Take the team's newest policy, in running sandboxes too, and send the waiting records",
    "ringfort team sync",
    json_option_alone,
    .run = run_sync,
};
