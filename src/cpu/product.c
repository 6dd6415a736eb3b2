#include "cpu/product.h"

#include "base/budget.h"

#include <math.h>

enum {
    MOST_ROWS = 576,                   /* that one packing of b serves */
    PANEL_FLOATS = 64 * CM_MOST_DEPTH, /* of b at a time, which stay in the second cache */
    MOST_COLUMNS = 1024,
    CHAINED_FLOATS = 4096, /* of the result, that a chain gets at a time */
    MOST_THIN_ROWS = 3,
    LEAST_ROUNDED_ROWS = 12,
    THREAD_WORK = 1 << 16, /* multiplications that are worth a thread */
};

struct memory {
    float panels[PANEL_FLOATS], column_scales[MOST_COLUMNS], row_scales[MOST_ROWS];
    float rows[MOST_ROWS * (CM_MOST_DEPTH + CM_PANEL)];
};

size_t cm_workspace_bytes(void) {
    return cm_round_up(sizeof(struct memory), 64);
}

void cm_choose_method(cm_multiplication *p, bool may_round) {
    const cm_tiles *t = &p->tiles;
    p->is_thin = t->rows <= MOST_THIN_ROWS && t->a_right == 1 && p->b.step == 1;
    p->rounds = may_round && t->rows >= LEAST_ROUNDED_ROWS && t->a_right == 1 && t->depth &&
                cm_kernels_in_use()->tiles->has_pairs();
}

static void move_to(cm_tiles *t, int64_t row, int64_t column, bool by_column) {
    if (t->a_rows)
        t->a_rows += row;
    else
        t->a += row * t->a_down;
    if (t->y_rows)
        t->y_rows += row;
    else
        t->y += row * t->y_down;
    t->y += column;
    t->a += by_column ? column : 0;
}

cm_multiplication cm_multiplication_part(const cm_multiplication *p, int64_t row, int64_t rows,
                                         int64_t column, int64_t columns) {
    cm_multiplication part = *p;
    part.tiles.rows = rows;
    part.tiles.columns = columns;
    part.later_columns += p->tiles.columns - column - columns;
    move_to(&part.tiles, row, column, p->by_column);
    part.b = cm_factor_from(p->b, 0, column);
    part.epilogue = cm_epilogue_from(p->epilogue, row, column);
    return part;
}

static cm_multiplication deeper(cm_multiplication p, int64_t k, int64_t depth) {
    p.tiles.depth = depth;
    if (p.tiles.a_rows)
        p.tiles.a_offsets += k;
    else
        p.tiles.a += k * p.tiles.a_right;
    p.b = cm_factor_from(p.b, k, 0);
    return p;
}

/* The size of the fewest equal blocks of at most `most`, which is a multiple of `unit`. */
static int64_t even_block(int64_t count, int64_t most, int64_t unit) {
    return count <= most ? count
                         : cm_ceil_div(cm_ceil_div(count, cm_ceil_div(count, most)), unit) * unit;
}

/* ---- Blocks ---- */

/* Runs the tiles of a product whose b is set, and its epilogue. */
static void run_tiles(const cm_multiplication *p) {
    const cm_tile_kernels *kernels = cm_kernels_in_use()->tiles;
    void (*multiply)(const cm_tiles *) = p->tiles.row_scales ? kernels->multiply_pairs
                                         : p->by_column      ? kernels->multiply_columns
                                                             : kernels->multiply;
    cm_tiles t = p->tiles;
    int64_t most = (CHAINED_FLOATS / CM_TILE_ROWS / t.columns + 2) * CM_TILE_ROWS;
    int64_t each = p->epilogue.chain ? even_block(t.rows, most, CM_TILE_ROWS) : t.rows;
    for (int64_t row = 0;; row += each) {
        cm_epilogue epilogue = cm_epilogue_from(p->epilogue, row, 0);
        t.rows = CM_MIN(p->tiles.rows - row, each);
        t.finish = epilogue.finish;
        multiply(&t);
        cm_epilogue_run(&epilogue, t.y, t.y_down, t.rows, t.columns);
        if (row + each >= p->tiles.rows) return;
        move_to(&t, each, 0, false);
        if (t.row_scales) t.row_scales += each;
    }
}

