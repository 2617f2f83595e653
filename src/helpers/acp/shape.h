/* What may pass between the editor and the agent. A message is never forwarded: a new one is built
 * from those of its members that a table names. */
#pragma once

#include "helpers/acp/rpc.h"

/* A member whose value is of another JSON type is left out, so a name may be listed twice. */
enum member_kind {
    MEMBER_SCALAR = 1, /* also null. A string for the editor can open no image */
    MEMBER_PROSE,      /* the same for a string that the editor may join to the next */
    MEMBER_VERBATIM,   /* a string or null, which the editor does not render */
    MEMBER_TERMINAL,   /* a string for the editor's terminal emulator */
    MEMBER_SCALARS,    /* an array of them */
    MEMBER_ANY,        /* data that the editor only shows */
    MEMBER_OBJECT,     /* of `members` */
    MEMBER_OBJECTS,    /* an array of such */
    MEMBER_PATH,       /* an absolute path, which is turned into the other side's */
    MEMBER_URI,        /* likewise */
    MEMBER_WORD,       /* one of `words` */
    MEMBER_NAME,       /* a string that could be a file's name */
    MEMBER_FALSE,      /* is sent as false, whatever came */
    MEMBER_EMPTY,      /* is sent as [], whatever came */
};

struct member {
    const char *name;
    enum member_kind kind;
    const struct member *members;
    const char *const *words;
    bool required; /* without it, the object that holds it is left out */
};

struct acp_method {
    const char *name;
    const struct member *params;
    const struct member *result; /* NULL for a notification */
};

/* Each ends with a NULL name. */
extern const struct acp_method methods_of_agent[];
extern const struct acp_method methods_of_editor[];
extern const struct member members_of_error[];

struct shared_folder {
    const char *host;
    const char *inside;
};

struct shared_folders {
    struct shared_folder *items;
    size_t len;
    size_t cap;
};

/* Where a path of the host's is inside, or NULL if it is in none of the folders. */
const char *shared_path_inside(struct arena *arena, const struct shared_folders *folders,
                               const char *path);

/* NULL if a member that is required is missing or not allowed. */
json_t *shape_copy(const struct member *members, const json_t *object,
                   const struct shared_folders *folders, bool for_editor);
