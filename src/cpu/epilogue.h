/* What follows a product or a convolution that is a chain's head. A bias, a residual and a clamp
 * are applied in registers. Any other chain runs on each finished block while that is in cache. */
#ifndef CM_CPU_EPILOGUE_H
#define CM_CPU_EPILOGUE_H

#include "cpu/chain.h"

/* As a cm_cpu_kernel. `chain` is the task whose head this one is, or NULL. */
typedef cm_status cm_cpu_head(const cm_task *task, cm_storage *const slots[], const cm_task *chain);
cm_cpu_head cm_cpu_matmul_head, cm_cpu_stored_head, cm_cpu_channels_last_head;

/* For any request and task of CM_FAMILY_CHAIN. */
bool cm_cpu_takes_chain(const cm_request *request);
cm_cpu_kernel cm_cpu_any_chain;

typedef struct cm_epilogue {
    cm_finish finish;
    const cm_running_chain *chain; /* or NULL */
    int64_t row, column;           /* of the chain, at which the result in hand starts */
} cm_epilogue;

/* For a result in rows of `columns`, with the head's own bias or NULL. It may point to `room`. */
cm_epilogue cm_epilogue_of(const cm_task *chain, cm_storage *const slots[], const float *bias,
                           int64_t columns, cm_running_chain *room);

static inline cm_epilogue cm_epilogue_from(cm_epilogue epilogue, int64_t row, int64_t column) {
    return (cm_epilogue){cm_finish_from(epilogue.finish, row, column), epilogue.chain,
                         epilogue.row + row, epilogue.column + column};
}

/* Runs the chain, if there is one, on a block that has had its finish. */
static inline void cm_epilogue_run(const cm_epilogue *epilogue, const float *y, int64_t y_down,
                                   int64_t rows, int64_t columns) {
    if (epilogue->chain)
        cm_chain_run(epilogue->chain,
                     &(cm_chain_block){epilogue->row, rows, epilogue->column, columns, y, y_down});
}

#endif
