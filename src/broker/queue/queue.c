/* Groups requests, and keeps their number small. Runs in the broker, on whatever a sandbox
 * cares to ask for, as often as it likes. */
#include "broker/queue/queue.h"

#include "lib/base/text.h"

#include <sys/random.h>

#define REQUESTS_MAX 1000
/* Counted apart, so that stray refusals cannot crowd out what the agent asks for in words. */
#define PENDING_DRAFTED_MAX 20
#define PENDING_PROPOSED_MAX 10
#define PENDING_PER_HOST_MAX 8
#define PATHS_BEFORE_FOLDING 4
#define RULE_TEXT_MAX (3 * KIB)

const char *const request_status_words[] = {"pending",  "folded",    "approved", "saved", "allowed",
                                            "unfolded", "withdrawn", "denied",   NULL};

bool request_is_open(const struct request *request)
{
    return request->status <= REQUEST_FOLDED;
}

bool request_is_granted(const struct request *request)
{
    return request->status == REQUEST_APPROVED || request->status == REQUEST_SAVED;
}

bool request_is_rejected(const struct request *request)
{
    return request->status >= REQUEST_UNFOLDED;
}

bool request_is_granted_above(const struct request *request)
{
    for (const struct request *wide = request->folded_into; wide; wide = wide->folded_into) {
        if (request_is_granted(wide)) {
            return true;
        }
    }
    return false;
}

void request_reopen(struct request *request)
{
    request->status = request->folded_into && request_is_open(request->folded_into)
                          ? REQUEST_FOLDED
                          : REQUEST_PENDING;
}

struct request *request_listed(struct request *request)
{
    while (request->status == REQUEST_FOLDED && request->folded_into) {
        request = request->folded_into;
    }
    return request;
}

const char *request_words(struct arena *arena, const struct request *request)
{
    return request->call.server ? arena_printf(arena, "one call of %s, a tool of the MCP server %s",
                                               request->call.tool, request->call.server)
                                : draft_words(arena, &request->rule);
}

const char *request_key_words(struct arena *arena, const struct request *request)
{
    if (request->key) {
        return arena_printf(arena, "your key %s is bound to this host, and goes with such requests",
                            request->key);
    }
    return request->withheld_key
               ? arena_printf(arena,
                              "such requests go without your key %s, which is for other ones",
                              request->withheld_key)
               : NULL;
}

struct request *queue_find(const struct request_queue *queue, const char *id)
{
    list_each (request, queue->requests) {
        if (str_equal((*request)->id, id)) {
            return *request;
        }
    }
    return NULL;
}

struct request *queue_add(struct request_queue *queue, struct request request)
{
    struct request *added = arena_alloc(queue->arena, sizeof *added);
    *added = request;
    list_add(queue->arena, queue->requests, added);
    return added;
}

static bool is_folded_into(const struct request *request, const struct request *wide)
{
    while (request->folded_into && request->folded_into != wide) {
        request = request->folded_into;
    }
    return request->folded_into != NULL;
}

/* Else approving the wider one would undo the denial, and nothing would say so. */
static void unfold_around(const struct request_queue *queue, const struct request *denied)
{
    list_each (request, queue->requests) {
        struct request *wide = (*request)->folded_into;
        if (wide && request_is_open(wide) && wide->for_commands == denied->for_commands &&
            draft_covers(&wide->rule, &denied->rule)) {
            wide->status = REQUEST_UNFOLDED;
        }
    }
    list_each (request, queue->requests) {
        if ((*request)->status == REQUEST_FOLDED) {
            request_reopen(*request);
        }
    }
}

void queue_deny(struct request_queue *queue, struct request *request, const char *reason)
{
    const char *answer = *reason ? text_escaped(queue->arena, reason) : NULL;
    bool granted = request_is_granted(request);
    /* A folded one comes before the one that it is folded into, so go from the last. */
    for (size_t i = queue->requests.len; i-- > 0;) {
        struct request *other = queue->requests.items[i];
        bool beneath = is_folded_into(other, request);
        if (other == request || (beneath && !granted && other->status == REQUEST_FOLDED)) {
            other->status = REQUEST_DENIED;
            other->answer = answer;
        } else if (beneath && granted && other->status == REQUEST_ALLOWED) {
            request_reopen(other);
        }
    }
    unfold_around(queue, request);
}

static const char *escaped(struct arena *arena, const char *text)
{
    return text ? text_escaped(arena, text) : NULL;
}

/* The id is random, so that the sandbox cannot give another rule one that the person knows. */
static struct request *copy_in(struct request_queue *queue, const struct request *wanted,
                               const char *rule_text)
{
    struct arena *arena = queue->arena;
    struct request request = *wanted;
    struct error ignored;
    do {
        uint32_t number;
        if (getrandom(&number, sizeof number, 0) != sizeof number) {
            return NULL;
        }
        request.id = arena_printf(arena, "%0*x", REQUEST_ID_LEN, number);
    } while (queue_find(queue, request.id));
    request.reason = escaped(arena, wanted->reason);
    request.program = escaped(arena, wanted->program);
    request.count = 1;
    return draft_parse(arena, rule_text, request.id, &request.rule, &ignored) < 0
               ? NULL
               : queue_add(queue, request);
}

