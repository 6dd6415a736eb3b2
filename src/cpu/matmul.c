/* F32 products go to OpenBLAS in tiles, one thread each. Other types take a plain loop. */
#include "cpu/cpu.h"

#include "ops/matmul.h"

#include <cblas.h>

#include <limits.h>

/* A tile packs its part of both factors again, so it must be large to pay. */
enum { LEAST_SIDE = 64, MOST_TILES = 32, TILE_WORK = 1 << 21, THIN_TILE_WORK = 1 << 16 };

struct matrix {
    char *base;
    cm_layout batch;     /* over the output's leading axes */
    int64_t down, right; /* strides */
};

struct product {
    cm_dtype dtype;
    struct matrix a, b;
    const char *bias;
    int64_t bias_stride;
    char *y;
    int64_t m, n, k;
    int64_t tile_m, tile_n, tiles_down, tiles_right;
};

void cm_cpu_prepare_blas(void) {
    openblas_set_num_threads(1);
}

/* ---- OpenBLAS ---- */

struct factor {
    const float *elements;
    enum CBLAS_TRANSPOSE transpose;
    int leading;
};

/* Whether OpenBLAS can read it where it lies, as rows. The stride of an axis of size 1 is free. */
static bool lies_in_rows(int64_t rows, int64_t columns, int64_t down, int64_t right, int *leading) {
    if (rows == 1) down = columns;
    *leading = (int)down;
    return (right == 1 || columns == 1) && down >= columns && down <= INT_MAX;
}

static bool needs_copy(const struct matrix *matrix, int64_t rows, int64_t columns) {
    int leading;
    return !lies_in_rows(rows, columns, matrix->down, matrix->right, &leading) &&
           !lies_in_rows(columns, rows, matrix->right, matrix->down, &leading);
}

static struct factor factor_of(const struct matrix *matrix, int64_t start, int64_t rows,
                               int64_t columns, float *room) {
    struct factor factor = {(const float *)matrix->base + start, CblasNoTrans, 0};
    if (lies_in_rows(rows, columns, matrix->down, matrix->right, &factor.leading)) return factor;
    factor.transpose = CblasTrans;
    if (lies_in_rows(columns, rows, matrix->right, matrix->down, &factor.leading)) return factor;
    for (int64_t row = 0; row < rows; row++)
        cm_convert(CM_F32, room + row * columns, 1, CM_F32, factor.elements + row * matrix->down,
                   matrix->right, columns);
    return (struct factor){room, CblasNoTrans, (int)columns};
}

static void multiply_f32(const struct product *p, int64_t a_start, int64_t b_start, float *y, int m,
                         int n, float *room) {
    int k = (int)p->k;
    struct factor a = factor_of(&p->a, a_start, m, k, room);
    struct factor b =
        factor_of(&p->b, b_start, k, n, a.elements == room ? room + (size_t)m * (size_t)k : room);
    if (m > 1) {
        cblas_sgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, 1, a.elements, a.leading,
                    b.elements, b.leading, 1, y, (int)p->n);
        return;
    }
    bool flipped = b.transpose == CblasTrans;
    cblas_sgemv(CblasRowMajor, flipped ? CblasNoTrans : CblasTrans, flipped ? n : k,
                flipped ? k : n, 1, b.elements, b.leading, a.elements,
                a.transpose == CblasTrans ? a.leading : 1, 1, y, 1);
}

/* ---- Other types ---- */

static void add_dot(const struct product *p, int64_t a_start, int64_t b_start, char *y) {
    int64_t size = (int64_t)cm_dtype_size(p->dtype);
    cm_dtype lane = p->dtype == CM_F64 ? CM_F64 : CM_U64;
    cm_element a[CM_BLOCK], b[CM_BLOCK], sum;
    cm_convert(lane, &sum, 1, p->dtype, y, 1, 1);
    for (int64_t at = 0; at < p->k; at += CM_BLOCK) {
        int64_t count = CM_MIN(p->k - at, CM_BLOCK);
        cm_convert(lane, a, 1, p->dtype, p->a.base + (a_start + at * p->a.right) * size, p->a.right,
                   count);
        cm_convert(lane, b, 1, p->dtype, p->b.base + (b_start + at * p->b.down) * size, p->b.down,
                   count);
        for (int64_t i = 0; lane == CM_F64 && i < count; i++) sum.f64 += a[i].f64 * b[i].f64;
        for (int64_t i = 0; lane == CM_U64 && i < count; i++) sum.u64 += a[i].u64 * b[i].u64;
    }
    cm_convert(p->dtype, y, 1, lane, &sum, 1, 1);
}

/* ---- Tiles ---- */

