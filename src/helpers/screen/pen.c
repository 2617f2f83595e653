/* Select Graphic Rendition: ECMA-48 section 8.3.117, and T.416 for colours. Runs in
 * ringfort-screen, on a sandbox's numbers. */
#include "helpers/screen/pen.h"

/* A colour's top byte tells how it was given, since terminals treat the ways differently. */
#define COLOUR_NAMED (1U << 24) /* with the number that chose it */
#define COLOUR_RGB (2U << 24)
#define COLOUR_INDEXED (5U << 24)
#define UNDERLINE_KIND_MAX 5

static const struct {
    uint8_t on;
    uint8_t off;
} attributes[] = {{1, 22}, {2, 22}, {3, 23}, {5, 25}, {7, 27}, {8, 28}, {9, 29}, {53, 55}};

/* How many numbers hang on the one at `at` by colons. */
static size_t count_parts(const struct control_sequence *sequence, size_t at)
{
    size_t end = at + 1;
    while (end < sequence->count && sequence->after_colon >> end & 1) {
        end++;
    }
    return end - at - 1;
}

/* Returns how many of the numbers after `at` it took. */
static size_t read_colour(const struct control_sequence *sequence, size_t at, uint32_t *out_colour)
{
    size_t parts = count_parts(sequence, at);
    size_t left = parts ? parts : sequence->count - at - 1;
    const uint16_t *numbers = &sequence->numbers[at + 1];
    if (left >= 2 && numbers[0] == 5) {
        *out_colour = COLOUR_INDEXED | (uint8_t)numbers[1];
        return MAX(parts, (size_t)2);
    }
    if (left >= 4 && numbers[0] == 2) {
        const uint16_t *rgb = &numbers[parts > 4 ? 2 : 1]; /* past the colour space */
        *out_colour = COLOUR_RGB | (rgb[0] & 255U) << 16 | (rgb[1] & 255U) << 8 | (rgb[2] & 255U);
        return MAX(parts, (size_t)4);
    }
    return left;
}

static void change_one(struct pen *pen, unsigned number)
{
    if (number == 0) {
        *pen = (struct pen){0};
    } else if (number / 10 == 3 || (number >= 90 && number <= 97)) {
        pen->foreground = number == 39 ? 0 : COLOUR_NAMED | number;
    } else if (number / 10 == 4 || (number >= 100 && number <= 107)) {
        pen->background = number == 49 ? 0 : COLOUR_NAMED | number;
    } else if (number == 59) {
        pen->underline_colour = 0;
    } else if (number == 4 || number == 21 || number == 24) {
        pen->underline = number == 4 ? 1 : number == 21 ? 2 : 0;
    } else {
        for (size_t i = 0; i < ARRAY_LEN(attributes); i++) {
            pen->attributes |= (uint16_t)((number == attributes[i].on) << i);
            pen->attributes &= (uint16_t) ~((number == attributes[i].off) << i);
        }
    }
}

void pen_change(struct pen *pen, const struct control_sequence *sequence)
{
    for (size_t at = 0; at < MAX(sequence->count, (size_t)1); at++) {
        unsigned number = sequence->numbers[at];
        size_t parts = count_parts(sequence, at);
        if (number == 38 || number == 48 || number == 58) {
            parts = read_colour(sequence, at,
                                number == 38   ? &pen->foreground
                                : number == 48 ? &pen->background
                                               : &pen->underline_colour);
        } else if (number == 4 && parts > 0) {
            pen->underline = (uint16_t)MIN(sequence->numbers[at + 1], UNDERLINE_KIND_MAX);
        } else {
            change_one(pen, number);
        }
        at += parts;
    }
}

static void write_colour(unsigned number, uint32_t colour, struct buf *out)
{
    uint32_t kind = colour & 0xff000000;
    if (kind == COLOUR_NAMED) {
        buf_printf(out, "\033[%um", colour & 255);
    } else if (kind == COLOUR_INDEXED) {
        buf_printf(out, number == 58 ? "\033[%u:5:%um" : "\033[%u;5;%um", number, colour & 255);
    } else if (kind == COLOUR_RGB) {
        buf_printf(out, number == 58 ? "\033[%u:2::%u:%u:%um" : "\033[%u;2;%u;%u;%um", number,
                   colour >> 16 & 255, colour >> 8 & 255, colour & 255);
    }
}

/* Each colour has its own sequence, so a terminal that does not know one kind loses only that. */
void pen_write(const struct pen *pen, struct buf *out)
{
    buf_add_text(out, "\033[0");
    for (size_t i = 0; i < ARRAY_LEN(attributes); i++) {
        if (pen->attributes >> i & 1) {
            buf_printf(out, ";%d", attributes[i].on);
        }
    }
    buf_add_text(out, pen->underline ? ";4m" : "m");
    if (pen->underline > 1) {
        buf_printf(out, "\033[4:%dm", pen->underline);
    }
    write_colour(38, pen->foreground, out);
    write_colour(48, pen->background, out);
    write_colour(58, pen->underline_colour, out);
}
