/* Attention in one pass, and its gradient in two. A pass that is past a limit of the device is
 * halved, and halves of what it sums over are merged afterwards. */
#include "vulkan/kernels/attention.h"

#include "ops/attention.h"
#include "vulkan/kernels/chain.h"

#include <math.h>

enum { BATCH, HEADS, ROWS, WIDTH };
enum { STATISTICS_WIDTH = 4 };
/* Tiles that one workgroup streams. The second keeps within lavapipe's limit on loops. The third is
 * for a few queries after a long past, where halves that run side by side finish sooner. */
enum { MOST_STEPS = 4096, MOST_SOFTWARE_STEPS = 256, MOST_IDLE_STEPS = 32, FEW_GROUPS = 32 };

static cm_status attend(const cm_vk_job *job, const cm_vk_attention *attention);

static cm_status dense_temporary(const cm_vk_job *job, cm_dtype dtype, const int64_t sizes[],
                                 int64_t width, cm_vk_view *view) {
    cm_layout layout;
    cm_layout_of(&(cm_type){dtype, CM_SHAPE(sizes[BATCH], sizes[HEADS], sizes[ROWS], width)},
                 &layout);
    CM_TRY(cm_vk_temporary(job, dtype, cm_layout_count(&layout), view));
    layout.offset = view->layout.offset;
    view->layout = layout;
    return CM_OK;
}

/* ---- Halving ---- */

enum cut { BY_BATCH, BY_HEAD, BY_QUERY, BY_KEY, UNCUT };

static bool is_of_keys(const cm_vk_attention *attention, int operand) {
    bool is_streamed = operand == CM_VK_FIRST || operand == CM_VK_SECOND;
    return operand < CM_VK_MASK && is_streamed != (attention->pass == CM_VK_KEYS);
}

static bool is_result(const cm_vk_attention *attention, int operand) {
    return attention->views[operand].layout.rank &&
           (operand == CM_VK_PULLED ||
            (operand == CM_VK_MIXED && attention->pass != CM_VK_QUERIES));
}

static const int64_t *sizes_of_side(const cm_vk_attention *attention, bool keys) {
    return attention
        ->views[is_of_keys(attention, CM_VK_FIRST) == keys ? CM_VK_FIRST : CM_VK_OWN_FIRST]
        .layout.sizes;
}

/* The axis of an operand that a cut goes through, or -1. */
static int axis_of(const cm_vk_attention *attention, int operand, enum cut cut) {
    bool of_keys = is_of_keys(attention, operand);
    if (!attention->views[operand].layout.rank) return -1;
    if (cut == BY_BATCH) return BATCH;
    if (cut == BY_HEAD) return of_keys && sizes_of_side(attention, true)[HEADS] == 1 ? -1 : HEADS;
    if (cut == BY_QUERY) return of_keys ? -1 : ROWS;
    return operand == CM_VK_MASK ? WIDTH : of_keys ? ROWS : -1;
}

static cm_vk_attention half_of(const cm_vk_attention *whole, enum cut cut, bool second) {
    const int64_t *queries = sizes_of_side(whole, false), *keys = sizes_of_side(whole, true);
    int64_t size = cut == BY_KEY || (cut == BY_HEAD && keys[HEADS] > 1)
                       ? keys[CM_MIN((int)cut, ROWS)]
                       : queries[cut];
    int64_t first = second ? size / 2 : 0, count = second ? size - size / 2 : size / 2;
    cm_vk_attention half = *whole;
    for (int i = 0; i < CM_VK_ATTENTION_OPERANDS; i++) {
        cm_layout *layout = &half.views[i].layout;
        int axis = axis_of(whole, i, cut);
        if (axis < 0) continue;
        int64_t each = layout->sizes[axis] / CM_MAX(size, 1);
        layout->offset += first * each * layout->strides[axis];
        layout->sizes[axis] = count * each;
    }
    half.past += cut == BY_QUERY ? first : cut == BY_KEY ? -first : 0;
    return half;
}

/* Through the axis along which an operand stretches furthest. */
static enum cut cut_for(const cm_vk_attention *attention, int operand) {
    const cm_layout *layout = &attention->views[operand].layout;
    enum cut best = UNCUT;
    int64_t furthest = 0;
    for (enum cut cut = BY_BATCH; cut < UNCUT; cut++) {
        int axis = axis_of(attention, operand, cut);
        int64_t reach = axis < 0 ? 0 : layout->strides[axis] * (layout->sizes[axis] - 1);
        if (reach > furthest) best = cut;
        furthest = CM_MAX(furthest, reach);
    }
    return best;
}

