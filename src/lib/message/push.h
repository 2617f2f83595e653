/* The start of git's receive-pack request, as gitprotocol-pack(5) and gitprotocol-http(5) have it.
 * Its operations are its refs and push options, named as in lib/policy/operation.h. Of the refs,
 * only a new one is named as the sandbox's own here. */
#pragma once

#include "lib/message/message.h"

/* Its filter changes nothing, and tells `made` of each new ref that the host accepts. */
extern const struct message_format push_format;
