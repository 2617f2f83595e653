/* The kept screen, where a whole run would cost too much. */
#include "unit.h"

#include "helpers/screen/emulator.h"

/* Neighbouring cells get different links, each of 2,000 bytes. */
static void add_linked_line(struct buf *out, int columns)
{
    for (int link = 0; link < 2; link++) {
        buf_printf(out, "\033]8;;https://a.test/%01985d\a\033[%dG", link, link + 1);
        for (int i = 0; i < columns / 2 - 1; i++) {
            buf_add_text(out, "x\033[C");
        }
    }
    buf_add_text(out, "\033]8;;\a\r\n");
}

TEST(test_painting_is_bounded_and_ends_with_the_screen)
{
    static const struct {
        int rows;
        int lines;
        bool has_first;
    } cases[] = {{24, 30, true}, {24, 200, false}, {201, 200, true}};
    each_case(c, cases)
    {
        AUTO(emulator_clear) struct emulator emulator;
        AUTO_BUF struct buf output = {0};
        AUTO_BUF struct buf painting = {0};
        emulator_init(&emulator);
        emulator_resize(&emulator, c->rows, 200);
        buf_add_text(&output, "first\r\n");
        for (int i = 0; i < c->lines; i++) {
            add_linked_line(&output, 200);
        }
        buf_add_text(&output, "last");
        emulator_feed(&emulator, buf_span(&output));
        emulator_paint(&emulator, &painting);
        assert_in_range(painting.len, 10 * MIB, 50 * MIB);
        assert_int_equal(span_contains(buf_span(&painting), span_of("first")), c->has_first);
        assert_true(span_contains(buf_span(&painting), span_of("last")));
    }
}
