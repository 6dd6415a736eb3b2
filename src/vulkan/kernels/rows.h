/* Dispatching a shader in which teams of threads share dense rows (shaders/rows.glsl). */
#ifndef CM_VULKAN_KERNELS_ROWS_H
#define CM_VULKAN_KERNELS_ROWS_H

#include "vulkan/kernels/kernels.h"

/* Half of the least binding range, in F32. */
enum { CM_VK_LONGEST_ROW = 1 << 24 };

/* As in shaders/quads.glsl: a type, and whether the operand's quads are aligned. */
static inline uint32_t cm_vk_format(cm_dtype dtype, bool aligned) {
    return dtype | (aligned ? 0 : 256u);
}

static inline bool cm_vk_reads_quads(cm_dtype dtype) {
    return dtype == CM_F32 || dtype == CM_F16;
}

/* The least that is not below `count`. */
static inline int64_t cm_vk_power_of_two(int64_t count) {
    int64_t power = 1;
    while (power < count) power *= 2;
    return power;
}

/* The size of a workgroup for shaders/lanes.glsl: `wanted`, within what the device allows. */
int64_t cm_vk_threads(const cm_vk_device *device, int64_t wanted);

/* The start of the shader's push constants. */
typedef struct cm_vk_rows {
    int32_t rows, size, chunks, lanes;
    int32_t y_offset, x_offset, g_offset;
} cm_vk_rows;

/* Whether the float inputs are F32 or F16, and rows of `size` are not known to be too long. */
bool cm_vk_takes_rows(const cm_request *request, cm_dim size);

/* Shares out rows of `size`, each of which may start `early` elements into a quad. */
cm_status cm_vk_share_rows(const cm_vk_job *job, int64_t size, int64_t early, cm_vk_rows *rows);

/* How many rows of `size` one dispatch may have: a multiple of four, unless it is less. */
int64_t cm_vk_rows_at_once(const cm_vk_job *job, int64_t size);

/* Binds `count` of a dense view's rows of `size`, from `first`. */
cm_status cm_vk_bind_rows(const cm_vk_job *job, const cm_vk_view *view, int64_t size, int64_t first,
                          int64_t count, cm_vk_range *binding, int32_t *offset);

#endif
