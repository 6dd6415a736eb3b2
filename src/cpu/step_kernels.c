/* The scalar functions in F32. Compiled once for each instruction set, as kernels.c is. */
#include "cpu/kernels.h"
#include "cpu/maths.h"
#include "cpu/scalars.h"
#include "ops/activation.h"

typedef void step_loop(const cm_instruction *instruction, const cm_vectors tiles[], int64_t rows,
                       int64_t vectors);

typedef vector step_function(vector a, vector b, vector c, vector low, vector high);

static bool is_flat(const cm_vectors *tile, int64_t vectors) {
    return tile->row_stride == tile->vector_stride * vectors;
}

/* Takes `turn` vectors at a time. */
ALWAYS_INLINE void sweep(step_function *f, int turn, const cm_instruction *instruction,
                         const cm_vectors tiles[], int64_t rows, int64_t vectors) {
    cm_vectors y = tiles[instruction->result], a = tiles[instruction->operands[0]],
               b = tiles[instruction->operands[1]], c = tiles[instruction->operands[2]];
    vector low = splat(instruction->low), high = splat(instruction->high);
    for (int64_t row = 0; row < rows; row++) {
        float *to = y.first + row * y.row_stride;
        const float *x[] = {a.first + row * a.row_stride, b.first + row * b.row_stride,
                            c.first + row * c.row_stride};
        UNROLLED
        for (int64_t size = turn, left = vectors; size; size /= 2) {
            for (; left >= size; left -= size) {
                vector results[4];
                UNROLLED
                for (int64_t i = 0; i < size; i++)
                    results[i] =
                        f(load(x[0] + i * a.vector_stride), load(x[1] + i * b.vector_stride),
                          load(x[2] + i * c.vector_stride), low, high);
                UNROLLED
                for (int64_t i = 0; i < size; i++) store(to + i * LANES, results[i]);
                to += size * LANES;
                x[0] += size * a.vector_stride;
                x[1] += size * b.vector_stride;
                x[2] += size * c.vector_stride;
            }
        }
    }
}

#define DEFINE_LOOP(name, turn, statements)                                                     \
    ALWAYS_INLINE vector name##_of(vector a, vector b, vector c, vector low, vector high) {     \
        (void)b, (void)c, (void)low, (void)high;                                                \
        statements;                                                                             \
    }                                                                                           \
    static void name(const cm_instruction *instruction, const cm_vectors tiles[], int64_t rows, \
                     int64_t vectors) {                                                         \
        sweep(name##_of, turn, instruction, tiles, rows, vectors);                              \
    }

/* ---- Any function, a lane at a time ---- */

#define MATH(name) name##f
#define BY_LANE(function, value)                                                  \
    ALWAYS_INLINE float lane_##function(float a, float b, float c) {              \
        (void)b, (void)c;                                                         \
        return (float)(value);                                                    \
    }                                                                             \
    DEFINE_LOOP(plain_##function, 1, {                                            \
        vector y = a;                                                             \
        for (int i = 0; i < LANES; i++) y[i] = lane_##function(a[i], b[i], c[i]); \
        return y;                                                                 \
    })
CM_SCALARS_OF_ANY_LANE(BY_LANE)
CM_SCALARS_OF_FLOATS(BY_LANE)

#define PLAIN_ROW(function, value) [function] = plain_##function,
static step_loop *const plain_loops[CM_SCALAR_FUNCTION_COUNT] = {
    CM_SCALARS_OF_ANY_LANE(PLAIN_ROW) CM_SCALARS_OF_FLOATS(PLAIN_ROW)};

/* ---- The common ones, a vector at a time ---- */

ALWAYS_INLINE vector truth(mask m) {
    return (vector)(m & (mask)splat(1));
}

ALWAYS_INLINE vector unless(mask m, vector x) {
    return (vector)(~m & (mask)x);
}

ALWAYS_INLINE vector clamped(vector x, vector low, vector high) {
    return at_most(choose(x <= low, low, x), high);
}

ALWAYS_INLINE vector nearest(vector x) {
    vector size = magnitude(x);
    return with_sign_of(x, choose(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size));
}

