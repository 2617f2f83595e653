/* Publishes and serves revisions. Runs in the server's workers; an admin wrote the texts. */
#include "team/server/revisions.h"

#include "lib/policy/parse.h"
#include "plan/agents/login.h"
#include "team/revision/terms.h"
#include "team/server/server.h"

#include <inttypes.h>

#define NOTE_BYTES_MAX 4096
#define PAGE_DEFAULT 50
#define PAGE_MAX 200
#define BODY_BYTES_MAX (16 * MIB)

static const char *const schema[] = {
    "CREATE TABLE revisions (revision BIGINT PRIMARY KEY, published_ms BIGINT NOT NULL,"
    " author TEXT NOT NULL, author_token TEXT NOT NULL, note TEXT, widens_json TEXT NOT NULL,"
    " narrows_json TEXT NOT NULL, signature TEXT NOT NULL, document TEXT NOT NULL, boundary TEXT)",
    NULL,
};

/* A revision that has been checked, and compared with the one numbered `base`. */
struct draft_revision {
    const char *document;
    const char *boundary;
    const char *note;
    struct team_terms terms;
    int64_t base;
    struct strings widens;
    struct strings narrows;
};

int64_t revisions_newest(struct db *db)
{
    return db_integer(db, "SELECT MAX(revision) FROM revisions", NO_ARGS);
}

#define BUNDLE_COLUMNS "revision, published_ms, document, boundary, signature"
#define HISTORY_COLUMNS "author, note, widens_json, narrows_json"

static json_t *load(struct api_call *call, const char *sql, int64_t number)
{
    json_t *row = db_row(call->db, sql, ARGS(INT(number)));
    json_object_set_new(row, "team", json_string(call->server->team));
    return row;
}

json_t *revisions_bundle(struct api_call *call, int64_t number)
{
    return load(call, "SELECT " BUNDLE_COLUMNS " FROM revisions WHERE revision = $1", number);
}

static json_t *load_with_history(struct api_call *call, int64_t number)
{
    return load(call,
                "SELECT " BUNDLE_COLUMNS ", " HISTORY_COLUMNS " FROM revisions WHERE revision = $1",
                number);
}

static void compare(struct api_call *call, struct draft_revision *candidate)
{
    struct arena *arena = &call->arena;
    struct team_terms old;
    struct error ignored;
    candidate->base = revisions_newest(call->db);
    AUTO_JSON json_t *bundle = revisions_bundle(call, candidate->base);
    /* The first revision is compared with the defaults, and so is one whose forerunner this release
     * cannot read. */
    if (terms_read(arena, json_get_text(bundle, "document", ""),
                   json_get_text(bundle, "boundary", NULL), &old, &ignored) < 0 &&
        terms_read(arena, "version: 1", NULL, &old, &ignored) < 0) {
        abort();
    }
    candidate->widens = terms_gains(&old, &candidate->terms);
    candidate->narrows = terms_gains(&candidate->terms, &old);
}