/* Tiles want the elements of a row side by side. */
static void prepare_rows(cm_multiplication *p, struct memory *memory) {
    const cm_tile_kernels *kernels = cm_kernels_in_use()->tiles;
    cm_tiles *t = &p->tiles;
    int64_t down = CM_MOST_DEPTH + CM_PANEL;
    if (p->rounds) {
        down = (cm_ceil_div(t->depth, 2 * CM_PANEL) | 1) * CM_PANEL;
        cm_kernels_in_use()->pairs->round_rows(memory->rows, down, memory->row_scales, t->a,
                                               t->a_down, t->rows, t->depth);
        t->row_scales = memory->row_scales;
    } else if (!t->a_rows && t->a_down == 1 && t->a_right > CM_PANEL && t->columns > 2 * CM_PANEL) {
        for (int64_t k = 0; k < t->depth; k += CM_PANEL)
            kernels->transpose(memory->rows + k, down, t->a + k * t->a_right, t->a_right,
                               CM_MIN(t->depth - k, CM_PANEL), t->rows);
    } else {
        return;
    }
    t->a = memory->rows;
    t->a_down = down;
    t->a_right = 1;
}

static void prepare_panels(cm_multiplication *p, cm_workspace *workspace) {
    struct memory *memory = (struct memory *)workspace->memory;
    cm_tiles *t = &p->tiles;
    struct cm_held wanted = {p->b.rows.values, p->b.row, p->b.column, t->depth, t->columns};
    int64_t depth = t->depth;
    t->b = memory->panels;
    t->b_down = CM_PANEL;
    t->column_scales = memory->column_scales;
    t->depth = p->rounds ? cm_ceil_div(depth, 2) : depth;
    t->b_panel = t->depth * CM_PANEL;
    if (!memcmp(&wanted, &workspace->held, sizeof wanted)) return;
    workspace->held = wanted;
    if (p->rounds)
        cm_factor_round(&p->b, depth, t->columns, memory->panels, memory->column_scales);
    else
        cm_factor_pack(&p->b, depth, t->columns, memory->panels);
}

static void multiply_rows(const cm_multiplication *p, cm_workspace *workspace) {
    const int64_t depth = p->tiles.depth, columns = p->tiles.columns;
    int64_t each_depth = even_block(depth, CM_MOST_DEPTH, 2 * CM_PANEL);
    int64_t widest = PANEL_FLOATS / CM_MAX(each_depth, 1) / CM_PANEL * CM_PANEL;
    int64_t width = even_block(columns, CM_MIN(widest, MOST_COLUMNS), CM_PANEL);
    int64_t tiles = cm_ceil_div(p->tiles.rows, CM_TILE_ROWS) *
                    cm_ceil_div(width, cm_kernels_in_use()->tiles->width);
    for (int64_t k = 0, end; !k || k < depth; k = CM_MAX(end, 1)) {
        if (k && cm_must_stop()) return;
        end = CM_MIN(k + each_depth, depth);
        cm_multiplication layer = deeper(*p, k, end - k);
        layer.tiles.adds |= k > 0;
        if (end < depth) layer.epilogue = (cm_epilogue){0};
        prepare_rows(&layer, (struct memory *)workspace->memory);
        for (int64_t column = 0; column < columns; column += width) {
            cm_multiplication block = cm_multiplication_part(&layer, 0, p->tiles.rows, column,
                                                             CM_MIN(columns - column, width));
            prepare_panels(&block, workspace);
            bool wraps = column + width >= columns;
            int64_t next_k = wraps ? end : k, next_column = wraps ? 0 : column + width;
            int64_t last_column = columns;
            if (next_k == depth) {
                next_k = 0;
                next_column = columns;
                last_column += p->later_columns;
            }
            cm_factor next = cm_factor_from(p->b, next_k, next_column);
            cm_ahead ahead =
                cm_factor_ahead(&next, CM_MIN(depth - next_k, each_depth),
                                CM_MIN(last_column - next_column, width), tiles, block.tiles.depth);
            block.tiles.ahead = ahead.runs ? &ahead : NULL;
            run_tiles(&block);
        }
    }
}

