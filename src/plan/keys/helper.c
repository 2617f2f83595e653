/* Runs a program that handles a key. Runs in the planner; the program runs outside a sandbox,
 * so nothing that a sandbox can write may decide what it is. */
#include "plan/keys/helper.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#define SHEBANG_MAX 256

const char *helper_search_path(struct arena *arena, const struct strings *distrusted)
{
    const char *given = getenv("PATH");
    struct strings folders = strings_split(arena, given ? given : "", ":");
    struct strings kept = {0};
    list_each (folder, folders) {
        if (**folder == '/' && !path_leads_into(arena, *folder, distrusted)) {
            strings_add(arena, &kept, *folder);
        }
    }
    /* An empty PATH would mean the current folder. */
    return kept.len > 0 ? strings_join(arena, &kept, ":") : "/usr/bin:/bin";
}

/* The words of a script's "#!" line. */
static struct strings interpreter_of(struct arena *arena, const char *path)
{
    char head[SHEBANG_MAX + 1] = {0};
    AUTO_CLOSE int fd = sys_result(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0 || read(fd, head, SHEBANG_MAX) < 0 || !str_starts(head, "#!")) {
        return (struct strings){0};
    }
    head[strcspn(head, "\n")] = '\0';
    struct strings words = strings_split(arena, &head[2], " \t");
    explicit_bzero(head, sizeof head); /* the script may hold the key */
    return words;
}

/* The program starts in "/". */
static bool is_distrusted(struct arena *arena, const char *word, const struct strings *distrusted)
{
    return strchr(word, '/') &&
           path_leads_into(arena, *word == '/' ? word : arena_printf(arena, "/%s", word),
                           distrusted);
}

static int check_words(struct arena *arena, const struct strings *words,
                       const struct strings *distrusted, struct error *err)
{
    list_each (word, *words) {
        const char *value = strchr(*word, '=');
        if (is_distrusted(arena, *word, distrusted) ||
            (value && is_distrusted(arena, &value[1], distrusted))) {
            error_fill(err, -EPERM, false, "%s is in a folder that a sandbox can write", *word);
            return error_remedy(err, "keep it outside the project and the paths under files.write");
        }
    }
    return 0;
}

int helper_find(struct arena *arena, const char *const *words, const char *home,
                const struct strings *distrusted, struct helper_program *out_program,
                struct error *err)
{
    struct helper_program program = {.search_path = helper_search_path(arena, distrusted),
                                     .distrusted = distrusted};
    const char *name = str_starts(*words, "~/") ? path_join(arena, home, &words[0][2]) : *words;
    strings_add(arena, &program.argv, name);
    while (*++words) {
        strings_add(arena, &program.argv,
                    str_starts(*words, "~/") ? path_join(arena, home, &words[0][2]) : *words);
    }
    if (*name != '/' && strchr(name, '/')) {
        error_fill(err, -EINVAL, false, "%s is a relative path", name);
        return error_remedy(err, "give an absolute path, one from ~/, or a name on PATH");
    }
    program.path = *name == '/' ? name : process_find(arena, name, program.search_path, distrusted);
    if (!program.path) {
        error_fill(err, -ENOENT, false, "there is no %s on PATH%s", name,
                   process_find(arena, name, getenv("PATH"), NULL)
                       ? ", but for one in a folder that a sandbox can write"
                       : "");
        return error_remedy(err, "%s",
                            strchr(name, ' ') ? "make each argument an item of the list"
                                              : "install it outside the project, or give its path");
    }
    if (check_words(arena, &program.argv, distrusted, err) < 0) {
        return error_code(err);
    }
    struct strings interpreter = interpreter_of(arena, program.path);
    if (check_words(arena, &interpreter, distrusted, err) < 0) {
        return error_code(err);
    }
    *out_program = program;
    return 0;
}

/* Splits at blanks and takes off the quotes, as a shell does. */
static struct strings split_line(struct arena *arena, const char *line)
{
    struct strings words = {0};
    AUTO_BUF struct buf word = {0};
    struct reader in = reader_of(span_of(line));
    for (uint8_t c, quote = 0; read_u8(&in, &c);) {
        bool ends = !quote && strchr(" \t\r\n", c);
        if (quote ? c == quote : c == '"' || c == '\'') {
            quote = quote ? 0 : c;
        } else if (!ends) {
            best_effort(c == '\\' && quote != '\'' && read_u8(&in, &c));
            buf_add_u8(&word, c);
        }
        if (word.len > 0 && (ends || reader_left(&in) == 0)) {
            strings_add(arena, &words, arena_strdup(arena, buf_string(&word)));
            buf_truncate(&word, 0);
        }
    }
    return words;
}

