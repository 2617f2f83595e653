/* Starts ringfort-workspace and talks to it. Runs in ringfort, and distrusts every reply. */
#include "workspace/client/helper.h"

#include "lib/base/message.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "workspace/client/group.h"
#include "workspace/client/signer.h"

#include <fnmatch.h>

/* Where git's settings and the person's programs are. No key is among these. */
static const char *const passed_variables[] = {
    "PATH=*",
    "HOME=/*",
    "GIT_CONFIG_@(GLOBAL|SYSTEM|NOSYSTEM)=*",
    "GOPATH=/*",
    "RINGFORT_LANDLOCK_ABI=*",
    "+([A-Z_])_@(HOME|ROOT|DIR|INSTALL)=/*",
};

struct strings helper_passed_variables(struct arena *arena)
{
    struct strings env = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        bool may_match = equals && (equals[1] == '/' || strchr("GPR", **variable));
        for (size_t i = 0; may_match && i < ARRAY_LEN(passed_variables); i++) {
            if (fnmatch(passed_variables[i], *variable, FNM_EXTMATCH) == 0) {
                strings_add(arena, &env, *variable);
            }
        }
    }
    return env;
}

static int start(struct workspace_helper *helper, const struct context *context)
{
    struct arena *arena = context->arena;
    struct strings env = helper_passed_variables(arena);
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return r;
    }
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    r = process_spawn(&(struct process_spec){
        path_join(arena, path_parent(arena, context->places.gateway), WORKSPACE_PROGRAM_NAME),
        WORDS(WORKSPACE_PROGRAM_NAME), env.items, "/", .fds = {theirs, -1, -1}, .fd_count = 3,
        .own_session = true});
    if (r > 0) {
        *helper = (struct workspace_helper){context, r, take_fd(&ours), .file = -EBADF};
    }
    return r;
}

void helper_begin(struct workspace_helper *helper, const struct context *context)
{
    best_effort(start(helper, context));
}

static int open_session(struct workspace_helper *helper, const struct context *context,
                        const struct workspace *workspace, struct workspace_session session,
                        int api_fd, struct error *err)
{
    const struct store *store = &workspace->store;
    session.project = workspace->project.path;
    session.owner = (store->owner ? store->owner : store)->project_path;
    session.also = store->owner ? path_name(store->path) : NULL;
    session.home = context->places.home;
    session.state = context->places.state;
    session.config = context->places.config;
    int r = helper->pid ? 0 : start(helper, context);
    if (r < 0) {
        error_fill(err, r == -ENOENT ? -ENOEXEC : r, false,
                   "cannot run " WORKSPACE_PROGRAM_NAME ": %s", strerror(-r));
        return error_remedy(err, "install ringfort again");
    }
    helper->project = session.project;
    helper->distrusted = workspace->distrusted;
    helper->label = store->owner ? also_label_of(workspace) : NULL;
    r = workspace_send(helper->channel, VERB_SESSION, workspace_schemas[VERB_SESSION].request,
                       &session, &api_fd, api_fd >= 0);
    return r < 0 ? error_cause(err, r, "cannot talk to " WORKSPACE_PROGRAM_NAME) : 0;
}

int helper_open(struct workspace_helper *helper, const struct context *context,
                const struct workspace *workspace, enum workspace_scope scope, const char *sandbox,
                struct error *err)
{
    struct workspace_session session = {scope, .sandbox = sandbox};
    if (open_session(helper, context, workspace, session, -EBADF, err) < 0) {
        return error_code(err);
    }
    helper->group = group_new(helper, &workspace->store, scope, sandbox);
    return 0;
}

int helper_open_run(struct workspace_helper *helper, const struct context *context,
                    const struct workspace *workspace, const char *sandbox,
                    const struct run_settings *settings, int api_fd, struct error *err)
{
    struct workspace_session session = {SCOPE_RUN, .sandbox = sandbox, *settings};
    return open_session(helper, context, workspace, session, api_fd, err);
}

static void pass_on(const struct workspace_helper *helper, const struct message *message)
{
    const struct context *context = helper->context;
    const struct notifier *notifier =
        message->type == REPLY_ALARM ? context->alarm : context->notifier;
    AUTO_BUF struct buf line = {0};
    if (message->type != REPLY_PROGRESS && helper->label) {
        notify(notifier, "in %s: %.*s", helper->label, SPAN_ARGS(message->body.rest));
    } else if (message->type != REPLY_PROGRESS) {
        notify(notifier, "%.*s", SPAN_ARGS(message->body.rest));
    } else if (notifier && notifier->progress) {
        text_escape(&line, message->body.rest);
        notifier->progress(notifier->context, line.len ? buf_string(&line) : NULL);
    }
}

