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

/* ---- Layouts, as pieces of matrices ---- */

enum { TO, FROM };
enum { TRANSPOSED_SIDE = 64 };

struct copy {
    char *to;
    const char *from;
    cm_layout outer[2]; /* which matrix */
    int64_t rows, columns, down[2], right[2];
    int64_t height, width, pieces_down, pieces_across;
};

static void copy_piece(const struct copy *c, int64_t piece) {
    int64_t column = piece % c->pieces_across * c->width, band = piece / c->pieces_across;
    int64_t row = band % c->pieces_down * c->height, at[2], size[2];
    int64_t rows = CM_MIN(c->height, c->rows - row),
            columns = CM_MIN(c->width, c->columns - column);
    for (int i = 0; i < 2; i++) {
        size[i] = (int64_t)cm_dtype_size(c->outer[i].dtype);
        at[i] = cm_layout_locate(&c->outer[i], band / c->pieces_down) + row * c->down[i] +
                column * c->right[i];
    }
    char *to = c->to + at[TO] * size[TO];
    const char *from = c->from + at[FROM] * size[FROM];
    if (c->outer[TO].dtype == c->outer[FROM].dtype && size[TO] == 4 && c->right[TO] == 1) {
        cm_kernels_in_use()->moves->matrix(to, c->down[TO], from, c->down[FROM], c->right[FROM],
                                           rows, columns);
        return;
    }
    for (int64_t i = 0; i < rows; i++)
        cm_convert(c->outer[TO].dtype, to + i * c->down[TO] * size[TO], c->right[TO],
                   c->outer[FROM].dtype, from + i * c->down[FROM] * size[FROM], c->right[FROM],
                   columns);
}

static void copy_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t piece = first; piece < end; piece++) copy_piece(context, piece);
}

/* Of those before the last: the one that the source is contiguous along, if the last is not; else
 * the nearest that is worth a call, or -1. */
static int axis_of_rows(const cm_layout *from) {
    int last = from->rank - 1;
    for (int axis = 0; from->strides[last] > 1 && axis < last; axis++)
        if (from->strides[axis] == 1) return axis;
    return last > 1 && from->sizes[last - 1] < 4 && from->sizes[last - 2] >= 4 ? last - 2
                                                                               : last - 1;
}

static int64_t take_axis(cm_layout outer[2], int axis, int64_t strides[2]) {
    int64_t size = outer[TO].sizes[axis];
    for (int i = 0; i < 2; i++) {
        strides[i] = outer[i].strides[axis];
        outer[i].sizes[axis] = 1;
    }
    return size;
}

cm_status cm_convert_layout(char *to, const cm_layout *to_layout, const char *from,
                            const cm_layout *from_layout) {
    if (!cm_layout_count(to_layout)) return CM_OK;
    struct copy c = {to, from, {*to_layout, *from_layout}, .rows = 1};
    cm_layout_collapse(c.outer, 2);
    int axis = axis_of_rows(&c.outer[FROM]);
    c.columns = take_axis(c.outer, c.outer[TO].rank - 1, c.right);
    if (axis >= 0) c.rows = take_axis(c.outer, axis, c.down);
    cm_layout_collapse(c.outer, 2);
    bool transposes = c.down[FROM] == 1 && c.right[FROM] > 1;
    c.width = CM_MIN(c.columns, transposes ? CM_GRAIN / CM_MIN(c.rows, TRANSPOSED_SIDE) : CM_GRAIN);
    c.height = CM_MIN(c.rows, CM_GRAIN / c.width);
    c.pieces_across = cm_ceil_div(c.columns, c.width);
    c.pieces_down = cm_ceil_div(c.rows, c.height);
    return cm_cpu_ranges(cm_layout_count(c.outer) * c.pieces_down * c.pieces_across,
                         c.width * c.height + 32, 0, copy_range, &c);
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
