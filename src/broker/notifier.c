/* Decides when the person is told of a request. Runs in the broker. The launcher shows it on the
 * terminal, and the broker's helper on the desktop. */
#include "broker/broker.h"

#include "lib/base/clock.h"

#define URGENT_PAUSE_MS 5000
#define CALM_PAUSE_MS 60000
/* A run that ends sooner has its summary. */
#define CALM_DELAY_MS 1000

bool notifier_reaches_person(const struct request_notifier *notifier)
{
    return notifier->setup->has_terminal || notifier->helper->desktop_program;
}

void notifier_note(struct request_notifier *notifier, const struct request *request, bool urgent)
{
    if (!urgent &&
        (notifier->setup->quiet || (notifier->news && notifier->news->status == REQUEST_PENDING))) {
        return;
    }
    int64_t earliest_ms =
        notifier->sent_ms ? notifier->sent_ms + (urgent ? URGENT_PAUSE_MS : CALM_PAUSE_MS) : 0;
    notifier->news = request;
    notifier->urgent = urgent;
    notifier->due_ms = MAX(earliest_ms, clock_monotonic_ms() + (urgent ? 0 : CALM_DELAY_MS));
}

void notifier_forget(struct request_notifier *notifier, const struct request *request)
{
    notifier->news = notifier->news == request ? NULL : notifier->news;
}

static void send_news(const struct request_notifier *notifier)
{
    AUTO_ARENA struct arena arena = {0};
    const struct request *request = notifier->news;
    struct api_value bell =
        API_VALUE(api_bell, notifier->urgent, request->call.server ?: request->rule.host,
                  request->call.server != NULL);
    broker_helper_tell(notifier->helper, HELPER_NOTIFY, bell);
    if (notifier->setup->has_terminal) {
        broker_send(API_EVENT_BELL, bell);
    } else if (notifier->urgent) {
        /* No text of the sandbox's shares a line with a command. */
        broker_say(false,
                   arena_printf(&arena, "the sandbox asks for %s", request_words(&arena, request)));
        broker_say(false, arena_printf(&arena, "waiting for `ringfort approve %s`", request->id));
    }
}

bool notifier_tick(struct request_notifier *notifier)
{
    if (notifier->news && clock_monotonic_ms() >= notifier->due_ms) {
        if (request_is_open(notifier->news)) {
            send_news(notifier);
            notifier->sent_ms = clock_monotonic_ms();
        }
        notifier->news = NULL;
    }
    return notifier->news != NULL;
}
