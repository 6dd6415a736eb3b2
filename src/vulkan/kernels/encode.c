#include "vulkan/kernels/encode.h"

_Static_assert(CM_SCALAR_FUNCTION_COUNT == 54, "shaders/scalars.glsl lists the functions");

/* The shader's constants and bindings. */
enum {
    FUNCTIONS = 24,
    HAS_64_BITS = 27,
    COUNTS = 28,
    SOURCES = 29,
    RANK = 30,
    STARTS_LATE = 31,
    OPERANDS = 32,
    CONSTANTS = OPERANDS + CM_VK_CHAIN_OPERANDS,
    STEPS = CONSTANTS + CM_CHAIN_CONSTANTS,
    FIRST_BINDING = 6,
};
_Static_assert(STEPS + CM_CHAIN_STEPS <= CM_VK_MOST_CONSTANTS, "too many constants");

enum { APART, ALIGNED, REPEATED };

/* ---- One shape for all ---- */

/* The fewest axes into which those of both layouts split, or false if there are none. */
static bool refine(const cm_layout *a, const cm_layout *b, cm_layout *both) {
    int64_t sizes[CM_MAX_RANK], left = 1, right = 1;
    int rank = 0;
    for (int i = a->rank, j = b->rank; i || j || !rank;) {
        if (left == 1) left = a->sizes[--i];
        if (right == 1) right = b->sizes[--j];
        int64_t size = CM_MIN(left, right);
        if (CM_MAX(left, right) % size || rank == CM_MAX_RANK) return false;
        sizes[rank++] = size;
        left /= size;
        right /= size;
    }
    both->rank = rank;
    for (int axis = 0; axis < rank; axis++) both->sizes[axis] = sizes[rank - 1 - axis];
    return true;
}

static bool needs_word(int64_t stride) {
    return stride != 0 && stride != 1;
}

/* A chain of its own always has a word for each offset, which saves it pipelines. */
static bool has_offset(const cm_vk_job *job, const cm_vk_chain *chain, const cm_layout *layout) {
    int64_t lowest;
    cm_layout_span(layout, &lowest);
    size_t start = (size_t)lowest * cm_dtype_size(layout->dtype);
    return !chain->is_epilogue || lowest != layout->offset ||
           start % job->device->limits.binding_alignment;
}

static bool fits_words(const cm_vk_job *job, const cm_vk_chain *chain) {
    int words = chain->layouts[0].rank;
    for (int i = 0; i < chain->count; i++) {
        const cm_layout *layout = &chain->layouts[i];
        words += has_offset(job, chain, layout);
        for (int axis = 0; axis < layout->rank && !cm_layout_is_dense(layout); axis++)
            words += needs_word(layout->strides[axis]);
    }
    int awaited = chain->formula.output_count + chain->formula.input_count - chain->count;
    return chain->is_epilogue ? words <= CM_VK_EPILOGUE_WORDS
                              : words + awaited <= CM_VK_CHAIN_WORDS;
}

bool cm_vk_chain_add(const cm_vk_job *job, cm_vk_chain *chain, const cm_vk_view *view) {
    cm_vk_chain longer = *chain;
    cm_layout *added = &longer.layouts[longer.count], shared;
    *added = view->layout;
    longer.buffers[longer.count++] = view->buffer;
    cm_layout_collapse(added, 1);
    if (!refine(&longer.layouts[0], added, &shared)) return false;
    for (int i = 0; i < longer.count; i++) {
        shared.dtype = longer.layouts[i].dtype;
        cm_layout_reshape(&longer.layouts[i], &shared);
        longer.layouts[i] = shared;
    }
    if (!fits_words(job, &longer)) return false;
    *chain = longer;
    return true;
}

void cm_vk_chain_generalize(cm_vk_chain *chain) {
    enum { STANDARD_RANK = 4 };
    int added = STANDARD_RANK - chain->layouts[0].rank;
    if (added < 0 || (chain->count + 1) * (1 + STANDARD_RANK) > CM_VK_CHAIN_WORDS) return;
    cm_layout wide = {.rank = STANDARD_RANK};
    for (int axis = 0; axis < STANDARD_RANK; axis++)
        wide.sizes[axis] = axis < added ? 1 : chain->layouts[0].sizes[axis - added];
    for (int i = 0; i < chain->count; i++)
        chain->layouts[i] = cm_vk_broadcast(&(cm_vk_view){NULL, chain->layouts[i]}, &wide).layout;
    chain->is_general = true;
}

/* ---- The formula ---- */

static bool is_held_as_f32(cm_dtype dtype) {
    return dtype == CM_F32 || cm_dtype_is_half(dtype);
}

static bool is_rare(int function) {
    static const uint8_t rare[] = {CM_LOG,   CM_SIN,   CM_COS,  CM_EXPM1, CM_LOG1P,
                                   CM_LOG2,  CM_LOG10, CM_TAN,  CM_ASIN,  CM_ACOS,
                                   CM_ATAN,  CM_SINH,  CM_COSH, CM_ASINH, CM_ACOSH,
                                   CM_ATANH, CM_ATAN2, CM_FMOD, CM_POW};
    return memchr(rare, function, sizeof rare);
}

static bool is_common(cm_dtype dtype) {
    return is_held_as_f32(dtype) || dtype == CM_BOOL;
}

unsigned cm_vk_needs_of(const cm_formula *formula) {
    unsigned needs = 0;
    for (int i = 0; i < formula->step_count; i++) {
        int function = formula->steps[i].function;
        cm_dtype dtype = cm_step_dtype(formula, i);
        if (function == CM_WHERE) continue;
        if (!is_common(dtype) || !is_common(formula->dtypes[CM_CHAIN_FIRST_STEP + i]))
            needs |= CM_VK_EVERY_TYPE;
        else if (is_rare(function))
            needs |= CM_VK_RARE_FUNCTIONS;
    }
    return needs;
}

