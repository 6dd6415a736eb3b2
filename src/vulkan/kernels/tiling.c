#include "vulkan/kernels/tiling.h"

struct cm_vk_tiling_hooks cm_vk_tiling_hooks;

/* An engine's tilings are together. A GPU's times are fitted to bench/gpu/tilings.c on an H200.
 */
const cm_vk_tiling cm_vk_tilings[] = {
    /* In software a load costs many multiplications, so tiles are as large as compile in good time.
     */
    {CM_VK_TEXELS, 16, 64, 1, 16, 8, 0, 280, 280, 2000},
    {CM_VK_TEXELS, 16, 32, 1, 16, 4, 0, 220, 220, 1500},
    {CM_VK_TEXELS, 1, 32, 1, 1, 4, 0, 50, 50, 500},
    {CM_VK_INTEGERS, 4, 32, 1, 1, 1, 0, 1, 1, 1},
    {CM_VK_DIRECT, 1, 512, 1, 1, 4, 0, 12, 150, 300},
    {CM_VK_THIN, 1, 32, 128, 1, 4, 0, 94, 365, 185},
    {CM_VK_THIN, 4, 32, 128, 1, 4, 0, 132, 411, 293},
    {CM_VK_TILES, 32, 32, 32, 4, 4, 1, 455, 826, 286},
    {CM_VK_TILES, 64, 64, 16, 8, 4, 1, 456, 699, 619},
    {CM_VK_TILES, 128, 128, 8, 8, 16, 2, 757, 1152, 1840},
    {CM_VK_MATRICES, 64, 64, 32, 32, 32, 2, 330, 333, 1902},
    {CM_VK_MATRICES, 128, 128, 32, 64, 32, 1, 852, 852, 3411},
    {CM_VK_MATRICES, 128, 256, 32, 64, 64, 1, 1154, 1154, 7681},
    {0},
};

static bool is_f16(const cm_vk_factor *factor) {
    return factor->view.layout.dtype == CM_F16;
}

static int64_t width_for(const cm_vk_product *product, const cm_vk_factor *factor, int lines,
                         int64_t most) {
    if (factor->view.layout.dtype == CM_I8 && product->block % most) return 1;
    return cm_vk_vector_width(product, factor, factor->runs_deep ? CM_VK_DEPTH : lines, most);
}

static bool suits(const cm_vk_device *device, const cm_vk_product *product, cm_vk_engine engine) {
    if (!cm_dtype_is_float(product->c.view.layout.dtype)) return engine == CM_VK_INTEGERS;
    if (!device->cooperates) return engine == CM_VK_TEXELS;
    if (engine != CM_VK_MATRICES) return engine != CM_VK_TEXELS && engine != CM_VK_INTEGERS;
    return device->features.matrices && is_f16(&product->a) && is_f16(&product->b);
}

/* As the engine's shader declares it, with a little for a workgroup's flags. */
static size_t shared_bytes(const cm_vk_device *device, const cm_vk_sharing *sharing) {
    const cm_vk_tiling *t = &sharing->tiling;
    size_t lines = t->rows + t->columns, size = device->features.matrices;
    if (t->engine == CM_VK_TILES) return (lines + 8) * t->slab * t->buffers * 4 + 256;
    if (t->engine != CM_VK_MATRICES) return 0;
    size_t slabs = CM_MAX(lines * (t->slab + 8), t->slab * (lines + 16)) * t->buffers * 2;
    return slabs + sharing->threads / device->features.subgroup_size * size * size * 4 + 256;
}

