/* Signing for AWS: which hosts, which bindings, which credentials, and the signature itself. */
#include "unit.h"

#include "lib/aws/request.h"

TEST(aws_hosts_give_their_scope)
{
    static const struct {
        const char *host;
        const char *scope; /* NULL if nothing is signed for it */
    } cases[] = {
        {"bedrock-runtime.us-east-1.amazonaws.com", "us-east-1/bedrock"},
        {"bedrock-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1/bedrock"},
        {"bedrock-mantle.eu-west-1.api.aws", "eu-west-1/bedrock-mantle"},
        {"vpce-0a-b.bedrock-runtime.eu-west-1.vpce.amazonaws.com", "eu-west-1/bedrock"},
        {"111122223333.ddb.eu-west-1.amazonaws.com", "eu-west-1/dynamodb"},
        {"streams.dynamodb.cn-north-1.amazonaws.com.cn", "cn-north-1/dynamodb"},
        {"runtime.sagemaker.eu-west-1.amazonaws.com", "eu-west-1/sagemaker"},
        {"a.b.s3-fips.dualstack.us-east-2.amazonaws.com", "us-east-2/s3"},
        {"s3.amazonaws.com", "us-east-1/s3"},
        {"sts.eu-west-1.s3.amazonaws.com", "us-east-1/s3"},
        {"sts.amazonaws.com", NULL},
        {"iam.amazonaws.com", NULL},
        {"sts.eu-west-1.amazonaws.com", NULL},
        {"portal.sso.eu-west-1.amazonaws.com", NULL},
        {"oidc.eu-west-1.amazonaws.com", NULL},
        {"cognito-identity.eu-west-1.amazonaws.com", NULL},
        {"api.ecr.eu-west-1.amazonaws.com", NULL},
        {"eks-auth.eu-west-1.api.aws", NULL},
        {"api.sagemaker.eu-west-1.amazonaws.com", NULL},
        {"bedrock-agentcore.eu-west-1.amazonaws.com", NULL},
        {"111122223333.s3-control.eu-west-1.amazonaws.com", NULL},
        {"control.vpce-0a.s3.eu-west-1.vpce.amazonaws.com", NULL},
        {"b--x-s3.s3express-euw1-az1.eu-west-1.amazonaws.com", NULL},
        {"translate.eu-west-1.amazonaws.com", NULL},
        {"not-thought-of.eu-west-1.amazonaws.com", NULL},
        /* Anyone can be behind these. */
        {"s3.execute-api.eu-west-1.amazonaws.com", NULL},
        {"s3.eu-west-1.elb.amazonaws.com", NULL},
        {"s3.lambda-url.eu-west-1.on.aws", NULL},
        {"b.s3-website.eu-west-1.amazonaws.com", NULL},
        {"a.bedrock.eu-west-1.amazonaws.com", NULL},
        {"xs3.eu-west-1.amazonaws.com", NULL},
        {"bedrock.amazonaws.com", NULL},
        {"s3.eu-west-1.amazonaws.com.test", NULL},
        {"s3.eu-west-1.xamazonaws.com", NULL},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        struct aws_scope scope;
        const char *problem = aws_find_scope(c->host, NULL, NULL, &scope);
        check(!problem == (c->scope != NULL), c->host);
        check(problem ||
                  str_equal(c->scope, arena_printf(&arena, "%s/%s", scope.region, scope.service)),
              c->host);
        /* No binding can lend one of AWS's own hosts a listed service's name. */
        check(!problem || !aws_owns_host(c->host) ||
                  aws_find_scope(c->host, "s3", "eu-west-1", &scope),
              c->host);
    }
}

