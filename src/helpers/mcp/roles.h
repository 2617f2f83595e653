/* The two things that ringfort-mcp can be started as. Each returns its exit status. */
#pragma once

/* In the agent's sandbox: joins its standard input and output to the server of that name. */
int client_main(const char *name);
/* Outside: the filter for one connection. */
int filter_main(void);
