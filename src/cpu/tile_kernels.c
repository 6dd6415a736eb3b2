/* Compiled once for each instruction set, as kernels.c is. A tile keeps its sums in registers,
 * and at each step multiplies a few vectors of b by one element of each of its rows of a. */
#include "cpu/ahead.h"

/* ---- Products ---- */

enum { ROWS = CM_TILE_ROWS, STEPS = 4 };

/* All but the first have b in packed panels, and PACKED has a in rows. */
typedef enum form { STRIDED, PACKED, TABLED, BY_COLUMN, PAIRS } form;

/* The last vector of a narrow tile has only `count` columns. */
ALWAYS_INLINE bool is_partial(int64_t v, int vectors) {
    return vectors < PRODUCT_VECTORS && v == vectors - 1;
}

ALWAYS_INLINE vector get(const float *from, int64_t v, int vectors, int64_t count) {
    return is_partial(v, vectors) ? load_part(from, count) : load(from);
}

#define EACH_SUM \
    UNROLLED     \
    for (int i = 0; i < rows; i++) UNROLLED for (int64_t v = 0; v < vectors; v++)

ALWAYS_INLINE void store_tile(const cm_tiles *t, vector sums[][PRODUCT_VECTORS], int64_t row,
                              int64_t column, int rows, int vectors, int64_t count) {
    float *y[ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        y[i] = t->y + (t->y_rows ? t->y_rows[row + i] : (row + i) * t->y_down) + column;
    const cm_finish *f = &t->finish;
    if (t->adds) EACH_SUM sums[i][v] += get(y[i] + v * LANES, v, vectors, count);
    if (f->bias) EACH_SUM sums[i][v] += get(f->bias + column + v * LANES, v, vectors, count);
    if (f->addend) {
        const float *addend = f->addend + row * f->addend_down + column;
        EACH_SUM sums[i][v] += get(addend + i * f->addend_down + v * LANES, v, vectors, count);
    }
    if (f->clamps) EACH_SUM sums[i][v] = between(splat(f->low), sums[i][v], splat(f->high));
    if (vectors == PRODUCT_VECTORS || (LANES < 16 && count == LANES))
        EACH_SUM store(y[i] + v * LANES, sums[i][v]);
    else
        EACH_SUM store_part(y[i] + v * LANES, sums[i][v], is_partial(v, vectors) ? count : LANES);
}

#ifdef __AVX512F__
#define ADD_PAIRS "vpdpwssd %2, %3, %0"
#else
#define ADD_PAIRS "vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
#endif

/* On x86 it names the instruction, or gcc would move the sums about and spill some. With PAIRS all
 * three hold integers. Repeated as a float, a pair takes none of the multipliers' time. */
ALWAYS_INLINE vector add_product(form how, vector sum, vector a, vector b) {
#if defined(PAIRWISE) && !defined(CM_WIDE_IN_HALVES)
    /* This comes first, or clang may add a zero to the integers, and so change those that look like
     * a NaN. */
    if (how == BY_COLUMN) return sum + a * b;
    vector products;
    if (how == PAIRS)
        __asm__ volatile(ADD_PAIRS : "+v"(sum), "=v"(products) : "v"(a), "v"(b));
    else
        __asm__ volatile("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
#ifdef CM_WIDE_IN_HALVES /* tests/cpu/wide, whose vectors fit no register */
    if (how == PAIRS)
        return (vector)((mask)sum + (mask)PAIRWISE(madd_epi16)((integers)a, (integers)b));
#endif
    (void)how;
    return sum + a * b;
#endif
}

ALWAYS_INLINE vector repeated(const float *from) {
#ifdef PAIRWISE
    return PAIRWISE(set1_ps)(*from);
#else
    return splat(*from);
#endif
}

ALWAYS_INLINE void add_step(const cm_tiles *t, vector sums[][PRODUCT_VECTORS],
                            const float *const a[], const float *b, int64_t k, int64_t column,
                            form how, int rows, int vectors, int64_t count) {
    int64_t at = how == STRIDED     ? k * t->a_right
                 : how == TABLED    ? t->a_offsets[k]
                 : how == BY_COLUMN ? t->a_offsets[k] + column
                                    : k;
    b += k * (how == STRIDED ? t->b_down : CM_PANEL);
    vector bs[PRODUCT_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        bs[v] =
            get(b + v * LANES / CM_PANEL * t->b_panel + v * LANES % CM_PANEL, v, vectors, count);
    EACH_SUM sums[i][v] = add_product(
        how, sums[i][v],
        how == BY_COLUMN ? get(a[i] + at + v * LANES, v, vectors, count) : repeated(a[i] + at),
        bs[v]);
}

/* Two threads on one core have few slots to spare for counting steps, hence the unrolling. */
ALWAYS_INLINE void tile(const cm_tiles *t, const float *const a[], int64_t row, int64_t column,
                        form how, int rows, int vectors) {
    const int64_t count = CM_MIN(t->columns - column - (int64_t)(vectors - 1) * LANES, LANES);
    const float *b = t->b + column / CM_PANEL * t->b_panel + column % CM_PANEL;
    const bool unrolls = how != BY_COLUMN && vectors == PRODUCT_VECTORS && rows > 3;
    vector sums[ROWS][PRODUCT_VECTORS];
    EACH_SUM sums[i][v] = splat(0);
    /* Where a vector is a whole line, a shallow tile would soon be waiting for its stores. */
    if (LANES == 16 && !t->y_rows)
        EACH_SUM fetch((uintptr_t)(t->y + column) +
                       (uintptr_t)((row + rows + i) * t->y_down + v * LANES) * sizeof(float));
    for (int64_t k = 0; k < t->depth;) {
        int64_t end = fetch_ahead(t->ahead, k, t->depth);
        for (; unrolls && k + STEPS <= end; k += STEPS) {
            UNROLLED
            for (int step = 0; step < STEPS; step++)
                add_step(t, sums, a, b, k + step, column, how, rows, vectors, count);
        }
        for (; k < end; k++) add_step(t, sums, a, b, k, column, how, rows, vectors, count);
    }
    if (how == PAIRS)
        EACH_SUM sums[i][v] = __builtin_convertvector((mask)sums[i][v], vector) *
                              t->row_scales[row + i] * load(t->column_scales + column + v * LANES);
    store_tile(t, sums, row, column, rows, vectors, count);
}

/* In vectors. One alone cannot keep the multipliers busy, so five go as three and two. That needs a
 * vector to be a whole panel, since a tile that starts within a panel must end in it. */
ALWAYS_INLINE int64_t next_width(int64_t columns) {
    int64_t vectors = (columns + LANES - 1) / LANES;
    if (LANES == 16 && vectors == PRODUCT_VECTORS + 1) return PRODUCT_VECTORS - 1;
    if (columns >= PRODUCT_VECTORS * LANES) return PRODUCT_VECTORS;
    return vectors == PRODUCT_VECTORS ? vectors / 2 : vectors;
}

ALWAYS_INLINE void strip(const cm_tiles *t, int64_t row, form how, int rows) {
    const float *a[ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        a[i] =
            t->a + (how != TABLED && how != BY_COLUMN ? (row + i) * t->a_down : t->a_rows[row + i]);
    for (int64_t column = 0, vectors; column < t->columns; column += vectors * LANES) {
        vectors = next_width(t->columns - column);
        if (vectors == PRODUCT_VECTORS)
            tile(t, a, row, column, how, rows, PRODUCT_VECTORS);
        else if (PRODUCT_VECTORS > 3 && vectors == 3)
            tile(t, a, row, column, how, rows, 3);
        else if (PRODUCT_VECTORS > 2 && vectors == 2)
            tile(t, a, row, column, how, rows, 2);
        else
            tile(t, a, row, column, how, rows, 1);
    }
}

typedef void strip_loop(const cm_tiles *t, int64_t row);

#define HEIGHTS(X, how) X(how, 1) X(how, 2) X(how, 3) X(how, 4) X(how, 5) X(how, 6)
#define DEFINE(how, rows)                                           \
    static void strip_##how##rows(const cm_tiles *t, int64_t row) { \
        strip(t, row, how, rows);                                   \
    }
#define LIST(how, rows) strip_##how##rows,
#define LOOPS(how)          \
    (strip_loop *const[]) { \
        HEIGHTS(LIST, how)  \
    }
HEIGHTS(DEFINE, STRIDED)
HEIGHTS(DEFINE, PACKED)
HEIGHTS(DEFINE, TABLED)
HEIGHTS(DEFINE, BY_COLUMN)

/* The last strips share their rows evenly, since a low one cannot keep the multipliers busy. */
static void strips(const cm_tiles *t, strip_loop *const by_height[]) {
    int64_t row = 0;
    for (; t->rows - row > 3 * ROWS; row += ROWS) by_height[ROWS - 1](t, row);
    for (int left = (int)(t->rows - row), count = (left + ROWS - 1) / ROWS; count; count--) {
        int rows = count == 3 ? (left + 2) / 3 : count == 2 ? (left + 1) / 2 : left;
        by_height[CM_MIN(CM_MAX(rows, 1), ROWS) - 1](t, t->rows - left);
        left -= rows;
    }
}

static void multiply(const cm_tiles *t) {
    if (t->a_rows)
        strips(t, LOOPS(TABLED));
    else if (t->a_right == 1 && t->b_down == CM_PANEL)
        strips(t, LOOPS(PACKED));
    else
        strips(t, LOOPS(STRIDED));
}

static void multiply_columns(const cm_tiles *t) {
    strips(t, LOOPS(BY_COLUMN));
}

/* ---- Integers ---- */

#ifdef PAIRWISE
HEIGHTS(DEFINE, PAIRS)

static void multiply_pairs(const cm_tiles *t) {
    strips(t, LOOPS(PAIRS));
}
#endif

/* Without VNNI, AVX-512 multiplies and adds pairs no faster than it does floats. */
static bool has_pairs(void) {
#if defined(__AVX512F__) && !defined(CM_WIDE_IN_HALVES)
    return __builtin_cpu_supports("avx512vnni");
#elif defined(PAIRWISE)
    return true;
#else
    return false;
#endif
}

/* ---- Packing ---- */

#ifdef __AVX2__
enum { DOWN = 8 };

/* Each half of a register is a square of its own. */
ALWAYS_INLINE void transpose_block(float *to, int64_t to_down, const float *from,
                                   int64_t from_down) {
    __m256 r[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        r[i] = _mm256_loadu2_m128(from + (i + 4) * from_down, from + i * from_down);
    __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
    __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(a, b, 0x44));
    _mm256_storeu_ps(to + to_down, _mm256_shuffle_ps(a, b, 0xee));
    _mm256_storeu_ps(to + 2 * to_down, _mm256_shuffle_ps(c, d, 0x44));
    _mm256_storeu_ps(to + 3 * to_down, _mm256_shuffle_ps(c, d, 0xee));
}
#else
enum { DOWN = 4 };

ALWAYS_INLINE void transpose_block(float *to, int64_t to_down, const float *from,
                                   int64_t from_down) {
    quarter r[4];
    UNROLLED
    for (int i = 0; i < 4; i++) memcpy(&r[i], from + i * from_down, sizeof(quarter));
    UNROLLED
    for (int j = 0; j < 4; j++)
        memcpy(to + j * to_down, &(quarter){r[0][j], r[1][j], r[2][j], r[3][j]}, sizeof(quarter));
}
#endif

/* Blocks at the far edges overlap those before them. */
static void transpose(float *to, int64_t to_down, const float *from, int64_t from_down,
                      int64_t rows, int64_t columns) {
    if (rows < DOWN || columns < 4) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[j * to_down + i] = from[i * from_down + j];
        return;
    }
    for (int64_t next_row = 0; next_row < rows; next_row += DOWN) {
        int64_t i = CM_MIN(next_row, rows - DOWN), j = 0;
        for (; j + 4 < columns; j += 4)
            transpose_block(to + j * to_down + i, to_down, from + i * from_down + j, from_down);
        j = columns - 4;
        transpose_block(to + j * to_down + i, to_down, from + i * from_down + j, from_down);
    }
}

static void to_panels(float *to, int64_t to_panel, const float *from, int64_t from_down,
                      int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++) {
        const float *line = from + i * from_down;
        float *panel = to + i * CM_PANEL;
        int64_t j = 0;
        for (; j + CM_PANEL <= columns; j += CM_PANEL, panel += to_panel) {
            UNROLLED
            for (int v = 0; v < CM_PANEL; v += LANES) store(panel + v, load(line + j + v));
        }
        for (; j < columns; j += LANES, panel += LANES)
            store(panel, load_part(line + j, CM_MIN(columns - j, LANES)));
    }
}

extern const cm_tile_kernels JOIN(cm_tile_kernels_, CM_ISA);
const cm_tile_kernels JOIN(cm_tile_kernels_, CM_ISA) = {
    .width = PRODUCT_VECTORS * LANES,
    .multiply = multiply,
    .multiply_columns = multiply_columns,
    .transpose = transpose,
    .to_panels = to_panels,
    .has_pairs = has_pairs,
#ifdef PAIRWISE
    .multiply_pairs = multiply_pairs,
#endif
};
