/* Hands decisions to the supervisor. Runs in the gateway. */
#include "gateway/gateway.h"

#include "base/message.h"

#include <sys/time.h>

#define BATCH_BYTES (MESSAGE_BYTES_MAX - 5 * (size_t)RECORD_TEXT_MAX)
#define BATCH_DELAY_US 20000

void records_flush(struct gateway *gateway)
{
    if (gateway->records.len == 0) {
        return;
    }
    if (message_send(GATEWAY_FD_CONTROL, GATEWAY_RECORDS, buf_span(&gateway->records), NULL, 0) <
        0) {
        _exit(1); /* with nobody to keep the log, nothing more may pass */
    }
    buf_truncate(&gateway->records, 0);
}

void records_add(struct gateway *gateway, const struct record *record)
{
    bool first = gateway->records.len == 0;
    record_encode(record, &gateway->records);
    if (record->action == RECORD_DENY || gateway->records.len >= BATCH_BYTES) {
        records_flush(gateway);
    } else if (first) {
        evtimer_add(gateway->records_timer, &(struct timeval){.tv_usec = BATCH_DELAY_US});
    }
}
