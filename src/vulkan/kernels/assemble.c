/* Concat and pad. Neighbouring parts share a dispatch, since ones that write into the same rows
 * would need barriers between them. */
#include "vulkan/kernels/chain.h"

enum { MOST_PARTS = 6, WORDS = 31, VECTOR_BYTES = 16 };

struct parameters {
    uint32_t count, words[WORDS];
};
CM_VK_PARAMETERS(struct parameters);

/* An input, broadcast to its window of the output. */
struct part {
    cm_vk_view from, to;
};

/* Parts as boxes in a window. The output is operand 0, whose box is the window. */
struct batch {
    int count;
    cm_layout layouts[1 + MOST_PARTS];
    int64_t starts[1 + MOST_PARTS][CM_MAX_RANK];
};

static void frame(const cm_layout *output, const struct part parts[], int count,
                  struct batch *batch) {
    cm_layout *window = &batch->layouts[0];
    batch->count = 1 + count;
    *window = *output;
    for (int i = 0; i < count; i++) batch->layouts[1 + i] = parts[i].from.layout;
    for (int axis = 0; axis < output->rank; axis++) {
        int64_t low = INT64_MAX, high = 0;
        for (int i = 0; i < count; i++) {
            const cm_layout *to = &parts[i].to.layout;
            int64_t start =
                (to->offset - output->offset) / output->strides[axis] % output->sizes[axis];
            batch->starts[1 + i][axis] = start;
            low = CM_MIN(low, start);
            high = CM_MAX(high, start + to->sizes[axis]);
        }
        for (int i = 0; i < count; i++) batch->starts[1 + i][axis] -= low;
        batch->starts[0][axis] = 0;
        window->offset += low * output->strides[axis];
        window->sizes[axis] = high - low;
    }
}

static bool is_bounded(const struct batch *batch, int axis) {
    for (int i = 1; i < batch->count; i++)
        if (batch->layouts[i].sizes[axis] != batch->layouts[0].sizes[axis]) return true;
    return false;
}

/* As cm_layout_collapse, but an axis that is bounded never joins the one before it. */
static void collapse(struct batch *batch) {
    int kept = 0, rank = batch->layouts[0].rank;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = batch->layouts[0].sizes[axis];
        if (size == 1 && (kept || axis + 1 < rank)) continue;
        bool merges = kept && !is_bounded(batch, axis);
        for (const cm_layout *x = batch->layouts; merges && x < batch->layouts + batch->count; x++)
            merges = x->sizes[kept - 1] == 1 || x->strides[kept - 1] == x->strides[axis] * size;
        kept -= merges;
        for (int i = 0; i < batch->count; i++) {
            cm_layout *x = &batch->layouts[i];
            x->sizes[kept] = merges ? x->sizes[kept] * size : x->sizes[axis];
            x->strides[kept] = x->strides[axis];
            batch->starts[i][kept] =
                merges ? batch->starts[i][kept] * size : batch->starts[i][axis];
        }
        kept++;
    }
    for (int i = 0; i < batch->count; i++) batch->layouts[i].rank = kept;
}

/* Sets `*fits` to whether one dispatch can copy these parts, and if so records it. */
static cm_status record_batch(const cm_vk_job *job, const struct part parts[], int count,
                              bool *fits) {
    struct batch batch;
    frame(&job->task->outputs[0].layout, parts, count, &batch);
    collapse(&batch);
    int rank = batch.layouts[0].rank, inner = rank - 1;
    uint32_t bounded = 0;
    for (int axis = 0; axis < rank; axis++)
        bounded |= (uint32_t)is_bounded(&batch, inner - axis) << axis;
    *fits =
        rank > 0 && 1 + 2 * rank + count * (1 + rank + 2 * __builtin_popcount(bounded)) <= WORDS;
    for (int i = 0; *fits && i < batch.count; i++) *fits = cm_vk_can_bind(job, &batch.layouts[i]);
    if (!*fits) return CM_OK;

    cm_vk_dispatch dispatch = {0};
    int64_t lowest_bit = VECTOR_BYTES;
    size_t size = cm_dtype_size(batch.layouts[0].dtype);
    for (int i = 0; i < batch.count; i++) {
        cm_vk_view view = {i ? parts[i - 1].from.buffer : parts[0].to.buffer, batch.layouts[i]};
        int32_t offset;
        CM_TRY(cm_vk_bind(job, &view, &dispatch.bindings[i], &offset));
        batch.layouts[i].offset = offset;
        lowest_bit |= batch.starts[i][inner] * (int64_t)size;
    }
    size_t bytes = cm_vk_coarsen(batch.layouts, batch.count, (size_t)(lowest_bit & -lowest_bit));

    struct parameters parameters = {(uint32_t)cm_layout_count(&batch.layouts[0])};
    uint32_t *word = parameters.words;
    for (int axis = rank; axis--;) *word++ = (uint32_t)batch.layouts[0].sizes[axis];
    for (int i = 0; i < batch.count; i++) {
        const cm_layout *x = &batch.layouts[i];
        batch.starts[i][inner] /= (int64_t)(bytes / size);
        *word++ = (uint32_t)x->offset;
        for (int axis = rank; axis--;) {
            *word++ = (uint32_t)x->strides[axis];
            if (!i || !(bounded >> (inner - axis) & 1)) continue;
            *word++ = (uint32_t)batch.starts[i][axis];
            *word++ = (uint32_t)x->sizes[axis];
        }
    }
    dispatch.variant = (cm_vk_variant){
        CM_VK_ASSEMBLE,
        {(uint32_t)rank, (uint32_t)count, batch.layouts[0].dtype, bytes == VECTOR_BYTES, bounded}};
    dispatch.groups = cm_ceil_div(parameters.count, CM_VK_GROUP_SIZE);
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

/* Records as many of the first parts as it can together, and counts them. */
static cm_status record_some(const cm_vk_job *job, const struct part parts[], int count,
                             int *done) {
    *done = 0;
    while (*done < count && !cm_vk_lies_across(job, &parts[*done].from.layout)) ++*done;
    for (; *done > 1; --*done) {
        bool fits;
        CM_TRY(record_batch(job, parts, *done, &fits));
        if (fits) return CM_OK;
    }
    *done = 1;
    return cm_vk_copy(job, &parts[0].to, &parts[0].from);
}

static cm_status record(const cm_vk_job *job) {
    const cm_task *task = job->task;
    struct part parts[MOST_PARTS];
    int64_t cursor = 0;
    for (int next = 0, count = 0, done; count || next < task->input_count; count -= done) {
        for (; count < MOST_PARTS && next < task->input_count; next++) {
            cm_vk_view from = cm_vk_input(job, next), to = cm_vk_output(job, 0);
            task->op->place(task->attributes, &from.layout, &cursor, &to.layout);
            parts[count] = (struct part){cm_vk_broadcast(&from, &to.layout), to};
            count += cm_layout_count(&to.layout) > 0;
        }
        if (!count) break;
        CM_TRY(record_some(job, parts, count, &done));
        memmove(parts, parts + done, (size_t)(count - done) * sizeof *parts);
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_assemble_kernel = {cm_vk_takes_any, record};