/* A refusal never joins a wider proposal, nor a message with further operations, since that would
 * leave the person no narrow choice. */
static struct request *find_repeat(const struct request_queue *queue, const struct request *wanted)
{
    struct request *found = NULL;
    bool is_message = wanted->rule.allow.len > 0 && wanted->rule.allow.items[0].message;
    list_each (item, queue->requests) {
        struct request *request = *item;
        if ((request->status == REQUEST_PENDING || request->status == REQUEST_DENIED) &&
            request->for_commands == wanted->for_commands &&
            draft_covers(&request->rule, &wanted->rule) &&
            (!(request->proposed || wanted->proposed || is_message) ||
             draft_covers(&wanted->rule, &request->rule)) &&
            !(found && found->status == REQUEST_DENIED)) {
            found = request;
        }
    }
    return found;
}

static bool is_kin(const struct request *request, const struct host_rule *rule)
{
    return !request->proposed && request->rule.allow.len > 0 &&
           str_equal(request->rule.allow.items[0].method, rule->allow.items[0].method) &&
           draft_is_sibling(&request->rule, rule);
}

static bool is_wide(const struct request *request)
{
    return request->rule.allow.len > 0 && str_ends(request->rule.allow.items[0].path, "/**");
}

/* Paths that were approved one by one count too, or a long download would ask for each file. Once
 * their folder is approved, counting starts afresh. */
static size_t weigh_for_folding(const struct request_queue *queue, const struct request *request)
{
    if (request->status == REQUEST_PENDING) {
        return is_wide(request) ? PATHS_BEFORE_FOLDING : 1;
    }
    if (!request_is_granted(request)) {
        return 0;
    }
    list_each (other, queue->requests) {
        if (request_is_granted(*other) && is_wide(*other) &&
            draft_covers(&(*other)->rule, &request->rule)) {
            return 0;
        }
    }
    return 1;
}

static bool plan_fold(const struct request_queue *queue, struct arena *arena,
                      const struct host_rule *rule, struct host_rule *out_wide)
{
    struct routes routes = {0};
    size_t kin = 0;
    list_add(arena, routes, rule->allow.items[0]);
    list_each (request, queue->requests) {
        size_t weight = is_kin(*request, rule) ? weigh_for_folding(queue, *request) : 0;
        if (weight > 0) {
            list_add(arena, routes, (*request)->rule.allow.items[0]);
            kin += weight;
        }
    }
    struct route route;
    if (kin < PATHS_BEFORE_FOLDING ||
        !draft_fold(arena, &routes, rule->allow.items[0].method, &route)) {
        return false;
    }
    struct host_rule wide = *rule;
    wide.allow = (struct routes){0};
    list_add(arena, wide.allow, route);
    list_each (request, queue->requests) {
        if ((*request)->status == REQUEST_DENIED && draft_covers(&wide, &(*request)->rule)) {
            return false;
        }
    }
    *out_wide = wide;
    return draft_covers(&wide, rule);
}

static void fold_into(const struct request_queue *queue, struct request *wide)
{
    wide->count = 0;
    list_each (item, queue->requests) {
        struct request *request = *item;
        if (request != wide && request->for_commands == wide->for_commands &&
            request->status == REQUEST_PENDING && !request->proposed &&
            draft_covers(&wide->rule, &request->rule)) {
            request->status = REQUEST_FOLDED;
            request->folded_into = wide;
            wide->count += request->count;
        }
    }
}

static bool has_room(const struct request_queue *queue, const struct request *wanted,
                     const struct host_rule *wide)
{
    size_t pending = 0;
    size_t on_host = 0;
    list_each (item, queue->requests) {
        const struct request *request = *item;
        if (request->status == REQUEST_PENDING && request->proposed == wanted->proposed &&
            !(wide && draft_covers(wide, &request->rule))) {
            pending++;
            on_host += str_equal(request->rule.host, wanted->rule.host);
        }
    }
    return queue->requests.len + 1 < REQUESTS_MAX && on_host < PENDING_PER_HOST_MAX &&
           pending < (wanted->proposed ? PENDING_PROPOSED_MAX : PENDING_DRAFTED_MAX);
}

struct request *queue_submit(struct request_queue *queue, const struct request *wanted)
{
    struct request *request = find_repeat(queue, wanted);
    if (request) {
        request->count++;
        if (wanted->explained && !request->explained) {
            request->reason = text_escaped(queue->arena, wanted->reason);
            request->explained = true;
        }
        return request;
    }
    AUTO_ARENA struct arena scratch = {0};
    struct host_rule wide;
    bool folds = !wanted->proposed && wanted->rule.allow.len > 0 &&
                 plan_fold(queue, &scratch, &wanted->rule, &wide);
    const char *text = draft_text(&scratch, &wanted->rule);
    if (strlen(text) <= RULE_TEXT_MAX && has_room(queue, wanted, folds ? &wide : NULL)) {
        request = copy_in(queue, wanted, text);
    }
    struct request *wider =
        request && folds ? copy_in(queue, wanted, draft_text(&scratch, &wide)) : NULL;
    if (wider) {
        fold_into(queue, wider);
    }
    queue->dropped += !request;
    return request;
}
