/* Half of the mutations move whole steps, lines or fields, since changing single bytes seldom gives
 * a new order of events. The others are libFuzzer's own. */
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max_len);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max_len, unsigned seed);

struct cut {
    struct span before;
    struct span piece; /* with its separator, unless it is the last */
    struct span after;
};

static size_t pick(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count;
}

static struct cut cut_anywhere(struct span text, char separator, unsigned *seed)
{
    struct cut cut = {.after = text};
    struct reader in = reader_of(text);
    struct span piece;
    for (size_t count = 1; read_piece(&in, separator, &piece); count++) {
        if (pick(seed, count) == 0) {
            size_t start = (size_t)(piece.data - text.data);
            cut = (struct cut){
                {text.data, start}, {piece.data, fuzz_consumed(text, &in).len - start}, in.rest};
        }
    }
    return cut;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max_len, unsigned seed)
{
    static const char separators[] = "````\n|";
    const struct fuzz_target *target = fuzz_chosen();
    struct span text = {(const char *)data, len};
    char separator = separators[pick(&seed, strlen(separators))];
    if (pick(&seed, 2) == 0 || !memchr(data, separator, len)) {
        return LLVMFuzzerMutate(data, len, max_len);
    }
    struct cut cut = cut_anywhere(text, separator, &seed);
    struct span donor = pick(&seed, 3) ? target->seeds[pick(&seed, target->seed_count)] : text;
    AUTO_BUF struct buf piece = {0};
    buf_add(&piece, pick(&seed, 6) ? cut_anywhere(donor, separator, &seed).piece : span_of(""));
    /* A step begins with a letter and a digit. */
    if (separator == '`' && piece.len >= 2 && pick(&seed, 2)) {
        piece.memory[0] ^= pick(&seed, 3) ? 0 : 'a' ^ 'A';
        piece.memory[1] = "0001234445"[pick(&seed, 10)];
    }
    AUTO_BUF struct buf out = {0};
    buf_add(&out, cut.before);
    buf_add(&out, buf_span(&piece));
    buf_add(&out, piece.len > 0 && pick(&seed, 4) ? cut.piece : span_of(""));
    buf_add(&out, cut.after);
    memcpy(data, buf_span(&out).data, MIN(out.len, max_len));
    return MIN(out.len, max_len);
}
