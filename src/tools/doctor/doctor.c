/* Builds a throwaway sandbox by the same code as a run, and reads what the probes saw in it. Runs
 * in the CLI. */
#include "tools/doctor/doctor.h"

#include "launch/launch.h"
#include "lib/base/lockdown.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/tree.h"
#include "lib/host/host.h"
#include "plan/host/host.h"

#define SELF_INSIDE SANDBOX_OWN "/ringfort"

struct examination {
    const struct context *context;
    struct doctor_findings findings;
    struct ca_files ca;
    int uncaptured;
    const char *folder;
    int abi;
    const char *caller; /* of the probes' request; "" if unknown, NULL if none was judged */
    struct error err;
};

static void add(struct examination *exam, const char *layer, bool works, const char *detail,
                const char *remedy)
{
    struct arena *arena = exam->context->arena;
    list_add(arena, exam->findings,
             {layer, works, arena_strdup(arena, detail), .remedy = arena_strdup(arena, remedy)});
}

static bool add_result(struct examination *exam, const char *layer, int result, const char *detail)
{
    add(exam, layer, result >= 0, result >= 0 ? detail : exam->err.what,
        result >= 0 ? "" : host_remedy(exam->context->arena, &exam->err));
    return result >= 0;
}

static void mark_optional(struct examination *exam)
{
    exam->findings.items[exam->findings.len - 1].optional = true;
}

static bool examine_kernel(struct examination *exam)
{
    exam->abi = host_landlock_abi(&exam->err);
    if (!add_result(exam, "kernel", exam->abi,
                    arena_printf(exam->context->arena, "Landlock ABI %d", exam->abi))) {
        return false;
    }
    if (exam->abi < LANDLOCK_ABI_RENAME) {
        add(exam, "renames", false, "a file cannot be renamed or linked into another folder inside",
            "use Linux 5.19 or later");
        mark_optional(exam);
    }
    if (exam->abi < LANDLOCK_ABI_SOCKETS) {
        add(exam, "host sockets", false,
            "Unix sockets under granted paths are hidden at the start; one that the host makes "
            "there later can be reached",
            "grant no folder that servers put sockets in, or use Landlock ABI 9");
        mark_optional(exam);
    }
    return true;
}

static void note_caller(void *owner, struct message *event)
{
    struct examination *exam = owner;
    struct api_records batch = {0};
    best_effort(
        event->type == API_EVENT_RECORDS &&
        api_read(event, exam->context->arena, (struct api_value){&api_records_schema, &batch}));
    list_each (record, batch.records) {
        if (record->entry.method) {
            exam->caller = record->entry.program ? record->entry.program : "";
        }
    }
}

static void examine_callers(struct examination *exam)
{
    bool known = str_equal(exam->caller, SELF_INSIDE);
    add(exam, "programs", known,
        known ? "the program that makes a call is known"
              : "the calling program is unknown, so a rule with `programs` refuses every call",
        known ? "" : "let ringfort ask the kernel about sockets; try: sudo modprobe tcp_diag");
    mark_optional(exam);
}

static int run_probes(struct examination *exam, uint64_t memory_bytes, int output_fd)
{
    const struct context *context = exam->context;
    struct arena *arena = context->arena;
    struct sandbox_plan sandbox = {.policy = {arena, .mode = MODE_COPY, .git = GIT_HEAD,
                                              .limits.of[LIMIT_MEMORY] = memory_bytes},
                                   .layout.arena = arena,
                                   .cwd = "/"};
    struct plan plan = {"doctor", exam->folder, .landlock_abi = exam->abi};
    layout_add_system(&sandbox.layout, context->places.state);
    layout_add(&sandbox.layout,
               (struct mount){MOUNT_READ, SELF_INSIDE, .source = context->places.self});
    layout_add(&sandbox.layout,
               (struct mount){MOUNT_WRITE, SANDBOX_HOME, exam->folder, .owned = true});
    strings_extend(arena, &sandbox.argv, WORDS(SELF_INSIDE, DOCTOR_PROBE_COMMAND));
    if (policy_add_host(&sandbox.policy, DOCTOR_HOST ":80", "doctor", &exam->err) < 0) {
        return error_code(&exam->err);
    }
    list_add(arena, plan.sandboxes, sandbox);
    plan_add_host(&plan, context, &exam->ca, "serve");
    AUTO(launch_clear)
    struct launch launch = {arena, context->notifier, context->alarm, note_caller, .owner = exam};
    if (launch_start(&launch, &context->places, &plan, &(struct launch_keys){0}, &exam->err) < 0) {
        return error_code(&exam->err);
    }
    exam->uncaptured = launch.started.uncaptured;
    launch_subscribe(&launch, TOPIC_RECORDS);
    int r = launch_run_detached(&launch, output_fd, &exam->err);
    return r == 0 && launch.outcome.fault ? error_set(&exam->err, -EIO, "%s", launch.outcome.fault)
                                          : r;
}

