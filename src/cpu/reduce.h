/* What the CPU's two kinds of reduction share. */
#ifndef CM_CPU_REDUCE_H
#define CM_CPU_REDUCE_H

#include "cpu/cpu.h"
#include "ops/reduce.h"

typedef struct cm_reduction_axes {
    cm_layout kept, reduced; /* the input's axes of each sort, collapsed */
    bool across;             /* the innermost axis is kept */
} cm_reduction_axes;

/* The sum, mean, moments, maximum or minimum of F32. */
cm_status cm_cpu_tally(const cm_task *task, cm_storage *const slots[],
                       const cm_reduction_axes *axes);

#endif
