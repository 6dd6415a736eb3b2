/* Batches of products. F32 ones are Cameo's own, F64 ones are OpenBLAS's, and integers take a plain
 * loop. */
#include "cpu/product.h"

#include "ops/matmul.h"

#include <cblas.h>

#include <limits.h>

struct matrix {
    char *base;
    cm_layout batch;     /* over the output's leading axes */
    int64_t down, right; /* strides */
};

struct batch {
    cm_dtype dtype;
    struct matrix a, b;
    const char *bias;
    char *y;
    int64_t count, m, n, k;
    cm_epilogue epilogue;
};

/* ---- F32 ---- */

static cm_multiplication product_at(const struct batch *p, int64_t index) {
    const float *a = (const float *)p->a.base + cm_layout_locate(&p->a.batch, index);
    const float *b = (const float *)p->b.base + cm_layout_locate(&p->b.batch, index);
    cm_multiplication product = {{p->m, p->n, p->k, a, p->a.down, p->k > 1 ? p->a.right : 1,
                                  .y = (float *)p->y + index * p->m * p->n, p->n},
                                 cm_factor_of(b, p->b.down, p->b.right),
                                 cm_epilogue_from(p->epilogue, index * p->m, 0)};
    if (p->n == 1 && p->b.down == 1) product.b = cm_factor_of(b, 1, 0); /* one long row */
    cm_choose_method(&product, false);
    return product;
}

static void multiply_whole(void *context, int64_t first, int64_t end, void *scratch) {
    cm_workspace workspace = {scratch};
    for (int64_t index = first; index < end; index++) {
        cm_multiplication product = product_at(context, index);
        cm_multiply(&product, &workspace);
    }
}

static cm_status multiply_floats(struct batch *p) {
    enum { ENOUGH_PRODUCTS = 8 };
    const double small_work = 1 << 18;
    double work = (double)p->m * (double)p->n * (double)(p->k + CM_PANEL);
    if (p->count >= ENOUGH_PRODUCTS || (p->count > 1 && work < small_work))
        return cm_cpu_ranges(p->count, (int64_t)CM_MIN(work, small_work) / CM_PANEL,
                             cm_workspace_bytes(), multiply_whole, p);
    for (int64_t index = 0; index < p->count; index++) {
        cm_multiplication product = product_at(p, index);
        CM_TRY(cm_multiply_in_parallel(&product));
    }
    return CM_OK;
}

/* ---- Other types, in tiles whose size is fixed, since OpenBLAS's bits depend on it ---- */

enum { TILE = 128 };

void cm_cpu_prepare_blas(void) {
    openblas_set_num_threads(1);
}

/* How far apart OpenBLAS finds its rows, or else its columns; or 0 if it cannot read it. */
static int leading_of(const struct matrix *x, int64_t rows, int64_t columns,
                      enum CBLAS_TRANSPOSE *order) {
    *order = x->right == 1 && x->down >= columns ? CblasNoTrans : CblasTrans;
    int64_t leading = *order == CblasNoTrans             ? x->down
                      : x->down == 1 && x->right >= rows ? x->right
                                                         : 0;
    return leading <= INT_MAX ? (int)leading : 0;
}

static bool add_by_blas(const struct batch *p, const char *a, const char *b, char *y, int64_t m,
                        int64_t n) {
    enum CBLAS_TRANSPOSE a_order, b_order;
    int a_leading = leading_of(&p->a, m, p->k, &a_order);
    int b_leading = leading_of(&p->b, p->k, n, &b_order);
    if (p->dtype != CM_F64 || !a_leading || !b_leading || CM_MAX(p->n, p->k) > INT_MAX)
        return false;
    cblas_dgemm(CblasRowMajor, a_order, b_order, (int)m, (int)n, (int)p->k, 1, (const double *)a,
                a_leading, (const double *)b, b_leading, 1, (double *)y, (int)p->n);
    return true;
}

