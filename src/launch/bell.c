/* See bell.h. Runs in the launcher. Of all that a sandbox chose, only a checked host name goes into
 * an escape sequence. */
#include "launch/bell.h"

#include "launch/holder/holder.h"
#include "launch/terminal/terminal.h"
#include "proto/bell.h"

#define RETRY_US 200000

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct terminal_bell *bell = context;
    struct terminal *terminal = bell->launch->terminal;
    if (terminal && terminal->present && !terminal_interject(terminal, buf_span(&bell->unsent))) {
        evtimer_add(bell->retry, &(struct timeval){.tv_usec = RETRY_US});
    }
}

static void on_event(void *owner, struct message *event)
{
    struct terminal_bell *bell = owner;
    AUTO_ARENA struct arena arena = {0};
    struct api_bell value;
    const char *text = event->type == API_EVENT_BELL &&
                               api_read(event, &arena, (struct api_value){&api_bell_schema, &value})
                           ? bell_text(&arena, &value)
                           : NULL;
    if (text && bell->launch->holder) {
        holder_ring(bell->launch->holder, text);
    } else if (text) {
        buf_truncate(&bell->unsent, 0);
        bell_compose(bell_style_for_us(), text, &bell->unsent);
        evtimer_add(bell->retry, &(struct timeval){0});
    }
}

void terminal_bell_init(struct terminal_bell *bell, struct launch *launch)
{
    *bell = (struct terminal_bell){launch, .retry = evtimer_new(launch->events, on_retry, bell)};
    launch->on_event = on_event;
    launch->owner = bell;
}

void terminal_bell_clear(struct terminal_bell *bell)
{
    bell->launch->on_event = NULL;
    event_free(bell->retry);
    buf_clear(&bell->unsent);
}
