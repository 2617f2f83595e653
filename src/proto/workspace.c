/* The schemas of workspace.h. Runs in ringfort and in ringfort-workspace. */
#include "proto/workspace.h"

#include "lib/base/message.h"
#include "lib/base/path.h"
#include "proto/workspace_sync.h"

static const struct schema bool_schema = {
    sizeof(bool), (const struct schema_field[]){{FIELD_NUMBER, 0, sizeof(bool), .max = 1}, {0}}};
static const struct schema byte_schema = {
    1, (const struct schema_field[]){{FIELD_BYTES, .size = 1}, {0}}};
static const struct schema strings_schema = {
    sizeof(struct strings),
    (const struct schema_field[]){{FIELD_LIST, .schema = &text_schema}, {0}}};

#define T struct workspace_session
static const struct schema session_schema = SCHEMA(
    T, NUMBER_FIELD(T, scope, SCOPE_RECOVERY), TEXT_FIELD(T, home), TEXT_FIELD(T, state),
    TEXT_FIELD(T, config), TEXT_FIELD(T, project), OPTIONAL_TEXT_FIELD(T, sandbox),
    STRUCT_FIELD(T, run, run_settings_schema), TEXT_FIELD(T, owner), OPTIONAL_TEXT_FIELD(T, also));
#undef T

#define T struct change
static const struct schema change_schema =
    SCHEMA(T, TEXT_FIELD(T, path), BYTES_FIELD(T, old_mode), BYTES_FIELD(T, new_mode),
           OPTIONAL_TEXT_FIELD(T, flag), BOOL_FIELD(T, chosen), NUMBER_FIELD(T, form, FORM_OMITTED),
           BOOL_FIELD(T, flagged_as_move), OPTIONAL_TEXT_FIELD(T, moved_from),
           OPTIONAL_TEXT_FIELD(T, moved_to));
#undef T
static const struct schema changes_schema = {
    sizeof(struct changes),
    (const struct schema_field[]){{FIELD_LIST, .schema = &change_schema}, {0}}};

#define T struct flagged_path
static const struct schema flagged_schema = SCHEMA(T, TEXT_FIELD(T, path), TEXT_FIELD(T, reason));
#undef T

#define T struct ignored
static const struct schema ignored_schema =
    SCHEMA(T, STRINGS_FIELD(T, work), STRINGS_FIELD(T, output));
#undef T

#define T struct pending_object
static const struct schema pending_schema =
    SCHEMA(T, TEXT_FIELD(T, prefix), TEXT_FIELD(T, id), TEXT_FIELD(T, name), BOOL_FIELD(T, is_tag));
#undef T

#define T struct work_report
static const struct schema report_schema = SCHEMA(
    T, STRUCT_FIELD(T, changes, changes_schema), LIST_FIELD(T, flagged_in_commits, flagged_schema),
    LIST_FIELD(T, pending, pending_schema), STRINGS_FIELD(T, only_in_commits),
    STRINGS_FIELD(T, committed_paths), STRINGS_FIELD(T, warnings),
    STRUCT_FIELD(T, ignored, ignored_schema), BYTES_FIELD(T, commit_count),
    BYTES_FIELD(T, tag_count), BOOL_FIELD(T, git_work_on_copy), BOOL_FIELD(T, work_in_place));
#undef T

#define T struct run_end
static const struct schema end_schema =
    SCHEMA(T, BOOL_FIELD(T, reviewed), STRUCT_FIELD(T, report, report_schema),
           BOOL_FIELD(T, wrote_beside), OPTIONAL_TEXT_FIELD(T, conversation));
#undef T

#define T struct selection
static const struct schema selection_schema =
    SCHEMA(T, BOOL_FIELD(T, for_apply), STRINGS_FIELD(T, paths), STRINGS_FIELD(T, ignored_paths),
           BOOL_FIELD(T, with_ignored));
#undef T

#define T struct patch_request
static const struct schema patch_schema =
    SCHEMA(T, NUMBER_FIELD(T, style, PATCH_COMMITS), OPTIONAL_TEXT_FIELD(T, only));
#undef T

#define T struct apply_request
static const struct schema apply_schema =
    SCHEMA(T, BOOL_FIELD(T, with_commits), STRINGS_FIELD(T, declined), STRINGS_FIELD(T, approved),
           BOOL_FIELD(T, commits_approved), BOOL_FIELD(T, all_approved),
           OPTIONAL_TEXT_FIELD(T, branch), BOOL_FIELD(T, with_markers));
#undef T

#define T struct apply_outcome
static const struct schema outcome_schema = SCHEMA(
    T, NUMBER_FIELD(T, refusal, APPLY_EMPTY), STRUCT_FIELD(T, blocking, changes_schema),
    STRINGS_FIELD(T, conflicts), STRINGS_FIELD(T, marked), BYTES_FIELD(T, undos_left),
    STRINGS_FIELD(T, conflict_paths), BOOL_FIELD(T, has_conflicts_folder), STRINGS_FIELD(T, merged),
    STRINGS_FIELD(T, notes), BYTES_FIELD(T, file_count), OPTIONAL_TEXT_FIELD(T, sandbox),
    STRUCT_FIELD(T, ignored, ignored_schema), STRINGS_FIELD(T, stayed));
#undef T

#define T struct discarded_path
static const struct schema discarded_schema =
    SCHEMA(T, TEXT_FIELD(T, path), BOOL_FIELD(T, in_home), BOOL_FIELD(T, purge));
