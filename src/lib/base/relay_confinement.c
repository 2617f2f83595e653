/* See lockdown.h. Runs in the filters of ringfort-acp and ringfort-mcp, before they read a byte. */
#include "lib/base/lockdown.h"

#include "lib/base/builtin.h"
#include "lib/base/json.h"
#include "lib/base/process.h"

#include <sys/prctl.h>
#include <sys/socket.h>

int confine_as_relay(void)
{
    struct landlock ruleset;
    process_follow_parent();
    prctl(PR_SET_DUMPABLE, 0);
    json_object_seed(0); /* which reads /dev/urandom */
    int r = landlock_abi();
    r = r < 0 ? r : landlock_init(&ruleset, r);
    r = r < 0 ? r : landlock_enforce(&ruleset);
    r = r < 0 ? r : landlock_try();
    r = r < 0 ? r : capabilities_drop();
    /* The broker needs the same calls: it resolves links, and moves bytes between descriptors. */
    r = r < 0 ? r : seccomp_enforce(builtin_file("filters/broker"));
    AUTO_CLOSE int fd = sys_result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return r < 0 || fd == -EPERM ? r : -EPERM;
}
