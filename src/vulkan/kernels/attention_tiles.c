/* Choosing the shader and the tiles for a pass of attention. */
#include "vulkan/kernels/attention.h"

enum { BATCH, HEADS, ROWS, WIDTH };
enum { Y_BINDING = 8, VECTOR_BYTES = 16, BUSY_GROUPS = 256 };

struct parameters {
    int32_t strides[CM_VK_ATTENTION_OPERANDS][3];
    uint32_t offsets[2];
    int32_t batches, own_heads, own_rows, other_rows, past;
    float scale;
};
CM_VK_PARAMETERS(struct parameters);

struct tiling {
    cm_vk_shader shader;
    int64_t threads, own, others;
    uint32_t constants[4]; /* the shader's own */
};

static int64_t size_of(const cm_vk_attention *attention, int operand, int axis) {
    return attention->views[operand].layout.sizes[axis];
}

static int64_t groups_of(const cm_vk_attention *attention, int64_t own) {
    const int64_t *sizes = attention->views[CM_VK_OWN_FIRST].layout.sizes;
    return sizes[BATCH] * sizes[HEADS] * cm_ceil_div(sizes[ROWS], own);
}

static int64_t sharing_of(const cm_vk_attention *attention) {
    int64_t own = size_of(attention, CM_VK_OWN_FIRST, HEADS),
            other = size_of(attention, CM_VK_FIRST, HEADS);
    return attention->pass == CM_VK_KEYS ? other / own : own / other;
}

/* Whether each row of the operands that are written, or of the others, is whole aligned runs. */
static bool has_runs_of(const cm_vk_attention *attention, bool written, int64_t run) {
    for (int i = 0; i <= CM_VK_PULLED; i++) {
        const cm_layout *layout = &attention->views[i].layout;
        bool is_written =
            i == CM_VK_PULLED || (i == CM_VK_MIXED && attention->pass != CM_VK_QUERIES);
        if (!layout->rank || is_written != written) continue;
        if (layout->offset % run || layout->sizes[WIDTH] % run) return false;
        for (int axis = 0; axis < WIDTH; axis++)
            if (layout->sizes[axis] > 1 && layout->strides[axis] % run) return false;
    }
    return true;
}

/* The workgroup memory of each shader is counted in vectors, as it declares them. */
static bool fits(const cm_vk_device *device, int64_t vectors) {
    return vectors * VECTOR_BYTES <= device->limits.shared_bytes;
}

static bool tile_for_matrices(const cm_vk_device *device, const cm_vk_attention *attention,
                              struct tiling *tiling) {
    enum { SUBGROUPS = 4 };
    int64_t tile = device->features.matrices, subgroup = device->features.subgroup_size;
    if (!tile || attention->views[CM_VK_FIRST].layout.dtype != CM_F16 ||
        !has_runs_of(attention, false, 8))
        return false;
    int64_t parts = subgroup / tile, own = SUBGROUPS * tile, others = 2 * tile,
            threads = SUBGROUPS * subgroup;
    if (!parts || parts > tile / 4 || threads > device->limits.group_size) return false;
    int64_t vectors = others;
    for (int i = CM_VK_FIRST; i <= CM_VK_SECOND; i++)
        vectors += others * (cm_ceil_div(size_of(attention, i, WIDTH), tile) * tile / 8 | 1);
    vectors += own * (others / 4 | 1) * (attention->pass == CM_VK_FORWARD ? 1 : 2);
    vectors += own * (others / 8 | 1) * (attention->pass == CM_VK_KEYS ? 2 : 1) + 2;
    *tiling = (struct tiling){CM_VK_ATTENTION_MATRICES,
                              threads,
                              own,
                              others,
                              {(uint32_t)tile, (uint32_t)subgroup, (uint32_t)others, SUBGROUPS}};
    return fits(device, vectors);
}

