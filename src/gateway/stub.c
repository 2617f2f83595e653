/* The DNS stub: allowed names get synthetic addresses, and no query is ever forwarded.
 * Runs in the gateway, on packets that the sandbox wrote. */
#include "gateway/gateway.h"

#include "base/subnet.h"
#include "gateway/dns.h"

#include <sys/socket.h>

#define SITES_MAX ((size_t)(1 << (32 - SUBNET_NAMES_BITS)) - 2)
#define QUERIES_PER_TURN 256

struct site *stub_find_site(const struct gateway *gateway, uint32_t address)
{
    uint32_t index = address - SUBNET_BASE - 1;
    return index < gateway->sites.len ? gateway->sites.items[index] : NULL;
}

/* Zero once every address is taken. */
static uint32_t address_for(struct gateway *gateway, const char *name)
{
    size_t index = 0;
    while (index < gateway->sites.len && !str_equal(gateway->sites.items[index]->name, name)) {
        index++;
    }
    if (index == SITES_MAX) {
        return 0;
    }
    if (index == gateway->sites.len) {
        struct site *site = arena_alloc(&gateway->arena, sizeof *site);
        site->name = arena_strdup(&gateway->arena, name);
        list_add(&gateway->arena, gateway->sites, site);
    }
    return SUBNET_BASE + 1 + (uint32_t)index;
}

/* One look-up asks for A and for AAAA, and makes one record. */
static void record_query(struct gateway *gateway, const struct dns_query *query,
                         struct decision decision)
{
    if (str_equal(query->name.text, gateway->last_asked.text) &&
        query->type != gateway->last_asked_type) {
        return;
    }
    gateway->last_asked = query->name;
    gateway->last_asked_type = query->type;
    records_add(gateway,
                &(struct record){
                    .action = decision.verdict == VERDICT_ALLOW ? RECORD_ALLOW : RECORD_DENY,
                    .kind = RECORD_DNS,
                    .rule = decision.rule,
                    .host = query->name.text,
                    .reason = cause_words(decision.cause),
                });
}

static void answer(struct gateway *gateway, const struct dns_query *query, struct buf *out)
{
    const char *name = query->name.text;
    /* This is the sandbox's own loopback. */
    if (query->is_hostname && hostname_is_local(name)) {
        dns_write_answer(query, DNS_OK, query->type == DNS_TYPE_A ? INADDR_LOOPBACK : 0, out);
        return;
    }
    struct decision decision = {.rule = NO_RULE};
    if (query->is_hostname) {
        decision = judge_name(&gateway->policy, name);
    }
    /* Servers look up their own and their peers' addresses in passing; that is no attempt. */
    if (!str_ends(name, ".18.198.in-addr.arpa") && !str_ends(name, ".127.in-addr.arpa") &&
        !str_ends(name, ".0.0.0.in-addr.arpa") && !str_ends(name, ".0.0.0.0.ip6.arpa")) {
        record_query(gateway, query, decision);
    }
    if (decision.verdict != VERDICT_ALLOW) {
        dns_write_answer(query, DNS_NO_SUCH_NAME, 0, out);
    } else if (query->type != DNS_TYPE_A) {
        dns_write_answer(query, DNS_OK, 0, out);
    } else {
        uint32_t address = address_for(gateway, name);
        dns_write_answer(query, address ? DNS_OK : DNS_SERVER_FAILURE, address, out);
    }
}

void stub_serve(struct gateway *gateway)
{
    AUTO_BUF struct buf reply = {0};
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        char packet[1500];
        struct sockaddr_in peer;
        socklen_t peer_len = sizeof peer;
        ssize_t len = recvfrom(GATEWAY_FD_DNS, packet, sizeof packet, MSG_DONTWAIT,
                               (struct sockaddr *)&peer, &peer_len);
        struct dns_query query;
        if (len < 0) {
            return;
        }
        if (dns_parse_query((struct span){packet, (size_t)len}, &query)) {
            buf_truncate(&reply, 0);
            answer(gateway, &query, &reply);
            sendto(GATEWAY_FD_DNS, buf_span(&reply).data, reply.len, MSG_DONTWAIT,
                   (struct sockaddr *)&peer, peer_len);
        }
    }
}
