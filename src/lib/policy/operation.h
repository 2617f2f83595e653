/* The operations of a message, and the globs that name them in a rule's third word. */
#pragma once

#include "lib/base/buf.h"
#include "lib/policy/policy.h"

/* An operation is named "query.viewer" (GRAPHQL), "search" (a tool of MCP) or "refs/heads/main"
 * (PUSH). */
#define OPERATION_MAX 1024 /* bytes of a name, or of a glob */
#define OPERATION_LIST_MAX 2048
/* What else the name of a push's operation may start with. */
#define OPERATION_DELETES ":"      /* before a ref that is deleted, as git spells that */
#define OPERATION_OWN "own:"       /* before a ref that is new, or that a sandbox made */
#define OPERATION_OPTION "option:" /* before a push option */
/* Before a method of MCP that fetches content, such as "resources/read". No tool's name starts so.
 * Every allow line brings these along, and only a deny line that starts so stops one. */
#define OPERATION_METHOD "method:"
/* JSON-RPC in which no rule can tell the tool, such as a batch or a server's own method. It could
 * run any, so only the glob "*" allows it, and every deny line stops it. */
#define OPERATION_OTHER OPERATION_METHOD "other"

/* The first words of such lines, by kind. NULL for MESSAGE_NONE. */
extern const char *const message_words[MESSAGE_KINDS];
/* MESSAGE_NONE for any other word, and for NULL. */
enum message_kind message_kind_of(const char *word);

/* Returns NULL, or what is wrong with the glob. */
MUST_CHECK const char *operation_glob_problem(enum message_kind kind, struct span glob);
/* Whether an allow line's glob matches. Refs are matched as glob.h matches paths, own or not unless
 * the glob says "own:". In the other names, "*" is any run of bytes. No glob allows a deletion. */
bool operation_matches(enum message_kind kind, const char *glob, const char *name);
/* Whether a deny line's does: also the deletion of its refs, and its tools in any case. */
bool operation_denied(enum message_kind kind, const char *glob, const char *name);
bool operation_deletes(enum message_kind kind, const char *name);

/* Adds a name to a list for the log, where spaces part them. A byte that no glob can spell becomes
 * "?". A last "?" stands for the names that OPERATION_LIST_MAX leaves no room for. */
void operation_list_add(struct buf *list, const char *name);
