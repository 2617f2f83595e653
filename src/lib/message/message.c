/* Header fields that say how a message is to be read. Runs in the gateway, on a sandbox's bytes. */
#include "lib/message/message.h"

#include "lib/http/http.h"

size_t message_find_field(struct span fields, const char *name, struct span *out_value)
{
    size_t count = 0;
    struct reader lines = reader_of(fields);
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (http_name_is(field.name, name)) {
            *out_value = field.value;
            count++;
        }
    }
    return count;
}

bool message_has_type(struct span fields, const char *type)
{
    /* Under the name Content_Type, most servers would see no type, and may then read a form. */
    bool found = false;
    struct reader lines = reader_of(fields);
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (!http_name_is(field.name, "content-type")) {
            continue;
        }
        struct reader value = reader_of(field.value);
        struct span named;
        if (found || !span_is_nocase(field.name, "content-type") ||
            !read_piece(&value, ';', &named) || !span_is_nocase(span_trim(named), type)) {
            return false;
        }
        struct span parameter = span_trim(value.rest);
        if (parameter.len > 0 && !span_is_nocase(parameter, "charset=utf-8") &&
            !span_is_nocase(parameter, "charset=\"utf-8\"")) {
            return false;
        }
        found = true;
    }
    return found;
}
