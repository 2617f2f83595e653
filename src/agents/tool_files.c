/* Writes the files that point tools at mirrors. Runs in the supervisor; earlier runs wrote the
 * home that they go in. */
#include "agents/registries.h"

#include "base/fs.h"
#include "base/path.h"

#define MARK "ringfort writes this file at each start. Remove this line to keep your changes."

void registries_write_files(const struct policy *policy, int home_fd)
{
    list_each (file, policy->tool_files) {
        const char *mark = str_ends(file->name, ".xml") ? "<!-- " MARK " -->\n" : "# " MARK "\n";
        const char *wanted = arena_printf(policy->arena, "%s%s", mark, file->value);
        AUTO_BUF struct buf present = {0};
        int r = read_file_beneath(home_fd, file->name, MIB, &present);
        bool ours = r == 0 && span_starts(buf_span(&present), mark);
        if (!*file->value && ours) {
            AUTO_CLOSE int parent_fd = open_parent_beneath(home_fd, file->name);
            best_effort(parent_fd < 0 || unlinkat(parent_fd, path_name(file->name), 0));
        } else if (*file->value && (ours || r == -ENOENT) && !span_is(buf_span(&present), wanted)) {
            best_effort(replace_file(home_fd, file->name, span_of(wanted), 0644));
        }
    }
}
