/* Makes allocations fail. A program that links this has its malloc, calloc, realloc and strdup. */
#ifndef TESTS_FAULTS_SHORTAGE_H
#define TESTS_FAULTS_SHORTAGE_H

#include <stdbool.h>

typedef struct shortage {
    bool lasts;        /* every allocation after the first failure fails too */
    bool is_universal; /* it strikes the shared libraries too, and not only Cameo's own code */
} shortage;

/* One allocation fails, on any thread: the first whose few nearest callers have not had a failure
 * yet. With EVERY_ALLOCATION in the environment, the first of the first shortage fails, the second
 * of the second, and so on. */
void begin_shortage(shortage kind);

/* Whether one did fail. If none did, all have had their turn. */
bool end_shortage(void);

#endif
