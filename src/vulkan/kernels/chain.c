#include "vulkan/kernels/chain.h"

#include "vulkan/kernels/epilogue.h"

/* With fewer elements than the first, an invocation has one, and one pipeline serves all layouts.
 * With as many as the second, a large GPU is full, and each invocation should have this many bytes
 * of loads in flight. */
enum { FEW = 4096, MANY = 1 << 20, BYTES_IN_FLIGHT = 32, MOST_TURNS = 4 };

struct parameters {
    uint32_t count, words[CM_VK_CHAIN_WORDS];
};
CM_VK_PARAMETERS(struct parameters);

static int turns_of(const cm_vk_job *job, const cm_vk_chain *chain, int64_t count) {
    if (!job->device->cooperates || count < MANY) return 1;
    size_t bytes = 0;
    for (int i = chain->formula.output_count; i < chain->count; i++) {
        int64_t lowest;
        if (cm_layout_span(&chain->layouts[i], &lowest) >= count)
            bytes += 4 * cm_dtype_size(chain->layouts[i].dtype);
    }
    int turns = 1;
    while (turns < MOST_TURNS && (size_t)turns * bytes < BYTES_IN_FLIGHT) turns *= 2;
    return turns;
}

static cm_status dispatch_whole(const cm_vk_job *job, const cm_vk_chain *chain) {
    static const cm_vk_shader shaders[] = {CM_VK_CHAIN, [CM_VK_RARE_FUNCTIONS] = CM_VK_CHAIN_RARE,
                                           [CM_VK_EVERY_TYPE] = CM_VK_CHAIN_TYPES};
    int64_t count = cm_layout_count(&chain->layouts[0]);
    int lanes = count < FEW ? 1 : 4, turns = turns_of(job, chain, count);
    bool gated = cm_vk_is_gated(job);
    cm_vk_dispatch dispatch = {{shaders[cm_vk_needs_of(&chain->formula)],
                                {(uint32_t)lanes, gated, (uint32_t)turns, count % lanes != 0}},
                               .groups =
                                   cm_ceil_div(count, (int64_t)lanes * turns * CM_VK_GROUP_SIZE)};
    if (gated) dispatch.bindings[0] = cm_vk_status_range(job->status);
    struct parameters parameters = {(uint32_t)count};
    cm_vk_chain own = *chain;
    if (count < FEW) cm_vk_chain_generalize(&own);
    CM_TRY(cm_vk_chain_encode(job, &own, 0, count, lanes, &dispatch, parameters.words));
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

cm_status cm_vk_chain_record(const cm_vk_job *job, const cm_vk_chain *chain) {
    int over = 0;
    while (over < chain->count && cm_vk_can_bind(job, &chain->layouts[over])) over++;
    if (over == chain->count) return dispatch_whole(job, chain);

    int axis = cm_vk_longest_axis(&chain->layouts[over]);
    int64_t size = chain->layouts[0].sizes[axis];
    int64_t cut = size < 32 ? size / 2 : size / 32 * 16; /* which keeps vectors aligned */
    for (int half = 0; half < 2; half++) {
        cm_vk_chain part = *chain;
        for (int i = 0; i < part.count; i++) {
            part.layouts[i].sizes[axis] = half ? size - cut : cut;
            part.layouts[i].offset += half * cut * part.layouts[i].strides[axis];
        }
        cm_layout_collapse(part.layouts, part.count);
        CM_TRY(cm_vk_chain_record(job, &part));
    }
    return CM_OK;
}

cm_status cm_vk_chain_read(const cm_vk_job *job, cm_vk_chain *chain, cm_vk_view view) {
    /* Only dense operands stay as simple when a chain is cut. */
    bool suits = cm_layout_is_dense(&view.layout) ||
                 (cm_vk_can_bind(job, &view.layout) && !cm_vk_lies_across(job, &view.layout));
    if (suits && cm_vk_chain_add(job, chain, &view)) return CM_OK;
    CM_TRY(cm_vk_make_dense(job, &view));
    cm_vk_chain_add(job, chain, &view);
    return CM_OK;
}

/* `broadcasts` the inputs to the output, instead of matching them by their order. */
static cm_status record_formula(const cm_vk_job *job, const cm_formula *formula, bool broadcasts) {
    cm_vk_chain chain = {*formula};
    for (int i = 0; i < formula->output_count; i++) {
        cm_vk_view y = cm_vk_output(job, i);
        cm_vk_chain_add(job, &chain, &y);
    }
    for (int i = 0; i < formula->input_count; i++) {
        cm_vk_view x = cm_vk_input(job, i);
        if (broadcasts) x = cm_vk_broadcast(&x, &job->task->outputs[0].layout);
        CM_TRY(cm_vk_chain_read(job, &chain, x));
    }
    return cm_vk_chain_record(job, &chain);
}

/* ---- One function ---- */

static bool takes_step(int function, cm_dtype dtype) {
    return dtype != CM_F64 || function == CM_CHAIN_CAST || function == CM_WHERE;
}

static bool takes_function(const cm_request *request) {
    return takes_step(request->op->variant, request->inputs[request->input_count - 1]->type.dtype);
}

static cm_status record_function(const cm_vk_job *job) {
    const cm_task *task = job->task;
    cm_dtype dtypes[3];
    for (int i = 0; i < task->input_count; i++) dtypes[i] = task->inputs[i].layout.dtype;
    cm_formula formula =
        cm_formula_of(task->op, dtypes, task->input_count, task->outputs[0].layout.dtype);
    return record_formula(job, &formula, true);
}

const cm_vk_kernel cm_vk_elementwise_kernel = {takes_function, record_function};

/* ---- Chains ---- */

static bool takes_chain(const cm_request *request) {
    const cm_chain_attributes *attributes = request->attributes;
    const cm_formula *formula = &attributes->formula;
    if (attributes->head.op) return cm_vk_takes_epilogue(request);
    if (memchr(formula->dtypes + CM_CHAIN_FIRST_CONSTANT, CM_F64, formula->constant_count))
        return false;
    for (int i = 0; i < formula->step_count; i++)
        if (!takes_step(formula->steps[i].function, cm_step_dtype(formula, i))) return false;
    return cm_vk_needs_of(formula) != (CM_VK_RARE_FUNCTIONS | CM_VK_EVERY_TYPE);
}

static cm_status record_chain(const cm_vk_job *job) {
    const cm_chain_attributes *attributes = job->task->attributes;
    return attributes->head.op ? cm_vk_record_with_epilogue(job)
                               : record_formula(job, &attributes->formula, false);
}

const cm_vk_kernel cm_vk_chain_kernel = {takes_chain, record_chain};
