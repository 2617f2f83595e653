/* See bell.h. Runs in the launcher and in the broker's helper, which both distrust the host. */
#include "proto/bell.h"

#include "lib/policy/hostname.h"

const char *bell_text(struct arena *arena, const struct api_bell *bell)
{
    struct hostname host;
    if (bell->is_server && span_all(span_of(bell->host), is_portable_byte)) {
        return arena_printf(arena,
                            "the sandbox waits to call a tool of the MCP server %.*s. Answer with: "
                            "ringfort requests",
                            MCP_NAME_MAX, bell->host);
    }
    return hostname_parse_target(span_of(bell->host), &host)
               ? arena_printf(arena, "the sandbox %s %s. Answer with: ringfort requests",
                              bell->awaited ? "waits for access to" : "was refused access to",
                              host.text)
               : NULL;
}

bool bell_is_off(void)
{
    const char *value = getenv("RINGFORT_NOTIFY");
    return value && words_contain(WORDS("off", "0"), value);
}

/* A terminal passes over a command that it does not know, but the kernel's console prints it. */
enum bell_style bell_style_for_us(void)
{
    const char *name = getenv("TERM");
    const char *vte = getenv("VTE_VERSION");
    if (bell_is_off() || !name || str_equal(name, "dumb")) {
        return BELL_SILENT;
    }
    if (str_starts(name, "foot") || str_starts(name, "rxvt") || (vte && *vte)) {
        return BELL_OSC_777;
    }
    return str_starts(name, "linux") || str_starts(name, "vt") ? BELL_PLAIN : BELL_OSC_9;
}

void bell_compose(enum bell_style style, const char *text, struct buf *out)
{
    if (style == BELL_OSC_777) {
        buf_printf(out, "\033]777;notify;ringfort;%s\033\\", text);
    } else if (style == BELL_OSC_9) {
        buf_printf(out, "\033]9;ringfort: %s\033\\", text);
    }
    if (style != BELL_SILENT) {
        buf_add_u8(out, '\a');
    }
}
