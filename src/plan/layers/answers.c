/* Keeps the answers of `ringfort setup`. Runs in the planner and the person's commands, on a file
 * that no sandbox can see. */
#include "plan/layers/answers.h"

#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/origins.h"
#include "workspace/store/store.h"

#include <inttypes.h>
#include <sys/file.h>

#define FOLDER "setup"

/* A project is known by the inode and the time of birth of the git directory that its work trees
 * share, or else of its folder. These outlast a move, and no copy has them. Where there is no time
 * of birth, an inode may be given out again, so the path counts too. */
static const char *record_name(struct arena *arena, const char *project)
{
    AUTO_CLOSE int project_fd = open_exact(project, O_PATH | O_DIRECTORY);
    struct repository repository;
    bool has_git = repository_locate(arena, &(struct project){project, .fd = project_fd}, "",
                                     &repository) == 0;
    const char *folder = has_git ? repository.common_dir : project;
    AUTO_CLOSE int fd = open_exact(folder, O_PATH | O_DIRECTORY);
    struct folder_id id = fd < 0 ? (struct folder_id){0} : folder_identify(fd);
    return arena_printf(arena, FOLDER "/%" PRIx64 "-%" PRIx64 ".json", (uint64_t)id.inode,
                        id.born_ns ? (uint64_t)id.born_ns : span_hash(span_of(folder)));
}

static int read_record(struct arena *arena, const json_t *record, struct answer_list *answers)
{
    const json_t *list = json_object_get(record, "answers");
    json_each (i, entry, list) {
        const json_t *policy = json_object_get(entry, "policy");
        struct setup_answer answer = {
            json_copy_text(arena, entry, "item"), json_copy_text(arena, entry, "term"),
            json_copy_text(arena, entry, "agent"),
            json_is_object(policy) ? json_format(arena, policy, 0) : NULL,
            json_is_true(json_object_get(entry, "accepted")) ? ANSWER_YES : ANSWER_NO};
        if (!answer.item || !answer.term) {
            return -EBADMSG;
        }
        list_add(arena, *answers, answer);
    }
    return json_is_array(list) ? 0 : -EBADMSG;
}

bool answers_exist(const struct places *places)
{
    return faccessat(places->state_fd, FOLDER, F_OK, 0) == 0;
}

int answers_load(struct arena *arena, const struct places *places, const char *project,
                 struct answer_list *out_answers, struct error *err)
{
    struct answer_list answers = {0};
    if (project && answers_exist(places)) {
        AUTO_JSON json_t *record = NULL;
        const char *name = record_name(arena, project);
        int r = stored_load(places->state_fd, name, &record);
        r = r < 0 ? r : read_record(arena, record, &answers);
        if (r == -EBADMSG) {
            stored_explain(r, places->state, name, err);
            return error_remedy(err, "remove it, and answer `ringfort setup` again");
        }
        if (r < 0 && r != -ENOENT) {
            return stored_error(r == -EPERM ? -EACCES : r, places->state, name, err);
        }
    }
    *out_answers = answers;
    return 0;
}

bool answer_has_same_item(const struct setup_answer *a, const struct setup_answer *b)
{
    return str_equal(a->item, b->item) &&
           str_equal(a->agent ? a->agent : "", b->agent ? b->agent : "");
}

const struct setup_answer *answers_find(const struct answer_list *answers,
                                        const struct setup_answer *like)
{
    list_each (answer, *answers) {
        if (answer_has_same_item(answer, like) && str_equal(answer->term, like->term)) {
            return answer;
        }
    }
    return NULL;
}

static void lay_over(struct arena *arena, struct answer_list *answers,
                     const struct setup_answer *change)
{
    const struct setup_answer *replaced = answers_find(answers, change);
    struct answer_list kept = {0};
    list_each (old, *answers) {
        if (old != replaced) {
            list_add(arena, kept, *old);
        }
    }
    if (change->state != ANSWER_NONE) {
        list_add(arena, kept, *change);
    }
    *answers = kept;
}

static json_t *answer_to_json(const struct setup_answer *answer)
{
    bool accepted = answer->state == ANSWER_YES;
    return json_pack("{so so ss* sb so*}", "item", json_text(answer->item), "term",
                     json_text(answer->term), "agent", answer->agent, "accepted", accepted,
                     "policy",
                     accepted && answer->policy ? json_loads(answer->policy, 0, NULL) : NULL);
}

int answers_change(const struct places *places, const char *project,
                   const struct answer_list *changes, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct answer_list answers;
    int r = make_folder(places->state_fd, FOLDER, 0700);
    AUTO_CLOSE int fd = r < 0 ? r : open_beneath(places->state_fd, FOLDER, O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        return error_cause(err, fd, "cannot write to %s", places->state);
    }
    flock(fd, LOCK_EX);
    if (answers_load(&arena, places, project, &answers, err) < 0) {
        return error_code(err);
    }
    list_each (change, *changes) {
        lay_over(&arena, &answers, change);
    }
    json_t *list = json_array();
    list_each (answer, answers) {
        json_array_append_new(list, answer_to_json(answer));
    }
    AUTO_JSON json_t *record = json_pack("{so so}", "project", json_name(project), "answers", list);
    r = stored_save(places->state_fd, record_name(&arena, project), record, true);
    return r < 0 ? error_cause(err, r, "cannot write to %s", places->state) : 0;
}

bool answer_holds(const struct setup_answer *answer, const char *agent)
{
    return answer->state == ANSWER_YES &&
           (!answer->agent || (agent && str_equal(answer->agent, agent)));
}

const char *answers_term(const struct answer_list *answers, const char *item, const char *agent)
{
    list_each (answer, *answers) {
        if (str_equal(answer->item, item) && answer_holds(answer, agent)) {
            return answer->term;
        }
    }
    return NULL;
}

static void name_origin(struct policy *layer, const char *origin)
{
    list_each (rule, layer->hosts) {
        rule->origin = origin;
    }
    list_each (use, layer->presets) {
        use->origin = origin;
    }
    list_each (key, layer->keys) {
        key->origin = origin;
    }
    list_each (link, layer->host_ports) {
        link->origin = origin;
    }
    list_each (rule, layer->files) {
        rule->origin = origin;
    }
    list_each (server, layer->mcp) {
        server->origin = origin;
        name_origin(&server->own, origin);
    }
}

int answer_compile(const struct setup_answer *answer, struct policy *layer, struct error *err)
{
    const char *origin = arena_printf(layer->arena, ORIGIN_SETUP "%s", answer->item);
    if (answer->policy && policy_parse(layer, origin, span_of(answer->policy),
                                       &(struct path_bases){"/", "/"}, err) < 0) {
        return error_remedy(err, "`ringfort setup --without %s` takes that out", answer->item);
    }
    name_origin(layer, origin);
    return 0;
}
