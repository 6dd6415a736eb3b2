/* Attention in F32, a band of queries at a time. A band's scores are held as (keys, queries), so
 * the softmax works across whole vectors, and keys and values are read where they lie. A few
 * queries would leave those vectors empty, so they take spans of the keys instead. */
#include "cpu/cpu.h"

#include "ops/attention.h"

#include <math.h>

enum { BATCH, HEADS, LENGTH, WIDTH };
enum { DEPTH = 128 /* of a product at a time */, FEW_QUERIES = 4, SPAN = 512 /* keys */ };

/* With the axes above. */
struct heads {
    char *first;
    int64_t size; /* of an element */
    int64_t strides[4];
};

struct matrix {
    float *first;
    int64_t down, right;
};

struct attention {
    const cm_kernels *kernels;
    struct heads query, key, value, mask, y, g, of_query, of_key, of_value;
    cm_dtype mask_dtype; /* zero for no mask */
    int64_t batch, heads, key_heads, group, queries, keys, width, value_width;
    int64_t past; /* as many as the keys, unless it is causal */
    float scale;
    int64_t band, bands; /* queries in one, and how many a head has */
    int64_t spans;
    float *partials;
};

static struct heads heads_of(const cm_operand *operand, cm_storage *const slots[],
                             bool heads_last) {
    const int64_t *s = operand->layout.strides;
    return (struct heads){
        cm_first(operand, slots),
        (int64_t)cm_dtype_size(operand->layout.dtype),
        {s[BATCH], s[heads_last ? LENGTH : HEADS], s[heads_last ? HEADS : LENGTH], s[WIDTH]}};
}

static void *row_at(const struct heads *x, int64_t batch, int64_t head, int64_t row) {
    return x->first +
           (batch * x->strides[BATCH] + head * x->strides[HEADS] + row * x->strides[LENGTH]) *
               x->size;
}

static struct matrix matrix_at(const struct heads *x, int64_t batch, int64_t head, int64_t row) {
    return (struct matrix){row_at(x, batch, head, row), x->strides[LENGTH], x->strides[WIDTH]};
}

static struct matrix transposed(struct matrix m) {
    return (struct matrix){m.first, m.right, m.down};
}

static int64_t padded(int64_t count) {
    return (int64_t)cm_round_up((size_t)count, CM_WIDEST_VECTOR);
}

static float *take(float **room, int64_t count) {
    *room += padded(count);
    return *room - padded(count);
}

/* ---- Bands ---- */

struct band {
    const struct attention *a;
    int64_t batch, head, first, queries;
    int64_t keys;    /* up to the last that any of its queries sees */
    int64_t columns; /* its queries, as whole vectors */
    cm_scores scores;
    float *other, *spare; /* like the scores */
    float *turned;        /* (width, columns) */
    float *packed;        /* (DEPTH, width) */
};

static size_t band_room(const struct attention *a) {
    int64_t width = CM_MAX(a->width, a->value_width), strips = a->mask_dtype == CM_BOOL ? 3 : 2;
    return (size_t)((strips * a->keys + width + 2) * a->band + DEPTH * width) * sizeof(float);
}

/* y (rows, columns) = left right, or that is added to it. */
static void multiply(const struct band *band, struct matrix y, struct matrix left,
                     struct matrix right, int64_t rows, int64_t columns, int64_t depth, bool adds) {
    const cm_kernels *kernels = band->a->kernels;
    for (int64_t k = 0; k < depth || !k; k += DEPTH) {
        cm_tiles tiles = {rows,
                          columns,
                          CM_MIN(DEPTH, depth - k),
                          .a = left.first + k * left.right,
                          .a_down = left.down,
                          .a_right = left.right,
                          .b = right.first + k * right.down,
                          .b_down = right.down,
                          .b_panel = CM_PANEL,
                          .y = y.first,
                          .y_down = y.down,
                          .adds = adds || k};
        if (right.right != 1) {
            kernels->moves->matrix(band->packed, columns, tiles.b, right.down, right.right,
                                   tiles.depth, columns);
            tiles.b = band->packed;
            tiles.b_down = columns;
        }
        kernels->tiles->multiply(&tiles);
    }
}

static struct matrix by_key(const struct band *band, float *values) {
    return (struct matrix){values, band->columns, 1};
}

