/* What a command says to a program, under --json. data/output.schema.json describes every shape.
 * Words for a person go to standard error either way. */
#pragma once

#include "cli/args.h"
#include "lib/base/json.h"

#define JSON_OPTION                  \
    {                                \
        "--json", NULL, "print JSON" \
    }
/* The table of a command that has no other. */
extern const struct option_spec json_option_alone[];

/* Whether standard output is for JSON, and for nothing else. */
bool reply_is_json(const struct args *args);
/* Prints `json` if that was asked for, and takes it over. Returns `status`, unless it fails. */
MUST_CHECK int reply(const struct args *args, int status, json_t *json, struct error *err);
/* Says the error, prints it as {"error": ...} if JSON was asked for, and returns `status`. */
int reply_failure(const struct args *args, int status, const struct error *err);

json_t *json_of_error(const struct error *err);
json_t *json_count(size_t count);
/* A file's name as it is; or in git's C-style quotes, if it is not UTF-8 or starts with a quote.
 * So no two names give the same string. null for NULL. */
json_t *json_path(const char *path);
json_t *json_paths(const struct strings *paths);
