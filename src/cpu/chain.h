/* Chains on the CPU. A formula becomes a short program, each of whose instructions is one loop over
 * a tile that stays in the first cache. A head's kernel runs it on each block that it finishes. */
#ifndef CM_CPU_CHAIN_H
#define CM_CPU_CHAIN_H

#include "cpu/cpu.h"
#include "ops/chain.h"

/* It computes in floats, halves and BOOL, and casts its inputs from any type. A head's is F32. */
bool cm_cpu_takes_formula(const cm_formula *formula);

/* A program's tiles are numbered as the formula's inputs, head and constants are. Then come these.
 */
enum {
    CM_FIRST_OUTPUT_TILE = CM_CHAIN_FIRST_STEP,
    CM_FIRST_SPARE_TILE = CM_FIRST_OUTPUT_TILE + CM_CHAIN_OUTPUTS,
    CM_MOST_TILES = CM_FIRST_SPARE_TILE + CM_CHAIN_STEPS,
};

typedef struct cm_chain_program {
    int count, spare_tiles;
    cm_instruction instructions[2 * CM_CHAIN_STEPS + CM_CHAIN_OUTPUTS];
    bool is_early[CM_CHAIN_OUTPUTS]; /* it is written before the last read of a shared leaf */
} cm_chain_program;

/* `shared` has a bit for each leaf (an input, or the head) that may lie in an output's memory. */
void cm_chain_compile(cm_chain_program *program, const cm_formula *formula, unsigned shared);

/* An input or output, as a matrix. The strides hold within each stretch of `period` elements. */
typedef struct cm_chain_matrix {
    char *base;
    int64_t size; /* of an element */
    int64_t row_stride, column_stride;
    int64_t period; /* INT64_MAX if they hold throughout, and 1 if nowhere */
    cm_layout layout;
} cm_chain_matrix;

/* A chain at one run of its task. Only chain.c reads the fields. */
typedef struct cm_running_chain {
    const cm_kernels *kernels;
    int input_count, output_count, constant_count;
    int64_t columns, tile_size, tile_width;
    cm_chain_matrix inputs[CM_CHAIN_INPUTS], outputs[CM_CHAIN_OUTPUTS];
    _Alignas(64) float constants[CM_CHAIN_CONSTANTS][CM_WIDEST_VECTOR];
    cm_chain_program program;
} cm_running_chain;

/* For a task of CM_FAMILY_CHAIN, whose elements are seen as rows of `columns`, which divides their
 * count. It allocates nothing, and there is nothing to free. */
void cm_chain_start(cm_running_chain *chain, const cm_task *task, cm_storage *const slots[],
                    int64_t columns);

typedef struct cm_chain_block {
    int64_t row, rows, column, columns;
    /* The head's values for the block, from its first. They may be in that place of an output. */
    const float *head;
    int64_t head_stride;
} cm_chain_block;

/* Writes the block of every output. Many threads may call it at once. */
void cm_chain_run(const cm_running_chain *chain, const cm_chain_block *block);

/* A chain without a head, and an elementwise op in floats or halves as a chain of one step. */
cm_cpu_kernel cm_cpu_chain, cm_cpu_broadcast_step;

#endif
