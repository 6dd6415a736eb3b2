/* For tests that try every set of kernels that this processor runs, at random sizes. */
#ifndef TESTS_CPU_TRIALS_H
#define TESTS_CPU_TRIALS_H

#include "cpu/kernels.h"
#include "ops/random.h"

static inline int kernel_count(void) {
    int count = 0;
    while (cm_kernels_at((size_t)count)) count++;
    return count;
}

static inline int64_t between(int64_t lowest, int64_t highest) {
    uint32_t words[4];
    cm_philox(cm_take_draws(1), 0, words);
    return lowest + words[0] % (highest - lowest + 1);
}

#endif