/* ---- A few rows ---- */

static void multiply_thin(const cm_multiplication *p) {
    const cm_stored_kernels *kernels = cm_kernels_in_use()->stored;
    const cm_tiles *t = &p->tiles;
    const cm_factor *b = &p->b;
    for (int64_t i = 0; !t->adds && i < t->rows; i++)
        memset(t->y + i * t->y_down, 0, (size_t)t->columns * sizeof(float));
    /* Several rows of a take turns at a few rows of b, which then come from the cache. */
    int64_t count = b->by_rows ? t->columns : t->depth, each = t->rows > 1 ? 8 : count;
    for (int64_t at = 0; at < count; at += each) {
        for (int64_t i = 0; i < t->rows; i++) {
            float *y = t->y + i * t->y_down;
            const float *x = t->a + i * t->a_down;
            int64_t rows = CM_MIN(count - at, each);
            if (b->by_rows)
                kernels->add_dots(y + at, x, &b->rows, b->row + at, rows, b->column, t->depth);
            else
                kernels->add_rows(y, x + at, &b->rows, b->row + at, rows, b->column, t->columns);
        }
    }
    cm_multiplication rest = deeper(*p, 0, 0);
    rest.tiles.adds = true;
    rest.tiles.b = t->y;
    const cm_finish *finish = &p->epilogue.finish;
    if (finish->bias || finish->addend || finish->clamps || p->epilogue.chain) run_tiles(&rest);
}

void cm_multiply(const cm_multiplication *p, cm_workspace *workspace) {
    const cm_tiles *t = &p->tiles;
    if (!t->rows || !t->columns) return;
    if (p->is_thin) {
        multiply_thin(p);
        return;
    }
    int64_t each = even_block(t->rows, MOST_ROWS, CM_TILE_ROWS);
    for (int64_t row = 0; row < t->rows; row += each) {
        if (row && cm_must_stop()) return;
        cm_multiplication part =
            cm_multiplication_part(p, row, CM_MIN(t->rows - row, each), 0, t->columns);
        multiply_rows(&part, workspace);
    }
}

/* ---- Threads ---- */

static double longest_share(const cm_share_axis *axis, int64_t shares) {
    int64_t count = cm_ceil_div(cm_ceil_div(axis->count, axis->unit), shares) * axis->unit;
    return (double)CM_MIN(count, axis->count) * axis->size;
}

/* Returns the cost of all the pairs, if they were as large as the largest. */
static double share_among(cm_share_axis *rows, cm_share_axis *columns, int64_t pairs) {
    double best = INFINITY;
    for (int64_t down = 1; down <= pairs; down += 1 + down / 16) {
        int64_t across = CM_MIN(pairs / down, cm_ceil_div(columns->count, columns->unit));
        double height = longest_share(rows, down), width = longest_share(columns, across);
        double cost = height * width + height * rows->cost + width * columns->cost;
        if (cost >= best) continue;
        best = cost;
        rows->shares = down;
        columns->shares = across;
    }
    return best * (double)pairs;
}

/* Cores are seldom equally fast, so each gets several pairs if that costs little. */
void cm_choose_shares(cm_share_axis *rows, cm_share_axis *columns, int64_t depth) {
    double work = (longest_share(rows, 1) + columns->cost) * longest_share(columns, 1) *
                  (double)(depth + CM_PANEL);
    int64_t threads = (int64_t)fmin(cm_threads(), 1 + work / (double)THREAD_WORK);
    double least = share_among(rows, columns, threads);
    for (int64_t each = 8; threads > 1 && each > 2; each--) {
        cm_share_axis finer[] = {*rows, *columns};
        if (work < (double)(threads * each * 16 * THREAD_WORK) ||
            share_among(&finer[0], &finer[1], threads * each) > 1.04 * least)
            continue;
        *rows = finer[0];
        *columns = finer[1];
        return;
    }
}

struct shared {
    const cm_multiplication *product;
    cm_share_axis rows, columns, depth;
    float *sums; /* (depth shares, rows, columns), or NULL for one share */
};

