/* Maps a record to an OCSF event. Runs in `ringfort log`. */
#include "lib/log/ocsf.h"

#include "lib/base/path.h"
#include "lib/format/date.h"
#include "lib/policy/hostname.h"

#define OCSF_VERSION "1.8.0"
#define ACTIVITY_OTHER 99

enum ocsf_class {
    CLASS_BASE = 0,
    CLASS_NETWORK = 4001,
    CLASS_HTTP = 4002,
    CLASS_DNS = 4003,
};

struct classification {
    enum ocsf_class uid;
    const char *name;
    int activity;
    const char *activity_name;
};

static struct classification classify(const struct log_entry *entry)
{
    /* In the order of their activity numbers, from 1. */
    static const char *const methods[] = {"Connect", "Delete", "Get",   "Head", "Options",
                                          "Post",    "Put",    "Trace", "Patch"};
    if (!entry->host || str_equal(entry->kind, "approval")) {
        return (struct classification){CLASS_BASE, "Base Event", ACTIVITY_OTHER, entry->kind};
    }
    if (str_equal(entry->kind, "dns")) {
        return (struct classification){CLASS_DNS, "DNS Activity", 1, "Query"};
    }
    if (entry->method && *entry->method) {
        for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
            if (strcasecmp(methods[i], entry->method) == 0) {
                return (struct classification){CLASS_HTTP, "HTTP Activity", (int)i + 1, methods[i]};
            }
        }
        return (struct classification){CLASS_HTTP, "HTTP Activity", ACTIVITY_OTHER, entry->method};
    }
    struct classification network = {CLASS_NETWORK, "Network Activity", 1, "Open"};
    if (!entry->allowed || str_equal(entry->kind, "upstream")) {
        network.activity = entry->allowed ? 4 : 5;
        network.activity_name = entry->allowed ? "Fail" : "Refuse";
    }
    return network;
}

static json_t *port_or_nothing(uint16_t port)
{
    return port ? json_integer(port) : NULL;
}

static void add_traffic(json_t *event, const struct log_line *line,
                        const struct classification *class)
{
    const struct log_entry *entry = &line->entry;
    json_object_set_new(event, "src_endpoint", json_pack("{ss}", "name", line->sandbox));
    if (class->uid == CLASS_DNS) {
        json_object_set_new(event, "query", json_pack("{ss}", "hostname", entry->host));
    } else {
        json_object_set_new(event, "dst_endpoint",
                            json_pack("{ss so*}",
                                      hostname_is_address(entry->host) ? "ip" : "hostname",
                                      entry->host, "port", port_or_nothing(entry->port)));
    }
    if (class->uid == CLASS_HTTP) {
        /* The schema's list of methods is closed. */
        json_object_set_new(event, "http_request",
                            json_pack("{ss* s{ss so* ss}}", "http_method",
                                      class->activity == ACTIVITY_OTHER ? NULL : entry->method,
                                      "url", "hostname", entry->host, "port",
                                      port_or_nothing(entry->port), "path",
                                      entry->path ? entry->path : ""));
    }
    json_object_update_new(event, json_pack("{si ss si ss}", "action_id", entry->allowed ? 1 : 2,
                                            "action", entry->allowed ? "Allowed" : "Denied",
                                            "disposition_id", entry->allowed ? 1 : 2, "disposition",
                                            entry->allowed ? "Allowed" : "Blocked"));
    if (entry->rule) {
        json_object_set_new(event, "firewall_rule",
                            json_pack("{ss ss*}", "name", entry->rule, "version", line->revision));
    }
    if (entry->program) {
        json_object_set_new(
            event, "actor",
            json_pack("{ss ss}", "app_name", path_name(entry->program), "app_uid", entry->program));
    }
}

json_t *ocsf_event(const struct log_line *line)
{
    const struct log_entry *entry = &line->entry;
    struct classification class = classify(entry);
    bool failed = !entry->allowed || words_contain(WORDS("upstream", "gap"), entry->kind);
    json_t *metadata =
        json_pack("{ss s{ss ss ss} s[ss] ss}", "version", OCSF_VERSION, "product", "name",
                  "ringfort", "vendor_name", "ringfort", "version", RINGFORT_VERSION, "profiles",
                  "host", "security_control", "log_name", line->sandbox);
    json_t *unmapped = json_pack("{ss ss* ss* ss* ss* ss*}", "kind", entry->kind, "revision",
                                 line->revision, "rule", entry->rule, "program", entry->program,
                                 "protocol", entry->protocol, "operation", entry->operation);
    json_t *event = json_pack(
        "{sI si ss si ss si ss si si ss si ss ss* so so}", "time",
        (json_int_t)date_to_ms(line->time), "category_uid", class.uid / 1000, "category_name",
        class.uid == CLASS_BASE ? "Uncategorized" : "Network Activity", "class_uid", class.uid,
        "class_name", class.name, "activity_id", class.activity, "activity_name",
        class.activity_name, "type_uid", (int)class.uid * 100 + class.activity, "severity_id",
        failed ? 3 : 1, "severity", failed ? "Medium" : "Informational", "status_id",
        failed ? 2 : 1, "status", failed ? "Failure" : "Success", "message", entry->reason,
        "metadata", metadata, "unmapped", unmapped);
    if (class.uid != CLASS_BASE) {
        add_traffic(event, line, &class);
    }
    return event;
}
