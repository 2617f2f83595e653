/* Reads AWS's host names. Runs wherever a policy is read, and in the gateway on names that the
 * sandbox chose. */
#include "lib/policy/aws_hosts.h"

#include "lib/base/span.h"

/* A service is listed only if no answer in its API model holds a credential, a token or a presigned
 * URL, and it runs no code of the caller's. S3's one exception is refused in lib/aws/request.c. A
 * signing name is not enough to go by: S3 Control, which hands out credentials, shares S3's.
 * Nor are the names of an answer's members: Translate's presigned URLs are called Location. */
static const struct aws_endpoint {
    const char *name; /* what stands before the region */
    const char *service;
    bool has_subdomains; /* for buckets or accounts */
} endpoints[] = {
    {"bedrock", "bedrock", false},
    {"bedrock-runtime", "bedrock", false},
    {"bedrock-mantle", "bedrock-mantle", false},
    {"ce", "ce", false},
    {"comprehend", "comprehend", false},
    {"dynamodb", "dynamodb", false},
    {"ddb", "dynamodb", true},
    {"streams.dynamodb", "dynamodb", false},
    {"kinesis", "kinesis", false},
    {"control-kinesis", "kinesis", true},
    {"data-kinesis", "kinesis", true},
    {"logs", "logs", false},
    {"stream-logs", "logs", false},
    {"monitoring", "monitoring", false},
    {"polly", "polly", false},
    {"rekognition", "rekognition", false},
    {"s3", "s3", true},
    {"s3vectors", "s3vectors", false},
    {"runtime.sagemaker", "sagemaker", false},
    {"sns", "sns", false},
    {"sqs", "sqs", false},
    {"tagging", "tagging", false},
    {"textract", "textract", false},
    {"xray", "xray", false},
};

static const char *const domains[] = {
    ".amazonaws.com",
    ".amazonaws.com.cn",
    ".amazonaws.eu",
    ".api.aws",
    ".api.amazonwebservices.com.cn",
    NULL,
};

static bool drop_end(struct span *text, const char *end)
{
    struct reader in = reader_of(*text);
    struct span start;
    if (text->len < strlen(end) || !read_span(&in, text->len - strlen(end), &start) ||
        !span_is(in.rest, end)) {
        return false;
    }
    *text = start;
    return true;
}

static bool drop_domain(struct span *host)
{
    const char *const *domain = domains;
    while (*domain && !drop_end(host, *domain)) {
        domain++;
    }
    return *domain != NULL;
}

bool aws_owns_host(const char *host)
{
    struct span name = span_of(host);
    return drop_domain(&name) || drop_end(&name, ".aws");
}

static bool is_letter(uint8_t c)
{
    return c >= 'a' && c <= 'z';
}

/* Such as us-east-1 or us-gov-west-1. */
static bool is_region(struct span label)
{
    struct reader in = reader_of(label);
    size_t words = 0;
    while (read_while(&in, is_letter).len > 0) {
        if (!read_literal(&in, "-")) {
            return false;
        }
        words++;
    }
    return words >= 2 && read_while(&in, is_digit).len > 0 && reader_left(&in) == 0;
}

/* Takes ".REGION" off the end of the name. */
static bool drop_region(struct span *name, struct aws_scope *scope)
{
    struct reader label = reader_of(*name);
    for (struct span earlier; read_until(&label, '.', &earlier);) {
    }
    if (label.rest.len == name->len || !is_region(label.rest) ||
        !span_copy(label.rest, scope->region, sizeof scope->region)) {
        return false;
    }
    name->len -= label.rest.len + 1;
    return true;
}

/* A VPC endpoint's name has one label more. S3's are left out: S3 Control answers on them too. */
static bool is_endpoint(const struct aws_endpoint *endpoint, struct span name, bool in_vpc,
                        size_t *out_subdomain_len)
{
    if (!drop_end(&name, endpoint->name) || (name.len > 0 && !drop_end(&name, "."))) {
        return false;
    }
    *out_subdomain_len = name.len;
    return in_vpc ? !endpoint->has_subdomains && span_starts(name, "vpce-") &&
                        !span_contains(name, span_of("."))
                  : endpoint->has_subdomains || name.len == 0;
}

/* [SUBDOMAIN.]NAME[-fips][.dualstack].REGION[.vpce].DOMAIN. Only S3's may lack the region. */
static bool read_host(struct span name, struct aws_scope *scope)
{
    if (!drop_domain(&name)) {
        return false;
    }
    bool in_vpc = drop_end(&name, ".vpce");
    bool regional = drop_region(&name, scope);
    best_effort(drop_end(&name, ".dualstack"));
    best_effort(drop_end(&name, "-fips"));
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++) {
        if (is_endpoint(&endpoints[i], name, in_vpc, &scope->bucket_len)) {
            scope->service = endpoints[i].service;
            return regional || str_equal(scope->service, "s3");
        }
    }
    return false;
}

static const char *listed_service(const char *service)
{
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++) {
        if (str_equal(service, endpoints[i].service)) {
            return endpoints[i].service;
        }
    }
    return NULL;
}

const char *aws_find_scope(const char *host, const char *service, const char *region,
                           struct aws_scope *out_scope)
{
    struct aws_scope scope = {0};
    bool owned = aws_owns_host(host);
    if (!owned && (!service || !region)) {
        return "the host is not AWS's, so the key must name its \"service\" and \"region\"";
    }
    if (owned ? !read_host(span_of(host), &scope) : !(scope.service = listed_service(service))) {
        return "the service is not among those that are known to hand out no credentials";
    }
    if (!scope.region[0]) {
        best_effort(span_copy(span_of(region ?: "us-east-1"), scope.region, sizeof scope.region));
    }
    if ((service && !str_equal(service, scope.service)) ||
        (region && !str_equal(region, scope.region))) {
        return "the host is of another service or region than the key names";
    }
    *out_scope = scope;
    return NULL;
}

struct strings aws_services(struct arena *arena)
{
    struct strings names = {0};
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++) {
        strings_add(arena, &names, endpoints[i].service);
    }
    strings_sort(&names);
    return names;
}

struct strings aws_export_command(struct arena *arena, const char *profile)
{
    return strings_of(arena, WORDS("aws", "configure", "export-credentials",
                                   profile ? "--profile" : NULL, profile));
}
