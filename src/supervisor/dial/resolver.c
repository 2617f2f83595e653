/* Runs in the supervisor, which starts no lasting thread. Each look-up is a short-lived child, so
 * the system's resolver and its modules never run in the process that holds the keys' channel. */
#include "supervisor/dial/resolver.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/process.h"

#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <sys/prctl.h>

#define REMEMBER_MS 30000

static _Noreturn void look_up(const char *name, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    best_effort(process_close_others(&fd, 1));
    struct addrinfo *found = NULL;
    struct answer answer = {0};
    answer.error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (; found && answer.count < RESOLVER_ADDRESSES_MAX; found = found->ai_next) {
        const void *place = found->ai_addr;
        if (found->ai_family == AF_INET) {
            const struct sockaddr_in *ipv4 = place;
            answer.addresses[answer.count++] = address_from_ipv4(ntohl(ipv4->sin_addr.s_addr));
        } else if (found->ai_family == AF_INET6) {
            const struct sockaddr_in6 *ipv6 = place;
            memcpy(&answer.addresses[answer.count++], &ipv6->sin6_addr, sizeof ipv6->sin6_addr);
        }
    }
    best_effort(write(fd, &answer, sizeof answer));
    _exit(0);
}

static void end_helper(struct lookup *lookup)
{
    event_free(lookup->readable);
    close(lookup->fd);
    kill(lookup->helper, SIGKILL);
    process_wait(lookup->helper);
    lookup->helper = 0;
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct lookup *lookup = context;
    if (read(fd, &lookup->answer, sizeof lookup->answer) != sizeof lookup->answer ||
        lookup->answer.count > RESOLVER_ADDRESSES_MAX) {
        lookup->answer = (struct answer){.error = EAI_AGAIN};
    }
    end_helper(lookup);
    lookup->good_until_ms = lookup->answer.error ? 0 : clock_monotonic_ms() + REMEMBER_MS;
    lookup->resolver->answered(lookup->resolver->owner, lookup->name.text, &lookup->answer);
}

static bool start_helper(struct resolver *resolver, struct lookup *lookup,
                         const struct hostname *name)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return false;
    }
    pid_t helper = fork();
    if (helper == 0) {
        look_up(name->text, ends[1]);
    }
    close(ends[1]);
    if (helper < 0) {
        close(ends[0]);
        return false;
    }
    *lookup = (struct lookup){resolver, *name, .helper = helper, .fd = ends[0]};
    lookup->readable = event_new(resolver->events, ends[0], EV_READ, on_answer, lookup);
    event_add(lookup->readable, NULL);
    return true;
}

void resolver_ask(struct resolver *resolver, const struct hostname *name)
{
    if (!resolver->lookups) {
        resolver->lookups = mem_zeroed(RESOLVER_SLOTS * sizeof *resolver->lookups);
    }
    struct lookup *oldest = NULL;
    for (struct lookup *lookup = resolver->lookups; lookup < resolver->lookups + RESOLVER_SLOTS;
         lookup++) {
        bool same = str_equal(lookup->name.text, name->text);
        if (same && lookup->helper) {
            return;
        }
        if (same && lookup->good_until_ms > clock_monotonic_ms()) {
            resolver->answered(resolver->owner, name->text, &lookup->answer);
            return;
        }
        if (!lookup->helper && (!oldest || lookup->good_until_ms < oldest->good_until_ms)) {
            oldest = lookup;
        }
    }
    if (!oldest || !start_helper(resolver, oldest, name)) {
        resolver->answered(resolver->owner, name->text, &(struct answer){.error = EAI_AGAIN});
    }
}

void resolver_clear(struct resolver *resolver)
{
    for (size_t i = 0; resolver->lookups && i < RESOLVER_SLOTS; i++) {
        if (resolver->lookups[i].helper) {
            end_helper(&resolver->lookups[i]);
        }
    }
    free(resolver->lookups);
    resolver->lookups = NULL;
}
