/* Reads and writes the file in which the host's agent keeps its login. Runs in ringfort-login,
 * while that agent may be writing it too. */
#include "login/login.h"

#include "base/clock.h"
#include "base/path.h"
#include "gateway/wire/mask.h"

#include <poll.h>

#define FILE_BYTES_MAX (4 * MIB)
#define READ_TRIES 10
#define READ_PAUSE_MS 50
/* The agents themselves refresh five minutes early, so we seldom meet them at it. */
#define MARGIN_MS ((int64_t)10 * 60 * 1000)
#define REST_MS 60000
#define SECONDS_MAX ((int64_t)1 << 40)
#define USUAL_LIFETIME_SECONDS 3600
#define GROWTH_BYTES (16 * KIB)
#define TIME_FORMAT "%Y-%m-%dT%H:%M:%S"

/* The object that holds the last part of a dotted name, or NULL. */
static json_t *holder_of(json_t *root, const char *name, const char **out_last)
{
    struct reader in = reader_of(span_of(name));
    for (struct span part; read_until(&in, '.', &part);) {
        root = json_object_getn(root, part.data, part.len);
    }
    *out_last = read_rest(&in).data;
    return *name && json_is_object(root) ? root : NULL;
}

json_t *record_field(const struct record *record, const char *name)
{
    const char *last;
    json_t *holder = holder_of(record->root, name, &last);
    return json_object_get(holder, last);
}

static const char *text_of(const json_t *spec, const struct record *record, const char *role)
{
    const char *text = json_string_value(record_field(record, json_get_text(spec, role, "")));
    return text ? text : "";
}

/* RFC 7519 section 4.1.4. The claim only says when to refresh, so its signature is not checked. */
static int64_t expiry_in_token(const char *token)
{
    struct reader in = reader_of(span_of(token));
    struct span header;
    struct span claims;
    AUTO_BUF struct buf encoded = {0};
    AUTO_BUF struct buf text = {0};
    if (!read_until(&in, '.', &header) || !read_until(&in, '.', &claims)) {
        return INT64_MAX;
    }
    in = reader_of(claims);
    for (uint8_t c; read_u8(&in, &c);) {
        buf_add_u8(&encoded, c == '-' ? '+' : c == '_' ? '/' : c);
    }
    while (encoded.len % 4 != 0) {
        buf_add_u8(&encoded, '=');
    }
    AUTO_JSON json_t *object =
        base64_read(buf_span(&encoded), &text) ? json_loads(buf_string(&text), 0, NULL) : NULL;
    double seconds = json_number_value(json_object_get(object, "exp"));
    return seconds > 0 && seconds < (double)SECONDS_MAX ? (int64_t)seconds * 1000 : INT64_MAX;
}

static void find_times(const json_t *spec, struct record *record)
{
    const json_t *stated = record_field(record, json_get_text(spec, "expires_ms", ""));
    double expires_ms = json_number_value(stated);
    record->expires_ms = json_is_number(stated) && expires_ms < (double)SECONDS_MAX * 1000
                             ? (int64_t)MAX(expires_ms, 0)
                             : expiry_in_token(record->token);
    record->due_ms = record->expires_ms;
    if (record->expires_ms == INT64_MAX || !*record->refresh_token) {
        return;
    }
    /* A token that lives for less than the margin is not due as soon as it is written. */
    int64_t life_ms = record->expires_ms - time_ns(record->stat.st_mtim) / NS_PER_MS;
    record->due_ms -= MIN(MARGIN_MS, MAX(life_ms / 2, 0));
    /* By a clock that runs ahead, every new token has expired. */
    struct tm when = {0};
    if (strptime(text_of(spec, record, "refreshed_at"), TIME_FORMAT, &when)) {
        int64_t refreshed_ms = (int64_t)timegm(&when) * 1000;
        if (refreshed_ms <= clock_now_ms() && refreshed_ms >= record->expires_ms) {
            record->due_ms = record->expires_ms = refreshed_ms + REST_MS;
        }
    }
}