ALWAYS_INLINE vector below(vector x) {
    return nearest(x) - truth(nearest(x) > x);
}

ALWAYS_INLINE vector through_half(cm_dtype dtype, vector x) {
    uint16_t halves[LANES];
    (dtype == CM_F16 ? store_f16 : store_bf16)(halves, x);
    return dtype == CM_F16 ? load_f16(halves) : (vector)(load_halves(halves) << 16);
}

/* The GELUs, with the roundings of their steps in ops/activation.c. */

ALWAYS_INLINE vector times(vector x, double factor) {
    return rounded(x * (float)factor);
}

ALWAYS_INLINE vector gelu_step(bool is_exact, vector x) {
    if (is_exact) return vector_erf(times(x, CM_ROOT_HALF));
    return vector_tanh(times(x * (times(x * x, CM_GELU_BEND) + 1), CM_ROOT_TWO_OVER_PI));
}

ALWAYS_INLINE vector gelu(bool is_exact, vector x) {
    return times(x, 0.5) * (gelu_step(is_exact, x) + 1);
}

ALWAYS_INLINE vector gelu_gradient(bool is_exact, vector x, vector g) {
    vector step = gelu_step(is_exact, x);
    vector slope = is_exact ? times(vector_exp(times(x * x, -0.5)), CM_ROOT_TWO_OVER_PI)
                            : (1 - rounded(step * step)) *
                                  times(times(x * x, 3 * CM_GELU_BEND) + 1, CM_ROOT_TWO_OVER_PI);
    return g * times(step + 1 + rounded(x * slope), 0.5);
}

/* X(loop, vectors at a time, value) */
/* clang-format off */
#define TUNED(X) \
    X(CM_NEG, 2, -a) \
    X(CM_ABS, 2, magnitude(a)) \
    X(CM_SIGN, 1, choose(magnitude(a) > 0, with_sign_of(a, splat(1)), a)) \
    X(CM_ROUND, 1, nearest(a)) \
    X(CM_FLOOR, 1, below(a)) \
    X(CM_CEIL, 1, -below(-a)) \
    X(CM_SQRT, 1, square_root(a)) \
    X(CM_RECIPROCAL, 1, 1 / a) \
    X(CM_EXP, 2, vector_exp(a)) \
    X(CM_EXPM1, 1, vector_expm1(a)) \
    X(CM_LOG, 1, vector_log(a)) \
    X(CM_LOG1P, 1, vector_log1p(a)) \
    X(CM_SIN, 1, vector_wave(a, 0)) \
    X(CM_COS, 1, vector_wave(a, 1)) \
    X(CM_ERF, 2, vector_erf(a)) \
    X(CM_TANH, 2, vector_tanh(a)) \
    X(CM_SIGMOID, 2, vector_sigmoid(a)) \
    X(CM_RELU, 4, unless(a <= 0, a)) \
    X(CM_RELU_GRADIENT, 4, unless(b <= 0, a)) \
    X(CM_IS_NAN, 2, truth(a != a)) \
    X(CM_IS_INFINITE, 2, truth(magnitude(a) == INFINITY)) \
    X(CM_ADD, 4, a + b) \
    X(CM_SUB, 4, a - b) \
    X(CM_MUL, 4, a * b) \
    X(CM_DIV, 2, a / b) \
    X(CM_POW, 1, any(b != 2) ? plain_CM_POW_of(a, b, c, low, high) : a * a) \
    X(CM_MINIMUM, 2, choose(a != a, a, at_most(b, a))) \
    X(CM_MAXIMUM, 2, choose(a != a, a, at_least(b, a))) \
    X(CM_EQUAL, 2, truth(a == b)) \
    X(CM_LESS, 2, truth(a < b)) \
    X(CM_LESS_EQUAL, 2, truth(a <= b)) \
    X(CM_NOT, 2, 1 - a) \
    X(CM_AND, 2, a * b) \
    X(CM_OR, 2, at_least(a, b)) \
    X(CM_XOR, 2, truth(a != b)) \
    X(CM_WHERE, 2, choose(a == 0, c, b))
