/* One program holds every target. `./dev fuzz` runs it.
 *
 *   fuzzer                                      list the targets, with their short runs
 *   fuzzer --target=NAME FOLDER [-FLAG...]      add the seeds to FOLDER, and fuzz from there
 *   fuzzer --target=NAME FILE                   run one input again */
#include "fuzz.h"

#include "lib/base/fs.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "proto/gateway.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
const char *sanitizer_options(void) __asm__("__asan_default_options");
_Noreturn void exit_as_failure(int status) INSTEAD_OF(_exit);

static struct fuzz_target targets[128];
static size_t target_count;
static const struct fuzz_target *chosen;
static bool is_seed;
static bool accepted;

/* Deep traces of each allocation would cost more than the code under test. */
const char *sanitizer_options(void)
{
    return "malloc_context_size=8:quarantine_size_mb=32";
}

void fuzz_add(struct fuzz_target target)
{
    require(target_count < ARRAY_LEN(targets));
    targets[target_count++] = target;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

/* libFuzzer would not keep the input that led here. */
void exit_as_failure(int status)
{
    fprintf(stderr, "the code under test exits with status %d\n", status);
    abort();
}

void fuzz_compare(const char *file, int line, struct span a, struct span b)
{
    if (!span_equal(a, b)) {
        AUTO_BUF struct buf text = {0};
        buf_add_text(&text, "\n  this: ");
        text_escape(&text, a);
        buf_add_text(&text, "\n  is:   ");
        text_escape(&text, b);
        fuzz_fail(file, line, buf_string(&text));
    }
}

const struct fuzz_target *fuzz_chosen(void)
{
    return chosen;
}

bool fuzz_is_seed(void)
{
    return is_seed;
}

void fuzz_accepted(void)
{
    accepted = true;
}

uint8_t fuzz_byte(struct reader *in)
{
    uint8_t byte = 0;
    best_effort(read_u8(in, &byte));
    return byte;
}

struct span fuzz_consumed(struct span whole, const struct reader *in)
{
    return (struct span){whole.data, whole.len - reader_left(in)};
}

int fuzz_read_growing(struct reader *in, int (*read)(struct reader *in, void *out), void *out)
{
    struct span all = in->rest;
    int early = -EAGAIN;
    size_t len = 0;
    while (early == -EAGAIN && len < all.len) {
        struct reader part = reader_of((struct span){all.data, ++len});
        early = read(&part, out);
        require(reader_left(&part) == (early == 0 ? 0 : len));
    }
    int result = read(in, out);
    require(result == early && fuzz_consumed(all, in).len == (result == 0 ? len : 0));
    return result;
}

struct policy fuzz_parse_rules(struct arena *arena, struct span text)
{
    struct policy policy = {.arena = arena};
    struct error err;
    if (policy_parse(&policy, "rules", text, &(struct path_bases){"/", "/"}, &err) < 0) {
        fprintf(stderr, "%.*s\n", SPAN_ARGS(text));
        fuzz_fail(__FILE__, __LINE__, err.what);
    }
    return policy;
}

static void map_own_id(const char *file, unsigned id)
{
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CLOEXEC);
    require(dprintf(fd, "%u %u 1\n", id, id) > 0);
}

/* Whatever host an input names, and whatever fault it finds, there is no way to reach one. */
static void leave_the_network(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWNET) == 0) {
        return;
    }
    require(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
    AUTO_CLOSE int groups = open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC);
    require(write_all(groups, span_of("deny")) == 0);
    map_own_id("/proc/self/uid_map", user);
    map_own_id("/proc/self/gid_map", group);
}

/* The gateway's descriptors have fixed numbers, which nothing else may take. */
static void reserve_descriptors(void)
{
    for (int fd = GATEWAY_FD_CONTROL; fd < GATEWAY_FD_COUNT; fd++) {
        require(dup2(STDERR_FILENO, fd) == fd);
    }
}

static void write_seeds(const char *folder)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i < chosen->seed_count; i++) {
        require(replace_file(fd, arena_printf(&arena, "seed-%zu", i), chosen->seeds[i], 0644) == 0);
    }
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    struct reader name = reader_of(span_of(*argc > 2 ? (*argv)[1] : ""));
    bool named = read_literal(&name, "--target=");
    for (size_t i = 0; i < target_count; i++) {
        if (*argc == 1) {
            printf("%s %u\n", targets[i].name, targets[i].short_runs);
        } else if (named && span_is(name.rest, targets[i].name)) {
            chosen = &targets[i];
        }
    }
    if (!chosen) {
        fputs(*argc == 1 ? "" : "usage: fuzzer [--target=NAME FOLDER|FILE [-FLAG...]]\n", stderr);
        exit(*argc == 1 ? 0 : 2);
    }
    map_seed(1); /* or the same input would take other branches in each run */
    signal(SIGPIPE, SIG_IGN);
    leave_the_network();
    reserve_descriptors();
    write_seeds((*argv)[2]);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct span input = {(const char *)data, len};
    is_seed = accepted = false;
    for (size_t i = 0; i < chosen->seed_count; i++) {
        is_seed |= span_equal(input, chosen->seeds[i]);
    }
    chosen->run(input);
    require(accepted || !is_seed);
    return 0;
}