int record_load(const json_t *spec, struct record *record, struct error *err)
{
    const char *path = json_get_text(spec, "path", "");
    struct record found = {0};
    /* Codex writes its file in place, so for a moment there is only a part of it. */
    for (int tries = 0; !json_is_object(found.root); tries++) {
        AUTO_BUF struct buf text = {0};
        record_clear(&found);
        if (tries == READ_TRIES) {
            return error_set(err, -EBADMSG, "the file does not hold a JSON object");
        }
        poll(NULL, 0, tries > 0 ? READ_PAUSE_MS : 0);
        int r = read_file(path, FILE_BYTES_MAX, &text);
        r = r < 0 ? r : sys_result(stat(path, &found.stat));
        if (r < 0) {
            return error_cause(err, r, "cannot read the file");
        }
        found.root = json_loadb(buf_string(&text), text.len, JSON_ALLOW_NUL, NULL);
    }
    found.token = text_of(spec, &found, "token");
    found.refresh_token = text_of(spec, &found, "refresh_token");
    find_times(spec, &found);
    record_clear(record);
    *record = found;
    return 0;
}

void record_clear(struct record *record)
{
    json_decref(record->root);
    record->root = NULL;
}

static int open_folder(const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    return sys_result(open(path_parent(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

int record_check_writable(const json_t *spec, const struct record *record, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path = json_get_text(spec, "path", "");
    if (record->stat.st_uid != geteuid()) {
        return error_set(err, -EPERM, "the file belongs to another user, so it is not refreshed");
    }
    size_t size = (size_t)record->stat.st_size + GROWTH_BYTES;
    const char *trial = arena_printf(&arena, ".trial-%d", getpid());
    AUTO_CLOSE int folder = open_folder(path);
    int r = folder < 0
                ? folder
                : replace_file(folder, trial, (struct span){arena_alloc(&arena, size), size}, 0600);
    best_effort(r < 0 || unlinkat(folder, trial, 0));
    return r < 0 ? error_cause(err, r, "it is not refreshed, since the result could not be saved")
                 : 0;
}

/* Takes over `value`. Does nothing without one, or for a role that this kind of file lacks. */
static bool put(const json_t *spec, struct record *record, const char *role, json_t *value)
{
    const char *last;
    json_t *holder = holder_of(record->root, json_get_text(spec, role, ""), &last);
    return json_object_set_new(holder, last, value) == 0;
}

static json_t *token_in(const json_t *answer, const char *name)
{
    const char *text = json_get_text(answer, name, "");
    return *text ? json_string(text) : NULL;
}

int record_save(const json_t *spec, struct record *record, const json_t *answer, struct error *err)
{
    const char *path = json_get_text(spec, "path", "");
    double seconds = json_number_value(json_object_get(answer, "expires_in"));
    seconds = seconds >= 1 && seconds < (double)SECONDS_MAX ? seconds : USUAL_LIFETIME_SECONDS;
    char now[sizeof "-2147483648-12-31T23:59:59Z"] = "";
    struct tm parts;
    strftime(now, sizeof now, TIME_FORMAT "Z", gmtime_r(&(time_t){time(NULL)}, &parts));
    record->token = record->refresh_token = "";
    if (!put(spec, record, "token", token_in(answer, "access_token"))) {
        return error_set(err, -ENOENT, "you have logged out");
    }
    put(spec, record, "refresh_token", token_in(answer, "refresh_token"));
    put(spec, record, "id_token", token_in(answer, "id_token"));
    put(spec, record, "expires_ms", json_integer(clock_now_ms() + (int64_t)seconds * 1000));
    put(spec, record, "refreshed_at", json_string(now));
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, record->root, JSON_INDENT(2));
    AUTO_CLOSE int folder = open_folder(path);
    int r = folder < 0 ? folder : replace_file_durably(folder, path_name(path), buf_span(&text));
    if (r == -EBUSY) {
        /* A file that is mounted by itself, as into a container, cannot be replaced. */
        AUTO_CLOSE int fd = sys_result(open(path, O_WRONLY | O_CLOEXEC));
        r = fd < 0 ? fd : write_all(fd, buf_span(&text));
        r = r < 0 ? r : sys_result(ftruncate(fd, (off_t)text.len));
    }
    return r < 0 ? error_cause(err, r, "cannot save the refreshed login")
                 : record_load(spec, record, err);
}
