/* A product is one dispatch unless an operand is over the binding range. Then its results are cut
 * into boxes, and a box's slices of the depth are shared among dispatches. */
#include "ops/stored.h"
#include "vulkan/kernels/chain.h"
#include "vulkan/kernels/epilogue.h"
#include "vulkan/kernels/tiling.h"

enum { A, B, BIAS, SCALES, PARTIAL, TICKETS, C };
enum { HAS_BIAS = 1, IS_SLICED = 2, C_HAS_VECTORS = 4, TWO_BUFFERS = 8, UNROLLS = 16 };
enum { OWN_CONSTANTS = 12, MOST_SLICES = 0xffff };

struct parameters {
    int32_t first[CM_VK_PRODUCT_AXES], end[CM_VK_PRODUCT_AXES];
    uint32_t a_offset, b_offset, c_offset, slicing, small_offsets,
        chain_words[CM_VK_EPILOGUE_WORDS];
    int32_t own[CM_VK_PRODUCT_WORDS];
};
CM_VK_PARAMETERS(struct parameters);

struct box {
    int64_t first[CM_VK_PRODUCT_AXES], end[CM_VK_PRODUCT_AXES];
};

struct work {
    const cm_vk_job *job;
    const cm_vk_product *product;
    cm_vk_sharing sharing;
    int64_t grains[CM_VK_PRODUCT_AXES]; /* a cut is at a multiple, to keep vectors whole */
    int64_t slices;
    bool hands_on; /* slices give each other their sums through scratch memory */
    cm_vk_dispatch dispatch;
    struct parameters parameters;
};

/* ---- Factors ---- */

cm_vk_view cm_vk_product_weight(const cm_vk_job *job, cm_vk_product *product) {
    bool is_stored = job->task->op->family == CM_FAMILY_STORED;
    product->block = is_stored ? ((const cm_packing *)job->task->attributes)->block : 0;
    if (product->block) product->scales = cm_vk_input(job, 2);
    product->bias = cm_vk_input(job, product->block ? 3 : 2);
    return cm_vk_input(job, 1);
}

int64_t cm_vk_vector_width(const cm_vk_product *product, const cm_vk_factor *factor, int axis,
                           int64_t most) {
    bool fits = !factor->slack && factor->view.layout.offset % most == 0;
    for (int i = 0; i < CM_VK_PRODUCT_AXES; i++) {
        struct cm_vk_course course = factor->axes[i];
        if (i != axis)
            fits &=
                product->sizes[i] == 1 || (course.outer % most == 0 && course.inner % most == 0);
        else if (course.period > 1)
            fits &= course.inner == 1 && course.period % most == 0 && course.outer % most == 0;
        else
            fits &= course.outer == 1 && product->sizes[i] % most == 0;
    }
    return fits ? most : 1;
}

/* A vector over all that a box may touch of a factor. */
static cm_vk_view under(const cm_vk_factor *factor, const struct box *box) {
    int64_t low = 0, high = factor->slack;
    for (int i = 0; i < CM_VK_PRODUCT_AXES; i++) {
        struct cm_vk_course course = factor->axes[i];
        int64_t period = CM_MAX(course.period, 1), first = box->first[i], last = box->end[i] - 1;
        if (last < first) continue;
        bool wraps = first / period != last / period;
        int64_t ends[][2] = {
            {first / period * course.outer, last / period * course.outer},
            {(wraps ? 0 : first % period) * course.inner,
             (wraps ? period - 1 : last % period) * course.inner},
        };
        for (int digit = 0; digit < 2; digit++) {
            low += CM_MIN(ends[digit][0], ends[digit][1]);
            high += CM_MAX(ends[digit][0], ends[digit][1]);
        }
    }
    return cm_vk_stretch(&factor->view, low,
                         cm_layout_count(&factor->view.layout) ? high - low + 1 : 0);
}

/* How many times over the factor fills a binding. */
static double load_of(const struct work *work, const cm_vk_factor *factor, const struct box *box) {
    int64_t most = cm_vk_most_bound(work->job, factor->view.layout.dtype);
    if (factor == &work->product->c) most = CM_MIN(most, cm_vk_most_finished(work->job));
    return (double)under(factor, box).layout.sizes[0] / (double)most;
}

