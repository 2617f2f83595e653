/* ringfort: finds the command, and turns its failure into words and an exit code. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/setup.h"

#include "cli/epilogue.h"
#include "cli/reply.h"
#include "lib/base/lockdown.h"
#include "lib/base/path.h"
#include "plan/host/tool_roots.h"
#include "tools/doctor/doctor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static int execute(struct arena *arena, const struct command *command, const char *const *words,
                   struct args *args, struct error *err)
{
    int r = args_parse(arena, command, words, args, err);
    if (r < 0 && !(command == &command_run && args_has(args, "--result"))) {
        return r;
    }
    if (r == 0 && args_has(args, "--help")) {
        help_print_command(command);
        return EXIT_YES;
    }
    struct context context = {arena, args_has(args, "--quiet") ? &notifier_silent : &notifier_loud,
                              .alarm = &notifier_loud};
    if (places_find(arena, &context.places, err) < 0) {
        return error_code(err);
    }
    if (r < 0) {
        epilogue_finish(&(struct epilogue){&context, .args = args}, EXIT_RUN_FAILED, err);
        return r;
    }
    return command->run(&context, args, err);
}

/* Whatever we were started with, descriptors 0 to 2 are taken, children can be waited for, and no
 * other process of the user's can read our memory. */
static void settle_process(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) {
            _exit(EXIT_RUN_FAILED);
        }
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
}

static bool is_first_visit(struct arena *arena)
{
    struct context context = {.arena = arena};
    struct error ignored;
    if (!isatty(STDIN_FILENO) || places_find(arena, &context.places, &ignored) < 0) {
        return false;
    }
    bool is_first = first_visit_is_now(&context);
    fd_close(&context.places.state_fd);
    return is_first;
}

/* For a variable that holds paths, since the helpers start in another folder. */
static void make_absolute(struct arena *arena, const char *name, const char *separator)
{
    const char *value = getenv(name);
    struct strings paths = strings_split(arena, value ? value : "", separator);
    list_each (path, paths) {
        AUTO_FREE char *current = **path == '/' ? NULL : getcwd(NULL, 0);
        *path = current ? path_join(arena, current, *path) : *path;
    }
    if (paths.len > 0) {
        setenv(name, strings_join(arena, &paths, separator), 1);
    }
}

static int status_of_failure(const struct command *command)
{
    if (command == &command_srt) {
        return EXIT_NO; /* as its namesake does */
    }
    return command && command->takes_command ? EXIT_RUN_FAILED : EXIT_UNSURE;
}

static int dispatch(int argc, char **argv)
{
    const char *const *words = (const char *const *)argv + MIN(argc, 1);
    if (*words && str_equal(*words, DOCTOR_PROBE_COMMAND)) {
        doctor_probe();
        _exit(0);
    }
    settle_process();
    AUTO_ARENA struct arena arena = {0};
    make_absolute(&arena, "SSL_CERT_FILE", "");
    make_absolute(&arena, "SSL_CERT_DIR", ":");
    make_absolute(&arena, "HOSTALIASES", "");
    tool_roots_export(&arena);
    struct strings renamed = {0};
    if (argc > 0 && str_equal(path_name(argv[0]), command_srt.name)) {
        strings_add(&arena, &renamed, command_srt.name);
        strings_extend(&arena, &renamed, words);
        words = renamed.items;
    }
    if (*words && words_contain(WORDS("--version", "version"), *words)) {
        puts("ringfort " RINGFORT_VERSION);
        return EXIT_YES;
    }
    if (*words && str_equal(*words, COMPLETE_COMMAND)) {
        complete_print(&arena, words + 1);
        return EXIT_YES;
    }
    if (!*words && is_first_visit(&arena)) {
        static const char *const setup[] = {"setup", NULL};
        words = setup;
    }
    bool help = *words && words_contain(WORDS("--help", "-h", "help"), *words);
    if (!*words || (help && !words[1])) {
        help_print_commands(help ? stdout : stderr);
        return help ? EXIT_YES : EXIT_UNSURE;
    }
    if (help && str_equal(words[1], "--json")) {
        help_print_json();
        return EXIT_YES;
    }
    struct error err = {0};
    words += help;
    const char *const *rest = words;
    const char *group = commands_find_group(&arena, &rest);
    if (group && (help || (*rest && words_contain(WORDS("--help", "-h"), *rest)))) {
        help_print_group(group);
        return EXIT_YES;
    }
    bool is_epilogue = str_equal(*words, command_epilogue.name);
    const struct command *command =
        is_epilogue ? &command_epilogue : commands_find(&arena, &words, &err);
    words += is_epilogue;
    struct args args = {0};
    if (!command && words_contain(words, "--json")) {
        list_add(&arena, args.options, {"--json", NULL});
    }
    int r =
        command ? execute(&arena, command, help ? WORDS("--help") : words, &args, &err) : -EINVAL;
    return r >= 0 ? r : reply_failure(&args, status_of_failure(command), &err);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    /* One that has confined itself may not do what a library's exit handlers would. */
    if (landlock_try() == 0) {
        fflush(NULL);
        _exit(status);
    }
    return status;
}
