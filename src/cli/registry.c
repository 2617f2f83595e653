/* Finds requests in the state folder, and answers those whose run has ended. Runs in the person's
 * commands. */
#include "cli/registry.h"

#include "launch/control.h"
#include "lib/base/fs.h"
#include "plan/layers/consent.h"
#include "team/client/sync_client.h"

/* A run that was killed has left its tool calls open. */
static void end_call(struct request *request)
{
    if (request->call.server && request_is_open(request)) {
        request->status = REQUEST_WITHDRAWN;
        request->call.arguments = NULL;
    }
}

void registry_add_sandbox(struct arena *arena, const struct store *store,
                          const struct sandbox_entry *entry, bool watching,
                          struct registry *registry)
{
    struct filed_request filed = {
        .queue = arena_alloc(arena, sizeof *filed.queue),
        .project = store->project_path,
        .sandbox = entry->name,
        .folder = arena_printf(arena, "%s/sandboxes/%s", store->path, entry->name),
        .running = entry->running,
    };
    AUTO_CLOSE int fd = open_exact(filed.folder, O_PATH | O_DIRECTORY);
    AUTO_BUF struct buf answer = {0};
    struct error ignored;
    best_effort(fd >= 0 && watching && filed.running &&
                control_operation(fd, BROKER_REQUESTS, "", &answer, &ignored));
    if (fd < 0 || queue_load(arena, fd, filed.queue) < 0) {
        return;
    }
    registry->dropped += filed.queue->dropped;
    list_each (request, filed.queue->requests) {
        filed.request = *request;
        filed.request->held *= entry->running;
        if (!entry->running) {
            end_call(filed.request);
        }
        list_add(arena, registry->requests, filed);
    }
}

static void gather_approvals(struct arena *arena, const struct places *places, const char *project,
                             struct registry *registry)
{
    struct consent consent = {0};
    struct error ignored;
    best_effort(consent_load(arena, places, project, &consent, &ignored));
    list_each (approval, consent.approvals) {
        bool listed = false;
        list_each (filed, registry->requests) {
            listed |= str_equal(filed->request->id, approval->id);
        }
        if (!listed) {
            struct request *request = arena_alloc(arena, sizeof *request);
            *request =
                (struct request){approval->id, approval->once ? REQUEST_APPROVED : REQUEST_SAVED,
                                 .rule = approval->rule, .for_commands = approval->for_commands};
            list_add(arena, registry->requests, {request, .project = project});
        }
    }
}

struct registry registry_gather(struct arena *arena, const struct places *places,
                                const char *project, bool watching)
{
    struct registry registry = {0};
    struct store_listings listings = store_list_all(arena, places->state);
    bool has_store = false;
    list_each (listing, listings) {
        const struct store *store = &listing->store;
        bool wanted = !project || str_equal(store->project_path, project);
        list_each (entry, listing->entries) {
            if (wanted || entry->running) {
                registry_add_sandbox(arena, store, entry, watching, &registry);
            }
        }
        if (wanted) {
            gather_approvals(arena, places, store->project_path, &registry);
        }
        has_store |= wanted;
    }
    if (project && !has_store) {
        gather_approvals(arena, places, project, &registry);
    }
    return registry;
}

/* A policy that came through a pipe is gone, and the project's own stands in for it. A boundary
 * that is gone is an error. The next run checks against its own boundary in any case. */
static int check_for_next_run(const struct context *context, const struct filed_request *filed,
                              struct error *err)
{
    struct layer_sources sources = {filed->project, .notifier = context->notifier,
                                    .reloading = true, .split = filed->request->for_commands};
    struct stat st;
    if (filed->queue) {
        const char *file = filed->queue->policy_file;
        sources.policy_file =
            file && !str_starts(file, "/dev/") && stat(file, &st) == 0 && S_ISREG(st.st_mode)
                ? file
                : NULL;
        sources.boundary_file = filed->queue->boundary_file;
    }
    struct policy policy;
    struct boundary boundary;
    if (layers_load(context->arena, &context->places, &sources, &policy, err) < 0 ||
        boundary_load(context->arena, &context->places, &sources, &boundary, err) < 0) {
        return error_code(err);
    }
    policy = sources.split ? *policy.commands : policy;
    struct host_rule rule = filed->request->rule;
    rule.origin = consent_origin(context->arena, filed->request->id, true);
    list_add(context->arena, policy.hosts, rule);
    return request_check_approval(filed->request, &policy, &boundary, err);
}

static int change_consent(const struct context *context, const struct filed_request *filed,
                          enum ruling ruling, const char *reason, struct error *err)
{
    struct request *request = filed->request;
    if (ruling == RULING_DENY) {
        if ((request_is_open(request) && request_check_denial(request, err) < 0) ||
            consent_withdraw(&context->places, filed->project, request->id, err) < 0) {
            return error_code(err);
        }
        if (filed->queue) {
            queue_deny(filed->queue, request, reason);
        }
        return 0;
    }
    struct approval approval = {request->id,
                                ruling != RULING_SAVE && request->status != REQUEST_SAVED,
                                request->rule, request->for_commands};
    if (request_check_standing(request, err) < 0 || check_for_next_run(context, filed, err) < 0 ||
        consent_approve(&context->places, filed->project, &approval, err) < 0) {
        return error_code(err);
    }
    request->status = approval.once ? REQUEST_APPROVED : REQUEST_SAVED;
    return 0;
}

static int answer_afterwards(const struct context *context, const struct filed_request *filed,
                             int sandbox_fd, enum ruling ruling, const char *reason,
                             struct error *err)
{
    int r = change_consent(context, filed, ruling, reason, err);
    if (sandbox_fd >= 0) {
        struct log_writer log;
        struct sync_client client = {&context->places, .log = &log};
        struct enrolment enrolment = {0};
        struct error ignored;
        log_resume(&log, context->arena, sandbox_fd, filed->sandbox);
        best_effort(enrolment_load(context->arena, context->places.state_fd, &enrolment, &ignored));
        sync_client_open(&client, &enrolment, NULL);
        struct log_entry entry =
            request_log_entry(context->arena, filed->request, false, r < 0 ? err : NULL);
        log_add_event(&log, &entry, NULL);
        best_effort(log_flush(&log));
        sync_client_close(&client);
        log_clear(&log);
        best_effort(queue_save(filed->queue, sandbox_fd));
    }
    return r;
}

int registry_answer(const struct context *context, struct filed_request *filed, enum ruling ruling,
                    const char *reason, struct error *err)
{
    static const enum broker_operation operations[] = {[RULING_APPROVE] = BROKER_APPROVE,
                                                       [RULING_SAVE] = BROKER_APPROVE_AND_SAVE,
                                                       [RULING_DENY] = BROKER_DENY};
    if (strlen(reason) > DENIAL_REASON_MAX) {
        return error_set(err, -EINVAL, "a reason has at most %d bytes", DENIAL_REASON_MAX);
    }
    AUTO_CLOSE int fd = filed->folder ? open_exact(filed->folder, O_PATH | O_DIRECTORY) : -EBADF;
    const char *text = arena_printf(context->arena, "%s %s", filed->request->id, reason);
    if (filed->running) {
        AUTO_BUF struct buf ignored = {0};
        int r = control_change(fd, operations[ruling], text, &ignored, err);
        /* The run may have ended a moment ago. */
        if (r != -ESRCH) {
            return r;
        }
        filed->running = false;
    }
    if (filed->request->call.server) {
        end_call(filed->request);
        return request_check_call(filed->request, false, err);
    }
    return answer_afterwards(context, filed, fd, ruling, reason, err);
}
