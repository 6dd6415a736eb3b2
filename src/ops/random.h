/* The counter-based generator. Its state is a seed and the number of draws so far; one draw fills
 * one tensor. A graph takes the state as a hidden input, so nothing random is frozen into it. */
#ifndef CM_OPS_RANDOM_H
#define CM_OPS_RANDOM_H

#include "trace/apply.h"

typedef struct cm_key {
    uint64_t seed, draw;
} cm_key;

/* Takes the next `count` draws, and returns the key of the first. */
cm_key cm_take_draws(int64_t count);

/* The process's generator, as a checkpoint keeps it. */
cm_key cm_generator_state(void);
void cm_set_generator_state(cm_key key);

/* Processes with one state draw different numbers if their streams differ. A stream is an offset
 * in the top bits of the count of draws; cm_seed goes back to stream 0. */
void cm_set_generator_stream(int stream);

/* Has this thread draw from `generator`, or from the process's for NULL. Returns the one before. */
cm_key *cm_use_generator(cm_key *generator);

/* Four words of a draw: Philox 4x32-10 (Salmon et al., 2011), keyed by the seed, of the counter
 * (block, draw), low halves first. */
static inline void cm_philox(cm_key key, uint64_t block, uint32_t words[4]) {
    uint32_t a = (uint32_t)block, b = (uint32_t)(block >> 32);
    uint32_t c = (uint32_t)key.draw, d = (uint32_t)(key.draw >> 32);
    uint32_t low = (uint32_t)key.seed, high = (uint32_t)(key.seed >> 32);
    for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
        uint64_t first = (uint64_t)a * 0xd2511f53, second = (uint64_t)c * 0xcd9e8d57;
        a = (uint32_t)(second >> 32) ^ b ^ low;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high;
        d = (uint32_t)first;
    }
    words[0] = a, words[1] = b, words[2] = c, words[3] = d;
}

/* uniform(key), where the key is a cm_key as I64 [2], and `draw` is added to its own. F32 element i
 * is the top 24 bits of word i % 4 of block i / 4, times 2^-24. */
typedef struct cm_uniform_attributes {
    cm_shape shape;
    int64_t draw;
} cm_uniform_attributes;
extern const cm_op cm_op_uniform;

/* dropout(key, x): a composite. It is zero where that draw is below the probability, and else x
 * times the scale. Its gradient is the same op, so no mask is kept. */
typedef struct cm_dropout_attributes {
    int64_t draw;
    double probability;
} cm_dropout_attributes;
extern const cm_op cm_op_dropout;

static inline double cm_dropout_scale(double probability) {
    return probability < 1 ? 1 / (1 - probability) : 0;
}

#endif