#define OF_CHAINS(X) \
    X(CM_LOOP_COPY, 4, a) \
    X(CM_LOOP_TRUTH, 2, truth(a != 0)) \
    X(CM_LOOP_ROUND_F16, 1, through_half(CM_F16, a)) \
    X(CM_LOOP_ROUND_BF16, 1, through_half(CM_BF16, a)) \
    X(CM_LOOP_MUL_ADD, 2, rounded(a * b) + c) \
    X(CM_LOOP_CLAMP, 4, clamped(a, low, high)) \
    X(CM_LOOP_ADD_CLAMP, 4, clamped(a + b, low, high)) \
    X(CM_LOOP_MUL_ADD_CLAMP, 2, clamped(rounded(a * b) + c, low, high)) \
    X(CM_LOOP_GELU, 2, gelu(true, a)) \
    X(CM_LOOP_GELU_TANH, 2, gelu(false, a)) \
    X(CM_LOOP_GELU_GRADIENT, 2, gelu_gradient(true, a, b)) \
    X(CM_LOOP_GELU_TANH_GRADIENT, 2, gelu_gradient(false, a, b))
/* clang-format on */

#define BY_VECTOR(loop, turn, value) DEFINE_LOOP(tuned_##loop, turn, return value)
TUNED(BY_VECTOR)
OF_CHAINS(BY_VECTOR)

#define TUNED_ROW(loop, turn, value) [loop] = tuned_##loop,
static step_loop *const tuned_loops[CM_LOOP_COUNT] = {TUNED(TUNED_ROW) OF_CHAINS(TUNED_ROW)};

ALWAYS_INLINE step_loop *loop_of(int loop) {
    return tuned_loops[loop] ? tuned_loops[loop] : plain_loops[loop];
}

static void run(const cm_instruction instructions[], int count, const cm_vectors tiles[],
                int64_t rows, int64_t vectors) {
    for (const cm_instruction *i = instructions; i < instructions + count; i++) {
        bool as_one_row = rows > 1 && is_flat(&tiles[i->result], vectors);
        for (int j = 0; as_one_row && j < 3; j++)
            as_one_row = is_flat(&tiles[i->operands[j]], vectors);
        loop_of(i->loop)(i, tiles, as_one_row ? 1 : rows, as_one_row ? rows * vectors : vectors);
    }
}

extern const cm_step_kernels JOIN(cm_step_kernels_, CM_ISA);
const cm_step_kernels JOIN(cm_step_kernels_, CM_ISA) = {run};

/* ---- Runs of any length ---- */

static void map(step_loop *loop, float *y, const void *const x[3], int64_t count) {
    static const cm_instruction instruction = {.result = 3, .operands = {0, 1, 2}};
    cm_vectors tiles[] = {{(float *)x[0], 0, LANES},
                          {(float *)x[1], 0, LANES},
                          {(float *)x[2], 0, LANES},
                          {y, 0, LANES}};
    int64_t left = count % LANES, whole = count - left;
    loop(&instruction, tiles, 1, whole / LANES);
    if (!left) return;
    vector last[4];
    for (int i = 0; i < 4; i++) {
        last[i] = i < 3 ? load_part(tiles[i].first + whole, left) : splat(0);
        tiles[i].first = (float *)&last[i];
    }
    loop(&instruction, tiles, 1, 1);
    store_part(y + whole, last[3], left);
}

#define DEFINE_MAP(function, value)                                              \
    static void map_##function(void *y, const void *const x[3], int64_t count) { \
        map(loop_of(function), y, x, count);                                     \
    }
CM_SCALARS_OF_ANY_LANE(DEFINE_MAP)
CM_SCALARS_OF_FLOATS(DEFINE_MAP)

#define MAP_ROW(function, value) [function] = map_##function,
extern cm_map_loop *const JOIN(cm_maps_, CM_ISA)[CM_SCALAR_FUNCTION_COUNT];
cm_map_loop *const JOIN(cm_maps_, CM_ISA)[CM_SCALAR_FUNCTION_COUNT] = {
    CM_SCALARS_OF_ANY_LANE(MAP_ROW) CM_SCALARS_OF_FLOATS(MAP_ROW)};
