/* A small problem and a network for it, which the tests of the trainer share. */
#ifndef TESTS_TRAIN_RUNS_H
#define TESTS_TRAIN_RUNS_H

#include "support/test.h"

enum { FEATURES = 4, CLASSES = 3 };

/* Features and labels, as a list that lasts as long as the scope. The class is that of the largest
 * of the first features. */
cm_tensor *const *make_rows(int64_t count);

cm_module *plain_network(void);
/* With a batch norm, "1", and dropout. */
cm_module *noisy_network(void);

/* The present values of a list of variables, as a tuple. */
cm_tensor *values_of(const cm_named variables[]);

/* A file's bytes, as U8; and the same as text. */
cm_tensor *file_bytes(const char *path);
const char *file_text(const char *path);
void write_bytes(const char *path, const void *bytes, size_t size);

#endif
