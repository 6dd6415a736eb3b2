#include "vulkan/kernels/rows.h"

/* A team has at most as many threads as leave each 128 registers, and if it can, enough that one
 * read of theirs fills a cache line. */
enum { HELD_QUADS = 4, MOST_LANES = 512, LINE_LANES = 8 };

int64_t cm_vk_threads(const cm_vk_device *device, int64_t wanted) {
    int64_t most = cm_vk_power_of_two(device->limits.group_size + 1) / 2;
    return CM_MAX(CM_MIN(wanted, most), CM_VK_GROUP_SIZE);
}

bool cm_vk_takes_rows(const cm_request *request, cm_dim size) {
    for (int i = 0; i < request->input_count; i++) {
        cm_dtype dtype = request->inputs[i]->type.dtype;
        if (cm_dtype_is_float(dtype) && !cm_vk_reads_quads(dtype)) return false;
    }
    return size.expression || size.size <= CM_VK_LONGEST_ROW;
}

cm_status cm_vk_share_rows(const cm_vk_job *job, int64_t size, int64_t early, cm_vk_rows *rows) {
    CM_TRY(cm_vk_check_limit("a row's length", size, CM_VK_LONGEST_ROW));
    int64_t quads = cm_vk_power_of_two(cm_ceil_div(size + early, 4));
    int64_t lanes = CM_MAX(quads / HELD_QUADS, CM_MIN(quads, LINE_LANES));
    lanes = CM_MIN(lanes, cm_vk_threads(job->device, MOST_LANES));
    int64_t chunks = CM_MAX(cm_ceil_div(size + early, lanes * HELD_QUADS * 4), 1);
    *rows = (cm_vk_rows){.size = (int32_t)size, .chunks = (int32_t)chunks, .lanes = (int32_t)lanes};
    return CM_OK;
}

int64_t cm_vk_rows_at_once(const cm_vk_job *job, int64_t size) {
    /* A row's label takes the room of two floats. */
    int64_t rows = cm_vk_most_bound(job, CM_F32) / CM_MAX(size, 2);
    return rows >= 4 ? rows / 4 * 4 : CM_MAX(rows, 1);
}

cm_status cm_vk_bind_rows(const cm_vk_job *job, const cm_vk_view *view, int64_t size, int64_t first,
                          int64_t count, cm_vk_range *binding, int32_t *offset) {
    cm_vk_view rows = cm_vk_stretch(view, first * size, count * size);
    return cm_vk_bind(job, &rows, binding, offset);
}
