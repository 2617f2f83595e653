/* The `commands:` key: a second policy. Runs in `ringfort`, on files that a project brought
 * along. */
#include "lib/policy/commands.h"
#include "lib/policy/parse.h"

int policy_read_commands(struct policy *layer, const struct node *node,
                         const struct path_bases *bases, struct error *err)
{
    for (size_t i = 0; node->kind == NODE_MAP && i < node->children.len; i += 2) {
        const struct node *key = node->children.items[i];
        if (words_contain(COMMANDS_SHARED_KEYS, key->text) ||
            words_contain(WORDS("commands", "agents", "gateway", "mcp"), key->text)) {
            best_effort(node_error(key, err, "\"%s\" cannot stand under \"commands\"", key->text));
            return error_remedy(err, "move it to the top level, where it holds for both sides");
        }
    }
    if (node->kind != NODE_LIST && node_is_empty(node)) {
        return 0;
    }
    return policy_read_layer(commands_of(layer), node, bases, err);
}