#undef T

#define T struct removal_request
static const struct schema removal_schema =
    SCHEMA(T, NUMBER_FIELD(T, kind, REMOVE_SANDBOX), BOOL_FIELD(T, purge));
#undef T

#define T struct path_question
static const struct schema question_schema =
    SCHEMA(T, TEXT_FIELD(T, path), BOOL_FIELD(T, written_in_place), STRINGS_FIELD(T, include),
           STRINGS_FIELD(T, hide));
#undef T

#define T struct path_status
static const struct schema status_schema =
    SCHEMA(T, BOOL_FIELD(T, encrypted), BOOL_FIELD(T, ignored), BOOL_FIELD(T, is_hook),
           OPTIONAL_TEXT_FIELD(T, protection));
#undef T

const struct verb_schemas workspace_schemas[VERB_COUNT] = {
    [VERB_SESSION] = {&session_schema, NULL},
    [VERB_OTHERS] = {&bool_schema, &strings_schema},
    [VERB_REVIEW] = {&bool_schema, &report_schema},
    [VERB_SELECT] = {&selection_schema, &report_schema},
    [VERB_PATCH] = {&patch_schema, &changes_schema},
    [VERB_APPLY] = {&apply_schema, &outcome_schema},
    [VERB_SYNC] = {&sync_request_schema, &sync_answer_schema},
    [VERB_UNDO] = {NULL, &outcome_schema},
    [VERB_JOINT] = {&text_schema, NULL},
    [VERB_LAST_JOINT] = {NULL, &text_schema},
    [VERB_APPLY_NOTHING] = {NULL, &outcome_schema},
    [VERB_PROCEED] = {NULL, &outcome_schema},
    [VERB_CANCEL] = {NULL, &outcome_schema},
    [VERB_FIND_PATH] = {&discarded_schema, &bool_schema},
    [VERB_REMOVE] = {&removal_schema, NULL},
    [VERB_RESTORE] = {&text_schema, &text_schema},
    [VERB_PURGE] = {&text_schema, NULL},
    [VERB_EXPLAIN_PATH] = {&question_schema, &status_schema},
    [VERB_PREPARE] = {NULL, &prepared_run_schema},
    [VERB_IS_OUTDATED] = {&seed_request_schema, &bool_schema},
    [VERB_SEED] = {&seed_request_schema, &seed_contents_schema},
    [VERB_BEGIN] = {&run_start_schema, NULL},
    [VERB_CONCLUDE] = {&byte_schema, &end_schema},
    [VERB_CHECKPOINTS] = {&checkpoints_request_schema, &checkpoint_list_schema},
    [VERB_REWIND] = {&rewind_request_schema, &rewind_outcome_schema},
    [VERB_FORK] = {&fork_request_schema, NULL},
    [VERB_GIT_STATUS] = {NULL, &repo_statuses_schema},
    [VERB_SIDES] = {NULL, &text_schema},
    [VERB_HUNKS] = {&text_schema, &edits_schema},
    [VERB_PICK] = {&pick_request_schema, &pick_outcome_schema},
    [VERB_VIEW] = {&bool_schema, &text_schema},
    [VERB_AWAIT_CHANGE] = {NULL, &bool_schema},
};

int workspace_send(int channel, uint8_t type, const struct schema *schema, const void *value,
                   const int *fds, size_t fd_count)
{
    AUTO_CLOSE int file = schema ? codec_write_file(schema, value) : -EBADF;
    int all[MESSAGE_FDS_MAX] = {file};
    size_t count = schema != NULL;
    if (schema && file < 0) {
        return file;
    }
    if (count + fd_count > MESSAGE_FDS_MAX) {
        return -EMSGSIZE;
    }
    for (size_t i = 0; i < fd_count; i++) {
        all[count++] = fds[i];
    }
    return message_send(channel, type, span_of(""), all, count);
}

void workspace_send_failure(int channel, const struct error *err)
{
    best_effort(message_send(channel, REPLY_FAILURE, BYTES_OF(*err), NULL, 0));
}

int workspace_read_failure(struct reader *body, struct error *err)
{
    if (!error_read(body, err)) {
        return error_set(err, -EPROTO, WORKSPACE_PROGRAM_NAME " failed");
    }
    return error_code(err);
}

static int compare_changes(const void *a, const void *b)
{
    return path_compare(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_sort(struct changes *changes)
{
    list_sort(*changes, compare_changes);
}

const struct change *changes_get(const struct changes *changes, const char *path)
{
    return changes->len == 0 ? NULL
                             : bsearch(&(struct change){.path = path}, changes->items, changes->len,
                                       sizeof *changes->items, compare_changes);
}

bool changes_include(const struct changes *changes, const char *path)
{
    return changes_get(changes, path) != NULL;
}

const char *work_in_words(struct arena *arena, size_t files, size_t commits, size_t tags)
{
    static const char *const nouns[] = {"changed file", "commit", "tag"};
    const size_t counts[] = {files, commits, tags};
    struct strings parts = {0};
    for (size_t i = 0; i < ARRAY_LEN(nouns); i++) {
        if (counts[i] > 0) {
            strings_printf(arena, &parts, "%zu %s%s", counts[i], nouns[i], plural(counts[i]));
        }
    }
    return strings_join(arena, &parts, " and ");
}