static uint32_t constant_bits(cm_dtype dtype, double value) {
    if (!is_held_as_f32(dtype)) return (uint32_t)(int32_t)value;
    return (cm_element){.f32 = (float)value}.u32;
}

/* Whether its result is a half already if its operands are, and so needs no rounding. */
static bool keeps_halves(uint32_t function) {
    static const uint8_t functions[] = {CM_NEG,     CM_ABS,   CM_SIGN,         CM_FLOOR,
                                        CM_CEIL,    CM_ROUND, CM_RELU,         CM_MINIMUM,
                                        CM_MAXIMUM, CM_WHERE, CM_RELU_GRADIENT};
    return memchr(functions, (int)function, sizeof functions);
}

static void encode_formula(const cm_formula *formula, uint32_t constants[]) {
    constants[COUNTS] =
        (uint32_t)(formula->input_count | formula->output_count << 8 | formula->step_count << 16 |
                   formula->dtypes[CM_CHAIN_HEAD] << 24);
    for (int i = 0; i < formula->output_count; i++)
        constants[SOURCES] |= (uint32_t)formula->outputs[i] << 8 * i;
    for (int i = 0; i < formula->constant_count; i++)
        constants[CONSTANTS + i] =
            constant_bits(formula->dtypes[CM_CHAIN_FIRST_CONSTANT + i], formula->constants[i]);
    for (int i = 0; i < formula->step_count; i++) {
        const struct cm_step *step = &formula->steps[i];
        uint32_t function = step->function, result = formula->dtypes[CM_CHAIN_FIRST_STEP + i];
        uint32_t second = function == CM_CHAIN_CAST ? result : step->operands[1];
        cm_dtype dtype = cm_step_dtype(formula, i);
        if (cm_dtype_is_half(dtype) && keeps_halves(function)) dtype = CM_F32;
        constants[FUNCTIONS + function / 32 % 2] |= 1u << function % 32;
        constants[STEPS + i] = function | (uint32_t)dtype << 7 | (uint32_t)step->operands[0] << 13 |
                               second << 19 | (uint32_t)step->operands[2] << 25 |
                               (uint32_t)(result == CM_BOOL) << 31;
    }
}

/* ---- Operands ---- */

static uint32_t access_of(const cm_layout *layout, int32_t offset) {
    int inner = layout->rank - 1;
    int64_t lowest;
    if (cm_layout_span(layout, &lowest) == 1) return REPEATED;
    if (cm_layout_is_dense(layout)) return offset % 4 ? APART : ALIGNED;
    if (layout->sizes[inner] % 4) return APART;
    if (!layout->strides[inner]) return REPEATED;
    bool aligned = layout->strides[inner] == 1 && offset % 4 == 0;
    for (int axis = 0; axis < inner; axis++) aligned &= layout->strides[axis] % 4 == 0;
    return aligned ? ALIGNED : APART;
}

cm_status cm_vk_chain_encode(const cm_vk_job *job, const cm_vk_chain *chain, int64_t first,
                             int64_t count, int lanes, cm_vk_dispatch *dispatch, uint32_t words[]) {
    uint32_t *constants = dispatch->variant.constants, used = 0;
    memset(constants + FUNCTIONS, 0, (STEPS + CM_CHAIN_STEPS - FUNCTIONS) * sizeof *constants);
    encode_formula(&chain->formula, constants);

    int rank = chain->layouts[0].rank, outputs = chain->formula.output_count;
    constants[RANK] = (uint32_t)rank;
    for (int axis = rank; --axis;) words[used++] = (uint32_t)chain->layouts[0].sizes[axis];
    for (int i = 0; first && i < chain->count; i++)
        constants[STARTS_LATE] |= !cm_layout_is_dense(&chain->layouts[i]);
    if (constants[STARTS_LATE]) {
        CM_TRY(cm_vk_check_limit("the result's size", first + count, INT32_MAX));
        words[used++] = (uint32_t)first;
    }

    for (int i = 0; i < chain->count; i++) {
        const cm_layout *layout = &chain->layouts[i];
        bool dense = !chain->is_general && cm_layout_is_dense(layout);
        bool has_word = has_offset(job, chain, layout);
        int number = i < outputs ? CM_CHAIN_INPUTS + i : i - outputs;
        cm_vk_view view = {chain->buffers[i], *layout};
        if (dense) view = cm_vk_stretch(&view, first, CM_MIN(count, cm_layout_count(layout)));
        int32_t offset;
        CM_TRY(cm_vk_bind(job, &view, &dispatch->bindings[FIRST_BINDING + number], &offset));
        uint32_t code = layout->dtype | (lanes > 1 ? access_of(layout, offset) : APART) << 6 |
                        (uint32_t)dense << 8 | (uint32_t)has_word << 9 | used << 10;
        if (has_word) words[used++] = (uint32_t)offset;
        for (int axis = 0; !dense && axis < rank; axis++) {
            int64_t stride = layout->strides[rank - 1 - axis];
            bool is_given = chain->is_general || needs_word(stride);
            code |= (is_given ? 2 : (uint32_t)stride) << (16 + 2 * axis);
            if (is_given) words[used++] = (uint32_t)stride;
        }
        constants[HAS_64_BITS] |= cm_dtype_size(layout->dtype) == 8;
        constants[OPERANDS + number] = code;
    }
    return CM_OK;
}