static int check_managed_keys(const struct team_gateway *gateway, struct error *err)
{
    for (size_t i = 0; gateway && i < gateway->keys.len; i++) {
        if (logins_refuse_subscription(gateway->keys.items[i], span_of(""), err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

static int check(struct api_call *call, struct draft_revision *candidate)
{
    struct error err = {0};
    if (terms_read(&call->arena, candidate->document, candidate->boundary, &candidate->terms,
                   &err) < 0 ||
        terms_check(&candidate->terms, &err) < 0 ||
        check_managed_keys(candidate->terms.document.gateway, &err) < 0) {
        return call_error(call, 400, "bad_policy", &err);
    }
    compare(call, candidate);
    return 0;
}

static const char *array_text(struct arena *arena, const struct strings *list)
{
    AUTO_JSON json_t *array = json_texts(list);
    return json_format(arena, array, JSON_COMPACT);
}

static int store(struct api_call *call, const struct draft_revision *candidate)
{
    struct arena *arena = &call->arena;
    struct bundle bundle = {call->server->team, candidate->base + 1, log_time(arena, call->now_ms),
                            candidate->document, .boundary = candidate->boundary};
    bundle_sign(arena, &bundle, &call->server->key);
    db_run(call->db,
           "INSERT INTO revisions (" BUNDLE_COLUMNS ", " HISTORY_COLUMNS ", author_token)"
           " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
           ARGS(INT(bundle.revision), INT(call->now_ms), TEXT(bundle.document),
                TEXT(bundle.boundary), TEXT(bundle.signature), TEXT(call->who.name),
                TEXT(candidate->note), TEXT(array_text(arena, &candidate->widens)),
                TEXT(array_text(arena, &candidate->narrows)), TEXT(call->who.token)));
    return call_json(call, 200, load_with_history(call, bundle.revision));
}

int revisions_publish(struct api_call *call, const char *document, const char *boundary,
                      const char *note)
{
    struct draft_revision candidate = {document, boundary, .note = note};
    return check(call, &candidate) ? call->status : store(call, &candidate);
}

/* terms_read passes over a line that only an earlier release took. In a new text it is a mistake.
 */
static int check_lines(struct api_call *call, const char *name, const char *text)
{
    struct error err = {0};
    struct policy layer = {.arena = &call->arena};
    return text && policy_parse(&layer, name, span_of(text), &(struct path_bases){"/~", "/a/a/a/a"},
                                &err) < 0
               ? call_error(call, 400, "bad_policy", &err)
               : 0;
}

static int check_posted(struct api_call *call)
{
    static const struct json_member members[] = {
        {"document", JSON_STRING, true, DOCUMENT_BYTES_MAX},
        {"boundary", JSON_STRING, false, DOCUMENT_BYTES_MAX},
        {"note", JSON_STRING, false, NOTE_BYTES_MAX},
        {"base", JSON_INTEGER, false, INT32_MAX},
        {0},
    };
    if (call_check_object(call, "the body", call->json, members)) {
        return call->status;
    }
    struct draft_revision *candidate = call->state = arena_alloc(&call->arena, sizeof *candidate);
    candidate->document = json_get_text(call->json, "document", "");
    candidate->boundary = json_get_text(call->json, "boundary", NULL);
    candidate->note = json_get_text(call->json, "note", NULL);
    return check_lines(call, "policy", candidate->document) ||
                   check_lines(call, "boundary", candidate->boundary)
               ? call->status
               : check(call, candidate);
}

static int store_posted(struct api_call *call)
{
    struct draft_revision *candidate = call->state;
    const json_t *base = json_object_get(call->json, "base");
    int64_t newest = revisions_newest(call->db);
    if (json_is_integer(base) && json_integer_value(base) != newest) {
        return call_fail(call, 409, "outdated",
                         "the newest revision is %" PRId64 "; make your change to that one",
                         newest);
    }
    if (newest != candidate->base) {
        compare(call, candidate);
    }
    return store(call, candidate);
}

static int get_newest(struct api_call *call)
{
    json_t *bundle = revisions_bundle(call, revisions_newest(call->db));
    return bundle ? call_json(call, 200, bundle)
                  : call_fail(call, 404, "no_policy",
                              "the team has no policy yet; an admin runs `ringfort team publish`");
}

static int get_one(struct api_call *call)
{
    uint64_t number = 0;
    best_effort(span_to_u64(span_of(call->operand), INT64_MAX, &number));
    json_t *found = call->who.role >= ROLE_APPROVER ? load_with_history(call, (int64_t)number)
                                                    : revisions_bundle(call, (int64_t)number);
    return found ? call_json(call, 200, found)
                 : call_fail(call, 404, "no_revision", "there is no such revision");
}

static int list(struct api_call *call)
{
    int64_t before = INT64_MAX;
    int64_t limit = PAGE_DEFAULT;
    if (call_check_query(call, WORDS("before", "limit")) ||
        call_query_number(call, "before", 0, INT64_MAX, &before) ||
        call_query_number(call, "limit", 1, PAGE_MAX, &limit)) {
        return call->status;
    }
    json_t *rows = db_rows(call->db,
                           "SELECT revision, published_ms, " HISTORY_COLUMNS " FROM revisions"
                           " WHERE revision < $1 ORDER BY revision DESC LIMIT $2",
                           ARGS(INT(before), INT(limit)));
    json_t *last = json_object_get(json_array_get(rows, json_array_size(rows) - 1), "revision");
    return call_json(call, 200,
                     json_pack("{so sO?}", "revisions", rows, "next",
                               json_integer_value(last) > 1 ? last : NULL));
}

const struct module revisions_module = {
    "revisions",
    schema,
    .routes =
        (const struct api_route[]){
            {"POST", "/v1/revisions", ROLE_ADMIN, check_posted, store_posted,
             .body_max = BODY_BYTES_MAX},
            {"GET", "/v1/revisions", ROLE_APPROVER, .read = list},
            {"GET", "/v1/revisions/*", ROLE_MACHINE, .read = get_one},
            {"GET", "/v1/policy", ROLE_MACHINE, .read = get_newest},
            {0},
        },
};
