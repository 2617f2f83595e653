/* ringfort policy check. */
#include "cli/args.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "plan/layers/boundary.h"

static int load_policy(const struct context *context, struct layer_sources sources,
                       struct policy *out_policy, struct error *err)
{
    int r = layers_load(context->arena, &context->places, &sources, out_policy, err);
    /* A project's file can be checked before it is trusted. */
    if (r == -EPERM && !sources.policy_file && sources.project) {
        sources.policy_file = path_join(context->arena, sources.project, PROJECT_POLICY_FILE);
        r = layers_load(context->arena, &context->places, &sources, out_policy, err);
    }
    return r;
}

static json_t *to_json(struct arena *arena, const struct boundary_proof *found, int64_t elapsed_ns)
{
    const struct counterexample *example = &found->proof.counterexample;
    bool exceeds = found->proof.result == PROOF_EXCEEDS;
    return json_pack("{ss so so so sI sI}", "result", proof_result_words[found->proof.result],
                     "counterexample", exceeds ? counterexample_to_json(example) : json_null(),
                     "boundary", json_text(found->file ? found->file->name : NULL), "why",
                     json_text(exceeds ? counterexample_question(arena, example) : NULL), "work",
                     (json_int_t)found->proof.work, "microseconds",
                     (json_int_t)(elapsed_ns / 1000));
}

static void print_words(struct arena *arena, const struct page *page,
                        const struct boundary *boundary, const struct boundary_proof *found)
{
    struct error words;
    if (boundary_explain(found, "the policy", &words) == 0) {
        list_each (file, boundary->files) {
            page_printf(page, COLOUR_GREEN, "the policy is within the boundary %s", file->name);
        }
        return;
    }
    page_printf(page, COLOUR_RED, "%s", words.what);
    page_printf(page, COLOUR_PLAIN, "  %s", words.remedy);
    const char *question = found->proof.result == PROOF_EXCEEDS
                               ? counterexample_question(arena, &found->proof.counterexample)
                               : NULL;
    if (question && !found->file->is_teams) {
        page_printf(page, COLOUR_PLAIN, "  to see it refused: ringfort why %s --boundary %s",
                    question, text_shell_word(arena, found->file->name));
    }
}

static int run_check(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    struct agent agent;
    struct policy policy;
    struct boundary boundary;
    const char *agent_name = args_value(args, "--agent");
    const char *project = context_project_path(context);
    struct layer_sources sources = {project, args_word(args), .agent = agent_name ? &agent : NULL,
                                    context->notifier,
                                    .boundary_file = args_value(args, "--boundary")};
    if ((agent_name && catalog_load(arena, context->places.config, agent_name, &agent, err) < 0) ||
        load_policy(context, sources, &policy, err) < 0 ||
        boundary_load(arena, &context->places, &sources, &boundary, err) < 0) {
        return error_code(err);
    }
    if (boundary.files.len == 0) {
        error_fill(err, -EINVAL, false, "there is no boundary to check against");
        return error_remedy(err, "give --boundary FILE, or write %s/" USER_BOUNDARY_FILE,
                            context->places.config);
    }
    int64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct boundary_proof found = boundary_prove(arena, &boundary, &policy);
    int64_t elapsed_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    struct page page = page_open(false);
    if (!reply_is_json(args)) {
        print_words(arena, &page, &boundary, &found);
    }
    static const int codes[] = {
        [PROOF_INCONCLUSIVE] = EXIT_UNSURE, [PROOF_EXCEEDS] = EXIT_NO, [PROOF_WITHIN] = EXIT_YES};
    return page_close(&page, err) < 0
               ? error_code(err)
               : reply(args, codes[found.proof.result], to_json(arena, &found, elapsed_ns), err);
}

const struct command command_policy_check = {
    "policy check",
    "[FILE] --boundary FILE [--agent AGENT] [--json]",
    "Prove that all a policy allows lies within a boundary, or show what does not",
    "ringfort policy check ringfort.yaml --boundary ~/company.yaml",
    (const struct option_spec[]){
        {"--boundary", "FILE", "the boundary; your own boundary.yaml holds as well"},
        {"--agent", "AGENT", "add this agent's endpoints and key to the policy"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_check,
};