/* What is written comes first, so that a merge can bind it, and its halves in F32. */
static enum cut choose_cut(const cm_vk_job *job, const cm_vk_attention *attention) {
    for (int i = CM_VK_ATTENTION_OPERANDS; i--;) {
        const cm_layout *layout = &attention->views[i].layout;
        if (!layout->rank || (!is_result(attention, i) && i != CM_VK_STATISTICS)) continue;
        int64_t room = cm_layout_count(layout) / layout->sizes[WIDTH] *
                       CM_MAX(layout->sizes[WIDTH], STATISTICS_WIDTH);
        if (is_result(attention, i) && room > cm_vk_most_bound(job, CM_F32))
            return cut_for(attention, i);
        if ((i != CM_VK_STATISTICS || attention->pass != CM_VK_KEYS) &&
            !cm_vk_can_bind(job, layout))
            return cut_for(attention, i);
    }
    for (int i = 0; i < CM_VK_ATTENTION_OPERANDS; i++) {
        const cm_layout *layout = &attention->views[i].layout;
        if (layout->rank && !cm_vk_can_bind(job, layout)) return cut_for(attention, i);
    }
    int64_t steps, groups, rows = attention->views[CM_VK_FIRST].layout.sizes[ROWS];
    cm_vk_measure_attention(job->device, attention, &steps, &groups);
    if (steps <= (!job->device->is_gpu  ? MOST_SOFTWARE_STEPS
                  : groups < FEW_GROUPS ? MOST_IDLE_STEPS
                                        : MOST_STEPS))
        return UNCUT;
    return attention->pass != CM_VK_KEYS ? BY_KEY : rows > steps ? BY_QUERY : BY_HEAD;
}

/* ---- Merging ---- */

struct merge_parameters {
    int32_t sizes[4], result_strides[4], statistics_strides[4], offsets[6];
    uint32_t count;
};
CM_VK_PARAMETERS(struct merge_parameters);

static cm_status merge(const cm_vk_job *job, const cm_vk_attention *whole,
                       const cm_vk_attention halves[2], int operand) {
    const cm_layout *result = &whole->views[operand].layout,
                    *statistics = &whole->views[CM_VK_STATISTICS].layout;
    bool weighs = whole->pass != CM_VK_KEYS;
    int64_t count = cm_layout_count(result);
    cm_vk_dispatch dispatch = {
        {CM_VK_ATTENTION_MERGE, {result->dtype, weighs, statistics->rank > 0}},
        .groups = cm_ceil_div(count, CM_VK_RUN)};
    struct merge_parameters parameters = {.count = (uint32_t)count};
    for (int axis = 0; axis <= WIDTH; axis++) {
        parameters.sizes[axis] = (int32_t)result->sizes[axis];
        parameters.result_strides[axis] = (int32_t)result->strides[axis];
        parameters.statistics_strides[axis] = (int32_t)statistics->strides[axis];
    }
    for (int i = 0; i < 6; i += weighs ? 1 : 2) {
        const cm_vk_view *view =
            &(i < 2 ? whole : &halves[i / 2 - 1])->views[i % 2 ? CM_VK_STATISTICS : operand];
        if (view->layout.rank)
            CM_TRY(cm_vk_bind(job, view, &dispatch.bindings[i], &parameters.offsets[i]));
    }
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

static cm_status write_aside(const cm_vk_job *job, cm_vk_attention *half) {
    const int64_t *own = half->views[CM_VK_OWN_FIRST].layout.sizes;
    for (int i = CM_VK_MIXED; i <= CM_VK_PULLED; i++)
        if (is_result(half, i))
            CM_TRY(dense_temporary(job, CM_F32, own, half->views[i].layout.sizes[WIDTH],
                                   &half->views[i]));
    if (half->pass == CM_VK_KEYS) return CM_OK;
    return dense_temporary(job, CM_F32, own, STATISTICS_WIDTH, &half->views[CM_VK_STATISTICS]);
}

static cm_status attend(const cm_vk_job *job, const cm_vk_attention *attention) {
    if (!cm_layout_count(&attention->views[CM_VK_OWN_FIRST].layout)) return CM_OK;
    enum cut cut = choose_cut(job, attention);
    if (cut == UNCUT) return cm_vk_dispatch_attention(job, attention);
    bool is_summed = axis_of(attention, CM_VK_OWN_FIRST, cut) < 0;
    cm_vk_attention halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = half_of(attention, cut, i);
        if (is_summed) CM_TRY(write_aside(job, &halves[i]));
        CM_TRY(attend(job, &halves[i]));
    }
    for (int i = CM_VK_MIXED; is_summed && i <= CM_VK_PULLED; i++)
        if (is_result(attention, i)) CM_TRY(merge(job, attention, halves, i));
    return CM_OK;
}

