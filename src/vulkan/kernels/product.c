#include "vulkan/kernels/product.h"

struct parameters {
    int32_t matrices, rows, columns, depth, slice_depth;
    int32_t offsets[4];
    int32_t own[CM_VK_PRODUCT_WORDS];
};
CM_VK_PARAMETERS(struct parameters);

/* A workgroup has `down` by `across` invocations, each with `rows` by `columns` results. */
struct tiling {
    uint32_t down, across, rows, columns, slab;
    double cost; /* of a workgroup's step, relative to the others in its table */
};

struct style {
    struct tiling tilings[3];
    int64_t busy_groups; /* how many it takes to fill the device */
    int64_t least_depth; /* of a slice that is worth its partial sums */
};

/* A step's cost is its loads from shared memory and its multiplications. */
static const struct style on_gpu = {
    {{8, 16, 8, 4, 16, 56}, {8, 16, 4, 2, 16, 20}, {8, 16, 2, 1, 16, 8}}, 256, 128};
/* In software a load costs many multiplications, so tiles are as large as compile in good time. */
static const struct style in_software = {
    {{1, 8, 16, 8, 0, 28}, {1, 8, 16, 2, 0, 19}, {1, 8, 1, 4, 0, 5}}, 16, 512};

static int64_t groups_for(const cm_vk_product *product, const struct tiling *tiling) {
    return product->matrices * cm_ceil_div(product->rows, (int64_t)tiling->down * tiling->rows) *
           cm_ceil_div(product->columns, (int64_t)tiling->across * tiling->columns);
}

static const struct tiling *choose_tiling(const cm_vk_product *product, const struct style *style) {
    const struct tiling *best = style->tilings;
    for (const struct tiling *other = best; other < style->tilings + CM_COUNT(style->tilings);
         other++)
        if ((double)groups_for(product, other) * other->cost <
            (double)groups_for(product, best) * best->cost)
            best = other;
    return best;
}

/* The depth is cut to bound an invocation's loop, and further while that fills an idle device. */
static int64_t choose_slice_depth(int64_t depth, int64_t groups, const struct style *style) {
    int64_t slices = CM_MIN(style->busy_groups / groups, depth / style->least_depth);
    slices = CM_MAX(slices, cm_ceil_div(depth, CM_VK_LONGEST_LOOP));
    return depth ? cm_ceil_div(depth, slices) : 1;
}

cm_status cm_vk_product_record(const cm_vk_job *job, const cm_vk_product *product) {
    CM_TRY(cm_vk_check_limit("the length of a sum", product->depth, CM_VK_MOST_ELEMENTS));
    const struct style *style = job->device->cooperates ? &on_gpu : &in_software;
    const struct tiling *tiling = choose_tiling(product, style);
    int64_t groups = groups_for(product, tiling);
    int64_t slice_depth = choose_slice_depth(product->depth, groups, style);
    int64_t slices = CM_MAX(cm_ceil_div(product->depth, slice_depth), 1);

    bool has_slabs = tiling->slab > 0, has_bias = cm_layout_count(&product->bias.layout) > 0;
    cm_vk_dispatch dispatch = {
        {job->device->cooperates ? product->shader : product->texel_shader,
         {tiling->down * tiling->across, tiling->across, tiling->rows, tiling->columns,
          tiling->slab, has_slabs && product->a_runs_deep, has_slabs && product->b_runs_deep,
          has_bias}},
        .groups = groups * slices,
    };
    memcpy(dispatch.variant.constants + 8, product->constants, sizeof product->constants);
    struct parameters parameters = {(int32_t)product->matrices, (int32_t)product->rows,
                                    (int32_t)product->columns, (int32_t)product->depth,
                                    (int32_t)slice_depth};
    memcpy(parameters.own, product->parameters, product->parameter_bytes);

    cm_vk_view partial = product->c;
    if (slices > 1)
        CM_TRY(cm_vk_temporary(job, CM_F32, slices * cm_layout_count(&partial.layout), &partial));
    const cm_vk_view *operands[] = {&partial, &product->a, &product->b, &product->bias};
    for (size_t i = 0; i < CM_COUNT(operands); i++)
        CM_TRY(cm_vk_bind(job, operands[i], &dispatch.bindings[i], &parameters.offsets[i]));
    CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    return slices > 1 ? cm_vk_reduce_slices(job, CM_REDUCE_SUM, &product->c, &partial) : CM_OK;
}
