/* Sets the network namespace up. Its only interface is loopback, so no mistake here can open a
 * way out. network_open runs in init, the rest in the supervisor; neither reads the sandbox. */
#include "sandbox/network.h"

#include "base/buf.h"
#include "base/subnet.h"

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

#define LOOPBACK_INDEX 1
#define DNS_PORT 53
#define REQUEST_BYTES_MAX 128

int network_open(int out_fds[NETWORK_SOCKET_COUNT], struct error *err)
{
    static const int kinds[NETWORK_SOCKET_COUNT][3] = {
        [NETWORK_DNS] = {AF_INET, SOCK_DGRAM, 0},
        [NETWORK_LISTENER] = {AF_INET, SOCK_STREAM, 0},
        [NETWORK_NETFILTER] = {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER},
        [NETWORK_ROUTES] = {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE},
    };
    for (size_t i = 0; i < NETWORK_SOCKET_COUNT; i++) {
        out_fds[i] = socket(kinds[i][0], kinds[i][1] | SOCK_CLOEXEC | SOCK_NONBLOCK, kinds[i][2]);
        if (out_fds[i] < 0) {
            error_fill(err, errno_code(), true, "cannot open the network namespace's sockets");
            return error_remedy(err, "the kernel needs nftables (modprobe nf_tables)");
        }
    }
    return 0;
}

/* The kernel has acted, and queued any error, by the time that send returns. */
static int netlink_ask(int fd, struct span requests)
{
    if (send(fd, requests.data, requests.len, 0) < 0) {
        return errno_code();
    }
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } answer;
    while (recv(fd, &answer, sizeof answer, 0) == sizeof answer) {
        if (answer.header.nlmsg_type == NLMSG_ERROR && answer.outcome.error < 0) {
            return answer.outcome.error;
        }
    }
    return 0;
}

static struct nlmsghdr *begin_request(struct buf *out, uint16_t type, uint16_t flags,
                                      const void *header, size_t header_len)
{
    struct nlmsghdr *request =
        mnl_nlmsg_put_header(memset(buf_room(out, REQUEST_BYTES_MAX), 0, REQUEST_BYTES_MAX));
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, header_len), header, header_len);
    return request;
}

static int configure_loopback(int fd)
{
    AUTO_BUF struct buf out = {0};
    struct ifinfomsg up = {.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    buf_added(&out, begin_request(&out, RTM_NEWLINK, 0, &up, sizeof up)->nlmsg_len);

    /* On loopback, this makes the whole range local. AI_ADDRCONFIG also needs such an address. */
    struct ifaddrmsg range = {
        .ifa_family = AF_INET, .ifa_prefixlen = SUBNET_BITS, .ifa_index = LOOPBACK_INDEX};
    struct nlmsghdr *request = begin_request(&out, RTM_NEWADDR, NLM_F_CREATE, &range, sizeof range);
    mnl_attr_put_u32(request, IFA_LOCAL, htonl(SUBNET_SELF));
    buf_added(&out, request->nlmsg_len);

    /* Every other address leads back to loopback, where the firewall logs and refuses it. In the
     * table of last resort, no program mistakes this for a gateway. */
    struct rtmsg rest = {
        .rtm_family = AF_INET,
        .rtm_table = RT_TABLE_DEFAULT,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_LINK,
        .rtm_type = RTN_UNICAST,
    };
    request = begin_request(&out, RTM_NEWROUTE, NLM_F_CREATE, &rest, sizeof rest);
    mnl_attr_put_u32(request, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put_u32(request, RTA_PREFSRC, htonl(SUBNET_SELF));
    buf_added(&out, request->nlmsg_len);
    return netlink_ask(fd, buf_span(&out));
}

static int bind_to(int fd, uint32_t address, uint16_t port)
{
    struct sockaddr_in place = {AF_INET, htons(port), .sin_addr = {htonl(address)}};
    return bind(fd, (struct sockaddr *)&place, sizeof place);
}

int network_configure(const int fds[NETWORK_SOCKET_COUNT], struct error *err)
{
    int r = configure_loopback(fds[NETWORK_ROUTES]);
    if (r < 0) {
        return error_cause(err, r, "cannot set up the sandbox's loopback interface");
    }
    if (bind_to(fds[NETWORK_DNS], SUBNET_SELF, DNS_PORT) < 0 ||
        bind_to(fds[NETWORK_LISTENER], INADDR_LOOPBACK, SUBNET_CAPTURE_PORT) < 0 ||
        listen(fds[NETWORK_LISTENER], SOMAXCONN) < 0) {
        return error_errno(err, "cannot listen inside the sandbox");
    }
    AUTO_BUF struct buf rules = {0};
    AUTO_BUF struct buf subscription = {0};
    firewall_write(&rules, &subscription);
    r = netlink_ask(fds[NETWORK_NETFILTER], buf_span(&rules));
    if (r == 0) {
        r = netlink_ask(fds[NETWORK_NETFILTER], buf_span(&subscription));
    }
    if (r < 0) {
        error_fill(err, r, true, "cannot install the sandbox's nftables rules");
        return error_remedy(err, "load the modules: sudo modprobe -a nf_tables nft_chain_nat "
                                 "nft_redir nft_reject_ipv4 nft_log nfnetlink_log");
    }
    return 0;
}
