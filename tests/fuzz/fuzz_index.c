/* The host's git index, which comes with a project. */
#include "fuzz.h"

#include "workspace/index_names.h"

#define TWENTY "0123456789abcdefghij"
#define ENTRY TWENTY TWENTY TWENTY

static const struct span index_names_seeds[] = {
    BYTES("DIRC\0\0\0\2\0\0\0\1" ENTRY "\0\3a/b\0\0\0\0\0\0\0"
          "TREE\0\0\0\1x" TWENTY),
    BYTES("DIRC\0\0\0\4\0\0\0\2" ENTRY "\0\3\0a/b\0" ENTRY "\x40\4\x20\0\1cd\0" TWENTY),
};

/* Every name ends, and a small file cannot ask for much memory. */
FUZZ(index_names, 10000)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings names;
    if (!index_read_names(&arena, input, &names)) {
        return;
    }
    size_t total = 0;
    list_each (name, names) {
        total += strlen(*name);
    }
    require(total <= 8 * input.len && names.len <= input.len / 62);
    fuzz_accepted();
}
