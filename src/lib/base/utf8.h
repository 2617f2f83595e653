/* The one decoder of UTF-8. */
#pragma once

#include "lib/base/span.h"

/* RFC 3629: overlong forms and surrogates are invalid. */
MUST_CHECK static inline bool read_code_point(struct reader *in, uint32_t *out_point)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    struct reader r = *in;
    uint8_t c;
    if (!read_u8(&r, &c) || (c >= 0x80 && c < 0xc2) || c > 0xf4) {
        return false;
    }
    unsigned more = (unsigned)((c >= 0xc2) + (c >= 0xe0) + (c >= 0xf0));
    uint32_t point = more ? c & (0x3fU >> more) : c;
    for (unsigned i = 0; i < more; i++) {
        if (!read_u8(&r, &c) || (c & 0xc0) != 0x80) {
            return false;
        }
        point = point << 6 | (c & 0x3fU);
    }
    if (point < least[more] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) {
        return false;
    }
    *in = r;
    *out_point = point;
    return true;
}
