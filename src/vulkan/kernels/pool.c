#include "vulkan/kernels/epilogue.h"
#include "vulkan/kernels/window.h"

/* The shader's loop over a window's taps is within no other of more than one turn. */
enum { MOST_TAPS = 3 * CM_VK_LONGEST_LOOP };

enum { MOST_IN_CELL = 16 }; /* as in the shader */

enum { VARIANT, TYPE, INTEGER_RESULT, VOLUMETRIC, HAS_WINNERS, WINDOW };

struct parameters {
    int32_t x[CM_MAX_SPATIAL], y[CM_MAX_SPATIAL], before[CM_MAX_SPATIAL];
    int32_t counted_from[CM_MAX_SPATIAL], counted_to[CM_MAX_SPATIAL];
    int32_t count, offsets[3];
    uint32_t chain_words[CM_VK_EPILOGUE_WORDS];
};
CM_VK_PARAMETERS(struct parameters);

struct pool {
    cm_vk_variant variant;
    struct parameters parameters;
    int64_t planes, cells; /* the second in a plane */
    bool overlaps;
};

static bool pulls_back(cm_pool_variant variant) {
    return variant == CM_POOL_GRADIENT || variant == CM_POOL_AVERAGE_GRADIENT;
}

static bool takes(const cm_request *request) {
    const cm_window *window = request->attributes;
    const cm_type *x = &request->inputs[0]->type;
    int variant = request->op->variant;
    if (x->dtype == CM_F64) return false;
    if (variant == CM_POOL_MAX || variant == CM_POOL_INDICES) return true;
    double taps = 1;
    for (int i = 0; i < x->shape.rank - 2; i++) taps *= (double)window->kernels[i];
    return cm_dtype_is_float(x->dtype) && taps <= (double)MOST_TAPS;
}

static cm_status describe(const cm_window *own, const cm_layout *x, const cm_layout *y,
                          struct pool *pool) {
    cm_geometry g = cm_geometry_of(own, x, NULL, y);
    cm_vk_window window;
    CM_TRY(cm_vk_check_limit("a window's size", g.taps, MOST_TAPS));
    CM_TRY(cm_vk_window_of(&g, &window));
    pool->planes = g.batch * g.x_channels;
    pool->cells = 1;
    double spread = (double)g.strides[0] * (double)g.strides[1] * (double)g.strides[2];
    pool->variant.constants[VOLUMETRIC] = cm_vk_is_volumetric(&g);
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        int axis = i - (CM_MAX_SPATIAL - (x->rank - 2));
        bool counts = own->counts_padding && axis >= 0;
        int64_t sharers =
            g.dilations[i] > 1 ? g.kernels[i] : cm_ceil_div(g.kernels[i], g.strides[i]);
        int64_t cell = g.dilations[i] == 1 && spread <= (double)MOST_IN_CELL ? g.strides[i] : 1;
        pool->cells *= cm_ceil_div(g.x[i] + g.before[i], cell);
        const int64_t constants[] = {g.kernels[i], g.strides[i], g.dilations[i], sharers, cell};
        for (size_t row = 0; row < CM_COUNT(constants); row++)
            pool->variant.constants[WINDOW + row * CM_MAX_SPATIAL + (size_t)i] =
                (uint32_t)constants[row];
        pool->overlaps |= sharers > 1;
        pool->parameters.x[i] = window.x[i];
        pool->parameters.y[i] = window.y[i];
        pool->parameters.before[i] = window.before[i];
        pool->parameters.counted_from[i] = counts ? -window.before[i] : 0;
        pool->parameters.counted_to[i] = (int32_t)(g.x[i] + (counts ? own->after[axis] : 0));
    }
    return CM_OK;
}

/* The operands are the result, x and the upstream gradient. Each dispatch takes as many whole
 * planes as can be bound. */
static cm_status dispatch_planes(const cm_vk_job *job, struct pool pool, cm_pool_variant variant,
                                 const cm_vk_view operands[3]) {
    cm_dtype result = operands[0].layout.dtype;
    pool.variant.shader = pulls_back(variant) ? CM_VK_POOL_GRADIENT : CM_VK_POOL;
    pool.variant.constants[VARIANT] = variant;
    pool.variant.constants[INTEGER_RESULT] = cm_dtype_is_float(result) ? 0 : result;
    int64_t sizes[3], each = pool.planes;
    for (int i = 0; i < 3; i++) {
        sizes[i] = cm_layout_count(&operands[i].layout) / pool.planes;
        int64_t most =
            CM_MIN(cm_vk_most_bound(job, operands[i].layout.dtype), cm_vk_most_finished(job));
        if (sizes[i]) each = CM_MIN(each, CM_MAX(most / sizes[i], 1));
    }
    for (int64_t first = 0; first < pool.planes; first += each) {
        int64_t planes = CM_MIN(each, pool.planes - first);
        int64_t count = planes * (pulls_back(variant) ? pool.cells : sizes[0]);
        CM_TRY(cm_vk_check_limit("a padded pool's size", count, INT32_MAX));
        cm_vk_dispatch dispatch = {pool.variant, .groups = cm_ceil_div(count, CM_VK_GROUP_SIZE)};
        struct parameters *parameters = &pool.parameters;
        parameters->count = (int32_t)count;
        for (int i = 0; i < 3; i++) {
            cm_vk_view part = cm_vk_stretch(&operands[i], first * sizes[i], planes * sizes[i]);
            CM_TRY(i || !cm_dtype_is_float(result)
                       ? cm_vk_bind(job, &part, &dispatch.bindings[i], &parameters->offsets[i])
                       : cm_vk_bind_epilogue(job, &part, &dispatch, parameters->chain_words,
                                             &parameters->offsets[i]));
        }
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, parameters));
    }
    return CM_OK;
}

static cm_status record(const cm_vk_job *job) {
    cm_pool_variant variant = (cm_pool_variant)job->task->op->variant;
    cm_vk_view result = cm_vk_output(job, 0), x = cm_vk_input(job, 0),
               upstream = cm_vk_input(job, 1);
    struct pool pool = {{.constants = {[TYPE] = x.layout.dtype}}};
    if (variant == CM_POOL_AVERAGE_GRADIENT) {
        cm_vk_view none = upstream;
        upstream = x;
        x = none;
    }
    bool is_gradient = pulls_back(variant);
    CM_TRY(describe(job->task->attributes, is_gradient ? &result.layout : &x.layout,
                    is_gradient ? &upstream.layout : &result.layout, &pool));
    /* Where windows overlap, each one's winner is found once beforehand. */
    if (variant == CM_POOL_GRADIENT && pool.overlaps) {
        cm_vk_view winners;
        CM_TRY(cm_vk_temporary(job, CM_I32, cm_layout_count(&upstream.layout), &winners));
        CM_TRY(dispatch_planes(job, pool, CM_POOL_INDICES,
                               (cm_vk_view[]){winners, x, cm_vk_stretch(&upstream, 0, 0)}));
        pool.variant.constants[HAS_WINNERS] = true;
        x = winners;
    }
    return dispatch_planes(job, pool, variant, (cm_vk_view[]){result, x, upstream});
}

const cm_vk_kernel cm_vk_pool_kernel = {takes, record, cm_vk_takes_any};
