/* What the supervisor and ringfort-login say to each other.
 *
 * The one argument is the verb. Standard input is a JSON object:
 *   path                     the login's file, absolute and real
 *   token, refresh_token, id_token, expires_ms, refreshed_at
 *                            dotted names of its fields; all but the first are optional
 *   token_url, client_id     for a refresh
 *   locks, write_lock        absolute paths of the folders that the host's agent makes as locks
 *   details                  variables, each with a dotted name */
#pragma once

#define LOGIN_PROGRAM_NAME "ringfort-login"

/* Prints NAME=VALUE for each detail that the file has. Changes nothing and dials nothing. */
#define LOGIN_VERB_PEEK "peek"
/* Refreshes if that is due. Prints the milliseconds until it should be asked again, a space, and
 * the token. */
#define LOGIN_VERB_TOKEN "token"

#define LOGIN_EXIT_FAILED 1
#define LOGIN_EXIT_ABSENT 3 /* there is no file, or no token in it */

/* Long enough for a dead holder's lock to go stale, and for a request after that. */
#define LOGIN_TIME_MS_MAX 120000
/* For a file on which inotify is silent, such as one on NFS. */
#define LOGIN_WAIT_MS_MAX 60000
