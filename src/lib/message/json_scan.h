/* JSON (RFC 8259) that every parser reads alike, scanned in place with no tree. Refused are bytes
 * that are not UTF-8, and a key that an object repeats in any spelling. Half a surrogate pair,
 * which JavaScript leaves where it cuts text short, passes only in a value that nobody decodes. A
 * value is the span of its text, and a missing one is an empty span. No I/O. */
#pragma once

#include "lib/base/buf.h"

#define JSON_SCAN_DEPTH_MAX 128

/* These two check all of `text`, and return NULL or what is wrong with it. */
MUST_CHECK const char *json_scan(struct span text);
/* Gives the values of an object's members that have the `names`, a list that ends with NULL, and
 * counts the other members. Some parsers match keys loosely, so the object's own keys must be
 * unescaped ASCII, and none may differ from a name only in case, '_' or '-'. */
MUST_CHECK const char *json_scan_object(struct span text, const char *const *names,
                                        struct span *out_values, size_t *out_others);

/* The rest do not look for repeated keys, and stop at what is not JSON. */
/* Without the white space around it. */
struct span json_scan_trim(struct span text);
/* Starts with `in` on an array, and gives its items in turn. */
MUST_CHECK bool json_scan_item(struct reader *in, struct span *out_value);
/* The last value under `name`, as JavaScript would take it. */
struct span json_scan_get(struct span object, const char *name);
/* The next string, number or literal at any depth, keys included. */
MUST_CHECK bool json_scan_scalar(struct reader *in, struct span *out_value);
/* Passes over the number that `in` starts with. */
MUST_CHECK bool json_scan_number(struct reader *in);
/* Takes a value that one of the above gave, and adds the decoded string, which may hold a NUL.
 * Fails on any other kind of value, and on half a pair. */
MUST_CHECK bool json_scan_string(struct span value, struct buf *out);
