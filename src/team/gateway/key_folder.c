/* Reads the keys. Runs in `ringfort team gateway`; the host's administrator wrote them. */
#include "team/gateway/key_folder.h"

#include "lib/aws/credentials.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/http/mask.h"
#include "plan/agents/login.h"

int secret_add_file(struct secret *secret, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0) {
        return error_errno(err, "cannot read %s", path);
    }
    if (!S_ISREG(st.st_mode)) {
        return error_set(err, -EINVAL, "%s is not a regular file", path);
    }
    int r = secret_read(secret, fd);
    return r < 0 ? error_cause(err, r, "cannot read %s", path) : 0;
}

static int read_key(const char *path, struct secret *text, struct span *out_value,
                    struct error *err)
{
    if (secret_add_file(text, path, err) < 0) {
        return error_code(err);
    }
    struct span value = key_trim(secret_span(text));
    if (value.len < MASK_KEY_MIN) {
        return error_set(err, -EINVAL, "%s holds fewer than %d bytes, too few to mask in answers",
                         path, MASK_KEY_MIN);
    }
    if (key_check(value, path, err) < 0) {
        return error_code(err);
    }
    *out_value = value;
    return 0;
}

/* The file holds what a credential_process prints, and `text` then holds the value. */
static int read_aws(const char *path, struct secret *text, struct span *out_value,
                    struct error *err)
{
    AUTO_SECRET struct secret json = secret_new(KEY_INPUT_MAX);
    secret_wipe(text);
    if (secret_add_file(&json, path, err) < 0 ||
        aws_credentials_parse(secret_span(&json), path, text, err) < 0) {
        return error_code(err);
    }
    *out_value = secret_span(text);
    return 0;
}

static bool is_first_binding(const struct policy *policy, size_t index)
{
    size_t first = 0;
    while (!str_equal(policy->keys.items[first].env, policy->keys.items[index].env)) {
        first++;
    }
    return first == index;
}

bool key_folder_read(struct key_folder *folder, const struct policy *policy, size_t index,
                     struct secret *out_value)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_SECRET struct secret text = secret_new(KEY_INPUT_MAX);
    const char *name = policy->keys.items[index].env;
    struct span value = span_of("");
    struct error err = {0};
    bool signs = false;
    list_each (key, policy->keys) {
        signs |= key->signs && str_equal(key->env, name);
    }
    bool missing = (signs ? read_aws : read_key)(path_join(&arena, folder->path, name), &text,
                                                 &value, &err) < 0;
    if (!missing && span_hash(value) != folder->versions[index] &&
        logins_refuse_subscription(name, value, &err) < 0) {
        missing = true;
        value = span_of("");
    }
    if (missing && !folder->told_missing[index] && is_first_binding(policy, index)) {
        notify(folder->notifier, "requests that need %s are refused: %s", name, err.what);
    }
    folder->told_missing[index] = missing;
    if (span_hash(value) == folder->versions[index]) {
        return false;
    }
    folder->versions[index] = span_hash(value);
    *out_value = secret_of(value);
    return true;
}