static void multiply_share(void *context, int64_t item, void *scratch) {
    const struct shared *s = context;
    int64_t across = item % s->columns.shares, down = item / s->columns.shares;
    cm_multiplication p = *s->product;
    if (s->sums) {
        int64_t k = cm_share_start(&s->depth, down);
        p = deeper(p, k, cm_share_start(&s->depth, down + 1) - k);
        p.tiles.y = s->sums + down * p.tiles.rows * p.tiles.columns;
        p.tiles.y_down = p.tiles.columns;
        p.epilogue = (cm_epilogue){0};
        down = 0;
    }
    int64_t row = cm_share_start(&s->rows, down), column = cm_share_start(&s->columns, across);
    p = cm_multiplication_part(&p, row, cm_share_start(&s->rows, down + 1) - row, column,
                               cm_share_start(&s->columns, across + 1) - column);
    cm_multiply(&p, &(cm_workspace){scratch});
}

/* Memory is fastest in long runs, so a thin product shares out whole rows of b. Its result is too
 * small for the sum of the shares to matter. So is that of any product that is mostly depth. */
static int64_t depth_shares(const cm_multiplication *p) {
    enum { MOST_SHARES = 8, SHARE_ELEMENTS = 1 << 15, MOST_RESULTS = 1 << 14, LONG_DEPTH = 1024 };
    const cm_tiles *t = &p->tiles;
    if (t->rows * t->columns > MOST_RESULTS || (p->is_thin && p->b.by_rows)) return 1;
    int64_t shares = p->is_thin ? CM_MIN(t->depth * t->columns / SHARE_ELEMENTS, t->depth / 16)
                                : t->depth / LONG_DEPTH;
    return shares >= MOST_SHARES ? MOST_SHARES : shares >= 4 ? 4 : shares >= 2 ? 2 : 1;
}

/* With the widest vectors, what counts is that a row may be in another core's cache. */
static double row_cost(const cm_multiplication *p) {
    if (p->rounds) return 32;
    if (cm_kernels_in_use()->lanes == CM_WIDEST_VECTOR) return 16;
    return p->tiles.a_right == 1 ? 1.5 : 10;
}

cm_status cm_multiply_in_parallel(const cm_multiplication *p) {
    const cm_tiles *t = &p->tiles;
    struct shared s = {p,
                       {t->rows, p->is_thin ? t->rows : 1, 1, row_cost(p), 1},
                       {t->columns, p->b.rows.block && !p->b.by_rows ? 2 * CM_PANEL : CM_PANEL, 1,
                        p->rounds ? 24 : 8, 1},
                       {t->depth, 8, .shares = depth_shares(p)}};
    size_t scratch = p->is_thin ? 0 : cm_workspace_bytes();
    if (p->is_thin && !p->b.by_rows) s.rows.cost = 4 * MOST_COLUMNS; /* of cutting b's rows short */
    if (s.depth.shares == 1) {
        cm_choose_shares(&s.rows, &s.columns, t->depth);
        if (!p->is_thin) s.rows.shares *= cm_ceil_div(t->rows, s.rows.shares * 4 * MOST_ROWS);
        return cm_cpu_parallel(s.rows.shares * s.columns.shares, scratch, multiply_share, &s);
    }
    int64_t results = t->rows * t->columns;
    s.sums = cm_shared_scratch((size_t)(s.depth.shares * results) * sizeof(float));
    if (!s.sums) return CM_ERROR_MEMORY;
    s.columns.shares = cm_ceil_div(cm_threads(), s.depth.shares);
    CM_TRY(cm_cpu_parallel(s.depth.shares * s.columns.shares, scratch, multiply_share, &s));
    for (int64_t row = 0; row < t->rows; row++) {
        static const float one = 1;
        cm_multiplication total = cm_multiplication_part(p, row, 1, 0, t->columns);
        total.tiles =
            (cm_tiles){1,       t->columns, s.depth.shares, &one, .b = s.sums + row * t->columns,
                       results, CM_PANEL,   total.tiles.y};
        run_tiles(&total);
    }
    return CM_OK;
}
