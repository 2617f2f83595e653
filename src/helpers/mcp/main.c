/* ringfort-mcp: stands between an agent and a stdio MCP server that has a sandbox of its own.
 * Outside it is the filter. Inside, under the server's name, it is what the agent starts. */
#include "helpers/mcp/roles.h"

#include "lib/base/path.h"
#include "lib/base/programs.h"

/* _exit, since once confined it may not do what exit handlers would. */
int main(int argc, char **argv)
{
    if (argc == 2 && str_equal(argv[0], MCP_PROGRAM_NAME) && str_equal(argv[1], "filter")) {
        _exit(filter_main());
    }
    _exit(client_main(argc > 0 ? path_name(argv[0]) : ""));
}
