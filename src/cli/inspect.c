/* ringfort policy compile, and ringfort doctor. */
#include "cli/agents.h"
#include "cli/args.h"

#include "cli/reply.h"
#include "lib/policy/emit.h"
#include "plan/layers/boundary.h"
#include "tools/doctor/doctor.h"

static int run_compile(const struct context *context, const struct args *args, struct error *err)
{
    struct agent agent;
    struct policy policy;
    struct boundary team;
    const char *agent_name = args_value(args, "--agent");
    const char *project = context_project_path(context);
    struct layer_sources sources = {project, args_value(args, "--policy"),
                                    .agent = agent_name ? &agent : NULL, context->notifier};
    int r = agent_name
                ? catalog_load(context->arena, context->places.config, agent_name, &agent, err)
                : 0;
    r = r < 0 ? r : layers_load(context->arena, &context->places, &sources, &policy, err);
    r = r < 0 ? r : boundary_load_team(context->arena, &context->places, &sources, &team, err);
    r = r < 0 || team.files.len == 0 ? r : boundary_check(&team, &policy, err);
    if (r < 0) {
        return reply_failure(args, r == -EPERM ? EXIT_NO : EXIT_UNSURE, err);
    }
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES, policy_to_json(&policy), err);
    }
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "# revision %s\n", policy_revision(&policy, context->arena));
    policy_to_yaml(&policy, &text);
    struct page page = page_open(false);
    page_yaml(&page, buf_string(&text));
    return page_close(&page, err);
}

const struct command command_policy_compile = {
    "policy compile",
    "[--agent AGENT] [--policy FILE] [--json]",
    "Print the policy that a run here would have, with all its layers merged",
    "ringfort policy compile --agent claude",
    (const struct option_spec[]){
        {"--agent", "AGENT", "add this agent's endpoints and key"},
        {"--policy", "FILE", "use this policy in place of the project's ringfort.yaml"},
        JSON_OPTION,
        {0},
    },
    .run = run_compile,
};

bool print_findings(const struct page *page, const struct doctor_findings *findings,
                    bool only_failed)
{
    bool ready = true;
    list_each (finding, *findings) {
        bool failed = !finding->works && !finding->optional;
        ready = ready && !failed;
        if (only_failed && !failed) {
            continue;
        }
        page_printf(page,
                    finding->works      ? COLOUR_PLAIN
                    : finding->optional ? COLOUR_YELLOW
                                        : COLOUR_RED,
                    "%-6s %-13s %s",
                    finding->works      ? "ok"
                    : finding->optional ? "note"
                                        : "FAILED",
                    finding->layer, finding->detail);
        if (*finding->remedy) {
            page_printf(page, COLOUR_PLAIN, "%20s %s", "", finding->remedy);
        }
    }
    return ready;
}

static int reply_with_findings(const struct context *context, const struct args *args,
                               struct doctor_findings *findings, struct error *err)
{
    bool ready = true;
    list_each (finding, *findings) {
        ready &= finding->works || finding->optional;
    }
    if (ready) {
        doctor_examine_agents(context, findings);
    }
    json_t *array = json_array();
    list_each (finding, *findings) {
        json_array_append_new(array,
                              json_pack("{so sb sb so so}", "layer", json_text(finding->layer),
                                        "works", finding->works, "optional", finding->optional,
                                        "detail", json_text(finding->detail), "remedy",
                                        json_text(*finding->remedy ? finding->remedy : NULL)));
    }
    return reply(args, ready ? EXIT_YES : EXIT_NO,
                 json_pack("{sb so}", "ready", ready, "findings", array), err);
}

static int run_doctor(const struct context *context, const struct args *args, struct error *err)
{
    struct doctor_findings findings = doctor_examine(context);
    struct doctor_findings agents = {0};
    doctor_examine_names(context, &findings);
    if (reply_is_json(args)) {
        return reply_with_findings(context, args, &findings, err);
    }
    struct page page = page_open(false);
    bool ready = print_findings(&page, &findings, false);
    if (ready) {
        fflush(page.file);
        doctor_examine_agents(context, &agents);
        print_findings(&page, &agents, false);
    }
    page_printf(&page, COLOUR_BOLD, ready ? "ringfort can run here." : "ringfort cannot run here.");
    return page_close(&page, err) < 0 ? error_code(err) : ready ? EXIT_YES : EXIT_NO;
}

const struct command command_doctor = {
    "doctor",          "[--json]",        "Try each layer of the sandbox, and each installed agent",
    "ringfort doctor", json_option_alone, .run = run_doctor,
};
