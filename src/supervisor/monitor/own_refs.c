/* Keeps the list of the refs that sandboxes have made, from one run to the next. Runs in the
 * supervisor. The gateway's lines are only stored, and no path of the file is its to choose. */
#include "supervisor/monitor/monitor.h"

#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <sys/stat.h>

static bool may_push(const struct policy *policy)
{
    list_each (rule, policy->hosts) {
        list_each (route, rule->allow) {
            if (route->message == MESSAGE_PUSH) {
                return true;
            }
        }
    }
    return false;
}

int own_refs_open(const char *state, const struct policy *policy)
{
    AUTO_CLOSE int state_fd = may_push(policy) ? open_exact(state, O_PATH | O_DIRECTORY) : -ENOENT;
    return state_fd < 0
               ? state_fd
               : sys_result(openat(state_fd, OWN_REFS_FILE,
                                   O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
}

bool own_refs_store(struct monitor *monitor, struct reader *body)
{
    AUTO_BUF struct buf line = {0};
    struct stat st;
    if (reader_left(body) > RECORD_TEXT_MAX) {
        return false;
    }
    if (monitor->own_refs_fd > 0 && text_is_plain(body->rest) &&
        fstat(monitor->own_refs_fd, &st) == 0 && (size_t)st.st_size < OWN_REFS_BYTES_MAX) {
        buf_printf(&line, "%.*s\n", SPAN_ARGS(body->rest));
        best_effort(write_all(monitor->own_refs_fd, buf_span(&line)));
    }
    return true;
}
