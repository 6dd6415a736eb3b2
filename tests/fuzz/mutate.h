/* Random changes that leave a model well formed as a message. */
#ifndef TESTS_FUZZ_MUTATE_H
#define TESTS_FUZZ_MUTATE_H

#include <cameo/base.h>

/* In place. Returns the new size, or 0 if it is no model or would not fit. */
size_t mutate_model(uint8_t *data, size_t size, size_t capacity, unsigned seed);

#endif
