/* Kernels: each turns a task into dispatches of the shader of its name. */
#ifndef CM_VULKAN_KERNELS_KERNELS_H
#define CM_VULKAN_KERNELS_KERNELS_H

#include "ops/reduce.h"
#include "vulkan/device.h"

enum {
    CM_VK_GROUP_SIZE = 128,           /* as in shaders/common.glsl */
    CM_VK_RUN = 4 * CM_VK_GROUP_SIZE, /* likewise */
    /* The longest loop that an invocation is given. Three of them stay within lavapipe's limit. */
    CM_VK_LONGEST_LOOP = 16384,
};

/* A task that is being recorded. */
typedef struct cm_vk_job {
    cm_vk_device *device;
    cm_vk_recording *recording;
    const cm_task *task;
    cm_storage *const *slots;
    cm_vk_buffer *status; /* NULL if nothing in its run can fail */
    uint32_t number;      /* in its run, from 1 */
    uint32_t task_count;  /* of its run: one array, so a kernel may record its neighbours too */
    const struct cm_vk_chain *epilogue; /* see epilogue.h */
} cm_vk_job;

typedef struct cm_vk_kernel {
    bool (*takes)(const cm_request *request);
    cm_status (*record)(const cm_vk_job *job);
    /* Whether a request that it takes may be a chain's head: see epilogue.h. NULL means never. */
    bool (*finishes)(const cm_request *request);
} cm_vk_kernel;

extern const cm_vk_kernel cm_vk_copy_kernel, cm_vk_assemble_kernel, cm_vk_elementwise_kernel,
    cm_vk_reduce_kernel, cm_vk_gather_kernel, cm_vk_scatter_add_kernel, cm_vk_matmul_kernel,
    cm_vk_conv_kernel, cm_vk_pool_kernel, cm_vk_softmax_kernel, cm_vk_random_kernel,
    cm_vk_optimizer_kernel;
extern const cm_vk_kernel cm_vk_stored_kernel;
extern const cm_vk_kernel cm_vk_argsort_kernel, cm_vk_cumsum_kernel;
extern const cm_vk_kernel cm_vk_chain_kernel;
extern const cm_vk_kernel cm_vk_norm_kernel, cm_vk_attention_kernel;

/* NULL if there is none. */
const cm_vk_kernel *cm_vk_kernel_of(const cm_op *op);
bool cm_vk_takes(const cm_request *request);
cm_status cm_vk_record_task(const cm_vk_job *job);

/* For `takes`, by the first input's type: any; F32; F32, BOOL and the integers; or halves too. */
bool cm_vk_takes_any(const cm_request *request);
bool cm_vk_takes_f32(const cm_request *request);
bool cm_vk_takes_arithmetic(const cm_request *request);
bool cm_vk_takes_all_but_f64(const cm_request *request);

/* ---- Operands ---- */

typedef struct cm_vk_view {
    cm_vk_buffer *buffer;
    cm_layout layout;
} cm_vk_view;

/* An input that is left out is empty. */
cm_vk_view cm_vk_input(const cm_vk_job *job, int index);
cm_vk_view cm_vk_output(const cm_vk_job *job, int index);

/* A vector that lasts to the end of the task. */
cm_status cm_vk_temporary(const cm_vk_job *job, cm_dtype dtype, int64_t count, cm_vk_view *view);
/* Up to CM_VK_MOST_TICKETS words that are zero, and that the task must leave zero. Workgroups count
 * themselves in them, so that the last to end can finish their work with no second dispatch. */
cm_vk_range cm_vk_tickets(const cm_vk_job *job, int64_t count);
/* `count` elements of a dense view, from the one at `first`. */
cm_vk_view cm_vk_stretch(const cm_vk_view *view, int64_t first, int64_t count);
/* With the sizes of `like`. */
cm_vk_view cm_vk_broadcast(const cm_vk_view *view, const cm_layout *like);
/* The axis along which a layout stretches furthest. */
int cm_vk_longest_axis(const cm_layout *layout);

/* Whether it is within the device's binding range, and how many elements are so from anywhere. */
bool cm_vk_can_bind(const cm_vk_job *job, const cm_layout *layout);
int64_t cm_vk_most_bound(const cm_vk_job *job, cm_dtype dtype);

/* Sets a binding to the bytes that a view touches, and `*offset` to the view's within them. */
cm_status cm_vk_bind(const cm_vk_job *job, const cm_vk_view *view, cm_vk_range *binding,
                     int32_t *offset);

/* Raises the error for a count that is over a limit: "WHAT is N, and Vulkan's limit is M". */
cm_status cm_vk_check_limit(const char *what, int64_t count, int64_t limit);

/* Whether the job's shader must look at the status before it writes. */
static inline bool cm_vk_is_gated(const cm_vk_job *job) {
    return job->task->commits && job->status;
}

#define CM_VK_DISPATCH(job, dispatch, parameters) \
    cm_vk_record_dispatch((job)->recording, dispatch, parameters, sizeof *(parameters))

/* Follows the struct that mirrors a shader's push constants. */
#define CM_VK_PARAMETERS(type) \
    _Static_assert(sizeof(type) <= CM_VK_PARAMETER_BYTES, "too many push constants")

/* ---- Kernels that others build on ---- */

/* `from` is broadcast, and converted. */
cm_status cm_vk_copy(const cm_vk_job *job, const cm_vk_view *to, const cm_vk_view *from);
/* Over the axes of `x` that have a bit in `axes`. It is in row-major order, perhaps with gaps, and
 * `y` is dense. Each may be F32 or F16. */
cm_status cm_vk_reduce(const cm_vk_job *job, cm_reducer reducer, int64_t axes, const cm_vk_view *y,
                       const cm_vk_view *x);

#endif
