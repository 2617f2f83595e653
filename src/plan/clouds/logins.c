/* Reads a region or a project from the files of a cloud's own tools, as the agent would outside.
 * Runs in the planner. These files hold credentials, of which nothing is kept. */
#include "plan/clouds/readers.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "plan/agents/settings.h"

#define LOGIN_FILE_BYTES_MAX MIB

const char *cloud_locate(const struct cloud_settings *settings, const char *variable,
                         const char *usual)
{
    const char *home = settings->search->context->places.home;
    const char *moved = *variable ? cloud_own_variable(settings, variable) : "";
    return str_starts(moved, "~/") ? path_clean(settings->arena, home, &moved[2])
           : *moved                ? path_absolute(settings->arena, moved)
                                   : path_clean(settings->arena, home, usual);
}

/* An indented line belongs to the setting above it, such as `s3 =`. */
static const char *read_ini(struct arena *arena, const char *path, const char *section,
                            const char *key)
{
    AUTO_WIPED_BUF struct buf text = {0};
    const char *found = "";
    bool within = false;
    bool nested = false;
    best_effort(read_file(path, LOGIN_FILE_BYTES_MAX, &text));
    struct reader lines = reader_of(buf_span(&text));
    for (struct span line, name; read_piece(&lines, '\n', &line);) {
        struct reader in = reader_of(line);
        nested &= read_while(&in, is_space_or_tab).len > 0;
        if (read_literal(&in, "[") && read_until(&in, ']', &name)) {
            within = span_is(span_trim(name), section);
        } else if (within && !nested && read_until(&in, '=', &name)) {
            read_while(&in, is_space_or_tab);
            struct span value = read_while(&in, is_visible);
            nested = value.len == 0;
            found =
                span_is(span_trim(name), key) ? arena_strndup(arena, value.data, value.len) : found;
        }
    }
    return found;
}

static const char *read_aws(const struct cloud_settings *settings, const char *key)
{
    struct arena *arena = settings->arena;
    const char *profile = cloud_variable(settings, "AWS_PROFILE");
    profile = *profile ? profile : "default";
    const char *config = cloud_locate(settings, "AWS_CONFIG_FILE", ".aws/config");
    const char *found =
        read_ini(arena, cloud_locate(settings, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
                 profile, key);
    found =
        *found ? found : read_ini(arena, config, arena_printf(arena, "profile %s", profile), key);
    return *found || !str_equal(profile, "default") ? found : read_ini(arena, config, profile, key);
}

/* Google's Application Default Credentials. */
static const char *read_google(const struct cloud_settings *settings, const char *key)
{
    const char *usual =
        path_join(settings->arena, cloud_locate(settings, "CLOUDSDK_CONFIG", ".config/gcloud"),
                  "application_default_credentials.json");
    AUTO_WIPED_BUF struct buf text = {0};
    best_effort(read_file(cloud_locate(settings, "GOOGLE_APPLICATION_CREDENTIALS", usual),
                          LOGIN_FILE_BYTES_MAX, &text));
    AUTO_JSON json_t *all = settings_parse("", buf_span(&text));
    return arena_strdup(settings->arena, json_get_text(all, key, ""));
}

const char *cloud_login_detail(const struct cloud_settings *settings, const char *name)
{
    const char *key = &strchr(name, ':')[1];
    return str_equal(name, "aws:region") ? read_aws(settings, key)
           : words_contain(WORDS("google:project_id", "google:quota_project_id"), name)
               ? read_google(settings, key)
               : "";
}
