/* Walks broadcast operands a run at a time. A run that is not contiguous, or not of the lane's
 * type, passes through a buffer, so each function needs only one loop for each of four types. */
#include "cpu/chain.h"
#include "cpu/scalars.h"

#include <math.h>

static uint64_t u64_divide(uint64_t a, uint64_t b) {
    return b ? a / b : 0;
}

static int64_t i64_divide(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : b ? a / b : 0;
}

static uint64_t u64_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

static int64_t i64_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)u64_power((uint64_t)base, (uint64_t)exponent);
}

#define MATH(name) name
#define F64_LOOP(function, value) CM_DEFINE_MAP_LOOP(f64_##function, double, value)
CM_SCALARS_OF_ANY_LANE(F64_LOOP)
CM_SCALARS_OF_FLOATS(F64_LOOP)
#undef MATH

#define MATH(name) i64_##name
#define I64_LOOP(function, value) CM_DEFINE_MAP_LOOP(i64_##function, int64_t, value)
CM_SCALARS_OF_ANY_LANE(I64_LOOP)
CM_SCALARS_OF_INTEGERS(I64_LOOP)
#undef MATH

#define MATH(name) u64_##name
#define U64_LOOP(function, value) CM_DEFINE_MAP_LOOP(u64_##function, uint64_t, value)
CM_SCALARS_OF_ANY_LANE(U64_LOOP)
CM_SCALARS_OF_INTEGERS(U64_LOOP)

#define F64_ROW(function, value) [function] = f64_##function,
#define I64_ROW(function, value) [function] = i64_##function,
#define U64_ROW(function, value) [function] = u64_##function,

static cm_map_loop *const f64_loops[CM_SCALAR_FUNCTION_COUNT] = {CM_SCALARS_OF_ANY_LANE(F64_ROW)
                                                                     CM_SCALARS_OF_FLOATS(F64_ROW)};
static cm_map_loop *const i64_loops[CM_SCALAR_FUNCTION_COUNT] = {
    CM_SCALARS_OF_ANY_LANE(I64_ROW) CM_SCALARS_OF_INTEGERS(I64_ROW)};
static cm_map_loop *const u64_loops[CM_SCALAR_FUNCTION_COUNT] = {
    CM_SCALARS_OF_ANY_LANE(U64_ROW) CM_SCALARS_OF_INTEGERS(U64_ROW)};

enum { MOST_OPERANDS = 4 };

/* The output is operand 0. */
struct map {
    cm_map_loop *loop;
    cm_dtype lane;
    int count;
    char *bases[MOST_OPERANDS];
    cm_layout layouts[MOST_OPERANDS];
    bool direct[MOST_OPERANDS], all_direct;
};

static void map_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct map *map = context;
    union {
        float f32[CM_BLOCK];
        double f64[CM_BLOCK];
        uint64_t bits[CM_BLOCK];
    } buffers[MOST_OPERANDS];
    const char *buffered[MOST_OPERANDS] = {NULL}; /* a broadcast run is converted only once */
    int64_t buffered_length[MOST_OPERANDS] = {0};
    int last = map->layouts[0].rank - 1;
    int64_t row = map->layouts[0].sizes[last];

    for (int64_t at = first, length; at < end; at += length) {
        length = CM_MIN(end - at, row - at % row);
        if (!map->all_direct) length = CM_MIN(length, CM_BLOCK);
        char *runs[MOST_OPERANDS] = {NULL};
        void *lanes[MOST_OPERANDS] = {NULL};
        for (int i = 0; i < map->count; i++) {
            const cm_layout *layout = &map->layouts[i];
            runs[i] = map->bases[i] +
                      cm_layout_locate(layout, at) * (int64_t)cm_dtype_size(layout->dtype);
            lanes[i] = map->direct[i] ? (void *)runs[i] : &buffers[i];
            if (!i || map->direct[i] || (buffered[i] == runs[i] && buffered_length[i] >= length))
                continue;
            cm_convert(map->lane, lanes[i], 1, layout->dtype, runs[i], layout->strides[last],
                       length);
            buffered[i] = runs[i];
            buffered_length[i] = length;
        }
        const void *x[3] = {lanes[1], lanes[map->count > 2 ? 2 : 1], lanes[map->count - 1]};
        map->loop(lanes[0], x, length);
        if (!map->direct[0])
            cm_convert(map->layouts[0].dtype, runs[0], 1, map->lane, lanes[0], 1, length);
    }
}

cm_status cm_cpu_elementwise(const cm_task *task, cm_storage *const slots[]) {
    struct map map;
    map.lane = cm_lane_dtype(task->inputs[task->input_count - 1].layout.dtype);
    cm_map_loop *const *loops = map.lane == CM_F32   ? cm_kernels_in_use()->map
                                : map.lane == CM_F64 ? f64_loops
                                : map.lane == CM_I64 ? i64_loops
                                                     : u64_loops;
    map.loop = loops[task->op->variant];
    map.count = 1 + task->input_count;
    for (int i = 0; i < map.count; i++) {
        const cm_operand *operand = i ? &task->inputs[i - 1] : task->outputs;
        map.bases[i] = cm_base(operand, slots);
        map.layouts[i] = task->outputs->layout;
        map.layouts[i].dtype = operand->layout.dtype;
        cm_layout_broadcast(&operand->layout, &map.layouts[i]);
    }
    cm_layout_collapse(map.layouts, map.count);
    map.all_direct = true;
    for (int i = 0; i < map.count; i++) {
        const cm_layout *layout = &map.layouts[i];
        map.all_direct &= map.direct[i] =
            layout->dtype == map.lane && layout->strides[layout->rank - 1] == 1;
    }
    if (map.lane == CM_F32 && (!map.all_direct || map.layouts[0].rank > 1))
        return cm_cpu_broadcast_step(task, slots);
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout), 1, 0, map_range, &map);
}
