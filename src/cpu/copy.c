/* Moving elements between layouts and types. */
#include "cpu/cpu.h"

#include "tensor/narrow.h"

cm_dtype cm_lane_dtype(cm_dtype dtype) {
    cm_kind kind = cm_dtype_kind(dtype);
    if (kind == CM_KIND_FLOAT) return dtype == CM_F64 ? CM_F64 : CM_F32;
    return dtype == CM_U64 ? CM_U64 : CM_I64;
}

#define EACH(to_type, from_type, result)                          \
    for (int64_t i = 0; i < count; i++) {                         \
        from_type x = ((const from_type *)from)[i * from_stride]; \
        ((to_type *)to)[i * to_stride] = (to_type)(result);       \
    }

#define STRIDED(name)                                                               \
    static void name(cm_dtype dtype, void *to, int64_t to_stride, const void *from, \
                     int64_t from_stride, int64_t count)

STRIDED(move) {
    size_t size = cm_dtype_size(dtype);
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, (size_t)count * size);
        return;
    }
#define MOVE(bytes)                                        \
    for (int64_t i = 0; size == (bytes) && i < count; i++) \
        memcpy((char *)to + i * to_stride * (bytes),       \
               (const char *)from + i * from_stride * (bytes), bytes);
    MOVE(1) MOVE(2) MOVE(4) MOVE(8)
}

/* Integers pass through uint64_t, which wraps, and everything else through double. */

STRIDED(to_bits) {
    dtype = cm_dtype_widened(dtype);
#define TO_BITS(name, type, lowest, highest) \
    if (dtype == (name)) {                   \
        EACH(uint64_t, type, x) return;      \
    }
    CM_INTEGER_DTYPES(TO_BITS)
    EACH(uint64_t, uint8_t, x) /* BOOL */
}

STRIDED(from_bits) {
#define FROM_BITS(name, type, lowest, highest) \
    if (dtype == (name)) EACH(type, uint64_t, x)
    CM_INTEGER_DTYPES(FROM_BITS)
    if (dtype == CM_BOOL) EACH(uint8_t, uint64_t, x != 0)
    if (cm_dtype_is_narrow(dtype)) EACH(uint8_t, uint64_t, cm_narrow_wrap(dtype, x))
}

STRIDED(to_double) {
    if (!cm_dtype_is_float(dtype)) dtype = cm_dtype_widened(dtype);
#define TO_DOUBLE(name, type, lowest, highest) \
    if (dtype == (name)) EACH(double, type, x)
    CM_INTEGER_DTYPES(TO_DOUBLE)
    TO_DOUBLE(CM_BOOL, uint8_t, , )
    TO_DOUBLE(CM_F32, float, , )
    TO_DOUBLE(CM_F64, double, , )
    if (dtype == CM_F16) EACH(double, uint16_t, cm_f16_to_float(x))
    if (dtype == CM_BF16) EACH(double, uint16_t, cm_bf16_to_float(x))
    if (cm_dtype_is_narrow(dtype)) EACH(double, uint8_t, cm_narrow_load(dtype, x))
}

STRIDED(from_double) {
#define FROM_DOUBLE(name, type, lowest, highest) \
    if (dtype == (name)) EACH(type, double, CM_SATURATE(type, lowest, highest, x))
    CM_INTEGER_DTYPES(FROM_DOUBLE)
    if (dtype == CM_BOOL) EACH(uint8_t, double, x != 0)
    if (dtype == CM_F32) EACH(float, double, x)
    if (dtype == CM_F64) EACH(double, double, x)
    if (dtype == CM_F16) EACH(uint16_t, double, cm_float_to_f16((float)x))
    if (dtype == CM_BF16) EACH(uint16_t, double, cm_float_to_bf16((float)x))
    if (cm_dtype_is_narrow(dtype)) EACH(uint8_t, double, cm_narrow_store(dtype, x))
}

void cm_convert(cm_dtype to_dtype, void *to, int64_t to_stride, cm_dtype from_dtype,
                const void *from, int64_t from_stride, int64_t count) {
    if (to_dtype == from_dtype) {
        move(to_dtype, to, to_stride, from, from_stride, count);
        return;
    }
    const cm_move_kernels *moves = cm_kernels_in_use()->moves;
    if (to_stride == 1 && from_stride == 1 &&
        (to_dtype == CM_F32     ? moves->widen(to, from_dtype, from, count)
         : from_dtype == CM_F32 ? moves->narrow(to_dtype, to, from, count)
                                : false))
        return;
    bool exact = !cm_dtype_is_float(to_dtype) && !cm_dtype_is_float(from_dtype);
    int64_t to_step = to_stride * (int64_t)cm_dtype_size(to_dtype);
    int64_t from_step = from_stride * (int64_t)cm_dtype_size(from_dtype);
    union {
        uint64_t bits[CM_BLOCK];
        double numbers[CM_BLOCK];
    } between;
    for (int64_t done = 0; done < count; done += CM_BLOCK) {
        int64_t length = CM_MIN(count - done, CM_BLOCK);
        (exact ? to_bits : to_double)(from_dtype, &between, 1,
                                      (const char *)from + done * from_step, from_stride, length);
        (exact ? from_bits : from_double)(to_dtype, (char *)to + done * to_step, to_stride,
                                          &between, 1, length);
    }
}

struct copy {
    char *to;
    const char *from;
    cm_layout layouts[2];
};

static void copy_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct copy *copy = context;
    const cm_layout *to = &copy->layouts[0], *from = &copy->layouts[1];
    int last = to->rank - 1;
    for (int64_t at = first, length; at < end; at += length) {
        length = CM_MIN(end - at, to->sizes[last] - at % to->sizes[last]);
        cm_convert(to->dtype,
                   copy->to + cm_layout_locate(to, at) * (int64_t)cm_dtype_size(to->dtype),
                   to->strides[last], from->dtype,
                   copy->from + cm_layout_locate(from, at) * (int64_t)cm_dtype_size(from->dtype),
                   from->strides[last], length);
    }
}

cm_status cm_convert_layout(char *to, const cm_layout *to_layout, const char *from,
                            const cm_layout *from_layout) {
    struct copy copy = {to, from, {*to_layout, *from_layout}};
    cm_layout_collapse(copy.layouts, 2);
    return cm_cpu_ranges(cm_layout_count(to_layout), 1, 0, copy_range, &copy);
}

cm_status cm_cpu_copy(const cm_task *task, cm_storage *const slots[]) {
    return cm_convert_layout(cm_base(task->outputs, slots), &task->outputs->layout,
                             cm_base(task->inputs, slots), &task->inputs->layout);
}

cm_status cm_cpu_assemble(const cm_task *task, cm_storage *const slots[]) {
    int64_t cursor = 0;
    for (const cm_operand *input = task->inputs; input < task->inputs + task->input_count;
         input++) {
        cm_layout window = task->outputs->layout;
        task->op->place(task->attributes, &input->layout, &cursor, &window);
        cm_layout source = window;
        cm_layout_broadcast(&input->layout, &source);
        CM_TRY(cm_convert_layout(cm_base(task->outputs, slots), &window, cm_base(input, slots),
                                 &source));
    }
    return CM_OK;
}
