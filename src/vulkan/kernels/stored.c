/* Products that expand Q8 and half weights as they read them. */
#include "ops/stored.h"

#include "vulkan/kernels/product.h"

static bool takes(const cm_request *request) {
    return request->op->variant != CM_STORED_EXPAND && cm_vk_takes_f32(request);
}

static cm_status record(const cm_vk_job *job) {
    return job->task->op->variant == CM_STORED_CONV ? cm_vk_record_stored_conv(job)
                                                    : cm_vk_record_stored_product(job);
}

const cm_vk_kernel cm_vk_stored_kernel = {takes, record, cm_vk_takes_any};
