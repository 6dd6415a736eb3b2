/* A tree of a lexicon's tokens, byte by byte, which finds all that start at a place in a text. */
#ifndef CM_TEXT_TOKENIZER_TRIE_H
#define CM_TEXT_TOKENIZER_TRIE_H

#include "text/tokenizer/lexicon.h"

#include <string.h>

typedef struct cm_trie_node {
    uint32_t first_child, child_count;
    int32_t id; /* of the token that ends here, or -1 */
} cm_trie_node;

/* Node 0 is the root. */
typedef struct cm_trie {
    CM_VECTOR(cm_trie_node) nodes;
    CM_VECTOR(uint8_t) labels; /* the byte that leads to each node */
    uint32_t from_root[256];
} cm_trie;

/* Into a zeroed one. The later of two equal tokens wins. */
cm_status cm_trie_build(cm_trie *trie, const cm_lexicon *lexicon);
void cm_trie_free(cm_trie *trie);

/* 0 if no token goes on with that byte. */
static inline uint32_t cm_trie_child(const cm_trie *trie, uint32_t node, char byte) {
    if (!node) return trie->from_root[(uint8_t)byte];
    const cm_trie_node *parent = &trie->nodes.items[node];
    const uint8_t *found =
        memchr(trie->labels.items + parent->first_child, byte, parent->child_count);
    return found ? (uint32_t)(found - trie->labels.items) : 0;
}

#endif
