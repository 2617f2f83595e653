/* Open addressing. Runs in the supervisor. A sandbox that picks colliding file names can only slow
 * the review of its own work. */
#include "base/map.h"

struct map_slot {
    const char *key;
    uint32_t key_len;
    uint32_t hash;
    const void *value;
};

static uint32_t hash_of(struct span key)
{
    struct reader in = reader_of(key);
    uint64_t hash = key.len;
    for (uint64_t word; read_bytes(&in, sizeof word, &word);) {
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return (uint32_t)((hash ^ span_hash(in.rest)) * 0x9e3779b97f4a7c15U >> 32);
}

static struct map_slot *find(const struct map *map, struct span key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_slot *slot = &map->slots[at & (map->cap - 1)];
        if (!slot->value ||
            (slot->hash == hash && span_equal((struct span){slot->key, slot->key_len}, key))) {
            return slot;
        }
    }
}

void map_reserve(struct arena *arena, struct map *map, size_t count)
{
    struct map grown = {.len = map->len, .cap = MAX((size_t)64, map->cap)};
    while (2 * count > grown.cap) {
        grown.cap *= 2;
    }
    if (grown.cap == map->cap) {
        return;
    }
    grown.slots = arena_alloc(arena, grown.cap * sizeof *grown.slots);
    for (size_t i = 0; i < map->cap; i++) {
        const struct map_slot *slot = &map->slots[i];
        if (slot->value) {
            *find(&grown, (struct span){slot->key, slot->key_len}, slot->hash) = *slot;
        }
    }
    *map = grown;
}

void map_put(struct arena *arena, struct map *map, struct span key, const void *value)
{
    map_reserve(arena, map, map->len + 1);
    uint32_t hash = hash_of(key);
    struct map_slot *slot = find(map, key, hash);
    map->len += !slot->value;
    *slot = (struct map_slot){key.data, (uint32_t)key.len, hash, value};
}

void *map_get(const struct map *map, struct span key)
{
    return map->len ? (void *)find(map, key, hash_of(key))->value : NULL;
}

void map_put_parents(struct arena *arena, struct map *map, const char *path)
{
    for (const char *slash = strrchr(path, '/'); slash;
         slash = memrchr(path, '/', (size_t)(slash - path))) {
        struct span parent = {path, (size_t)(slash - path)};
        if (map_get(map, parent)) {
            return;
        }
        map_put(arena, map, parent, path);
    }
}

void map_prefetch(const struct map *map, struct span key)
{
    if (map->cap > 0) {
        __builtin_prefetch(&map->slots[hash_of(key) & (map->cap - 1)], 1);
    }
}