/* Lays the band's `rows` (queries, width) across, with zeros in the spare columns. */
static void turn(const struct band *band, float *to, struct matrix rows, int64_t width) {
    if (band->queries < band->columns) memset(to, 0, (size_t)(width * band->columns) * sizeof *to);
    band->a->kernels->moves->matrix(to, band->columns, rows.first, rows.right, rows.down, width,
                                    band->queries);
}

/* to (keys, queries) = the dot products of the keys' rows with the queries'. */
static void compare(const struct band *band, float *to, const struct heads *of_keys,
                    const struct heads *of_queries, int64_t width) {
    turn(band, band->turned, matrix_at(of_queries, band->batch, band->head, band->first), width);
    multiply(band, by_key(band, to),
             matrix_at(of_keys, band->batch, band->head / band->a->group, 0),
             by_key(band, band->turned), band->keys, band->columns, width, false);
}

static bool hides_last_key(const struct band *band) {
    const float *last = band->other + (band->keys - 1) * band->columns;
    float hidden = band->scores.mask_is_bool ? 0 : -INFINITY;
    int seen = 0;
    for (int64_t i = 0; i < band->queries; i++) seen |= last[i] != hidden;
    return !seen;
}

/* Keys that the mask hides from the whole band, as padding or a triangle does, are dropped. */
static void read_mask(struct band *band) {
    const struct attention *a = band->a;
    struct matrix mask = matrix_at(&a->mask, band->batch, band->head, band->first);
    band->scores.mask = band->other;
    band->scores.mask_is_bool = a->mask_dtype == CM_BOOL;
    if (band->scores.mask_is_bool) {
        for (int64_t i = 0; i < (mask.down ? band->queries : 1); i++)
            cm_convert(CM_F32, band->spare + i * band->keys, 1, CM_BOOL,
                       row_at(&a->mask, band->batch, band->head, band->first + i), mask.right,
                       band->keys);
        mask = (struct matrix){band->spare, mask.down ? band->keys : 0, 1};
    }
    turn(band, band->other, mask, band->keys);
    while (band->keys && hides_last_key(band)) band->keys--;
}

static void weigh_band(struct band *band, const struct attention *a, int64_t batch, int64_t head,
                       int64_t first, float *room) {
    int64_t queries = CM_MIN(a->band, a->queries - first), width = CM_MAX(a->width, a->value_width);
    *band = (struct band){a,
                          batch,
                          head,
                          first,
                          queries,
                          CM_MIN(a->keys, a->past + first + queries),
                          (int64_t)cm_round_up((size_t)queries, (size_t)a->kernels->lanes)};
    cm_scores *scores = &band->scores;
    scores->tops = take(&room, a->band);
    scores->inverses = take(&room, a->band);
    band->turned = take(&room, width * a->band);
    band->packed = take(&room, DEPTH * width);
    scores->values = take(&room, a->keys * a->band);
    band->other = take(&room, a->keys * a->band);
    band->spare = room;
    if (a->mask_dtype) read_mask(band);
    compare(band, scores->values, &a->key, &a->query, a->width);
    scores->lines = (cm_lines){band->columns, band->keys, band->columns, true};
    scores->scale = a->scale;
    scores->seen = a->past + first + 1;
    a->kernels->rows->weigh(scores);
}

/* The longest bands of a causal head come first. */
static void attend_band(void *context, int64_t item, void *scratch) {
    const struct attention *a = context;
    int64_t batch = item / a->bands / a->heads, head = item / a->bands % a->heads;
    struct band band;
    weigh_band(&band, a, batch, head, (a->bands - 1 - item % a->bands) * a->band, scratch);
    struct matrix sums = {band.turned, a->value_width, 1},
                  y = matrix_at(&a->y, batch, head, band.first);
    multiply(&band, sums, transposed(by_key(&band, band.scores.values)),
             matrix_at(&a->value, batch, head / a->group, 0), band.queries, a->value_width,
             band.keys, false);
    for (int64_t i = 0; i < band.queries; i++) {
        float inverse = band.scores.inverses[i], *sum = sums.first + i * sums.down;
        if (inverse == 0) memset(sum, 0, (size_t)a->value_width * sizeof *sum);
        a->kernels->rows->scale(y.first + i * y.down, sum, inverse, a->value_width);
    }
}