/* The most for any one slice. */
static double load_of_slices(const struct work *work, const cm_vk_factor *factor,
                             const struct box *box) {
    double most = load_of(work, factor, box);
    if (most <= 1) return most;
    struct box slice = *box;
    most = 0;
    for (int64_t k = 0; k < box->end[CM_VK_DEPTH]; k += work->sharing.slice_depth) {
        slice.first[CM_VK_DEPTH] = k;
        slice.end[CM_VK_DEPTH] = CM_MIN(k + work->sharing.slice_depth, box->end[CM_VK_DEPTH]);
        double load = load_of(work, factor, &slice);
        most = CM_MAX(most, load);
    }
    return most;
}

static bool inputs_fit(const struct work *work, const struct box *box) {
    return load_of(work, &work->product->a, box) <= 1 && load_of(work, &work->product->b, box) <= 1;
}

/* ---- Dispatching ---- */

static int64_t tiles_in(const struct work *work, const struct box *box) {
    const cm_vk_tiling *tiling = &work->sharing.tiling;
    return (box->end[CM_VK_MATRIX] - box->first[CM_VK_MATRIX]) *
           cm_ceil_div(box->end[CM_VK_ROW] - box->first[CM_VK_ROW], tiling->rows) *
           cm_ceil_div(box->end[CM_VK_COLUMN] - box->first[CM_VK_COLUMN], tiling->columns);
}

static int64_t partial_sums_in(const struct work *work, const struct box *box) {
    const cm_vk_tiling *tiling = &work->sharing.tiling;
    return work->hands_on ? tiles_in(work, box) * work->slices * tiling->rows * tiling->columns : 0;
}

/* Sets the offset from which the shader's whole-product indices lead into the binding. */
static cm_status bind(struct work *work, const cm_vk_factor *factor, const struct box *box,
                      int binding, uint32_t *offset) {
    cm_vk_view view = under(factor, box);
    int32_t start;
    if (binding == C && work->sharing.tiling.engine != CM_VK_INTEGERS)
        CM_TRY(cm_vk_bind_epilogue(work->job, &view, &work->dispatch, work->parameters.chain_words,
                                   &start));
    else
        CM_TRY(cm_vk_bind(work->job, &view, &work->dispatch.bindings[binding], &start));
    *offset = (uint32_t)(start + factor->view.layout.offset - view.layout.offset);
    return CM_OK;
}

static cm_status record_slices(struct work *work, struct box box) {
    int64_t slice_depth = work->sharing.slice_depth;
    int64_t slices =
        CM_MAX(cm_ceil_div(box.end[CM_VK_DEPTH] - box.first[CM_VK_DEPTH], slice_depth), 1);
    bool halves = !work->hands_on || !inputs_fit(work, &box);
    /* Without coherence the last slice goes alone, so that a barrier comes before its adding. */
    bool adds = box.end[CM_VK_DEPTH] == work->product->sizes[CM_VK_DEPTH];
    if (slices > 1 && (halves || (adds && !work->job->device->features.coherence))) {
        struct box rest = box;
        rest.first[CM_VK_DEPTH] = box.end[CM_VK_DEPTH] =
            box.first[CM_VK_DEPTH] + (halves ? slices / 2 : slices - 1) * slice_depth;
        CM_TRY(record_slices(work, box));
        return record_slices(work, rest);
    }
    work->dispatch.multiply_adds = 1;
    for (int i = 0; i < CM_VK_PRODUCT_AXES; i++) {
        work->dispatch.multiply_adds *= (double)(box.end[i] - box.first[i]);
        work->parameters.first[i] = (int32_t)box.first[i];
        work->parameters.end[i] = (int32_t)box.end[i];
    }
    CM_TRY(bind(work, &work->product->a, &box, A, &work->parameters.a_offset));
    CM_TRY(bind(work, &work->product->b, &box, B, &work->parameters.b_offset));
    work->dispatch.groups = tiles_in(work, &box) * slices;
    return CM_VK_DISPATCH(work->job, &work->dispatch, &work->parameters);
}

