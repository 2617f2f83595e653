/* The keys of sandbox-runtime's settings, as of its version 0.0.84. */
#include "tools/import/srt.h"

#include "tools/import/importer.h"

#define SEARCH_DEPTH_MAX 10
#define NOT_LINUX "it has no effect on Linux", LOSS_NONE
#define HELPER "ringfort needs no such helper", LOSS_NONE
#define OUTSIDE_FILTER "ringfort cannot filter that way", LOSS_NETWORK
#define PARTLY_MASKED "ringfort masks only whole values, so the variable is withheld"
#define NO_SIGNING "to have AWS requests signed, add a key with \"sign: aws\" to a policy"

static const struct shape tls_shape[] = {
    {"caCertPath", IS_TEXT, .lost = "ringfort uses its own certificate authority"},
    {"caKeyPath", IS_TEXT, .lost = "ringfort uses its own certificate authority"},
    {"excludeDomains", .kinds = TEXTS},
    {"extraCaCertPaths", TEXTS, .lost = "name the certificates in SSL_CERT_FILE instead"},
    {"maxTunnels", IS_NUMBER, .lost = "ringfort has its own limit", LOSS_NONE},
    {"handshakeTimeoutMs", IS_NUMBER, .lost = "ringfort has its own limit", LOSS_NONE},
    {0},
};

static const struct shape proxy_shape[] = {
    {"http", .kinds = IS_TEXT},
    {"https", .kinds = IS_TEXT},
    {"noProxy", .kinds = IS_TEXT},
    {0},
};

static const struct shape network_shape[] = {
    {"allowedDomains", .kinds = TEXTS | REQUIRED},
    {"deniedDomains", .kinds = TEXTS | REQUIRED},
    {"default", IS_TEXT, .choices = WORDS("deny")},
    {"allowRead", .kinds = IS_TEXT | MAPS},
    {"allowWrite", .kinds = IS_TEXT | MAPS},
    {"askRead", .kinds = IS_TEXT | MAPS},
    {"askWrite", .kinds = IS_TEXT | MAPS},
    {"denyRead", .kinds = IS_TEXT | MAPS},
    {"denyWrite", .kinds = IS_TEXT | MAPS},
    {"deniedDomainReasons", IS_MAP, .lost = "a refusal has ringfort's own words", LOSS_NONE},
    {"strictAllowlist", .kinds = IS_FLAG},
    {"deniedResolvedAddresses", .kinds = TEXTS},
    {"allowUnixSockets", TEXTS, .lost = NOT_LINUX},
    {"allowAllUnixSockets", IS_FLAG, .lost = "the host's Unix sockets stay out of reach"},
    {"allowLocalBinding", IS_FLAG, .lost = NOT_LINUX},
    {"allowLocalPorts", IS_NUMBER | IN_LIST, .lost = NOT_LINUX},
    {"allowMachLookup", TEXTS, .lost = NOT_LINUX},
    {"httpProxyPort", IS_NUMBER, .lost = OUTSIDE_FILTER},
    {"socksProxyPort", IS_NUMBER, .lost = OUTSIDE_FILTER},
    {"mitmProxy", IS_MAP, .lost = OUTSIDE_FILTER},
    {"parentProxy", IS_MAP, .inner = proxy_shape},
    {"stripResponseHeaders", TEXTS, .lost = OUTSIDE_FILTER},
    {"tlsTerminate", IS_MAP, .inner = tls_shape},
    {"allowPlaintextHeaderSet", IS_FLAG, .lost = "only a library's callback uses it", LOSS_NONE},
    {"refuseOpaqueTunnels", .kinds = IS_FLAG},
    {"requireHostMatch", .kinds = IS_FLAG},
    {"ambiguousRequestTarget", IS_TEXT, "ringfort judges every reading of a path", LOSS_NONE,
     .choices = WORDS("refuse", "asSpelled", "normalize")},
    {0},
};

static const struct shape literal_shape[] = {
    {"path", .kinds = IS_TEXT | REQUIRED},
    {"literal", .kinds = IS_FLAG | REQUIRED},
    {0},
};

#define PATHS (IS_TEXT | MAPS | CLOSED)

static const struct shape filesystem_shape[] = {
    {"denyRead", PATHS | REQUIRED, .inner = literal_shape},
    {"allowRead", PATHS, .inner = literal_shape},
    {"allowWrite", PATHS | REQUIRED, .inner = literal_shape},
    {"denyWrite", PATHS | REQUIRED, .inner = literal_shape},
    {"default", IS_TEXT, .choices = WORDS("deny", "allow")},
    {"disabled", .kinds = IS_FLAG},
    {"allowGitConfig", .kinds = IS_FLAG},
    {0},
};

