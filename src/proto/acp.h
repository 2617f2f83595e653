/* What ringfort and ringfort-acp agree on. That program is the filter between the editor and the
 * sandbox, and a second copy of it starts the agent inside. */
#pragma once

#include "lib/base/inside.h"

#define ACP_PROGRAM_NAME "ringfort-acp"

/* The filter's descriptors. The editor is on its standard input and output. */
enum {
    ACP_FD_CONTROL = 3,
    ACP_FD_TO_AGENT,
    ACP_FD_FROM_AGENT,
    ACP_FD_COUNT,
};

/* Each body is a row of strings with their closing NULs. */
enum acp_control {
    /* To the filter. */
    /* What to say after a turn that may have changed files, after a conversation could not be
     * loaded, and to a change of mode, which an empty string allows. Then each repository's path on
     * the host and its path inside, the project's first. */
    ACP_START = 1,
    ACP_NOTE, /* a line for the person */
    ACP_END,  /* why there will be no more answers */
    /* From the filter. */
    ACP_CONFINED,
    ACP_EDITOR_LEFT,
};

#define ACP_FOLDER SANDBOX_OWN "/acp"
/* Its arguments: a variable and an adapter, or two empty words, and then the agent's command line.
 * The adapter finds ACP_AGENT in that variable. */
#define ACP_INSIDE ACP_FOLDER "/inside"
/* Runs the agent's command line, with its own arguments added. */
#define ACP_AGENT ACP_FOLDER "/agent"