static cm_status record_fitting(struct work *work, const struct box *box) {
    CM_TRY(bind(work, &work->product->c, box, C, &work->parameters.c_offset));
    if (work->hands_on) {
        cm_vk_view partial;
        int32_t start;
        CM_TRY(cm_vk_temporary(work->job, CM_F32, partial_sums_in(work, box), &partial));
        CM_TRY(cm_vk_bind(work->job, &partial, &work->dispatch.bindings[PARTIAL], &start));
        work->dispatch.bindings[TICKETS] = cm_vk_tickets(work->job, tiles_in(work, box));
    }
    return record_slices(work, *box);
}

/* ---- Cutting ---- */

/* What a box asks of the device, as multiples of what it has. */
struct loads {
    double most, sum;
};

static struct loads loads_of(const struct work *work, const struct box *box) {
    double each[] = {
        load_of(work, &work->product->c, box),
        load_of_slices(work, &work->product->a, box),
        load_of_slices(work, &work->product->b, box),
        (double)partial_sums_in(work, box) / (double)cm_vk_most_bound(work->job, CM_F32),
        work->hands_on ? (double)tiles_in(work, box) / (double)CM_VK_MOST_TICKETS : 0,
    };
    struct loads loads = {0};
    for (size_t i = 0; i < CM_COUNT(each); i++) {
        loads.most = CM_MAX(loads.most, each[i]);
        loads.sum += each[i] > 1 ? each[i] : 0;
    }
    return loads;
}

/* Near the middle, and between periods if it can be. It is `first` if there is no cut. */
static int64_t cut_in(const struct work *work, const struct box *box, int axis) {
    const cm_vk_product *product = work->product;
    int64_t first = box->first[axis], last = box->end[axis] - 1, middle = (first + last + 1) / 2;
    int64_t grains[] = {product->a.axes[axis].period, product->b.axes[axis].period,
                        product->c.axes[axis].period, work->grains[axis]};
    for (size_t i = 0; i < CM_COUNT(grains); i++) {
        int64_t grain = grains[i];
        if (grain < (i + 1 < CM_COUNT(grains) ? 2 : 1) || grain % work->grains[axis] ||
            first / grain == last / grain)
            continue;
        return CM_MAX(middle / grain, first / grain + 1) * grain;
    }
    return first;
}

static cm_status record_box(struct work *work, const struct box *box) {
    struct loads loads = loads_of(work, box);
    struct box best[2];
    bool cuts = false;
    for (int axis = 0; loads.most > 1 && axis < CM_VK_DEPTH; axis++) {
        struct box halves[] = {*box, *box};
        halves[0].end[axis] = halves[1].first[axis] = cut_in(work, box, axis);
        if (halves[0].end[axis] == box->first[axis]) continue;
        double sum = (loads_of(work, &halves[0]).sum + loads_of(work, &halves[1]).sum) / 2;
        if (sum >= loads.sum) continue;
        loads.sum = sum;
        memcpy(best, halves, sizeof best);
        cuts = true;
    }
    if (!cuts) return record_fitting(work, box); /* or fail there, with the limit */
    CM_TRY(record_box(work, &best[0]));
    return record_box(work, &best[1]);
}

/* Makes slices thin enough that the smallest box has room to spare. */
static cm_status slice(struct work *work) {
    const int64_t *sizes = work->product->sizes, grain = work->grains[CM_VK_DEPTH];
    struct box least = {.end[CM_VK_DEPTH] = sizes[CM_VK_DEPTH]};
    for (int i = 0; i < CM_VK_DEPTH; i++) least.end[i] = CM_MIN(work->grains[i], sizes[i]);
    int64_t *depth = &work->sharing.slice_depth;
    while (*depth > grain && (load_of_slices(work, &work->product->a, &least) > 0.75 ||
                              load_of_slices(work, &work->product->b, &least) > 0.75))
        *depth = CM_MAX(*depth / 2 / grain, 1) * grain;
    work->slices = CM_MAX(cm_ceil_div(sizes[CM_VK_DEPTH], *depth), 1);
    work->hands_on = work->slices > 1 && work->sharing.tiling.engine != CM_VK_INTEGERS;
    work->parameters.slicing = (uint32_t)(*depth | work->slices << 16);
    return cm_vk_check_limit("the length of a sum", sizes[CM_VK_DEPTH], *depth * MOST_SLICES);
}

