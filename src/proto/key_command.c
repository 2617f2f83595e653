/* See key_command.h. */
#include "proto/key_command.h"

#include "lib/base/clock.h"
#include "proto/login.h"

int64_t key_clock_ms(void)
{
    return clock_ns(CLOCK_BOOTTIME) / NS_PER_MS;
}

/* A command that takes longer than the lifetime can only give a value that has expired. */
struct capture key_prepare_command(const char *login_spec, int64_t lifetime_ms,
                                   struct span old_value)
{
    int64_t limit_ms = lifetime_ms ? MIN(lifetime_ms, CAPTURE_TIME_MS_MAX) : CAPTURE_TIME_MS_MAX;
    return (struct capture){span_of(login_spec ? login_spec : ""),
                            login_spec ? LOGIN_TIME_MS_MAX : limit_ms, .hidden = old_value};
}

int key_read_output(const struct capture *capture, int64_t *out_login_wait_ms,
                    struct span *out_value, struct error *err)
{
    struct reader in = reader_of(secret_span(&capture->output));
    struct span digits;
    uint64_t wait_ms;
    if (out_login_wait_ms && read_until(&in, ' ', &digits) &&
        span_to_u64(digits, LOGIN_WAIT_MS_MAX, &wait_ms)) {
        *out_login_wait_ms = (int64_t)wait_ms;
    } else if (out_login_wait_ms) {
        read_rest(&in);
    }
    *out_value = key_trim(in.rest);
    return key_check(*out_value, out_login_wait_ms ? "its token" : "the command's output", err);
}

int key_advise_on_aws(const struct strings *argv, const struct strings *env, struct error *err)
{
    const char *profile = "";
    list_each (variable, *env) {
        profile = str_starts(*variable, "AWS_PROFILE=") ? &strchr(*variable, '=')[1] : profile;
    }
    bool exports = false;
    const char *before = "";
    list_each (word, *argv) {
        exports |= str_equal(*word, "export-credentials");
        profile = str_equal(before, "--profile") ? *word : profile;
        before = *word;
    }
    const char *option = *profile ? " --profile " : "";
    if (strstr(err->what, " SSO ") || strstr(err->what, " from sso")) {
        return error_remedy(err, "your SSO login has lapsed: run `aws sso login%s%s`", option,
                            profile);
    }
    if (strstr(err->what, "from Environment")) {
        return error_remedy(err, "no command gets your AWS keys' variables, so use source_profile "
                                 "in place of credential_source, or export the role's credentials");
    }
    if (exports) {
        return error_remedy(err,
                            "try `aws configure export-credentials%s%s`, which needs version "
                            "2.9 or later",
                            option, profile);
    }
    return error_remedy(err, "try the command by hand; it must print a credential_process's JSON");
}
