/* Parses a command line by its command's table. */
#include "cli/args.h"

/* Goes on past a bad option, and returns the first failure. */
static int take_options(struct arena *arena, const struct command *command,
                        const char *const **words, struct args *args, struct error *err)
{
    const char *program = arena_printf(arena, "ringfort %s", command->name);
    bool ends_at_word = command->takes_command && !command->takes_paths;
    struct error later;
    int r = 0;
    for (const char *word;
         (word = **words) && !str_equal(word, "--") && !(ends_at_word && *word != '-');) {
        struct given_option option = {"--json", NULL};
        const char *next = (*words)[1];
        /* verify's takes a file, and without one is like any other. */
        bool is_bare = str_equal(word, option.name) && (!next || str_starts(next, "--")) &&
                       options_find(command->options, span_of(word));
        int taken = *word != '-' || is_bare ? 1
                                            : options_take(command->options, program, *words,
                                                           &option, r < 0 ? &later : err);
        if (*word != '-') {
            strings_add(arena, &args->words, word);
        } else if (taken > 0) {
            list_add(arena, args->options, option);
        }
        r = r < 0 ? r : MIN(taken, 0);
        *words += MAX(taken, 1);
    }
    return r;
}

int args_parse(struct arena *arena, const struct command *command, const char *const *words,
               struct args *args, struct error *err)
{
    if (take_options(arena, command, &words, args, err) < 0) {
        return error_code(err);
    }
    args->dashed = *words && str_equal(*words, "--");
    if (*words && !args->dashed) {
        strings_add(arena, &args->words, *words++);
    }
    strings_extend(arena, command->takes_paths ? &args->paths : &args->words,
                   *words && str_equal(*words, "--") ? words + 1 : words);
    if (!args_has(args, "--help") &&
        (args->words.len < command->min_words || args->words.len > command->max_words)) {
        error_fill(err, -EINVAL, false, "%s",
                   args->words.len < command->min_words ? "something is missing"
                                                        : "too many words");
        return error_remedy(err, "usage: ringfort %s %.*s", command->name,
                            (int)strcspn(command->operands, "\n"), command->operands);
    }
    return 0;
}

static const struct given_option *find_given(const struct args *args, const char *name)
{
    const struct given_option *last = NULL;
    list_each (option, args->options) {
        last = str_equal(option->name, name) ? option : last;
    }
    return last;
}

bool args_has(const struct args *args, const char *name)
{
    return find_given(args, name) != NULL;
}

const char *args_value(const struct args *args, const char *name)
{
    const struct given_option *option = find_given(args, name);
    return option ? option->value : NULL;
}

const char *args_word(const struct args *args)
{
    return args->words.len > 0 ? args->words.items[0] : NULL;
}