/* The largest tile that fits and leaves the device busy. The last fits every device. */
static struct tiling tile_for_registers(const cm_vk_device *device,
                                        const cm_vk_attention *attention) {
    static const struct {
        uint32_t lanes, rows, scorers;
    } choices[] = {{8, 4, 8}, {8, 2, 8}, {8, 1, 8}, {8, 1, 4}, {16, 1, 4}, {16, 1, 1}};
    int64_t first = cm_ceil_div(size_of(attention, CM_VK_FIRST, WIDTH), 4) | 1;
    int64_t second = cm_ceil_div(size_of(attention, CM_VK_SECOND, WIDTH), 4) | 1;
    struct tiling tiling;
    for (size_t i = 0; i < CM_COUNT(choices); i++) {
        uint32_t lanes = choices[i].lanes, rows = choices[i].rows, scorers = choices[i].scorers;
        int64_t own = (int64_t)CM_VK_GROUP_SIZE / lanes * rows, others = INT64_C(4) * scorers;
        tiling = (struct tiling){
            CM_VK_ATTENTION, CM_VK_GROUP_SIZE, own, others, {lanes, rows, scorers, device->is_gpu}};
        int64_t vectors = own * (first + (attention->pass == CM_VK_FORWARD ? 0 : second)) +
                          others * (first + second + 1) +
                          own * (scorers | 1) * (attention->pass == CM_VK_KEYS ? 2 : 1) +
                          CM_VK_GROUP_SIZE + 2;
        bool is_busy = groups_of(attention, own) >= BUSY_GROUPS &&
                       size_of(attention, CM_VK_OWN_FIRST, ROWS) > own / 2;
        if (fits(device, vectors) && (rows == 1 || is_busy)) break;
    }
    return tiling;
}

static struct tiling tile(const cm_vk_device *device, const cm_vk_attention *attention) {
    struct tiling tiling;
    return tile_for_matrices(device, attention, &tiling) ? tiling
                                                         : tile_for_registers(device, attention);
}

void cm_vk_measure_attention(const cm_vk_device *device, const cm_vk_attention *attention,
                             int64_t *steps, int64_t *groups) {
    struct tiling tiling = tile(device, attention);
    *steps = cm_ceil_div(size_of(attention, CM_VK_FIRST, ROWS), tiling.others) *
             (attention->pass == CM_VK_KEYS ? sharing_of(attention) : 1);
    *groups = groups_of(attention, tiling.own);
}

cm_status cm_vk_dispatch_attention(const cm_vk_job *job, const cm_vk_attention *attention) {
    const cm_vk_view *views = attention->views, *mask = &views[CM_VK_MASK];
    cm_vk_attention_pass pass = attention->pass;
    struct tiling tiling = tile(job->device, attention);
    cm_dtype results = views[pass == CM_VK_FORWARD ? CM_VK_MIXED : CM_VK_PULLED].layout.dtype;
    cm_vk_dispatch dispatch = {
        {tiling.shader,
         {(uint32_t)tiling.threads, pass,
          cm_vk_format(views[CM_VK_FIRST].layout.dtype, has_runs_of(attention, false, 4)),
          cm_vk_format(results, has_runs_of(attention, true, 4)),
          mask->layout.rank ? mask->layout.dtype : 0,
          (uint32_t)size_of(attention, CM_VK_FIRST, WIDTH),
          (uint32_t)size_of(attention, CM_VK_SECOND, WIDTH), (uint32_t)sharing_of(attention),
          pass != CM_VK_KEYS && views[CM_VK_STATISTICS].layout.rank, tiling.constants[0],
          tiling.constants[1], tiling.constants[2], tiling.constants[3]}},
        .groups = groups_of(attention, tiling.own),
    };
    const int64_t *own = views[CM_VK_OWN_FIRST].layout.sizes;
    /* Each pass has two to four products. */
    dispatch.multiply_adds = 4 * (double)cm_layout_count(&views[CM_VK_OWN_FIRST].layout) *
                             (double)size_of(attention, CM_VK_FIRST, ROWS);
    struct parameters parameters = {
        .batches = (int32_t)own[BATCH],
        .own_heads = (int32_t)own[HEADS],
        .own_rows = (int32_t)own[ROWS],
        .other_rows = (int32_t)size_of(attention, CM_VK_FIRST, ROWS),
        .past = (int32_t)attention->past,
        .scale = (float)attention->scale,
    };
    for (int i = 0; i < CM_VK_ATTENTION_OPERANDS; i++) {
        if (!views[i].layout.rank) continue;
        /* No device aligns a binding to more than 256 bytes. */
        int32_t offset;
        int binding = i == CM_VK_MIXED && pass == CM_VK_QUERIES ? Y_BINDING : i;
        CM_TRY(cm_vk_bind(job, &views[i], &dispatch.bindings[binding], &offset));
        parameters.offsets[i / 4] |= (uint32_t)offset << i % 4 * 8;
        for (int axis = 0; axis < WIDTH; axis++)
            parameters.strides[i][axis] = (int32_t)views[i].layout.strides[axis];
    }
    parameters.strides[CM_VK_STATISTICS][ROWS] = (int32_t)mask->layout.strides[WIDTH];
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}