static void multiply_tile(const struct product *p, int64_t tile, void *scratch) {
    int64_t size = (int64_t)cm_dtype_size(p->dtype),
            batch = tile / (p->tiles_down * p->tiles_right);
    int64_t top = tile / p->tiles_right % p->tiles_down * p->tile_m,
            left = tile % p->tiles_right * p->tile_n;
    int64_t m = CM_MIN(p->tile_m, p->m - top), n = CM_MIN(p->tile_n, p->n - left);
    char *y = p->y + ((batch * p->m + top) * p->n + left) * size;
    for (int64_t row = 0; row < m; row++) {
        char *line = y + row * p->n * size;
        if (p->bias)
            cm_convert(p->dtype, line, 1, p->dtype, p->bias + left * p->bias_stride * size,
                       p->bias_stride, n);
        else
            memset(line, 0, (size_t)(n * size));
    }
    if (!p->k) return;
    int64_t a_start = cm_layout_locate(&p->a.batch, batch) + top * p->a.down;
    int64_t b_start = cm_layout_locate(&p->b.batch, batch) + left * p->b.right;
    if (p->dtype == CM_F32) {
        multiply_f32(p, a_start, b_start, (float *)y, (int)m, (int)n, scratch);
        return;
    }
    for (int64_t row = 0; row < m; row++)
        for (int64_t column = 0; column < n; column++)
            add_dot(p, a_start + row * p->a.down, b_start + column * p->b.right,
                    y + (row * p->n + column) * size);
}

static void multiply_range(void *context, int64_t first, int64_t end, void *scratch) {
    for (int64_t tile = first; tile < end; tile++) multiply_tile(context, tile, scratch);
}

/* Halves the longer side until there are enough tiles, or they would be too small. */
static void choose_tiles(struct product *p, int64_t batches) {
    double least_work = p->m == 1 ? THIN_TILE_WORK : TILE_WORK;
    p->tile_m = p->m;
    p->tile_n = p->n;
    for (int64_t tiles = batches; tiles < MOST_TILES; tiles *= 2) {
        int64_t *side = p->tile_m > p->tile_n ? &p->tile_m : &p->tile_n;
        int64_t least_side = tiles < 8 ? LEAST_SIDE : 4 * LEAST_SIDE;
        if (*side < 2 * least_side ||
            (double)p->tile_m * (double)p->tile_n * (double)p->k < least_work)
            break;
        *side = (int64_t)cm_round_up((size_t)cm_ceil_div(*side, 2), 8);
    }
    p->tiles_down = cm_ceil_div(p->m, p->tile_m);
    p->tiles_right = cm_ceil_div(p->n, p->tile_n);
}

static struct matrix matrix_of(const cm_operand *operand, cm_storage *const slots[],
                               cm_layout batch) {
    cm_layout own = operand->layout;
    own.rank -= 2;
    cm_layout_broadcast(&own, &batch);
    return (struct matrix){cm_base(operand, slots), batch, own.strides[own.rank],
                           own.strides[own.rank + 1]};
}

cm_status cm_cpu_matmul(const cm_task *task, cm_storage *const slots[]) {
    const cm_layout *a = &task->inputs[0].layout;
    cm_layout batch = task->outputs->layout;
    batch.rank -= 2;
    struct product p = {a->dtype,
                        matrix_of(&task->inputs[0], slots, batch),
                        matrix_of(&task->inputs[1], slots, batch),
                        .y = cm_first(task->outputs, slots),
                        .m = batch.sizes[batch.rank],
                        .n = batch.sizes[batch.rank + 1],
                        .k = a->sizes[a->rank - 1]};
    if (task->op->variant == CM_PRODUCT_LINEAR)
        p.b = (struct matrix){p.b.base, p.b.batch, p.b.right, p.b.down};
    if (task->input_count > 2) {
        p.bias = cm_first(&task->inputs[2], slots);
        p.bias_stride = task->inputs[2].layout.strides[0];
    }
    if (CM_MAX(CM_MAX(p.m, p.n), p.k) > INT_MAX)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%s: a matrix has over %d rows or columns",
                        task->op->name, INT_MAX);

    /* A batch of matrices that follow one another, against one shared matrix, is one tall product.
     */
    int64_t batches = cm_layout_count(&batch);
    cm_layout both[] = {p.a.batch, p.b.batch};
    cm_layout_collapse(both, 2);
    if (both[0].rank == 1 && !both[1].strides[0] && both[0].strides[0] == p.m * p.a.down &&
        batches * p.m <= INT_MAX) {
        p.m *= batches;
        batches = 1;
    }
    choose_tiles(&p, batches);
    int64_t room =
        (needs_copy(&p.a, p.m, p.k) ? p.tile_m : 0) + (needs_copy(&p.b, p.k, p.n) ? p.tile_n : 0);
    int64_t cost = CM_MIN(p.tile_m * p.tile_n, CM_GRAIN) * (1 + p.k / 16);
    return cm_cpu_ranges(batches * p.tiles_down * p.tiles_right, cost,
                         (size_t)(room * p.k) * sizeof(float), multiply_range, &p);
}