bool cm_vk_fit_tiling(const cm_vk_device *device, const cm_vk_product *product,
                      const cm_vk_tiling *tiling, int64_t slices, cm_vk_sharing *sharing) {
    static const struct {
        int64_t a, b;
    } widest[CM_VK_ENGINES] = {
        [CM_VK_TEXELS] = {1, 1}, [CM_VK_DIRECT] = {1, 1},   [CM_VK_TILES] = {4, 4},
        [CM_VK_THIN] = {1, 4},   [CM_VK_MATRICES] = {8, 8}, [CM_VK_INTEGERS] = {1, 1},
    };
    if (!suits(device, product, tiling->engine)) return false;
    *sharing = (cm_vk_sharing){
        *tiling,
        tiling->rows / tiling->own_rows * (tiling->columns / tiling->own_columns),
        width_for(product, &product->a, CM_VK_ROW, widest[tiling->engine].a),
        width_for(product, &product->b, CM_VK_COLUMN, widest[tiling->engine].b),
    };
    cm_vk_tiling *t = &sharing->tiling;
    if (t->engine == CM_VK_MATRICES) {
        /* The table is for matrices of 16, and a subgroup keeps as many of any size. */
        uint32_t *sizes[] = {&t->rows, &t->columns, &t->slab, &t->own_rows, &t->own_columns};
        for (size_t i = 0; i < CM_COUNT(sizes); i++)
            *sizes[i] = *sizes[i] * device->features.matrices / 16;
        sharing->threads *= device->features.subgroup_size;
        if (sharing->threads < t->slab) return false;
    }
    if (t->engine == CM_VK_THIN) {
        /* Its slab is as deep as makes neighbouring invocations read neighbours. */
        sharing->threads = CM_VK_GROUP_SIZE;
        t->slab = product->b.runs_deep ? t->slab / 4 * (uint32_t)sharing->b_width
                                       : CM_VK_GROUP_SIZE * 4 / t->columns;
    }
    int64_t depth = product->sizes[CM_VK_DEPTH];
    /* One tile's partial sums must fit a binding, with room to spare. */
    slices = CM_MIN(slices, (int64_t)(device->limits.binding_range / 8 / t->rows / t->columns));
    slices = CM_MAX(slices, cm_ceil_div(CM_MAX(depth, 1), CM_VK_LONGEST_LOOP));
    sharing->slice_depth = cm_ceil_div(CM_MAX(depth, 1), slices * t->slab) * t->slab;
    return sharing->threads <= device->limits.group_size &&
           shared_bytes(device, sharing) <= device->limits.shared_bytes;
}

/* In nanoseconds. No greater number of slices takes less than `bound`. */
struct estimate {
    double time, bound;
};

static struct estimate estimate(const cm_vk_device *device, const cm_vk_product *product,
                                const cm_vk_sharing *sharing) {
    const cm_vk_tiling *t = &sharing->tiling;
    const int64_t *sizes = product->sizes;
    int64_t slices = cm_ceil_div(CM_MAX(sizes[CM_VK_DEPTH], 1), sharing->slice_depth);
    int64_t tiles = sizes[CM_VK_MATRIX] * cm_ceil_div(sizes[CM_VK_ROW], t->rows) *
                    cm_ceil_div(sizes[CM_VK_COLUMN], t->columns);
    double turns = (double)cm_ceil_div(tiles * slices, device->features.processors);
    double slabs = (double)sharing->slice_depth / t->slab;
    double adding =
        slices > 1 ? 1500 + (turns * 4 + (double)slices) * t->rows * t->columns / 16 : 0;
    double all_slabs = (double)tiles * (double)sizes[CM_VK_DEPTH] / t->slab;
    return (struct estimate){
        slabs * CM_MAX(turns * t->busy, (double)t->idle) + t->rest * turns + adding,
        all_slabs / device->features.processors * t->busy + t->rest * turns + adding};
}

cm_vk_sharing cm_vk_share_product(const cm_vk_device *device, const cm_vk_product *product) {
    struct cm_vk_tiling_hooks *hooks = &cm_vk_tiling_hooks;
    cm_vk_sharing best = {0}, sharing;
    if (hooks->tiling &&
        cm_vk_fit_tiling(device, product, hooks->tiling, hooks->slices, &sharing)) {
        hooks->uses++;
        return sharing;
    }
    double least = 0;
    for (const cm_vk_tiling *tiling = cm_vk_tilings; tiling->rows; tiling++) {
        /* Its time holds for a short sum into a few rows, whose reads nobody else wants. */
        if (tiling->engine == CM_VK_DIRECT &&
            (product->sizes[CM_VK_DEPTH] > 128 || product->sizes[CM_VK_ROW] > 4))
            continue;
        int64_t most =
            tiling->engine == CM_VK_INTEGERS ? 1 : CM_MIN(product->sizes[CM_VK_DEPTH] / 32, 256);
        for (int64_t slices = 1; cm_vk_fit_tiling(device, product, tiling, slices, &sharing);
             slices += 1 + slices / 4) {
            struct estimate own = estimate(device, product, &sharing);
            if (!best.threads || own.time < least) best = sharing, least = own.time;
            if (slices >= most || own.bound > least) break;
        }
    }
    return best;
}
