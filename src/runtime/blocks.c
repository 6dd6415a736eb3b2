#include "runtime/blocks.h"

#include <stdlib.h>

/* ---- Segments ---- */

/* Whether the task reads a block that one of the segment's writes. */
static bool depends_on(const struct builder *builder, const cm_task *task,
                       const cm_segment *segment) {
    for (int i = 0; i < task->input_count; i++) {
        const struct block *block = block_of(builder, &task->inputs[i]);
        if (block->written_before > segment->first) return true;
    }
    return false;
}

static cm_status cut_segments(struct builder *builder) {
    cm_schedule *schedule = builder->schedule;
    cm_segment *last = NULL;
    for (size_t t = 0, move = 0; t < schedule->tasks.count; t++) {
        const cm_task *task = &schedule->tasks.items[t];
        cm_device *device = builder->devices.items[t];
        bool may_spread = builder->plan->target.branch_threads > 1 && device == cm_cpu() &&
                          !task->commits && cm_runs_a_kernel(task->op);
        bool starts = !last || device != last->device || may_spread != last->is_concurrent ||
                      !cm_runs_a_kernel(task->op) || !cm_runs_a_kernel(task[-1].op) ||
                      (may_spread && depends_on(builder, task, last));
        for (; move < schedule->moves.count && schedule->moves.items[move].before == t; move++)
            starts = true;
        if (starts &&
            !cm_push(&schedule->segments, (cm_segment){device, t, .is_concurrent = may_spread}))
            return CM_ERROR_MEMORY;
        last = &schedule->segments.items[schedule->segments.count - 1];
        last->count++;
        last->nodes += task->request && cm_runs_a_kernel(task->op);
        for (int i = 0; i < cm_output_count(task->op); i++)
            block_of(builder, &task->outputs[i])->written_before = t + 1;
    }
    return CM_OK;
}

/* What any task of a concurrent segment touches is in use throughout it. */
static void hold_throughout(struct builder *builder, cm_segment *segment) {
    segment->is_concurrent &= segment->count > 1;
    for (size_t t = 0; segment->is_concurrent && t < segment->count; t++) {
        const cm_task *task = &builder->schedule->tasks.items[segment->first + t];
        for (int i = 0; i < task->input_count + cm_output_count(task->op); i++) {
            cm_lease *lease = &block_of(builder, &task->inputs[i])->lease;
            lease->first = CM_MIN(lease->first, segment->first);
            lease->last = CM_MAX(lease->last, segment->first + segment->count - 1);
        }
    }
}

/* ---- From blocks to slots ---- */

/* A device runs independent tasks together, unless one takes over memory that another has used. So
 * small blocks rest for a while before that. Large ones keep the device busy alone. */
enum { RESTING_STEPS = 32, MOST_RESTING_BYTES = 4 << 20 };

static cm_status lay_out(struct builder *builder, int side) {
    bool overlaps = cm_memory_of(builder->plan->sides[side]);
    struct block *blocks = builder->blocks.items;
    cm_lease **leases = cm_temporary(builder->blocks.count, sizeof(cm_lease *));
    if (!leases) return CM_ERROR_MEMORY;
    size_t count = 0;
    for (struct block *block = blocks; block < blocks + builder->blocks.count; block++) {
        if (block->slot != NONE || block->side != side || !block->used || !block->lease.bytes)
            continue;
        if (builder->plan->target.no_memory_plan)
            block->lease.last = SIZE_MAX;
        else if (block->inherits != NONE && blocks[block->inherits].slot == NONE)
            block->lease.inherits = &blocks[block->inherits].lease;
        if (overlaps && block->lease.bytes <= MOST_RESTING_BYTES) block->lease.rest = RESTING_STEPS;
        leases[count++] = &block->lease;
    }
    return cm_arena_place(leases, count, &builder->schedule->arena_bytes[side]);
}

/* Turns the number of a block into that of its slot, and returns its offset there. */
static size_t locate(const struct builder *builder, int *slot) {
    const struct block *block = &builder->blocks.items[*slot];
    *slot = block->slot == NONE ? block->side : block->slot;
    return block->lease.offset;
}

static int by_time(const void *a, const void *b) {
    const cm_move *x = a, *y = b;
    return x->before != y->before ? (x->before < y->before ? -1 : 1) : x->to - y->to;
}

cm_status cm_lay_out_blocks(struct builder *builder) {
    cm_schedule *schedule = builder->schedule;
    cm_move *moves = schedule->moves.items;
    if (schedule->moves.count) qsort(moves, schedule->moves.count, sizeof *moves, by_time);
    CM_TRY(cut_segments(builder));
    for (size_t i = 0; i < schedule->segments.count; i++)
        hold_throughout(builder, &schedule->segments.items[i]);
    for (int side = 0; side < builder->plan->side_count; side++) CM_TRY(lay_out(builder, side));
    for (size_t i = 0; i < schedule->moves.count; i++) {
        moves[i].to_offset = locate(builder, &moves[i].to);
        moves[i].from_offset = locate(builder, &moves[i].from);
    }
    for (size_t t = 0; t < schedule->tasks.count; t++) {
        cm_task *task = &schedule->tasks.items[t];
        for (int i = 0; i < task->input_count + cm_output_count(task->op); i++) {
            cm_layout *layout = &task->inputs[i].layout;
            layout->offset +=
                (int64_t)(locate(builder, &task->inputs[i].slot) / cm_dtype_size(layout->dtype));
        }
    }
    for (size_t i = 0; i < schedule->segments.count; i++) {
        cm_segment *segment = &schedule->segments.items[i];
        cm_device *device = segment->device;
        const cm_task *tasks = schedule->tasks.items + segment->first;
        if (device->provider->compile && cm_runs_a_kernel(tasks->op))
            CM_TRY(
                cm_provider_status(device, device->provider->compile(device, tasks, segment->count,
                                                                     &segment->program)));
    }
    return CM_OK;
}
