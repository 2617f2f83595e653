/* See terminal.h. Runs where parse.c does, and distrusts the same. */
#include "lib/policy/terminal.h"

#define KEY_PREFIX "ctrl-"
#define DEFAULT_KEY '\\'
/* Ctrl-C must always interrupt, and H, I, J and M are also Backspace, Tab and Enter. */
#define POSSIBLE_KEYS "abdefgklnopqrstuvwxyz\\]"
#define HANGUP_WORDS WORDS("end", "detach")

static uint8_t key_of(const char *text)
{
    struct reader in = reader_of(span_of(text));
    uint8_t key;
    return read_literal(&in, KEY_PREFIX) && read_u8(&in, &key) && reader_left(&in) == 0 &&
                   strchr(POSSIBLE_KEYS, key)
               ? key
               : 0;
}

static int read_detach_key(void *target, const struct node *value, struct error *err)
{
    struct policy *layer = target;
    if (!key_of(value->text) && !str_equal(value->text, "off")) {
        best_effort(node_error(value, err, "\"%s\" cannot be the detach key", value->text));
        return error_remedy(err, "write off, ctrl-\\, ctrl-], or ctrl- and a small letter other "
                                 "than c, h, i, j or m");
    }
    layer->detach_key = arena_strdup(layer->arena, value->text);
    return 0;
}

static int read_hangup(void *target, const struct node *value, struct error *err)
{
    struct policy *layer = target;
    int choice = node_read_choice(value, HANGUP_WORDS, err);
    layer->hangup_detaches = choice == 1 ? SWITCH_ON : SWITCH_OFF;
    return choice;
}

int policy_read_terminal(struct policy *layer, const struct node *node, struct error *err)
{
    static const struct field fields[] = {
        {"detach_key", read_detach_key}, {"hangup", read_hangup}, {0}};
    return node_read_map(node, fields, layer, err);
}

json_t *policy_terminal_to_json(const struct policy *policy)
{
    return json_pack("{ss* ss*}", "detach_key", policy->detach_key, "hangup",
                     policy->hangup_detaches ? HANGUP_WORDS[policy->hangup_detaches == SWITCH_ON]
                                             : NULL);
}

uint8_t policy_detach_key(const struct policy *policy)
{
    return policy->detach_key ? key_of(policy->detach_key) : DEFAULT_KEY;
}