static void add_dot(const struct batch *p, const char *row, const char *column, char *y) {
    int64_t size = (int64_t)cm_dtype_size(p->dtype);
    cm_dtype lane = p->dtype == CM_F64 ? CM_F64 : CM_U64;
    cm_element a[CM_BLOCK], b[CM_BLOCK], sum;
    cm_convert(lane, &sum, 1, p->dtype, y, 1, 1);
    for (int64_t at = 0; at < p->k; at += CM_BLOCK) {
        int64_t count = CM_MIN(p->k - at, CM_BLOCK);
        cm_convert(lane, a, 1, p->dtype, row + at * p->a.right * size, p->a.right, count);
        cm_convert(lane, b, 1, p->dtype, column + at * p->b.down * size, p->b.down, count);
        for (int64_t i = 0; lane == CM_F64 && i < count; i++) sum.f64 += a[i].f64 * b[i].f64;
        for (int64_t i = 0; lane == CM_U64 && i < count; i++) sum.u64 += a[i].u64 * b[i].u64;
    }
    cm_convert(p->dtype, y, 1, lane, &sum, 1, 1);
}

static void multiply_tile(const struct batch *p, int64_t tile) {
    int64_t size = (int64_t)cm_dtype_size(p->dtype);
    int64_t across = cm_ceil_div(p->n, TILE), down = cm_ceil_div(p->m, TILE);
    int64_t index = tile / across / down, top = tile / across % down * TILE,
            left = tile % across * TILE;
    int64_t m = CM_MIN(TILE, p->m - top), n = CM_MIN(TILE, p->n - left);
    char *y = p->y + ((index * p->m + top) * p->n + left) * size;
    for (int64_t row = 0; row < m; row++) {
        if (p->bias)
            memcpy(y + row * p->n * size, p->bias + left * size, (size_t)(n * size));
        else
            memset(y + row * p->n * size, 0, (size_t)(n * size));
    }
    if (!p->k) return;
    const char *a = p->a.base + (cm_layout_locate(&p->a.batch, index) + top * p->a.down) * size;
    const char *b = p->b.base + (cm_layout_locate(&p->b.batch, index) + left * p->b.right) * size;
    if (add_by_blas(p, a, b, y, m, n)) return;
    for (int64_t row = 0; row < m; row++)
        for (int64_t column = 0; column < n; column++)
            add_dot(p, a + row * p->a.down * size, b + column * p->b.right * size,
                    y + (row * p->n + column) * size);
}

static void multiply_tiles(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t tile = first; tile < end; tile++) multiply_tile(context, tile);
}

/* ---- Tasks ---- */

static struct matrix matrix_of(const cm_operand *operand, cm_storage *const slots[],
                               cm_layout batch) {
    cm_layout own = operand->layout;
    own.rank -= 2;
    cm_layout_broadcast(&own, &batch);
    return (struct matrix){cm_base(operand, slots), batch, own.strides[own.rank],
                           own.strides[own.rank + 1]};
}

cm_status cm_cpu_matmul_head(const cm_task *task, cm_storage *const slots[], const cm_task *chain) {
    const cm_layout *a = &task->inputs[0].layout;
    cm_layout batch = task->outputs->layout;
    batch.rank -= 2;
    struct batch p = {a->dtype,
                      matrix_of(&task->inputs[0], slots, batch),
                      matrix_of(&task->inputs[1], slots, batch),
                      task->input_count > 2 ? cm_first(&task->inputs[2], slots) : NULL,
                      cm_first(task->outputs, slots),
                      cm_layout_count(&batch),
                      batch.sizes[batch.rank],
                      batch.sizes[batch.rank + 1],
                      a->sizes[a->rank - 1]};
    if (task->op->variant == CM_PRODUCT_LINEAR)
        p.b = (struct matrix){p.b.base, p.b.batch, p.b.right, p.b.down};

    /* Matrices that follow one another, against one shared matrix, are one tall product. */
    cm_layout both[] = {p.a.batch, p.b.batch};
    cm_layout_collapse(both, 2);
    if (p.m == 1) p.a.down = both[0].strides[0];
    if (both[0].rank == 1 && !both[1].strides[0] && both[0].strides[0] == p.m * p.a.down) {
        p.m *= p.count;
        p.count = 1;
    }
    if (p.dtype != CM_F32)
        return cm_cpu_ranges(p.count * cm_ceil_div(p.m, TILE) * cm_ceil_div(p.n, TILE),
                             CM_MIN(p.m, TILE) * CM_MIN(p.n, TILE) * (1 + p.k / 16), 0,
                             multiply_tiles, &p);
    cm_running_chain room;
    p.epilogue = cm_epilogue_of(chain, slots, (const float *)p.bias, p.n, &room);
    return multiply_floats(&p);
}

cm_status cm_cpu_matmul(const cm_task *task, cm_storage *const slots[]) {
    return cm_cpu_matmul_head(task, slots, NULL);
}