static const struct shape variable_shape[] = {
    {"name", .kinds = IS_TEXT | REQUIRED},
    {"mode", IS_TEXT | REQUIRED, .choices = WORDS("deny", "mask")},
    {"injectHosts", .kinds = TEXTS},
    {"extract", IS_TEXT, .lost = PARTLY_MASKED},
    {"decode", IS_TEXT, .lost = PARTLY_MASKED},
    {"maskClaims", .kinds = TEXTS},
    {"onExtractNoMatch", .kinds = IS_TEXT},
    {0},
};

static const struct shape secret_file_shape[] = {
    {"path", .kinds = IS_TEXT | REQUIRED},
    {"mode", IS_TEXT | REQUIRED, .choices = WORDS("deny", "mask")},
    {"injectHosts", .kinds = TEXTS},
    {"extract", .kinds = IS_TEXT},
    {"decode", .kinds = IS_TEXT},
    {"maskClaims", .kinds = TEXTS},
    {"maskDuplicates", .kinds = IS_FLAG},
    {"onExtractNoMatch", .kinds = IS_TEXT},
    {0},
};

static const struct shape credentials_shape[] = {
    {"envVars", MAPS, .inner = variable_shape},
    {"files", MAPS, .inner = secret_file_shape},
    {"allowPlaintextInject", IS_FLAG, .lost = "a key is sent only over verified TLS"},
    {"awsPairs", MAPS, .lost = NO_SIGNING},
    {"sigv4", IS_MAP, .lost = NO_SIGNING},
    {0},
};

static const struct shape git_shape[] = {{"safeDirectories", .kinds = TEXTS}, {0}};

static const struct shape root_shape[] = {
    {"network", IS_MAP | REQUIRED, .inner = network_shape},
    {"filesystem", IS_MAP | REQUIRED, .inner = filesystem_shape},
    {"credentials", IS_MAP | CLOSED, .inner = credentials_shape},
    {"git", IS_MAP, .inner = git_shape},
    {"default", IS_TEXT, .choices = WORDS("deny")},
    {"mandatoryDenySearchDepth", .kinds = IS_NUMBER},
    {"ignoreViolations", IS_MAP, .lost = "ringfort logs every refusal", LOSS_NONE},
    {"enableWeakerNestedSandbox", IS_FLAG, .lost = "ringfort has no weaker mode", LOSS_NONE},
    {"allowNestedUserNamespaces", IS_FLAG, .lost = "no namespace can be made inside"},
    {"enableWeakerNetworkIsolation", IS_FLAG, .lost = NOT_LINUX},
    {"allowAppleEvents", IS_FLAG, .lost = NOT_LINUX},
    {"allowPty", IS_FLAG, .lost = NOT_LINUX},
    {"windows", IS_MAP, .lost = NOT_LINUX},
    {"ripgrep", IS_MAP, .lost = HELPER},
    {"seccomp", IS_MAP, .lost = HELPER},
    {"bwrapPath", IS_TEXT, .lost = HELPER},
    {"socatPath", IS_TEXT, .lost = HELPER},
    {"javaAgentJarPath", IS_TEXT, .lost = HELPER},
    {0},
};

int srt_check(struct import *import, json_t *root, struct error *err)
{
    if (shape_check(import, "", root, root_shape, true, err) < 0) {
        return error_code(err);
    }
    const json_t *depth = json_object_get(root, "mandatoryDenySearchDepth");
    if (depth && (json_integer_value(depth) < 1 || json_integer_value(depth) > SEARCH_DEPTH_MAX)) {
        return import_error(import, "mandatoryDenySearchDepth", err, "expected 1 to %d",
                            SEARCH_DEPTH_MAX);
    }
    if (json_array_size(json_at(root, "git.safeDirectories")) > POLICY_KEYS_MAX) {
        return import_error(import, "git.safeDirectories", err, "more than %zu items",
                            POLICY_KEYS_MAX);
    }
    return 0;
}

int srt_import(struct import *import, json_t *root, struct error *err)
{
    struct marks marks = {.import = import};
    if (srt_check(import, root, err) < 0 || srt_read_network(import, root, false, err) < 0 ||
        srt_read_paths(&marks, root, false, err) < 0 || marks_write(&marks, err) < 0) {
        return error_code(err);
    }
    if (json_array_size(json_at(root, "git.safeDirectories")) > 0) {
        import_note(import, LOSS_SOME, "git.safeDirectories", "git inside has its own settings");
    }
    if (json_object_size(json_at(root, "network.parentProxy")) > 0) {
        import_note(import, LOSS_SOME, "network.parentProxy", UPSTREAM_PROXY);
    }
    if (json_is_true(json_at(root, "filesystem.allowGitConfig"))) {
        import_note(import, LOSS_SOME, "filesystem.allowGitConfig",
                    "only the sandbox's private repository can be configured");
    }
    import_note(import, LOSS_SOME, "the environment",
                "it is not inherited; list what you need under env.pass");
    return 0;
}
