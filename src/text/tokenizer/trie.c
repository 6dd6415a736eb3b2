/* A radix sort from the first byte on, which leaves a node for each prefix that it meets. */
#include "text/tokenizer/trie.h"

#include <stdlib.h>

enum { FEW = 32, KEY_COUNT = 257, KEY_SHIFT = 32 };

/* A token's index, under its key: 0 if it ends at this depth, else its byte there plus one. */
typedef uint64_t keyed;

static unsigned key_of(keyed item) {
    return (unsigned)(item >> KEY_SHIFT);
}

static void sort(keyed items[], keyed spare[], size_t count) {
    if (count <= FEW) {
        for (size_t i = 1; i < count; i++) {
            keyed item = items[i];
            size_t at = i;
            for (; at && items[at - 1] > item; at--) items[at] = items[at - 1];
            items[at] = item;
        }
        return;
    }
    uint32_t starts[KEY_COUNT + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[key_of(items[i]) + 1]++;
    for (size_t key = 1; key < KEY_COUNT; key++) starts[key] += starts[key - 1];
    for (size_t i = 0; i < count; i++) spare[starts[key_of(items[i])]++] = items[i];
    memcpy(items, spare, count * sizeof *items);
}

/* A node that is yet to be given children, and the tokens that lead through it. */
struct bud {
    uint32_t node, depth, start, end;
};

struct builder {
    cm_trie *trie;
    const cm_lexicon *lexicon;
    keyed *items, *spare;
    CM_VECTOR(struct bud) buds;
};

static bool add_node(struct builder *builder, unsigned label, struct bud bud) {
    bud.node = (uint32_t)builder->trie->nodes.count;
    return cm_push(&builder->trie->nodes, (cm_trie_node){.id = -1}) &&
           cm_push(&builder->trie->labels, (uint8_t)label) && cm_push(&builder->buds, bud);
}

static bool open_bud(struct builder *builder, struct bud bud) {
    cm_trie *trie = builder->trie;
    keyed *items = builder->items;
    const cm_lexeme *entries = builder->lexicon->entries.items;
    for (uint32_t i = bud.start; i < bud.end; i++) {
        uint32_t index = (uint32_t)items[i];
        const char *chars = builder->lexicon->chars.items + entries[index].start;
        keyed key = bud.depth < entries[index].length ? (uint8_t)chars[bud.depth] + 1U : 0;
        items[i] = key << KEY_SHIFT | index;
    }
    sort(items + bud.start, builder->spare, bud.end - bud.start);
    cm_trie_node node = {(uint32_t)trie->nodes.count, 0, -1};
    for (uint32_t start = bud.start, end = start; start < bud.end; start = end) {
        unsigned key = key_of(items[start]);
        while (end < bud.end && key_of(items[end]) == key) end++;
        if (!key) {
            node.id = entries[(uint32_t)items[end - 1]].id;
            continue;
        }
        if (!bud.node) trie->from_root[key - 1] = (uint32_t)trie->nodes.count;
        if (!add_node(builder, key - 1, (struct bud){0, bud.depth + 1, start, end})) return false;
        node.child_count++;
    }
    trie->nodes.items[bud.node] = node;
    return true;
}

cm_status cm_trie_build(cm_trie *trie, const cm_lexicon *lexicon) {
    size_t count = lexicon->entries.count;
    struct builder builder = {trie, lexicon, cm_allocate(2 * count, sizeof(keyed))};
    if (!builder.items) return CM_ERROR_MEMORY;
    builder.spare = builder.items + count;
    for (size_t i = 0; i < count; i++) builder.items[i] = i;
    bool has_memory = add_node(&builder, 0, (struct bud){.end = (uint32_t)count});
    while (has_memory && builder.buds.count)
        has_memory = open_bud(&builder, builder.buds.items[--builder.buds.count]);
    free(builder.items);
    free(builder.buds.items);
    return has_memory ? CM_OK : CM_ERROR_MEMORY;
}

void cm_trie_free(cm_trie *trie) {
    free(trie->nodes.items);
    free(trie->labels.items);
}
