/* A schedule that is being made. Values lie in blocks: a view shares its input's. Until the arenas
 * are laid out, an operand's `slot` is the number of its block. */
#ifndef CM_RUNTIME_BLOCKS_H
#define CM_RUNTIME_BLOCKS_H

#include "runtime/arena.h"
#include "runtime/schedule.h"

enum { NONE = -1, ANYWHERE = -1 };

struct block {
    cm_lease lease;
    int side, slot;       /* a temporary has no slot, and a staged block no side */
    int copies[CM_SIDES]; /* the same bytes on each side */
    int inherits;
    size_t written_before; /* the task after the one that writes it */
    bool used, overwritten;
};

struct builder {
    cm_schedule *schedule;
    const cm_plan *plan;
    const cm_binding *bindings;
    size_t binding_count;
    CM_VECTOR(struct block) blocks;
    cm_map constants;               /* the block of each storage, by its id */
    CM_VECTOR(cm_device *) devices; /* of each task */
    CM_VECTOR(cm_task) commits;     /* held back until the end */
    cm_operand *values;             /* by number */
    cm_operand *states;             /* where each variable is */
};

static inline struct block *block_of(const struct builder *builder, const cm_operand *operand) {
    return &builder->blocks.items[operand->slot];
}

/* Once it has all its tasks: cuts them into segments, gives each block its place, and has the
 * providers compile. */
cm_status cm_lay_out_blocks(struct builder *builder);

#endif
