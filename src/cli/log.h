/* Log entries in words. */
#pragma once

#include "journal/journal.h"

/* Such as "POST api.example.com:8443/v1/x"; "" if the entry names no host. */
NOT_NULL const char *log_describe_target(struct arena *arena, const struct journal_entry *entry);
