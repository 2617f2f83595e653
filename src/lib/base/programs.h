/* The names of ringfort's helper programs, which are installed side by side. */
#pragma once

#define BROKER_PROGRAM_NAME "ringfort-broker"
#define GATEWAY_PROGRAM_NAME "ringfort-gateway"
#define LOGIN_PROGRAM_NAME "ringfort-login"
#define MCP_PROGRAM_NAME "ringfort-mcp"
#define PROBE_PROGRAM_NAME "ringfort-probe"
#define SCREEN_PROGRAM_NAME "ringfort-screen"
#define SPLIT_CLIENT_NAME "ringfort-exec"
#define SPLIT_LAUNCHER_NAME "ringfort-launch"
#define SUPERVISOR_PROGRAM_NAME "ringfort-supervisor"
#define TEAM_PROGRAM_NAME "ringfort-team"
#define UNPACK_PROGRAM_NAME "ringfort-unpack"
#define WORKSPACE_PROGRAM_NAME "ringfort-workspace"