static void pull_back_band(const struct band *band, struct matrix of_key, struct matrix of_value) {
    const struct attention *a = band->a;
    int64_t batch = band->batch, head = band->head, first = band->first;
    struct matrix weights = by_key(band, band->scores.values),
                  of_scores = by_key(band, band->other);
    compare(band, band->other, &a->value, &a->g, a->value_width);
    a->kernels->rows->weigh_back(&band->scores, band->other);
    multiply(band, of_value, weights, matrix_at(&a->g, batch, head, first), band->keys,
             a->value_width, band->queries, true);
    multiply(band, of_key, of_scores, matrix_at(&a->query, batch, head, first), band->keys,
             a->width, band->queries, true);
    multiply(band, matrix_at(&a->of_query, batch, head, first), transposed(of_scores),
             matrix_at(&a->key, batch, head / a->group, 0), band->queries, a->width, band->keys,
             false);
}

/* One thread takes all that adds to a key head's gradients, which keeps the sums in order. It sums
 * them in its own memory, where their rows are neighbours. */
static void pull_back_key_head(void *context, int64_t item, void *scratch) {
    const struct attention *a = context;
    int64_t batch = item / a->key_heads, key_head = item % a->key_heads;
    float *room = scratch;
    struct matrix of_key = {take(&room, a->keys * a->width), a->width, 1};
    struct matrix of_value = {take(&room, a->keys * a->value_width), a->value_width, 1};
    memset(scratch, 0, (size_t)((char *)room - (char *)scratch));
    for (int64_t head = key_head * a->group; head < (key_head + 1) * a->group; head++) {
        for (int64_t first = 0; first < a->queries; first += a->band) {
            struct band band;
            weigh_band(&band, a, batch, head, first, room);
            pull_back_band(&band, of_key, of_value);
        }
    }
    a->kernels->moves->matrix(row_at(&a->of_key, batch, key_head, 0), a->of_key.strides[LENGTH],
                              of_key.first, of_key.down, 1, a->keys, a->width);
    a->kernels->moves->matrix(row_at(&a->of_value, batch, key_head, 0), a->of_value.strides[LENGTH],
                              of_value.first, of_value.down, 1, a->keys, a->value_width);
}

/* ---- A few queries ----
 * Each gets a partial result from each span: its top score, the inverse of its total, and its sum.
 * The queries that share a key head take a span in turn, while it is in the cache. */

enum { TOP, INVERSE, SUM };

static float *partial_at(const struct attention *a, int64_t batch, int64_t head, int64_t query,
                         int64_t span) {
    return a->partials + (((batch * a->heads + head) * a->queries + query) * a->spans + span) *
                             padded(SUM + a->value_width);
}

static void attend_span(void *context, int64_t item, void *scratch) {
    (void)scratch;
    const struct attention *a = context;
    const cm_row_kernels *kernels = a->kernels->rows;
    int64_t span = item % a->spans, key_head = item / a->spans % a->key_heads;
    int64_t batch = item / a->spans / a->key_heads, first = span * SPAN;
    struct matrix key = matrix_at(&a->key, batch, key_head, first),
                  value = matrix_at(&a->value, batch, key_head, first);
    _Alignas(64) float values[SPAN], mask[SPAN];
    for (int64_t i = 0; i < a->group * a->queries; i++) {
        int64_t head = key_head * a->group + i / a->queries, query = i % a->queries;
        int64_t keys = CM_MAX(CM_MIN(CM_MIN(a->keys, a->past + query + 1) - first, SPAN), 0);
        float *partial = partial_at(a, batch, head, query, span);
        int64_t step = a->mask.strides[WIDTH];
        if (a->mask_dtype)
            cm_convert(CM_F32, mask, 1, a->mask_dtype,
                       (char *)row_at(&a->mask, batch, head, query) + first * step * a->mask.size,
                       step, keys);
        kernels->dots(values, row_at(&a->query, batch, head, query), key.first,
                      &(cm_lines){keys, a->width, key.down});
        kernels->weigh(&(cm_scores){{1, keys},
                                    values,
                                    a->scale,
                                    a->mask_dtype ? mask : NULL,
                                    a->mask_dtype == CM_BOOL,
                                    .tops = partial + TOP,
                                    .inverses = partial + INVERSE});
        kernels->mix(partial + SUM, values, value.first,
                     &(cm_lines){partial[INVERSE] == 0 ? 0 : keys, a->value_width, value.down});
    }
}

