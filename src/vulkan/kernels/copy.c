/* Copies and casts: as a chain of at most one step, or through tiles if they transpose. */
#include "vulkan/kernels/chain.h"

enum { TO, FROM };

size_t cm_vk_coarsen(cm_layout layouts[], int count, size_t most_bytes) {
    static const cm_dtype by_size[] = {[1] = CM_U8, [2] = CM_U16, [4] = CM_U32, [8] = CM_U64};
    size_t bytes = cm_dtype_size(layouts[0].dtype);
    int inner = layouts[0].rank - 1;
    for (; bytes < most_bytes; bytes *= 2) {
        bool pairs = true;
        for (const cm_layout *layout = layouts; layout < layouts + count; layout++) {
            int64_t all = layout->offset | layout->sizes[inner];
            for (int axis = 0; axis < inner; axis++) all |= layout->strides[axis];
            pairs &= layout->strides[inner] == 1 && all % 2 == 0;
        }
        if (!pairs) break;
        for (cm_layout *layout = layouts; layout < layouts + count; layout++) {
            layout->offset /= 2;
            layout->sizes[inner] /= 2;
            for (int axis = 0; axis < inner; axis++) layout->strides[axis] /= 2;
        }
    }
    for (int i = 0; i < count; i++) layouts[i].dtype = by_size[CM_MIN(bytes, 8)];
    return bytes;
}

/* ---- Transposing ---- */

/* A tile's side, as in the shader; and what a matrix needs for tiles to be worth it. */
enum { TILE = 64, LEAST_SIDE = 16, LEAST_ELEMENTS = 1 << 14, MOST_OTHER_AXES = 4 };

struct parameters {
    int32_t other_sizes[MOST_OTHER_AXES], other_strides[2][MOST_OTHER_AXES];
    int32_t rows, columns, row_stride, column_stride, matrices;
    uint32_t words[4];
};
CM_VK_PARAMETERS(struct parameters);

/* Of a collapsed layout: the axis other than the last along which it is contiguous, or -1. */
static int across_axis(const cm_vk_job *job, const cm_layout *layout) {
    int inner = layout->rank - 1;
    if (!job->device->cooperates || cm_layout_count(layout) < LEAST_ELEMENTS ||
        cm_dtype_size(layout->dtype) > 4 || layout->rank > 2 + MOST_OTHER_AXES ||
        layout->sizes[inner] < LEAST_SIDE || layout->strides[inner] < LEAST_SIDE)
        return -1;
    for (int axis = 0; axis < inner; axis++)
        if (layout->strides[axis] == 1 && layout->sizes[axis] >= LEAST_SIDE) return axis;
    return -1;
}

bool cm_vk_lies_across(const cm_vk_job *job, const cm_layout *layout) {
    cm_layout runs = *layout;
    cm_layout_collapse(&runs, 1);
    return across_axis(job, &runs) >= 0;
}

static bool is_in_fours(const cm_layout *layout, int contiguous) {
    int64_t all = layout->offset | layout->sizes[contiguous];
    for (int axis = 0; axis < layout->rank; axis++)
        if (axis != contiguous) all |= layout->strides[axis];
    return all % 4 == 0;
}

