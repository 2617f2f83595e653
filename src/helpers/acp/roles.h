/* The three things that ringfort-acp can be started as. Each returns its exit status. */
#pragma once

int outside_main(void);
int inside_main(char **argv);
int agent_main(char **argv);
