/* Text measured in a terminal's columns. All of it has been through text_escape. */
#pragma once

#include "lib/base/arena.h"

size_t columns_of(const char *text);
/* Whether the person's locale says that the terminal shows UTF-8. */
bool columns_have_unicode(void);
/* At most `width` wide, and ending in a mark if it had to be cut. */
NOT_NULL const char *columns_cut(struct arena *arena, const char *text, size_t width);
/* The same, and filled up with spaces. */
NOT_NULL const char *columns_fit(struct arena *arena, const char *text, size_t width);
/* Lines that fit `width` however a terminal measures what is not ASCII. They break at a space
 * where they can. */
struct strings columns_wrap(struct arena *arena, const char *text, size_t width);
