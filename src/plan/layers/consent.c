/* Keeps the record of consent. Runs in the planner and the person's commands; no sandbox can see
 * the file. Whole bytes are compared, so there is no hash to collide. */
#include "plan/layers/consent.h"

#include "lib/base/fs.h"
#include "lib/prove/draft.h"

#include <inttypes.h>
#include <sys/file.h>

#define FOLDER "consent"
#define RECORD_BYTES_MAX (64 * MIB)

static const char *record_name(struct arena *arena, const char *project)
{
    return arena_printf(arena, FOLDER "/%016" PRIx64, span_hash(span_of(project)));
}

const char *consent_origin(struct arena *arena, const char *id, bool once)
{
    return arena_printf(arena, "%s%s", once ? ORIGIN_APPROVED : ORIGIN_SAVED, id);
}

/* A file may be named like this too, but its origin ends with a line's number. */
const char *consent_id_in(const char *origin, const char *kind)
{
    return origin && str_starts(origin, kind) && !strchr(origin, ':') ? &origin[strlen(kind)]
                                                                      : NULL;
}

/* In hexadecimal, since a file in UTF-16 is no JSON text. */
static json_t *bytes_to_json(struct span bytes)
{
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(bytes);
    for (uint8_t byte; read_u8(&in, &byte);) {
        buf_printf(&text, "%02x", byte);
    }
    return bytes.len > 0 ? json_string(buf_string(&text)) : NULL;
}

static bool bytes_from_text(struct arena *arena, const char *text, struct span *out_bytes)
{
    AUTO_BUF struct buf bytes = {0};
    struct reader in = reader_of(span_of(text));
    for (uint8_t byte; read_hex_byte(&in, &byte);) {
        buf_add_u8(&bytes, byte);
    }
    if (bytes.len > 0) {
        *out_bytes = (struct span){arena_strndup(arena, buf_string(&bytes), bytes.len), bytes.len};
    }
    return reader_left(&in) == 0;
}

static int parse_record(struct consent *consent, struct span bytes, struct error *err)
{
    struct arena *arena = consent->arena;
    struct reader in = reader_of(bytes);
    struct span head;
    AUTO_JSON json_t *record = NULL;
    int r = read_until(&in, '\n', &head) ? stored_parse(head, &record) : -EBADMSG;
    if (r < 0 ||
        !str_equal(json_get_name(arena, json_object_get(record, "project")), consent->project)) {
        return r;
    }
    if (reader_left(&in) > 0) {
        consent->trusted =
            (struct span){arena_strndup(arena, in.rest.data, in.rest.len), in.rest.len};
    }
    if (!bytes_from_text(arena, json_get_text(record, "binding", ""), &consent->binding)) {
        return -EBADMSG;
    }
    const json_t *approvals = json_object_get(record, "approvals");
    json_each (i, item, approvals) {
        struct approval approval = {arena_strdup(arena, json_get_text(item, "id", "")),
                                    .once = json_is_true(json_object_get(item, "once"))};
        approval.for_commands = json_is_true(json_object_get(item, "for_commands"));
        const char *origin = consent_origin(arena, approval.id, approval.once);
        if (draft_parse_stored(arena, json_get_text(item, "rule", ""), origin, &approval.rule,
                               err) < 0) {
            return -EBADMSG;
        }
        list_add(arena, consent->approvals, approval);
    }
    return 0;
}

int consent_load(struct arena *arena, const struct places *places, const char *project,
                 struct consent *out_consent, struct error *err)
{
    struct consent consent = {arena, places, .project = project};
    AUTO_BUF struct buf bytes = {0};
    const char *name = project ? record_name(arena, project) : NULL;
    int r = name ? read_file_beneath(places->state_fd, name, RECORD_BYTES_MAX, &bytes) : -ENOENT;
    r = r < 0 ? r : parse_record(&consent, buf_span(&bytes), err);
    if (r == -EBADMSG) {
        stored_explain(r, places->state, name, err);
        return error_remedy(err, "remove it; the project's trust and saved approvals go with it");
    }
    if (r < 0 && r != -ENOENT) {
        return stored_error(r == -EPERM ? -EACCES : r, places->state, name, err);
    }
    *out_consent = consent;
    return 0;
}

