/* See shape.h. Runs in the filter, on what the agent or the editor sent. */
#include "helpers/acp/shape.h"

#include "helpers/acp/display.h"
#include "lib/base/inside.h"
#include "lib/base/path.h"
#include "lib/base/percent.h"

#include <limits.h>

/* The editor is shown the sandbox's other paths beneath this one, which no host has. */
#define ONLY_INSIDE SANDBOX_OWN "/sandbox"

struct copying {
    const struct shared_folders *folders;
    bool for_editor;
};

const char *shared_path_inside(struct arena *arena, const struct shared_folders *folders,
                               const char *path)
{
    if (!path || *path != '/' || strlen(path) >= PATH_MAX) {
        return NULL;
    }
    const char *real = path_real(arena, path_clean(arena, "/", path));
    list_each (folder, *folders) {
        const char *rest = path_beneath(real, folder->host);
        if (rest) {
            return path_join(arena, folder->inside, rest);
        }
    }
    return NULL;
}

/* An editor may open the file at a path, or offer to write a diff's old text there. */
static const char *path_for_editor(struct arena *arena, const struct shared_folders *folders,
                                   const char *path)
{
    path = path_clean(arena, folders->items[0].inside, path);
    list_each (folder, *folders) {
        const char *rest = path_beneath(path, folder->inside);
        if (rest && !strcasestr(arena_printf(arena, "/%s/", rest), "/.git/")) {
            return path_join(arena, folder->host, rest);
        }
    }
    return arena_printf(arena, ONLY_INSIDE "%s", path);
}

static json_t *copy_markdown(struct span text, bool joined)
{
    AUTO_BUF struct buf out = {0};
    struct markdown state = {0};
    display_add_markdown(&out, text, &state);
    display_end_markdown(&out, &state, joined);
    return json_stringn(buf_string(&out), out.len);
}

static json_t *copy_path(const struct copying *how, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    if (strlen(path) >= PATH_MAX) {
        return NULL;
    }
    return how->for_editor
               ? copy_markdown(span_of(path_for_editor(&arena, how->folders, path)), false)
               : json_string(shared_path_inside(&arena, how->folders, path) ?: path);
}

static bool is_before_fragment(uint8_t c)
{
    return c != '#' && c != '?';
}

/* The editor gets no address but a file's, since it may fetch one to show a preview. */
static json_t *copy_uri(const struct copying *how, const char *uri)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf decoded = {0};
    AUTO_BUF struct buf out = {0};
    struct reader in = reader_of(span_of(uri));
    bool is_file = read_literal(&in, "file://") || *uri == '/';
    percent_read(read_while(&in, is_before_fragment), &decoded);
    const char *given =
        arena_printf(&arena, "%s%.*s", is_file ? "" : "/", PATH_MAX, buf_string(&decoded));
    const char *path = how->for_editor ? path_for_editor(&arena, how->folders, given)
                       : is_file       ? shared_path_inside(&arena, how->folders, given)
                                       : NULL;
    if (!how->for_editor && (!path || str_equal(path, given))) {
        return json_string(uri);
    }
    buf_add_text(&out, "file://");
    struct strings names = strings_split(&arena, path, "/");
    list_each (name, names) {
        buf_add_u8(&out, '/');
        percent_add(&out, span_of(*name));
    }
    buf_add(&out, how->for_editor ? span_of("") : read_rest(&in));
    return json_string(buf_string(&out));
}

static json_t *copy_any(const struct copying *how, json_t *value)
{
    if (json_is_string(value) && how->for_editor) {
        return copy_markdown(rpc_bytes(value), false);
    }
    if (json_is_array(value)) {
        json_t *copy = json_array();
        json_each (i, item, value) {
            json_array_append_new(copy, copy_any(how, item));
        }
        return copy;
    }
    if (!json_is_object(value)) {
        return json_incref(value);
    }
    json_t *copy = json_object();
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        AUTO_JSON json_t *name = how->for_editor ? copy_markdown(span_of(key), false) : NULL;
        if (!str_equal(key, "_meta")) {
            json_object_set_new(copy, json_string_value(name) ?: key,
                                copy_any(how, json_object_iter_value(at)));
        }
    }
    return copy;
}

static bool is_name_byte(uint8_t c)
{
    return is_portable_byte(c) || c == ':';
}

static json_t *copy_string(const struct copying *how, const struct member *member, json_t *value)
{
    AUTO_BUF struct buf shown = {0};
    struct span bytes = rpc_bytes(value);
    if (member->kind == MEMBER_PROSE) {
        return copy_markdown(bytes, true);
    }
    if (member->kind == MEMBER_TERMINAL) {
        display_add_terminal(&shown, bytes);
        return json_string(buf_string(&shown));
    }
    if (strlen(bytes.data) != bytes.len) {
        return NULL;
    }
    if (member->kind == MEMBER_PATH || member->kind == MEMBER_URI) {
        return (member->kind == MEMBER_PATH ? copy_path : copy_uri)(how, bytes.data);
    }
    bool allowed = member->kind == MEMBER_WORD
                       ? words_contain(member->words, bytes.data)
                       : bytes.len > 0 && bytes.len <= RPC_NAME_BYTES_MAX &&
                             span_all(bytes, is_name_byte) && !span_starts(bytes, ".");
    return allowed ? json_incref(value) : NULL;
}

static json_t *copy_object(const struct copying *how, const struct member *members,
                           const json_t *object);

static json_t *copy_value(const struct copying *how, const struct member *member, json_t *value)
{
    switch (member->kind) {
    case MEMBER_FALSE:
        return json_false();
    case MEMBER_EMPTY:
        return json_array();
    case MEMBER_ANY:
        return copy_any(how, value);
    case MEMBER_SCALAR:
        return json_is_object(value) || json_is_array(value) ? NULL : copy_any(how, value);
    case MEMBER_VERBATIM:
        return json_is_string(value) || json_is_null(value) ? json_incref(value) : NULL;
    case MEMBER_OBJECT:
        return json_is_object(value) ? copy_object(how, member->members, value) : NULL;
    case MEMBER_SCALARS:
    case MEMBER_OBJECTS: {
        struct member one = *member;
        one.kind = member->kind == MEMBER_OBJECTS ? MEMBER_OBJECT : MEMBER_SCALAR;
        json_t *copy = json_is_array(value) ? json_array() : NULL;
        json_each (i, item, value) {
            json_array_append_new(copy, copy_value(how, &one, item));
        }
        return copy;
    }
    default:
        return json_is_string(value) ? copy_string(how, member, value) : NULL;
    }
}

static json_t *copy_object(const struct copying *how, const struct member *members,
                           const json_t *object)
{
    AUTO_JSON json_t *copy = json_object();
    for (const struct member *member = members; member->name; member++) {
        json_t *value = copy_value(how, member, json_object_get(object, member->name));
        if (value) {
            json_object_set_new(copy, member->name, value);
        } else if (member->required) {
            return NULL;
        }
    }
    return json_incref(copy);
}

json_t *shape_copy(const struct member *members, const json_t *object,
                   const struct shared_folders *folders, bool for_editor)
{
    return copy_object(&(struct copying){folders, for_editor}, members, object);
}
