/* Questions to policy.local. The gateway reads what the sandbox wrote; the supervisor decodes what
 * the gateway wrote, and distrusts that too. */
#include "gateway/question.h"

int question_read(struct arena *arena, const char *method, struct span path, struct span query,
                  struct span body, struct question *out, struct buf *out_error_json)
{
    (void)query;
    (void)body;
    if (!span_starts(path, "/v1/")) {
        buf_add_text(out_error_json, "{\"error\": \"not_found\"}\n");
        return 404;
    }
    *out = (struct question){method, arena_strndup(arena, path.data, path.len)};
    return 0;
}

void question_encode(const struct question *question, struct buf *out)
{
    buf_add_string(out, question->method);
    buf_add_string(out, question->path);
}

bool question_decode(struct arena *arena, struct reader *in, struct question *out)
{
    (void)arena;
    return read_string(in, &out->method) && read_string(in, &out->path);
}