bool consent_covers(const struct consent *consent, struct span bytes)
{
    return consent->trusted.data && span_equal(consent->trusted, bytes);
}

/* Returns a descriptor that holds the lock. */
static int begin_change(struct arena *arena, const struct places *places, const char *project,
                        struct consent *out_consent, struct error *err)
{
    int r = make_folder(places->state_fd, FOLDER, 0700);
    AUTO_CLOSE int fd = r < 0 ? r : open_beneath(places->state_fd, FOLDER, O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        return error_cause(err, fd, "cannot write to %s", places->state);
    }
    flock(fd, LOCK_EX);
    return consent_load(arena, places, project, out_consent, err) < 0 ? error_code(err)
                                                                      : take_fd(&fd);
}

static int save(const struct consent *consent, struct error *err)
{
    struct arena *arena = consent->arena;
    json_t *approvals = json_array();
    list_each (approval, consent->approvals) {
        json_array_append_new(approvals,
                              json_pack("{ss sb sb ss}", "id", approval->id, "once", approval->once,
                                        "for_commands", approval->for_commands, "rule",
                                        draft_text(arena, &approval->rule)));
    }
    AUTO_JSON json_t *record =
        json_pack("{so so so*}", "project", json_name(consent->project), "approvals", approvals,
                  "binding", bytes_to_json(consent->binding));
    AUTO_BUF struct buf bytes = {0};
    stored_format(record, &bytes);
    if (consent->trusted.data) {
        buf_add(&bytes, consent->trusted);
    }
    const char *name = record_name(arena, consent->project);
    int state_fd = consent->places->state_fd;
    int r = consent->trusted.data || consent->binding.data || consent->approvals.len > 0
                ? replace_file_durably(state_fd, name, buf_span(&bytes))
                : sys_result(unlinkat(state_fd, name, 0));
    return r < 0 && r != -ENOENT
               ? error_cause(err, r, "cannot write %s/%s", consent->places->state, name)
               : 0;
}

int consent_trust(const struct places *places, const char *project, struct span bytes,
                  struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct consent consent;
    AUTO_CLOSE int lock_fd = begin_change(&arena, places, project, &consent, err);
    consent.trusted = bytes;
    consent.binding = bytes;
    return lock_fd < 0 ? lock_fd : save(&consent, err);
}

int consent_revoke(const struct places *places, const char *project, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct consent consent;
    AUTO_CLOSE int lock_fd = begin_change(&arena, places, project, &consent, err);
    consent.trusted = (struct span){0};
    return lock_fd < 0 ? lock_fd : save(&consent, err);
}

int consent_bind(const struct consent *consent, struct span bytes, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct consent fresh = {0};
    AUTO_CLOSE int lock_fd = begin_change(&arena, consent->places, consent->project, &fresh, err);
    if (lock_fd < 0 || !span_equal(fresh.binding, consent->binding)) {
        return MIN(lock_fd, 0);
    }
    fresh.binding = bytes;
    return save(&fresh, err);
}

static int replace_approval(const struct places *places, const char *project, const char *id,
                            const struct approval *replacement, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct consent consent = {0};
    AUTO_CLOSE int lock_fd = begin_change(&arena, places, project, &consent, err);
    if (lock_fd < 0) {
        return lock_fd;
    }
    size_t kept = 0;
    list_each (approval, consent.approvals) {
        if (!str_equal(approval->id, id)) {
            consent.approvals.items[kept++] = *approval;
        }
    }
    consent.approvals.len = kept;
    if (replacement && kept >= APPROVALS_MAX) {
        error_fill(err, -E2BIG, false, "this project has %zu saved approvals", kept);
        return error_remedy(
            err, "`ringfort requests --all` lists them, and `ringfort deny ID` drops one");
    }
    if (replacement) {
        list_add(&arena, consent.approvals, *replacement);
    }
    return save(&consent, err);
}

int consent_approve(const struct places *places, const char *project,
                    const struct approval *approval, struct error *err)
{
    return replace_approval(places, project, approval->id, approval, err);
}

int consent_withdraw(const struct places *places, const char *project, const char *id,
                     struct error *err)
{
    return replace_approval(places, project, id, NULL, err);
}
