/* A run's requests on disk, where the person's commands read them, also after it has ended. Runs in
 * the broker and in those commands; no sandbox can see the file. */
#include "broker/queue/queue.h"

#include "lib/base/fs.h"

static json_t *call_to_json(const struct request *request)
{
    return json_pack("{ss ss ss ss ss? sI ss?}", "id", request->id, "status",
                     request_status_words[request->status], "server", request->call.server, "tool",
                     request->call.tool, "arguments", request->call.arguments, "held",
                     (json_int_t)request->held, "answer", request->answer);
}

json_t *request_to_json(const struct request *request)
{
    if (request->call.server) {
        return call_to_json(request);
    }
    AUTO_ARENA struct arena arena = {0};
    const struct host_rule *rule = &request->rule;
    const struct route *route =
        rule->allow.len > 0 && rule->access == ACCESS_LISTED ? &rule->allow.items[0] : NULL;
    return json_pack("{ss ss ss si ss? ss? ss* ss? ss? sI sI ss sb sb ss? ss? ss? ss? sb}", "id",
                     request->id, "status", request_status_words[request->status], "host",
                     rule->host, "port", rule->ports.len > 0 ? rule->ports.items[0] : 0, "method",
                     route ? route->method : NULL, "path", route ? route->path : NULL, "operation",
                     route ? route->operation : NULL, "program", request->program, "reason",
                     request->reason, "count", (json_int_t)request->count, "held",
                     (json_int_t)request->held, "rule", draft_text(&arena, rule), "proposed",
                     request->proposed, "explained", request->explained, "key", request->key,
                     "withheld_key", request->withheld_key, "answer", request->answer,
                     "folded_into", request->folded_into ? request->folded_into->id : NULL,
                     "for_commands", request->for_commands);
}

void queue_format(const struct request_queue *queue, struct buf *out)
{
    json_t *requests = json_array();
    list_each (request, queue->requests) {
        json_array_append_new(requests, request_to_json(*request));
    }
    list_each (request, queue->calls) {
        json_array_append_new(requests, request_to_json(*request));
    }
    AUTO_JSON json_t *record =
        json_pack("{so sI so* so*}", "requests", requests, "dropped", (json_int_t)queue->dropped,
                  "policy", queue->policy_file ? json_name(queue->policy_file) : NULL, "boundary",
                  queue->boundary_file ? json_name(queue->boundary_file) : NULL);
    stored_format(record, out);
}

int queue_save(const struct request_queue *queue, int sandbox_fd)
{
    AUTO_BUF struct buf text = {0};
    queue_format(queue, &text);
    return replace_file(sandbox_fd, QUEUE_FILE, buf_span(&text), 0600);
}

static size_t count_at(const json_t *object, const char *key)
{
    return (size_t)json_get_number(object, key);
}

static bool read_request(struct request_queue *queue, const json_t *item)
{
    struct arena *arena = queue->arena;
    struct error ignored;
    struct request request = {
        .id = json_copy_text(arena, item, "id"),
        .proposed = json_is_true(json_object_get(item, "proposed")),
        .reason = json_copy_text(arena, item, "reason"),
        .explained = json_is_true(json_object_get(item, "explained")),
        .program = json_copy_text(arena, item, "program"),
        .key = json_copy_text(arena, item, "key"),
        .withheld_key = json_copy_text(arena, item, "withheld_key"),
        .answer = json_copy_text(arena, item, "answer"),
        .count = count_at(item, "count"),
        .held = count_at(item, "held"),
        .for_commands = json_is_true(json_object_get(item, "for_commands")),
        .call = {json_copy_text(arena, item, "server"), json_copy_text(arena, item, "tool"),
                 json_copy_text(arena, item, "arguments")},
    };
    while (request.status < REQUEST_DENIED &&
           !str_equal(request_status_words[request.status], json_get_text(item, "status", ""))) {
        request.status++;
    }
    if (!request.id ||
        (request.call.server ? !request.call.tool
                             : draft_parse_stored(arena, json_get_text(item, "rule", ""),
                                                  request.id, &request.rule, &ignored) < 0)) {
        return false;
    }
    queue_add(queue, request);
    return true;
}

int queue_load(struct arena *arena, int sandbox_fd, struct request_queue *out_queue)
{
    AUTO_JSON json_t *record = NULL;
    int r = stored_load(sandbox_fd, QUEUE_FILE, &record);
    if (r < 0) {
        return r;
    }
    const json_t *policy = json_object_get(record, "policy");
    const json_t *boundary = json_object_get(record, "boundary");
    struct request_queue queue = {arena, .dropped = count_at(record, "dropped"),
                                  .policy_file = policy ? json_get_name(arena, policy) : NULL,
                                  .boundary_file =
                                      boundary ? json_get_name(arena, boundary) : NULL};
    const json_t *requests = json_object_get(record, "requests");
    for (size_t i = 0; i < json_array_size(requests); i++) {
        if (!read_request(&queue, json_array_get(requests, i))) {
            return -EBADMSG;
        }
    }
    for (size_t i = 0; i < queue.requests.len; i++) {
        const char *id = json_get_text(json_array_get(requests, i), "folded_into", NULL);
        queue.requests.items[i]->folded_into = id ? queue_find(&queue, id) : NULL;
    }
    *out_queue = queue;
    return 0;
}