/* ---- Starting ---- */

static uint32_t form_of(const cm_vk_factor *factor, int64_t width) {
    return factor->view.layout.dtype | (uint32_t)width << 8 | (uint32_t)factor->runs_deep << 16;
}

static cm_status bind_small(struct work *work, const cm_vk_view *view, int binding, int shift) {
    if (!view->buffer || !cm_layout_count(&view->layout)) return CM_OK;
    cm_vk_view dense = *view;
    if (!cm_layout_is_dense(&view->layout)) CM_TRY(cm_vk_make_dense(work->job, &dense));
    int32_t offset;
    CM_TRY(cm_vk_bind(work->job, &dense, &work->dispatch.bindings[binding], &offset));
    work->parameters.small_offsets |= (uint32_t)offset << shift;
    return CM_OK;
}

cm_status cm_vk_product_record(const cm_vk_job *job, const cm_vk_product *product) {
    struct box whole = {0};
    for (int i = 0; i < CM_VK_PRODUCT_AXES; i++)
        CM_TRY(cm_vk_check_limit("a product's size", whole.end[i] = product->sizes[i],
                                 CM_VK_MOST_ELEMENTS));
    struct work work = {job, product, cm_vk_share_product(job->device, product), {1, 1, 1, 1}};
    const cm_vk_sharing *sharing = &work.sharing;
    const cm_vk_tiling *tiling = &sharing->tiling;
    cm_dtype dtype = product->c.view.layout.dtype;
    int64_t c_width = cm_vk_vector_width(product, &product->c, CM_VK_COLUMN, 4);
    work.grains[CM_VK_COLUMN] = c_width;
    int64_t *a_grain = &work.grains[product->a.runs_deep ? CM_VK_DEPTH : CM_VK_ROW];
    int64_t *b_grain = &work.grains[product->b.runs_deep ? CM_VK_DEPTH : CM_VK_COLUMN];
    *a_grain = CM_MAX(*a_grain, sharing->a_width);
    *b_grain = CM_MAX(*b_grain, sharing->b_width);
    CM_TRY(slice(&work));
    CM_TRY(bind_small(&work, &product->bias, BIAS, 0));
    CM_TRY(bind_small(&work, &product->scales, SCALES, 16));

    uint32_t flags = (work.dispatch.bindings[BIAS].size ? HAS_BIAS : 0) |
                     (work.hands_on ? IS_SLICED : 0) | (c_width > 1 ? C_HAS_VECTORS : 0) |
                     (tiling->buffers > 1 ? TWO_BUFFERS : 0) | (job->device->is_gpu ? UNROLLS : 0);
    /* An engine without slabs minds which way a factor runs only to find its scales. */
    bool has_slabs = tiling->slab > 1 || product->block;
    uint32_t mask = has_slabs ? ~0u : 0xffff;
    work.dispatch.variant = (cm_vk_variant){
        product->shaders[tiling->engine],
        {sharing->threads, tiling->rows, tiling->columns, tiling->slab, tiling->own_rows,
         tiling->own_columns, job->device->features.matrices, flags, dtype,
         form_of(&product->a, sharing->a_width) & mask,
         form_of(&product->b, sharing->b_width) & mask,
         (uint32_t)CM_MIN(CM_MAX(product->block, 1), (int64_t)CM_VK_MOST_ELEMENTS)}};
    memcpy(work.dispatch.variant.constants + OWN_CONSTANTS, product->constants,
           sizeof product->constants);
    memcpy(work.parameters.own, product->parameters, sizeof product->parameters);
    return record_box(&work, &whole);
}