/* Any word may be a program, and whoever runs it does not pass over a link on PATH as we do. */
static int check_line_word(struct arena *arena, const char *word, const char *search_path,
                           const struct strings *distrusted, struct error *err)
{
    const char *path = !strchr(word, '/') ? process_find(arena, word, search_path, NULL)
                       : *word == '/'     ? word
                                          : arena_printf(arena, "/%s", word);
    struct stat st;
    struct strings words = strings_of(arena, WORDS(path));
    if (path && stat(path, &st) == 0 && S_ISREG(st.st_mode)) {
        struct strings interpreter = interpreter_of(arena, path);
        list_extend(arena, words, interpreter);
    }
    return check_words(arena, &words, distrusted, err);
}

int helper_check_line(struct arena *arena, const char *line, const char *home,
                      const struct strings *distrusted, struct error *err)
{
    const char *search_path = helper_search_path(arena, distrusted);
    struct strings words = split_line(arena, line);
    for (size_t i = 0; i < words.len; i++) {
        const char *word = words.items[i];
        struct strings inner = split_line(arena, word); /* as for the text of `sh -c` */
        if (inner.len != 1 || !str_equal(inner.items[0], word)) {
            list_extend(arena, words, inner);
        }
        for (const char *const *name = WORDS("${HOME}/", "$HOME/", "~/"); *name; name++) {
            word = text_replace(arena, word, *name, arena_printf(arena, "%s/", home));
        }
        struct strings pieces = strings_split(arena, word, ";&|<>()=`");
        strings_add(arena, &pieces, word);
        list_each (piece, pieces) {
            if (check_line_word(arena, *piece, search_path, distrusted, err) < 0) {
                return error_code(err);
            }
        }
    }
    return 0;
}

/* Lists of places from which the loader or an interpreter takes code, or the AWS CLI the
 * addresses to which it sends a login. */
static const char *const code_variables[] = {
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "BASH_ENV",
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUSERBASE",
    "NODE_PATH",
    "PERL5LIB",
    "RUBYLIB",
    "GEM_HOME",
    "GEM_PATH",
    "CLASSPATH",
    "PYTHONPYCACHEPREFIX",
    "AWS_DATA_PATH",
    NULL,
};

/* NAME=VALUE as the program gets it, or NULL. */
static const char *inherited(struct arena *arena, const char *variable,
                             const struct strings *distrusted)
{
    const char *name = arena_strndup(arena, variable, strcspn(variable, "="));
    if (!distrusted || !words_contain(code_variables, name) || !variable[strlen(name)]) {
        return words_contain(WORDS("PATH", "PWD"), name) ? NULL : variable;
    }
    struct strings places = strings_split(arena, &variable[strlen(name) + 1], ":");
    struct strings kept = {0};
    list_each (place, places) {
        if (!is_distrusted(arena, *place, distrusted)) {
            strings_add(arena, &kept, *place);
        }
    }
    return kept.len > 0 ? arena_printf(arena, "%s=%s", name, strings_join(arena, &kept, ":"))
                        : NULL;
}

struct strings helper_environment(struct arena *arena, const struct helper_program *program)
{
    struct strings env = {0};
    for (char **variable = environ; *variable; variable++) {
        strings_extend(arena, &env, WORDS(inherited(arena, *variable, program->distrusted)));
    }
    strings_printf(arena, &env, "PATH=%s", program->search_path);
    return env;
}

struct own_child {
    const struct helper_program *program;
    bool shares_terminal;
    pid_t pid;
};

static int start_child(void *owner, const int streams[3])
{
    struct own_child *child = owner;
    AUTO_ARENA struct arena arena = {0};
    struct strings env = helper_environment(&arena, child->program);
    child->pid = process_spawn(
        &(struct process_spec){child->program->path, child->program->argv.items, env.items, "/",
                               .fds = {streams[0], streams[1], streams[2]}, .fd_count = 3,
                               .own_session = !child->shares_terminal});
    return child->pid < 0 ? child->pid : sys_result(syscall(SYS_pidfd_open, child->pid, 0));
}

static int end_child(void *owner, int *exit_fd, bool by_force)
{
    const struct own_child *child = owner;
    fd_close(exit_fd);
    best_effort(!by_force || child->shares_terminal || kill(-child->pid, SIGKILL));
    /* One that has become another user is beyond us, and is not waited for. */
    return by_force && kill(child->pid, SIGKILL) < 0 ? -1 : process_wait(child->pid);
}

int helper_run(const struct helper_program *program, bool may_prompt, struct capture *capture,
               struct error *err)
{
    struct own_child child = {program, .shares_terminal = may_prompt && isatty(STDERR_FILENO)};
    capture->runner = (struct capture_runner){program->argv.items[0], program->path, start_child,
                                              end_child, &child};
    int r = capture_start(capture, err) < 0 ? error_code(err) : 1;
    while (r > 0) {
        poll(&(struct pollfd){capture->fd, .events = POLLIN}, 1, -1);
        r = capture_step(capture, err);
    }
    best_effort(capture->watched[WATCH_EXIT] >= 0 &&
                end_child(&child, &capture->watched[WATCH_EXIT], true));
    capture->runner = (struct capture_runner){0};
    return r;
}