static void examine_walls(struct examination *exam)
{
    struct arena *arena = exam->context->arena;
    AUTO_CLOSE int output_fd = memory_file(span_of(""));
    AUTO_BUF struct buf seen = {0};
    int limits = run_probes(exam, 1024 * MIB, output_fd);
    struct error limits_err = exam->err;
    exam->err = (struct error){0};
    int r = limits < 0 ? run_probes(exam, 0, output_fd) : 0;
    if (r < 0) {
        add_result(exam, "sandbox", r, "");
        return;
    }
    best_effort(lseek(output_fd, 0, SEEK_SET) == 0 && read_all(output_fd, MIB, &seen));
    struct strings holding = strings_split(arena, buf_string(&seen), "\n");
    for (const struct probe *probe = doctor_probes; probe->layer; probe++) {
        bool holds = strings_contain(&holding, probe->layer);
        add(exam, probe->layer, holds,
            holds ? probe->claim : arena_printf(arena, "not so: %s", probe->claim),
            holds ? "" : "do not rely on ringfort here; report this, with your kernel's version");
    }
    bool captured = exam->uncaptured == 0;
    add(exam, "capture", captured,
        captured ? "nftables sends every program's connections to the gateway"
                 : "without nftables, only programs that heed https_proxy reach the allowed hosts",
        captured ? "" : NETWORK_CAPTURE_REMEDY);
    mark_optional(exam);
    if (exam->caller) {
        examine_callers(exam);
    }
    exam->err = limits_err;
    add_result(exam, "limits", limits, "a cgroup can be made for limits.memory");
    mark_optional(exam);
}

/* Where data/sshd.sh looks. Nothing is said if it is there, since few runs need it. */
static void examine_sshd(struct examination *exam)
{
    struct arena *arena = exam->context->arena;
    if (!process_find(arena, "sshd", getenv("PATH"), NULL) &&
        !process_find(arena, "sshd", "/usr/local/sbin:/usr/sbin:/usr/bin", NULL)) {
        add(exam, "ssh", false, "there is no sshd, so ssh and editors cannot reach a sandbox",
            "install OpenSSH's server (openssh-server); its service need not run");
        mark_optional(exam);
    }
}

struct doctor_findings doctor_examine(const struct context *context)
{
    struct arena *arena = context->arena;
    struct examination exam = {.context = context};
    add(&exam, "host", true, host_describe(arena), "");
    const char *git = process_find(arena, "git", getenv("PATH"), NULL);
    add(&exam, "git", git != NULL, git ? git : "there is no git on PATH", git ? "" : "install git");
    const char *name = arena_printf(arena, "doctor-%d", getpid());
    exam.folder = path_join(arena, context->places.state, name);
    AUTO_CLOSE int folder_fd = mkdirs_beneath(context->places.state_fd, name, 0700);
    int r = folder_fd < 0
                ? error_cause(&exam.err, folder_fd, "cannot write to %s", context->places.state)
                : layout_prepare_etc(context->places.state_fd, &exam.err);
    if (add_result(&exam, "state", r, context->places.state) &&
        add_result(&exam, "authority", ca_prepare(arena, &context->places, &exam.ca, &exam.err),
                   "the certificate authority is ready") &&
        examine_kernel(&exam)) {
        examine_walls(&exam);
    }
    examine_sshd(&exam);
    best_effort(tree_remove(context->places.state_fd, name));
    return exam.findings;
}
