/* The sandbox's nftables rules, as netlink messages. Runs in the supervisor. In nft's words:
 *
 *   chain capture { type nat hook output priority -100
 *       ip daddr 198.18.0.0/16 meta l4proto tcp redirect to :917 }
 *   chain refuse { type filter hook output priority 0; policy drop
 *       ip daddr 127.0.0.0/8 accept
 *       ip daddr 198.19.0.0/16 accept
 *       log group 0 meta l4proto tcp reject with tcp reset }
 *
 * Each bare address in the policy gets a rule like the first, for IPv6 in a table of that family.
 */
#include "sandbox/network.h"

#include "base/subnet.h"

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#define TABLE "ringfort"
#define MESSAGE_ROOM 1024
#define IPV4_DESTINATION_OFFSET 16
#define IPV6_DESTINATION_OFFSET 24
#define LOGGED_BYTES 64
#define PRIORITY_NAT (-100)

static char *room(struct buf *out)
{
    return memset(buf_room(out, MESSAGE_ROOM), 0, MESSAGE_ROOM);
}

static struct nlmsghdr *begin(struct buf *out, uint16_t family, uint16_t type, uint16_t flags)
{
    return nftnl_nlmsg_build_hdr(room(out), type, family, NLM_F_CREATE | flags, 0);
}

static void add_table(struct buf *out, uint16_t family)
{
    struct nftnl_table *table = nftnl_table_alloc();
    struct nlmsghdr *message = begin(out, family, NFT_MSG_NEWTABLE, 0);
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    nftnl_table_nlmsg_build_payload(message, table);
    nftnl_table_free(table);
    buf_added(out, message->nlmsg_len);
}

static void add_chain(struct buf *out, uint16_t family, const char *name, const char *type,
                      int32_t priority, uint32_t policy)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    struct nlmsghdr *message = begin(out, family, NFT_MSG_NEWCHAIN, 0);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_LOCAL_OUT);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    nftnl_chain_nlmsg_build_payload(message, chain);
    nftnl_chain_free(chain);
    buf_added(out, message->nlmsg_len);
}

/* Takes `rule` over. */
static void add_rule(struct buf *out, uint16_t family, const char *chain, struct nftnl_rule *rule)
{
    struct nlmsghdr *message = begin(out, family, NFT_MSG_NEWRULE, NLM_F_APPEND);
    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain);
    nftnl_rule_nlmsg_build_payload(message, rule);
    nftnl_rule_free(rule);
    buf_added(out, message->nlmsg_len);
}

static struct nftnl_expr *append(struct nftnl_rule *rule, const char *name)
{
    struct nftnl_expr *expression = nftnl_expr_alloc(name);
    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void match_loaded(struct nftnl_rule *rule, const void *value, uint32_t len)
{
    struct nftnl_expr *compare = append(rule, "cmp");
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(compare, NFTNL_EXPR_CMP_DATA, value, len);
}

static struct nftnl_rule *rule_for_bytes(uint32_t offset, const void *bytes, uint32_t len)
{
    struct nftnl_rule *rule = nftnl_rule_alloc();
    struct nftnl_expr *load = append(rule, "payload");
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, len);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    match_loaded(rule, bytes, len);
    return rule;
}

/* `bits` is a multiple of 8. */
static struct nftnl_rule *rule_for_destination(uint32_t address, uint32_t bits)
{
    return rule_for_bytes(IPV4_DESTINATION_OFFSET, &(uint32_t){htonl(address)}, bits / 8);
}

static void match_tcp(struct nftnl_rule *rule)
{
    struct nftnl_expr *load = append(rule, "meta");
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    match_loaded(rule, &(uint8_t){IPPROTO_TCP}, 1);
}

static struct nftnl_rule *capturing(struct nftnl_rule *rule)
{
    match_tcp(rule);
    struct nftnl_expr *port = append(rule, "immediate");
    nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(port, NFTNL_EXPR_IMM_DATA, htons(SUBNET_CAPTURE_PORT));
    nftnl_expr_set_u32(append(rule, "redir"), NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1);
    return rule;
}

static struct nftnl_rule *accept_rule(uint32_t address, uint32_t bits)
{
    struct nftnl_rule *rule = rule_for_destination(address, bits);
    struct nftnl_expr *verdict = append(rule, "immediate");
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
    return rule;
}

static struct nftnl_rule *refuse_rule(void)
{
    struct nftnl_rule *rule = nftnl_rule_alloc();
    struct nftnl_expr *log = append(rule, "log");
    nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_GROUP, 0);
    nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_QTHRESHOLD, 1);
    match_tcp(rule);
    nftnl_expr_set_u32(append(rule, "reject"), NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_TCP_RST);
    return rule;
}

static void add_subscription(struct buf *out)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(room(out));
    message->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
    message->nlmsg_flags = NLM_F_REQUEST;
    mnl_nlmsg_put_extra_header(message, sizeof(struct nfgenmsg)); /* all zero: group 0 */
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {htonl(LOGGED_BYTES), .copy_mode = NFULNL_COPY_PACKET};
    mnl_attr_put(message, NFULA_CFG_CMD, sizeof command, &command);
    mnl_attr_put(message, NFULA_CFG_MODE, sizeof mode, &mode);
    buf_added(out, message->nlmsg_len);
}

static void begin_capture(struct buf *out, uint16_t family)
{
    buf_added(out, nftnl_batch_begin(room(out), 0)->nlmsg_len);
    add_table(out, family);
    add_chain(out, family, "capture", "nat", PRIORITY_NAT, NF_ACCEPT);
}

void firewall_write(uint32_t names_base, struct buf *out_rules, struct buf *out_subscription)
{
    const uint16_t family = NFPROTO_IPV4;
    begin_capture(out_rules, family);
    add_rule(out_rules, family, "capture",
             capturing(rule_for_destination(names_base, SUBNET_NAMES_BITS)));
    add_chain(out_rules, family, "refuse", "filter", 0, NF_DROP);
    add_rule(out_rules, family, "refuse", accept_rule(INADDR_LOOPBACK, 8));
    add_rule(out_rules, family, "refuse", accept_rule(SUBNET_SELF, SUBNET_NAMES_BITS));
    add_rule(out_rules, family, "refuse", refuse_rule());
    buf_added(out_rules, nftnl_batch_end(room(out_rules), 0)->nlmsg_len);
    add_subscription(out_subscription);
}

void firewall_write_address(struct address address, struct buf *out_rules)
{
    bool ipv4 = address_is_ipv4(address);
    uint16_t family = ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
    begin_capture(out_rules, family);
    add_rule(out_rules, family, "capture",
             capturing(ipv4 ? rule_for_destination(address_to_ipv4(address), 32)
                            : rule_for_bytes(IPV6_DESTINATION_OFFSET, address.bytes,
                                             sizeof address.bytes)));
    buf_added(out_rules, nftnl_batch_end(room(out_rules), 0)->nlmsg_len);
}