/* ---- The ops ---- */

static bool is_taken_width(cm_dim width) {
    return !width.expression && width.size > 0 && width.size <= CM_VK_WIDEST_HEAD;
}

/* The gradient's inputs are y and g, and then the op's. */
static int first_own_input(const cm_op *op) {
    return op == &cm_op_attention_gradient ? 2 : 0;
}

static bool takes(const cm_request *request) {
    cm_tensor *const *x = request->inputs + first_own_input(request->op);
    return cm_vk_reads_quads(x[0]->type.dtype) && is_taken_width(x[0]->type.shape.dims[WIDTH]) &&
           is_taken_width(x[2]->type.shape.dims[WIDTH]);
}

/* An input as the shaders can read it: a copy, if it is reversed or its rows have gaps. */
static cm_status readable(const cm_vk_job *job, int index, bool is_mask, cm_vk_view *view) {
    *view = cm_vk_input(job, index);
    const cm_layout *layout = &view->layout;
    bool fine = is_mask || layout->sizes[WIDTH] == 1 || layout->strides[WIDTH] == 1;
    for (int axis = 0; axis < layout->rank; axis++)
        fine &= layout->sizes[axis] == 1 || layout->strides[axis] >= 0;
    return fine || !cm_layout_count(layout) ? CM_OK : cm_vk_make_dense(job, view);
}

/* An output that is (batch, rows, heads, width). */
static cm_vk_view heads_first(cm_vk_view view) {
    const cm_layout given = view.layout;
    for (int axis = HEADS; axis <= ROWS; axis++) {
        view.layout.sizes[axis] = given.sizes[HEADS + ROWS - axis];
        view.layout.strides[axis] = given.strides[HEADS + ROWS - axis];
    }
    return view;
}

static cm_status record(const cm_vk_job *job) {
    const cm_attention_attributes *attributes = job->task->attributes;
    int start = first_own_input(job->task->op);
    cm_vk_view inputs[6] = {0}, none = {0}, statistics;
    for (int i = 0; i < job->task->input_count; i++)
        CM_TRY(readable(job, i, i == start + 3, &inputs[i]));
    cm_vk_view q = inputs[start], k = inputs[start + 1], v = inputs[start + 2],
               mask = inputs[start + 3];
    int64_t keys = k.layout.sizes[ROWS],
            past = attributes->causal ? CM_MIN(attributes->past.size, keys) : keys;
    double scale =
        attributes->scale != 0 ? attributes->scale : 1 / sqrt((double)q.layout.sizes[WIDTH]);
    if (job->task->input_count > start + 3) {
        mask.layout = q.layout;
        mask.layout.dtype = inputs[start + 3].layout.dtype;
        mask.layout.sizes[WIDTH] = keys;
        cm_layout_broadcast(&inputs[start + 3].layout, &mask.layout);
    }
    if (!start) {
        cm_vk_view y =
            attributes->heads_last ? heads_first(cm_vk_output(job, 0)) : cm_vk_output(job, 0);
        return attend(job, &(cm_vk_attention){
                               CM_VK_FORWARD, {q, none, k, v, y, none, mask, none}, past, scale});
    }
    cm_vk_view y = inputs[0], g = inputs[1], of[3];
    for (int i = 0; i < 3; i++) of[i] = heads_first(cm_vk_output(job, i));
    CM_TRY(dense_temporary(job, CM_F32, q.layout.sizes, STATISTICS_WIDTH, &statistics));
    CM_TRY(attend(job, &(cm_vk_attention){
                           CM_VK_QUERIES, {q, g, k, v, y, of[0], mask, statistics}, past, scale}));
    return attend(job, &(cm_vk_attention){
                           CM_VK_KEYS, {k, v, q, g, of[2], of[1], mask, statistics}, past, scale});
}

const cm_vk_kernel cm_vk_attention_kernel = {takes, record};
