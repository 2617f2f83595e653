/* ringfort: finds the command, and turns its failure into words and an exit code. */
#include "cli/args.h"
#include "cli/output.h"

#include "base/path.h"
#include "base/text.h"
#include "supervisor/doctor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static const struct command *const commands[] = {
    &command_run,
    &command_diff,
    &command_apply,
    &command_discard,
    &command_undo,
    &command_log,
    &command_requests,
    &command_approve,
    &command_deny,
    &command_ps,
    &command_shell,
    &command_publish,
    &command_stop,
    &command_rm,
    &command_gc,
    &command_init,
    &command_trust,
    &command_why,
    &command_policy_compile,
    &command_policy_check,
    &command_policy_reload,
    &command_policy_suggest,
    &command_policy_import,
    &command_key_set,
    &command_key_list,
    &command_key_remove,
    &command_srt,
    &command_agents,
    &command_doctor,
    &command_welcome,
};

/* Refused by name, so that nobody takes them for a slip of the finger. */
static const char *const not_built[] = {
    "verify",
    "team",
    NULL,
};

static void print_usage(FILE *file)
{
    fputs("usage: ringfort COMMAND [OPTION...]\n\n"
          "A sandbox for coding agents: a copy of the project, listed hosts only, and no sight of "
          "the key.\n\n",
          file);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (commands[i]->summary) {
            fprintf(file, "  %-16s%s\n", commands[i]->name, commands[i]->summary);
        }
    }
    fputs("\nStart with `ringfort run claude` in a project. `ringfort COMMAND --help` has the "
          "options.\n",
          file);
}

/* Takes the command's words off the front. */
static const struct command *find_command(struct arena *arena, const char *const **words,
                                          struct error *err)
{
    const char *name = *(*words)++;
    const char *const *groups = WORDS("policy", "key");
    if (words_contain(groups, name) && **words && ***words != '-') {
        name = arena_printf(arena, "%s %s", name, *(*words)++);
    }
    struct strings known = {0};
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (str_equal(commands[i]->name, name) && commands[i]->summary) {
            return commands[i];
        }
        strings_add(arena, &known, commands[i]->name);
    }
    if (words_contain(groups, name)) {
        error_fill(err, -EINVAL, false, "`%s` needs a second word, as in `ringfort %s`", name,
                   str_equal(name, "key") ? "key list" : "policy compile");
    } else if (words_contain(not_built, name) || strings_contain(&known, name)) {
        error_fill(err, -ENOTSUP, false, "`%s` is not supported by this version of ringfort", name);
    } else {
        error_fill(err, -EINVAL, false, "unknown command \"%s\"; did you mean \"%s\"?", name,
                   text_nearest(name, known.items));
    }
    error_fill_remedy(err, "`ringfort --help` lists the commands");
    return NULL;
}

static int execute(struct arena *arena, const struct command *command, const char *const *words,
                   struct error *err)
{
    struct args args;
    if (args_parse(arena, command, words, &args, err) < 0) {
        return error_code(err);
    }
    if (args_has(&args, "--help")) {
        command_print_help(command);
        return EXIT_YES;
    }
    struct context context = {arena, args_has(&args, "--quiet") ? &notifier_silent : &notifier_loud,
                              .alarm = &notifier_loud};
    if (places_find(arena, &context.places, err) < 0) {
        return error_code(err);
    }
    return command->run(&context, &args, err);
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

/* A person is there, and has never run anything. */
static bool is_first_visit(void)
{
    AUTO_ARENA struct arena arena = {0};
    struct places places;
    struct error ignored;
    if (!can_ask() || !isatty(STDOUT_FILENO) || places_find(&arena, &places, &ignored) < 0) {
        return false;
    }
    fd_close(&places.state_fd);
    return store_list_projects(&arena, places.state).len == 0;
}

int main(int argc, char **argv)
{
    const char *const *words = (const char *const *)argv + MIN(argc, 1);
    if (*words && str_equal(*words, DOCTOR_PROBE_COMMAND)) {
        doctor_probe();
        _exit(0);
    }
    settle_process();
    AUTO_ARENA struct arena arena = {0};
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
    if (!*words && is_first_visit()) {
        static const char *const welcome[] = {"welcome", NULL};
        words = welcome;
    }
    bool help = *words && words_contain(WORDS("--help", "-h", "help"), *words);
    if (!*words || (help && !words[1])) {
        print_usage(help ? stdout : stderr);
        return help ? EXIT_YES : EXIT_UNSURE;
    }
    struct error err = {0};
    words += help;
    const struct command *command = find_command(&arena, &words, &err);
    int r = command ? execute(&arena, command, help ? WORDS("--help") : words, &err) : -EINVAL;
    if (r < 0) {
        say_error(&err);
        if (command == &command_srt) {
            return EXIT_NO; /* as its namesake does */
        }
        return command && command->takes_command ? EXIT_RUN_FAILED : EXIT_UNSURE;
    }
    return r;
}
