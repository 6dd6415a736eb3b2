/* Seeing whether the CPU expands weights that are in small storage. */
#ifndef TESTS_SUPPORT_STORED_H
#define TESTS_SUPPORT_STORED_H

#include <stdint.h>

/* From the first call on, the second gives the most elements that one kernel has made F32 of, from
 * halves or I8 alone. */
void watch_expansions(void);
int64_t largest_expansion(void);

#endif
