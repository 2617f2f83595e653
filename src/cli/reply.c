/* See reply.h. Runs in ringfort. Much of the text was chosen by a sandbox, so all is ASCII. */
#include "cli/reply.h"

#include "cli/output.h"
#include "lib/host/host.h"

const struct option_spec json_option_alone[] = {JSON_OPTION, {0}};

bool reply_is_json(const struct args *args)
{
    const char *file = args_value(args, "--json"); /* only verify takes one */
    return args_has(args, "--json") && (!file || words_contain(WORDS("-", "/dev/stdout"), file));
}

static int print(json_t *json, size_t flags, struct error *err)
{
    struct page page = page_open(false);
    page_json(&page, json, flags);
    return page_close(&page, err);
}

int reply(const struct args *args, int status, json_t *json, struct error *err)
{
    AUTO_JSON json_t *owned = json;
    if (!reply_is_json(args)) {
        return status;
    }
    if (!owned) {
        return error_set(err, -EILSEQ, "the answer cannot be written as JSON");
    }
    return print(owned, JSON_INDENT(2), err) < 0 ? error_code(err) : status;
}

/* On one line, so that it can also end a stream of lines. */
int reply_failure(const struct args *args, int status, const struct error *err)
{
    say_error(err);
    AUTO_JSON json_t *json = json_pack("{so}", "error", json_of_error(err));
    best_effort(reply_is_json(args) && print(json, JSON_COMPACT, &(struct error){0}));
    return status;
}

json_t *json_of_error(const struct error *err)
{
    static const struct {
        int code;
        const char *word;
    } kinds[] = {
        {EINVAL, "invalid"}, {ENOENT, "not_found"}, {ESRCH, "not_running"},
        {EEXIST, "exists"},  {EBUSY, "busy"},       {EADDRINUSE, "busy"},
        {EPERM, "refused"},  {EACCES, "refused"},   {EKEYREJECTED, "refused"},
        {ENOKEY, "no_key"},  {ENOTTY, "needs_yes"}, {ECANCELED, "cancelled"},
    };
    AUTO_ARENA struct arena arena = {0};
    const char *kind = "failed";
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        kind = kinds[i].code == -err->code ? kinds[i].word : kind;
    }
    const char *remedy = host_remedy(&arena, err);
    return json_pack("{ss so so}", "kind", kind, "message", json_text(err->what), "remedy",
                     json_text(*remedy ? remedy : NULL));
}

json_t *json_count(size_t count)
{
    return json_integer((json_int_t)count);
}

json_t *json_path(const char *path)
{
    if (!path) {
        return json_null();
    }
    json_t *plain = *path == '"' ? NULL : json_string(path);
    if (plain) {
        return plain;
    }
    AUTO_BUF struct buf quoted = {0};
    struct reader in = reader_of(span_of(path));
    for (uint8_t c; read_u8(&in, &c);) {
        buf_printf(&quoted, c < ' ' || c > '~' ? "\\%03o" : strchr("\"\\", c) ? "\\%c" : "%c", c);
    }
    return json_sprintf("\"%s\"", buf_string(&quoted));
}

json_t *json_paths(const struct strings *paths)
{
    json_t *array = json_array();
    list_each (path, *paths) {
        json_array_append_new(array, json_path(*path));
    }
    return array;
}
