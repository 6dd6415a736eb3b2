/* The CPU provider. Work is cut into pieces by shape alone, so results do not depend on the number
 * of threads. */
#ifndef CM_CPU_CPU_H
#define CM_CPU_CPU_H

#include "base/threads.h"
#include "cpu/kernels.h"
#include "ops/window.h"
#include "trace/provider.h"

extern const cm_provider cm_cpu_provider;

/* ---- For its own files ---- */

enum {
    CM_BLOCK = 512,    /* elements that a kernel converts or keeps at a time */
    CM_GRAIN = 1 << 14 /* simple operations that are worth handing to a thread */
};

typedef cm_status cm_cpu_kernel(const cm_task *task, cm_storage *const slots[]);
cm_cpu_kernel cm_cpu_copy, cm_cpu_assemble, cm_cpu_elementwise, cm_cpu_reduce, cm_cpu_gather,
    cm_cpu_scatter_add, cm_cpu_matmul, cm_cpu_conv, cm_cpu_pool, cm_cpu_softmax, cm_cpu_uniform,
    cm_cpu_optimizer;
cm_cpu_kernel cm_cpu_norm, cm_cpu_attention;
typedef bool cm_cpu_test(const cm_request *request);
cm_cpu_test cm_cpu_takes_optimizer, cm_cpu_takes_reduction, cm_cpu_takes_softmax, cm_cpu_takes_norm,
    cm_cpu_takes_attention;
cm_cpu_kernel cm_cpu_stored, cm_cpu_stored_conv, cm_cpu_packed, cm_cpu_forest, cm_cpu_recurrent;

cm_cpu_kernel cm_cpu_argsort, cm_cpu_cumsum;

/* For what has no tuned kernel. The first adds to its result, which must start as zeros. The
 * second has a gradient only in F32. */
void cm_plain_conv(const cm_geometry *g, cm_conv_variant variant, double *x, double *w,
                   const double *bias, double *y);
void cm_plain_pool(const cm_geometry *g, cm_pool_variant variant, cm_dtype dtype, const char *x,
                   const float *gradients, void *result);

/* Keeps OpenBLAS to the calling thread, since the pool divides the work. */
void cm_cpu_prepare_blas(void);

/* An operand's storage, and its first element. */
static inline char *cm_base(const cm_operand *operand, cm_storage *const slots[]) {
    return slots[operand->slot]->memory;
}

static inline void *cm_first(const cm_operand *operand, cm_storage *const slots[]) {
    return cm_base(operand, slots) +
           operand->layout.offset * (int64_t)cm_dtype_size(operand->layout.dtype);
}

static inline cm_status cm_cpu_parallel(int64_t count, size_t scratch, cm_work *work,
                                        void *context) {
    return cm_parallel(count, scratch, work, context) ? CM_OK : cm_last_status();
}

/* Runs `work` over stretches of 0 to count - 1. At `cost` operations an item, a stretch has
 * CM_GRAIN / cost items, rounded up. */
typedef void cm_range_work(void *context, int64_t first, int64_t end, void *scratch);
cm_status cm_cpu_ranges(int64_t count, int64_t cost, size_t scratch, cm_range_work *work,
                        void *context);

/* The type that arithmetic on `dtype` is done in: F32, F64, I64 or U64. */
cm_dtype cm_lane_dtype(cm_dtype dtype);

/* Converts as cm_cast does. Strides count elements. */
void cm_convert(cm_dtype to_dtype, void *to, int64_t to_stride, cm_dtype from_dtype,
                const void *from, int64_t from_stride, int64_t count);

/* The same between two layouts of the same sizes, over their storages. */
cm_status cm_convert_layout(char *to, const cm_layout *to_layout, const char *from,
                            const cm_layout *from_layout);

#endif
