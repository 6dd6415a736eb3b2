#include "cpu/shortcut.h"

#include "cpu/cpu.h"
#include "ops/elementwise.h"
#include "tensor/like.h"

/* The number of its elements, or -1 unless it is a dense F32 on the host with those sizes. */
static int64_t count_if_plain(const cm_tensor *x, const cm_layout *like) {
    const cm_layout *layout = &x->layout;
    if (x->storage->device || layout->dtype != CM_F32 || layout->rank != like->rank) return -1;
    int64_t count = 1;
    for (int axis = layout->rank; axis--; count *= layout->sizes[axis])
        if (layout->sizes[axis] != like->sizes[axis] || layout->strides[axis] != count) return -1;
    return count;
}

cm_tensor *cm_cpu_shortcut(const cm_request *request) {
    int function = request->op->variant, last = request->input_count - 1;
    const cm_elementwise *row = &cm_elementwise_ops[function];
    if (row->compares || !(row->takes & CM_KIND_FLOAT) || last > 1) return NULL;
    const cm_tensor *a = request->inputs[0], *b = request->inputs[last];
    int64_t count = count_if_plain(a, &a->layout);
    if (count < 0 || count > CM_GRAIN || count_if_plain(b, &a->layout) < 0) return NULL;

    cm_tensor *y = cm_tensor_like(a, (size_t)count * sizeof(float));
    if (cm_status_of(y)) return y;
    const float *first = (const float *)a->storage->memory + a->layout.offset;
    const float *second = (const float *)b->storage->memory + b->layout.offset;
    cm_kernels_in_use()->map[function](y->storage->memory, (const void *[]){first, second, second},
                                       count);
    return y;
}
