/* GraphQL over HTTP: a POST of JSON, alone or as a batch, or a GET with a query string. */
#pragma once

#include "lib/message/message.h"

#define GRAPHQL_BATCH_MAX 256
#define GRAPHQL_FIELDS_MAX 256 /* different root fields in one request */

extern const struct message_format graphql_format;
