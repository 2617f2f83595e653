/* Patterns over slash-separated paths. */
#pragma once

#include "lib/base/buf.h"

/* "*" is any run of bytes within a segment, the empty run too. A segment "**" is any number of
 * segments, or none. Nothing else is special. Takes time in the product of the two lengths. */
bool glob_matches(const char *pattern, struct span path);

/* The same for one segment, in which a slash is a byte like any other. */
bool glob_matches_word(struct span pattern, struct span segment);

/* True only if `wide` matches all that `narrow` does. A quick test, which misses a few such. */
bool glob_covers(const char *wide, const char *narrow);

/* Whether every "**" is a whole segment. */
bool glob_is_valid(const char *pattern);

/* Adds `text` with its ASCII letters in lower case, for a match in any case. */
void glob_add_lower(struct buf *out, struct span text);
