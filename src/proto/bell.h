/* The words of API_EVENT_BELL, for the terminal and for the desktop. */
#pragma once

#include "proto/api.h"

/* NULL unless the host is a name or an address, so the text is safe in an escape sequence. */
const char *bell_text(struct arena *arena, const struct api_bell *bell);
/* Whether the person has switched notifications off. */
bool bell_is_off(void);

enum bell_style {
    BELL_SILENT,
    BELL_PLAIN,
    BELL_OSC_9,
    BELL_OSC_777,
};

/* For the terminal that our environment describes. */
enum bell_style bell_style_for_us(void);
/* Adds what shows a bell_text on such a terminal. */
void bell_compose(enum bell_style style, const char *text, struct buf *out);
