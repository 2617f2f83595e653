/* ringfort-acp: stands between an editor and an agent that speak the Agent Client Protocol. Outside
 * the sandbox it is the filter. Inside, under two other names, it starts the agent. */
#include "helpers/acp/roles.h"

#include "lib/base/path.h"
#include "proto/acp.h"

int main(int argc, char **argv)
{
    const char *name = argc > 0 ? path_name(argv[0]) : "";
    if (str_equal(name, path_name(ACP_INSIDE)) && argc > 3) {
        return inside_main(&argv[1]);
    }
    if (str_equal(name, path_name(ACP_AGENT))) {
        return agent_main(&argv[1]);
    }
    _exit(outside_main()); /* once confined, it may not do what exit handlers would */
}
