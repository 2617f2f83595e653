/* pip's indexes. See finder.h. */
#include "agents/managers/finder.h"

#include "base/path.h"

void pip_find(struct finder *finder)
{
    struct arena *arena = finder->arena;
    struct {
        const char *key;
        const char *variable;
        bool names_indexes;
        const char *value;
    } settings[] = {
        {"index-url", "PIP_INDEX_URL", .names_indexes = true},
        {"extra-index-url", "PIP_EXTRA_INDEX_URL", .names_indexes = true},
        {"trusted-host", "PIP_TRUSTED_HOST", .names_indexes = false},
    };
    /* Later ones override. */
    const char *files[] = {
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        path_join(arena, finder->search->home, ".pip/pip.conf"),
        config_path(finder, "XDG_CONFIG_HOME", ".config", "pip/pip.conf"),
        config_variable(arena, "PIP_CONFIG_FILE"),
    };
    AUTO_WIPED_BUF struct buf file = {0};
    for (size_t k = 0; k < ARRAY_LEN(files); k++) {
        struct span text = config_load(finder, files[k], &file);
        for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
            const char *value = config_ini_value(arena, text, settings[i].key);
            settings[i].value = value ? value : settings[i].value;
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
        const char *value = config_variable(arena, settings[i].variable);
        value = value ? value : settings[i].value;
        finder_set(finder, settings[i].variable,
                   settings[i].names_indexes ? finder_add_each(finder, value) : value);
    }
}