static void join_spans(void *context, int64_t first, int64_t end, void *scratch) {
    const struct attention *a = context;
    float *shares = scratch;
    int64_t stride = padded(SUM + a->value_width);
    for (int64_t row = first; row < end; row++) {
        int64_t query = row % a->queries, head = row / a->queries % a->heads,
                batch = row / a->queries / a->heads;
        const float *partials = partial_at(a, batch, head, query, 0);
        float top = -INFINITY, total = 0;
        for (int64_t span = 0; span < a->spans; span++)
            top = CM_MAX(partials[span * stride + TOP], top);
        for (int64_t span = 0; span < a->spans; span++) {
            const float *partial = partials + span * stride;
            shares[span] = partial[INVERSE] == 0 ? 0 : expf(partial[TOP] - top);
            if (partial[INVERSE] != 0) total += shares[span] / partial[INVERSE];
        }
        if (total != 0) a->kernels->rows->scale(shares, shares, 1 / total, a->spans);
        a->kernels->rows->mix(row_at(&a->y, batch, head, query), shares, partials + SUM,
                              &(cm_lines){a->spans, a->value_width, stride});
    }
}

static cm_status attend_few(struct attention *a) {
    int64_t rows = a->batch * a->heads * a->queries;
    a->spans = cm_ceil_div(a->keys, SPAN);
    a->partials =
        cm_shared_scratch((size_t)(rows * a->spans * padded(SUM + a->value_width)) * sizeof(float));
    if (!a->partials) return CM_ERROR_MEMORY;
    CM_TRY(cm_cpu_parallel(a->batch * a->key_heads * a->spans, 0, attend_span, a));
    return cm_cpu_ranges(rows, a->spans * a->value_width, (size_t)a->spans * sizeof(float),
                         join_spans, a);
}

/* ---- The task ---- */

bool cm_cpu_takes_attention(const cm_request *request) {
    return request->inputs[0]->type.dtype == CM_F32;
}

static void describe(struct attention *a, const cm_task *task, const cm_operand inputs[], int count,
                     cm_storage *const slots[]) {
    const cm_attention_attributes *with = task->attributes;
    const int64_t *q = inputs[0].layout.sizes, *v = inputs[2].layout.sizes;
    *a = (struct attention){
        cm_kernels_in_use(),
        heads_of(&inputs[0], slots, false),
        heads_of(&inputs[1], slots, false),
        heads_of(&inputs[2], slots, false),
        .batch = q[BATCH],
        .heads = q[HEADS],
        .key_heads = v[HEADS],
        .group = q[HEADS] / v[HEADS],
        .queries = q[LENGTH],
        .keys = v[LENGTH],
        .width = q[WIDTH],
        .value_width = v[WIDTH],
        .past = with->causal ? CM_MIN(with->past.size, v[LENGTH]) : v[LENGTH],
        .scale = (float)(with->scale != 0 ? with->scale : 1 / sqrt((double)CM_MAX(q[WIDTH], 1)))};
    a->band = CM_MAX(32, 4 * a->kernels->lanes);
    a->bands = cm_ceil_div(a->queries, a->band);
    if (count < 4) return;
    cm_operand mask = {
        {a->mask_dtype = inputs[3].layout.dtype, 4, 0, {a->batch, a->heads, a->queries, a->keys}},
        inputs[3].slot};
    cm_layout_broadcast(&inputs[3].layout, &mask.layout);
    a->mask = heads_of(&mask, slots, false);
}

cm_status cm_cpu_attention(const cm_task *task, cm_storage *const slots[]) {
    struct attention a;
    int skipped = task->op == &cm_op_attention_gradient ? 2 : 0;
    describe(&a, task, task->inputs + skipped, task->input_count - skipped, slots);
    if (skipped) {
        a.g = heads_of(&task->inputs[1], slots, false);
        a.of_query = heads_of(&task->outputs[0], slots, true);
        a.of_key = heads_of(&task->outputs[1], slots, true);
        a.of_value = heads_of(&task->outputs[2], slots, true);
        size_t sums =
            (size_t)(padded(a.keys * a.width) + padded(a.keys * a.value_width)) * sizeof(float);
        return cm_cpu_parallel(a.batch * a.key_heads, sums + band_room(&a), pull_back_key_head, &a);
    }
    a.y = heads_of(task->outputs, slots,
                   ((const cm_attention_attributes *)task->attributes)->heads_last);
    if (a.queries <= FEW_QUERIES && a.keys && a.query.strides[WIDTH] == 1 &&
        a.key.strides[WIDTH] == 1 && a.value.strides[WIDTH] == 1)
        return attend_few(&a);
    return cm_cpu_parallel(a.batch * a.heads * a.bands, band_room(&a), attend_band, &a);
}
