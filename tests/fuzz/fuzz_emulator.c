/* A sandbox's output, as ringfort-screen keeps it. */
#include "fuzz.h"

#include "helpers/screen/emulator.h"

#include <locale.h>

/* Two sizes, and then output; the size changes at the first byte 0xff. */
static const struct span emulator_seeds[] = {
    BYTES("\5\2\5\2p\033([\xe5\xad\x97;l\r\nabcq\033[4h\033(0"),
    BYTES("\3\10\5\3a long line that wraps\r\n\033[1;2;38;2;1;2;3mb\033[4:3;58:5:9mc\377\033[mz"),
    BYTES("\4\1\1\7\xe6\xbc\xa2\xe5\xad\x97\xe6\xbc\xa2"
          "e\xcc\x81\033[3b\033[2D\033[@\033[P\377\033[44m\033[K\033[2X"),
    BYTES("\5\5\2\2a\0337\033[?1049;1002h\033[2;4r\033[?6hb\n\n\033M\033[L\033[M\377\033[?1049l"),
    BYTES("\2\2\2\2\033[>1u\033[=3;2u\033[?u\033[<u\033[>4;2m\033[6n\033[c\033[?7$p\033[18t\033c"),
    BYTES("\2\7\2\2\033]8;;http://a\033\\b\033]8;;\a\033[22t\033]0;c\a\033]11;red\a\033(0q\033[!p"),
    BYTES("\4\7\4\7\033[?69h\033[2;5sabcdefg\033[S\033[4h\033[Hx\033[?7l\t\t\tyz\033[3J\033[2 q"),
};

static void require_same_text(const struct emulator *a, const struct emulator *b)
{
    AUTO_BUF struct buf first = {0};
    AUTO_BUF struct buf second = {0};
    emulator_text(a, &first);
    emulator_text(b, &second);
    require_same(buf_span(&first), buf_span(&second));
}

/* A terminal that is painted shows the same text, and undoing the modes leaves none on. */
FUZZ(emulator, 3000)
{
    require(MB_CUR_MAX > 1 || setlocale(LC_CTYPE, "C.UTF-8"));
    struct reader in = reader_of(input);
    int sizes[4];
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        sizes[i] = 2 + fuzz_byte(&in) % 16;
    }
    AUTO(emulator_clear) struct emulator kept;
    emulator_init(&kept);
    emulator_resize(&kept, sizes[0], sizes[1]);
    struct span before = {0};
    best_effort(read_piece(&in, '\377', &before));
    emulator_feed(&kept, before);
    emulator_resize(&kept, sizes[2], sizes[3]);
    emulator_feed(&kept, in.rest);

    AUTO_BUF struct buf bytes = {0};
    AUTO(emulator_clear) struct emulator painted;
    emulator_init(&painted);
    emulator_resize(&painted, sizes[2], sizes[3]);
    emulator_paint(&kept, &bytes);
    emulator_feed(&painted, buf_span(&bytes));
    require_same_text(&kept, &painted);
    require(painted.answers.len == 0);

    const struct terminal_modes *modes = &painted.filter.modes;
    buf_truncate(&bytes, 0);
    terminal_modes_undo(modes, &bytes);
    emulator_feed(&painted, buf_span(&bytes));
    require(!modes->second_screen && !modes->keypad && !modes->modify_other_keys);
    require(modes->keyboards[0].depth == 0 && modes->keyboards[0].flags[0] == 0);
    require(terminal_modes_get(modes, 25) == 1 && terminal_modes_get(modes, 1003) == 0);
    fuzz_accepted();
}