static int take_answer(struct workspace_helper *helper, const struct schema *schema,
                       struct message *message, void *out_answer, struct error *err)
{
    for (size_t i = 0; i < message->fd_count; i++) {
        struct stat st;
        if (fstat(message->fds[i], &st) < 0 || !S_ISREG(st.st_mode)) {
            return error_set(err, -EPROTO, WORKSPACE_PROGRAM_NAME " sent what is no file");
        }
    }
    if (schema && (message->fd_count == 0 || codec_read_file(schema, helper->context->arena,
                                                             message->fds[0], out_answer) < 0)) {
        return error_set(err, -EPROTO, "the answer of " WORKSPACE_PROGRAM_NAME " cannot be read");
    }
    fd_close(&helper->file);
    helper->file = message->fd_count > 1 ? take_fd(&message->fds[1]) : -EBADF;
    return 0;
}

int helper_call(struct workspace_helper *helper, enum workspace_verb verb, const void *request,
                void *out_answer, struct error *err)
{
    return helper_call_with(helper, verb, request, -EBADF, out_answer, err);
}

int helper_call_with(struct workspace_helper *helper, enum workspace_verb verb, const void *request,
                     int fd, void *out_answer, struct error *err)
{
    return helper->group ? group_call(helper->group, verb, request, fd, out_answer, err)
                         : helper_ask(helper, verb, request, fd, out_answer, err);
}

/* On failure the helper is told to give up, and it answers with a failure of its own. */
static int answer_with_signature(const struct workspace_helper *helper,
                                 const struct message *message, struct error *err)
{
    struct arena *arena = helper->context->arena;
    AUTO_BUF struct buf payload = {0};
    AUTO_BUF struct buf signature = {0};
    struct stat st;
    bool is_read = message->fd_count == 1 && fstat(message->fds[0], &st) == 0 &&
                   S_ISREG(st.st_mode) &&
                   read_all(message->fds[0], SIGNER_PAYLOAD_BYTES_MAX, &payload) == 0;
    int r = is_read ? signer_sign(helper->context, helper->project, &helper->distrusted,
                                  arena_printf(arena, "%.*s", SPAN_ARGS(message->body.rest)),
                                  buf_span(&payload), &signature, err)
                    : error_set(err, -EFBIG, "cannot sign a commit or a tag of over %s",
                                text_size(arena, SIGNER_PAYLOAD_BYTES_MAX));
    if (r == 0 && message_send(helper->channel, VERB_PROCEED, buf_span(&signature), NULL, 0) < 0) {
        r = error_set(err, -EPIPE, "cannot pass a signature to " WORKSPACE_PROGRAM_NAME);
    }
    best_effort(r == 0 || message_send(helper->channel, VERB_CANCEL, span_of(""), NULL, 0));
    return r;
}

int helper_ask(struct workspace_helper *helper, enum workspace_verb verb, const void *request,
               int fd, void *out_answer, struct error *err)
{
    const struct verb_schemas *schemas = &workspace_schemas[verb];
    int r = workspace_send(helper->channel, (uint8_t)verb, schemas->request, request, &fd, fd >= 0);
    int unsigned_code = 0;
    /* One that has left may have said why. */
    for (r = r == -EPIPE || r == -ECONNRESET ? 0 : r; r == 0;) {
        AUTO_MESSAGE(message);
        r = message_receive(helper->channel, 0, &message);
        if (r == 0 && message.type == REPLY_SIGN && verb == VERB_APPLY && !unsigned_code) {
            unsigned_code = answer_with_signature(helper, &message, err);
            continue;
        }
        if (r == 0 && message.type == REPLY_FAILURE) {
            r = unsigned_code ? unsigned_code : workspace_read_failure(&message.body, err);
            if (helper->label) {
                error_prefix(err, "in %s", helper->label);
            }
            return r;
        }
        if (r == 0 && message.type == REPLY_READY && helper->is_joint) {
            return 1;
        }
        if (r == 0 && message.type == REPLY_ANSWER) {
            return take_answer(helper, schemas->answer, &message, out_answer, err);
        }
        if (r == 0) {
            pass_on(helper, &message);
        }
    }
    if (r != -EPIPE) {
        return error_cause(err, r, "cannot talk to " WORKSPACE_PROGRAM_NAME);
    }
    error_fill(err, r, false, WORKSPACE_PROGRAM_NAME " ended before it was done");
    return error_remedy(err, "nothing is lost; the next ringfort command picks up from there");
}

void helper_close(struct workspace_helper *helper)
{
    group_free(helper->group);
    if (helper->pid > 0) {
        close(helper->channel);
        fd_close(&helper->file);
        process_wait(helper->pid);
    }
    *helper = (struct workspace_helper){0};
}