/* The shader finds its own places, so to the chain each operand is a vector. */
static cm_status transpose(const cm_vk_job *job, cm_vk_chain *chain, int across) {
    const cm_layout to = chain->layouts[TO], from = chain->layouts[FROM];
    int inner = to.rank - 1, others = 0;
    struct parameters parameters = {.rows = (int32_t)to.sizes[across],
                                    .columns = (int32_t)to.sizes[inner],
                                    .row_stride = (int32_t)to.strides[across],
                                    .column_stride = (int32_t)from.strides[inner],
                                    .matrices = 1};
    for (int axis = 0; axis < inner; axis++) {
        if (axis == across) continue;
        parameters.matrices *= parameters.other_sizes[others] = (int32_t)to.sizes[axis];
        parameters.other_strides[TO][others] = (int32_t)to.strides[axis];
        parameters.other_strides[FROM][others++] = (int32_t)from.strides[axis];
    }
    int64_t spans[2];
    for (int i = 0; i < 2; i++) {
        cm_layout *layout = &chain->layouts[i];
        spans[i] = cm_layout_span(layout, &(int64_t){0});
        *layout = (cm_layout){layout->dtype, 1, layout->offset, {spans[i]}, {1}};
    }
    bool gated = cm_vk_is_gated(job),
         aligned = is_in_fours(&to, inner) && is_in_fours(&from, across);
    cm_vk_dispatch dispatch = {{CM_VK_TRANSPOSE, {(uint32_t)others, gated, aligned, TILE}},
                               .groups = parameters.matrices * cm_ceil_div(parameters.rows, TILE) *
                                         cm_ceil_div(parameters.columns, TILE)};
    if (gated) dispatch.bindings[0] = cm_vk_status_range(job->status);
    CM_TRY(cm_vk_chain_encode(job, chain, 0, CM_MAX(spans[TO], spans[FROM]), aligned ? 4 : 1,
                              &dispatch, parameters.words));
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

static bool can_transpose(const cm_vk_job *job, const cm_layout layouts[2]) {
    bool can = layouts[TO].strides[layouts[TO].rank - 1] == 1;
    for (int i = 0; i < 2; i++) {
        int64_t lowest;
        cm_layout_span(&layouts[i], &lowest);
        can &= lowest == layouts[i].offset && cm_vk_can_bind(job, &layouts[i]);
    }
    return can;
}

/* ---- Copying ---- */

cm_status cm_vk_copy(const cm_vk_job *job, const cm_vk_view *to, const cm_vk_view *from) {
    if (!cm_layout_count(&to->layout)) return CM_OK;
    cm_vk_chain chain = {.count = 2,
                         .buffers = {to->buffer, from->buffer},
                         .layouts = {to->layout, cm_vk_broadcast(from, &to->layout).layout}};
    cm_layout *layouts = chain.layouts;
    cm_layout_collapse(layouts, 2);
    if (layouts[TO].dtype != layouts[FROM].dtype) {
        chain.formula = cm_formula_of(&cm_op_cast, &layouts[FROM].dtype, 1, layouts[TO].dtype);
    } else {
        cm_vk_coarsen(layouts, 2, 4);
        cm_layout_collapse(layouts, 2);
        chain.formula = (cm_formula){1, .output_count = 1, .dtypes = {(uint8_t)layouts[TO].dtype}};
    }
    int across = across_axis(job, &layouts[FROM]);
    if (across >= 0 && !cm_vk_needs_of(&chain.formula) && can_transpose(job, layouts))
        return transpose(job, &chain, across);
    return cm_vk_chain_record(job, &chain);
}

cm_status cm_vk_make_dense(const cm_vk_job *job, cm_vk_view *view) {
    cm_vk_view from = *view;
    cm_type type;
    cm_type_of(&from.layout, &type);
    CM_TRY(cm_vk_temporary(job, type.dtype, cm_layout_count(&from.layout), view));
    int64_t offset = view->layout.offset;
    cm_layout_of(&type, &view->layout);
    view->layout.offset = offset;
    return cm_vk_copy(job, view, &from);
}

static bool takes(const cm_request *request) {
    cm_dtype from = request->inputs[0]->type.dtype;
    cm_dtype to = (cm_dtype)((const cm_cast_attributes *)request->attributes)->dtype;
    return !(from == CM_F64 && cm_dtype_is_narrow(to)) &&
           !(to == CM_F64 && cm_dtype_is_narrow(from));
}

static cm_status record(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    return cm_vk_copy(job, &y, &x);
}

const cm_vk_kernel cm_vk_copy_kernel = {takes, record};
