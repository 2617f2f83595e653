/* The log's tables and routes, and how long it is kept. */
#include "team/server/decisions/decisions.h"

#include "team/server/server.h"

#define PRUNE_EVERY_MS 60000
/* A stream outlives its records, or a machine that is back after long would send them again. */
#define STREAM_GRACE_MS ((int64_t)400 * 24 * 3600 * 1000)
#define STREAMS_PER_PRUNING 1000

static const char *const schema[] = {
    "CREATE TABLE decisions (id BIGINT PRIMARY KEY, received_ms BIGINT NOT NULL,"
    " machine TEXT NOT NULL, time_ms BIGINT NOT NULL, allowed BIGINT NOT NULL, kind TEXT NOT NULL,"
    " sandbox TEXT, host TEXT, port BIGINT NOT NULL, team_revision BIGINT NOT NULL,"
    " lost BIGINT NOT NULL, side TEXT, program TEXT, method TEXT, path TEXT, rule TEXT,"
    " reason TEXT, revision TEXT);"
    "CREATE TABLE decision_counter (next_id BIGINT NOT NULL);"
    "INSERT INTO decision_counter VALUES (1);"
    "CREATE TABLE decision_blocks (block BIGINT PRIMARY KEY, first_id BIGINT NOT NULL,"
    " earliest_ms BIGINT NOT NULL, latest_ms BIGINT NOT NULL);"
    "CREATE TABLE decision_terms (block BIGINT NOT NULL, term TEXT NOT NULL, data BYTEA NOT NULL,"
    " PRIMARY KEY (block, term));"
    "CREATE TABLE streams (machine TEXT NOT NULL, stream TEXT NOT NULL, next BIGINT NOT NULL,"
    " ended BIGINT NOT NULL, opened_ms BIGINT NOT NULL, touched_ms BIGINT NOT NULL,"
    " PRIMARY KEY (machine, stream));"
    "CREATE INDEX streams_by_age ON streams (opened_ms)",
    "ALTER TABLE decisions ADD COLUMN protocol TEXT;"
    "ALTER TABLE decisions ADD COLUMN operation TEXT",
    NULL,
};

/* A block at a time, so that no writer waits long. It goes by when a record came, which no
 * machine's clock can change. */
static bool prune_records(struct api_call *call)
{
    struct db *db = call->db;
    int64_t cutoff_ms = call->now_ms - setting_number(call->server, "--retention");
    int64_t oldest = db_integer(db, "SELECT MIN(id) FROM decisions", NO_ARGS);
    int64_t block = oldest / BLOCK_RECORDS;
    int64_t end = (block + 1) * BLOCK_RECORDS;
    int64_t kept = db_integer(
        db, "SELECT id FROM decisions WHERE id < $1 AND received_ms >= $2 ORDER BY id LIMIT 1",
        ARGS(INT(end), INT(cutoff_ms)));
    if (kept == oldest) {
        return false;
    }
    db_run(db, "DELETE FROM decisions WHERE id < $1", ARGS(INT(kept ? kept : end)));
    if (index_drop(db, block) && kept) {
        index_seal(db, block);
    }
    return !kept;
}

static bool prune_streams(struct api_call *call)
{
    int64_t cutoff_ms =
        call->now_ms - setting_number(call->server, "--retention") - STREAM_GRACE_MS;
    return db_run(call->db,
                  "DELETE FROM streams WHERE (machine, stream) IN (SELECT machine, stream"
                  " FROM streams WHERE opened_ms < $1 AND touched_ms < $1 LIMIT $2)",
                  ARGS(INT(cutoff_ms), INT(STREAMS_PER_PRUNING))) == STREAMS_PER_PRUNING;
}

const struct module decisions_module = {
    "decisions",
    schema,
    (const struct setting[]){
        {"--retention", SETTING_DURATION, "DURATION", "forever", "how long decisions are kept"},
        {0},
    },
    (const struct api_route[]){
        {"POST", "/v1/decisions", ROLE_MACHINE, decisions_check, decisions_store,
         .for_machines = true, .body_max = 8 * MIB},
        {"GET", "/v1/decisions", ROLE_APPROVER, .read = decisions_query},
        {"GET", "/v1/decisions/series", ROLE_APPROVER, .read = decisions_series},
        {0},
    },
    .periodic_tasks = (const struct periodic_task[]){{PRUNE_EVERY_MS, prune_records},
                                                     {PRUNE_EVERY_MS, prune_streams},
                                                     {0}},
};