TEST(aws_bindings_are_checked_when_read)
{
    static const struct {
        const char *fields;
        const char *fault;
    } cases[] = {
        {"sign: aws, hosts: ['*.s3.amazonaws.com'], profile: dev, lifetime: 1h", NULL},
        {"sign: aws, hosts: [a.test], service: s3, region: auto", NULL},
        {"sign: aws, hosts: [sts.amazonaws.com]", "hand out no credentials"},
        {"sign: aws, hosts: [a.test], service: sts, region: r", "does not sign for \"sts\""},
        {"sign: aws, hosts: ['*.a.test'], service: s3", "must name its"},
        {"sign: aws, hosts: [sqs.eu-west-1.amazonaws.com], region: us-east-1", "another service"},
        {"sign: aws, hosts: [], region: a/b", "expected a region"},
        {"sign: aws, hosts: [], env: A", "is AWS_ACCESS_KEY_ID"},
        {"sign: aws, hosts: [], query: a", "has no"},
        {"sign: aws, hosts: [], profile: a, command: [b]", "not both"},
        {"sign: aws, hosts: [], profile: --debug", "name of an AWS profile"},
        {"sign: gcp, hosts: []", "only aws"},
        {"env: A, hosts: [], profile: a", "only a key with"},
    };
    each_case(c, cases)
    {
        AUTO_ARENA struct arena arena = {0};
        struct policy policy = {.arena = &arena};
        struct error err = {0};
        const char *text = arena_printf(&arena, "version: 1\nkeys: [{%s}]", c->fields);
        int r = policy_parse(&policy, "p", span_of(text), &(struct path_bases){"/", "/"}, &err);
        check(c->fault ? r < 0 && strstr(err.what, c->fault) : r == 0, c->fields);
    }
}

#define PAIR "\"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"a\\/\\u002Bb\""

TEST(aws_credentials_are_read)
{
    static const struct {
        const char *json;
        const char *value; /* or else */
        const char *fault;
    } cases[] = {
        {"{" PAIR ", \"Version\": 1, \"SessionToken\": null}", "ID\na/+b\n\n0", NULL},
        {"{\"Credentials\": {" PAIR ", \"SessionToken\": \"t\","
         "\"Expiration\": \"2099-01-01T01:00:00.123456+01:00\"}}",
         "ID\na/+b\nt\n4070908800123", NULL},
        {"{" PAIR ", \"Expiration\": \"2020-01-01T00:00:00Z\"}", NULL, "expired at 2020"},
        {"{" PAIR ", \"Expiration\": \"soon\"}", NULL, "no RFC 3339 date"},
        {"{" PAIR ", \"SessionToken\": \"a\\r\\nb: c\"}", NULL, "odd character"},
        {"{" PAIR ", \"SessionToken\": 1}", NULL, "not the JSON"},
        {"{\"AccessKeyId\": \"ID\"}", NULL, "no secret access key"},
        {"export AWS_ACCESS_KEY_ID=ID", NULL, "not the JSON"},
    };
    each_case(c, cases)
    {
        AUTO_SECRET struct secret value = {0};
        struct error err = {0};
        int r = aws_credentials_parse(span_of(c->json), "it", &value, &err);
        check(c->fault ? r < 0 && strstr(err.what, c->fault)
                       : r == 0 && span_is(secret_span(&value), c->value),
              c->json);
    }
    assert_false(aws_credentials_unpack(span_of("a-plain-key"), &(struct aws_credentials){0}));
}

/* The signatures are what botocore gives for the first spelling of each request. */
TEST(aws_signatures_agree_with_botocore)
{
    static const char bedrock[] =
        "a3b381eb7f2e617f7a4135650d9949e3e7967baccd63181c3871204081325b49";
    static const char s3[] = "b42f3ea4a00a892539bd947f3e581ab7f54960941a4a0be6d1bdc323ef52594a";
    static const struct {
        const char *service;
        const char *path;
        const char *query;
        const char *token;
        const char *signature;
    } cases[] = {
        {"bedrock", "/model/arn:aws:b%2Fc//invoke", "b=2&a=%2F&a=1&flag", "to/ken==", bedrock},
        {"bedrock", "/model/arn:aws:b%2Fc/invoke", "flag=&&a=%31&a=/&b=2", "to/ken==", bedrock},
        {"s3", "/a%20b//c%2B", "acl", "", s3},
    };
    each_case(c, cases)
    {
        AUTO_BUF struct buf fields = {0};
        struct sigv4_digest body = sigv4_hash(span_of("body"));
        struct sigv4_request request = {
            "POST",
            span_of(c->path),
            span_of(c->query),
            span_of("Host: h.test\r\nX-Amz-B: 2   3\r\nx-amz-b: 1\r\nContent-Type: a/b\r\n"),
            body.text,
            &(struct aws_scope){c->service, "eu-west-1", 0},
            1798761600000,
        };
        struct aws_credentials keys = {span_of("ID"), span_of("made/up"), span_of(c->token), 0};
        struct sigv4_digest signature = sigv4_sign(&request, &keys, &fields);
        check(str_equal(signature.text, c->signature), c->query);
        check(strstr(buf_string(&fields), c->signature), c->query);
    }
}
