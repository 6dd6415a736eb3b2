/* Running a chain's program over tiles. An operand is used where it lies if it is F32 in rows of
 * whole vectors, and otherwise passes through a buffer. */
#include "cpu/chain.h"

#include "cpu/grid.h"

/* In floats. The gap keeps the buffers out of one another's sets of the cache. */
enum { ROOM = 10 * 1024, LARGEST_TILE = 1024, GAP = 5 * CM_WIDEST_VECTOR, TRANSPOSED_WIDTH = 64 };

/* ---- Starting ---- */

static void set_matrix(cm_chain_matrix *m, const cm_operand *operand, cm_storage *const slots[]) {
    m->base = cm_base(operand, slots);
    m->size = (int64_t)cm_dtype_size(operand->layout.dtype);
    m->layout = operand->layout;
    cm_layout_collapse(&m->layout, 1);
}

static void set_strides(cm_chain_matrix *m, int64_t columns) {
    int last = m->layout.rank - 1;
    int64_t run = m->layout.sizes[last];
    m->column_stride = m->layout.strides[last];
    m->row_stride = m->column_stride * columns;
    if (!last) {
        m->period = INT64_MAX;
    } else if (run == columns) {
        m->row_stride = m->layout.strides[last - 1];
        m->period = last == 1 ? INT64_MAX : run * m->layout.sizes[last - 1];
    } else {
        m->period = run;
    }
}

/* With no `columns`, it takes the longest rows that all the inputs step through evenly. */
static void start(cm_running_chain *chain, const cm_formula *formula, const cm_operand inputs[],
                  const cm_operand outputs[], cm_storage *const slots[], int64_t columns) {
    chain->kernels = cm_kernels_in_use();
    chain->input_count = formula->input_count;
    chain->output_count = formula->output_count;
    chain->constant_count = formula->constant_count;
    chain->columns = columns ? columns : cm_layout_count(&outputs->layout);
    unsigned shared = 1 << CM_CHAIN_HEAD;
    for (int i = 0; i < chain->input_count; i++) {
        const cm_layout *layout = &chain->inputs[i].layout;
        set_matrix(&chain->inputs[i], &inputs[i], slots);
        if (!columns && layout->rank > 1)
            chain->columns = cm_common_divisor(chain->columns, layout->sizes[layout->rank - 1]);
        for (int j = 0; j < chain->output_count; j++)
            shared |= (unsigned)(cm_first(&inputs[i], slots) == cm_first(&outputs[j], slots)) << i;
    }
    for (int i = 0; i < chain->output_count; i++) {
        set_matrix(&chain->outputs[i], &outputs[i], slots);
        set_strides(&chain->outputs[i], chain->columns);
    }
    for (int i = 0; i < chain->constant_count; i++)
        for (int lane = 0; lane < CM_WIDEST_VECTOR; lane++)
            chain->constants[i][lane] = (float)formula->constants[i];
    cm_chain_compile(&chain->program, formula, shared);

    int buffers = chain->input_count + 1 + chain->output_count + chain->program.spare_tiles;
    chain->tile_size = LARGEST_TILE;
    while (buffers * (chain->tile_size + GAP) > ROOM) chain->tile_size /= 2;
    chain->tile_width = chain->tile_size;
    for (cm_chain_matrix *m = chain->inputs; m < chain->inputs + chain->input_count; m++) {
        set_strides(m, chain->columns);
        if (m->row_stride == 1 && m->column_stride > 1) chain->tile_width = TRANSPOSED_WIDTH;
    }
}

void cm_chain_start(cm_running_chain *chain, const cm_task *task, cm_storage *const slots[],
                    int64_t columns) {
    const cm_formula *formula = &((const cm_chain_attributes *)task->attributes)->formula;
    start(chain, formula, task->inputs + task->input_count - formula->input_count, task->outputs,
          slots, columns);
}

/* ---- One tile ---- */

/* A tile whose rows are not whole vectors is `packed`: the loops see it as one row. */
struct walk {
    const cm_running_chain *chain;
    int64_t row, rows, column, columns, lanes;
    bool is_packed;
    cm_vectors tiles[CM_MOST_TILES];
    float *buffers[CM_FIRST_SPARE_TILE];
    struct held {
        const char *source;
        int64_t rows, columns;
    } held[CM_CHAIN_HEAD + 1]; /* by the leaves' buffers */
};

/* The tile's first element, or NULL if the strides do not hold throughout the tile. */
static char *locate(const struct walk *walk, const cm_chain_matrix *m) {
    if (m->period == INT64_MAX)
        return m->base +
               (m->layout.offset + walk->row * m->row_stride + walk->column * m->column_stride) *
                   m->size;
    int64_t columns = walk->chain->columns, first = walk->row * columns + walk->column;
    if (first % m->period + (walk->rows - 1) * columns + walk->columns > m->period) return NULL;
    return m->base + cm_layout_locate(&m->layout, first) * m->size;
}

static cm_vectors buffer_tile(const struct walk *walk, float *buffer) {
    return (cm_vectors){buffer, walk->columns, walk->lanes};
}

/* Whether the tile is one run of memory. */
static bool is_one_run(const struct walk *walk, int64_t row_stride, int64_t column_stride) {
    return column_stride == 1 && (walk->rows == 1 || row_stride == walk->columns);
}

static bool is_usable(const struct walk *walk, int64_t row_stride, int64_t column_stride) {
    if (!walk->is_packed) return column_stride == 1;
    return is_one_run(walk, row_stride, column_stride) &&
           !(walk->rows * walk->columns & (walk->lanes - 1));
}

static void gather_runs(const struct walk *walk, const cm_chain_matrix *m, float *to) {
    int64_t run = m->layout.sizes[m->layout.rank - 1];
    for (int64_t row = walk->row; row < walk->row + walk->rows; row++) {
        int64_t at = row * walk->chain->columns + walk->column;
        for (int64_t end = at + walk->columns, length; at < end; at += length, to += length) {
            length = CM_MIN(end - at, run - at % run);
            cm_convert(CM_F32, to, 1, m->layout.dtype,
                       m->base + cm_layout_locate(&m->layout, at) * m->size, m->column_stride,
                       length);
        }
    }
}

/* Into rows of `columns`. */
static void gather(const struct walk *walk, float *to, const cm_chain_matrix *m, const char *from,
                   int64_t rows, int64_t columns) {
    cm_dtype dtype = m->layout.dtype;
    if (is_one_run(walk, m->row_stride, m->column_stride))
        cm_convert(CM_F32, to, 1, dtype, from, 1, rows * columns);
    else if (dtype == CM_F32)
        walk->chain->kernels->moves->matrix(to, columns, from, m->row_stride, m->column_stride,
                                            rows, columns);
    else
        for (int64_t row = 0; row < rows; row++)
            cm_convert(CM_F32, to + row * columns, 1, dtype, from + row * m->row_stride * m->size,
                       m->column_stride, columns);
}

/* What is the same down the rows, or along them, is held only once. */
static void read_leaf(struct walk *walk, int leaf, const cm_chain_matrix *m, char *from) {
    cm_vectors *tile = &walk->tiles[leaf];
    if (from && m->layout.dtype == CM_F32 && is_usable(walk, m->row_stride, m->column_stride)) {
        *tile = (cm_vectors){(float *)from, m->row_stride, walk->lanes};
        return;
    }
    float *buffer = walk->buffers[leaf];
    struct held wanted = {from, walk->rows, walk->columns}, *held = &walk->held[leaf];
    *tile = buffer_tile(walk, buffer);
    if (from && !walk->is_packed && !m->column_stride)
        *tile = (cm_vectors){buffer, wanted.columns = walk->lanes, 0};
    if (from && !walk->is_packed && !m->row_stride) {
        wanted.rows = 1;
        tile->row_stride = 0;
    }
    if (from && from == held->source && wanted.columns == held->columns &&
        wanted.rows <= held->rows)
        return;
    *held = wanted;
    if (walk->is_packed)
        memset(buffer + walk->rows * walk->columns, 0, CM_WIDEST_VECTOR * sizeof *buffer);
    if (from)
        gather(walk, buffer, m, from, wanted.rows, wanted.columns);
    else
        gather_runs(walk, m, buffer);
}

static void scatter(const struct walk *walk, const cm_chain_matrix *m, const float *from) {
    char *to = locate(walk, m);
    cm_dtype dtype = m->layout.dtype;
    int64_t columns = walk->columns;
    if (is_one_run(walk, m->row_stride, 1))
        cm_convert(dtype, to, 1, CM_F32, from, 1, walk->rows * columns);
    else if (dtype == CM_F32)
        walk->chain->kernels->moves->matrix(to, m->row_stride, from, columns, 1, walk->rows,
                                            columns);
    else
        for (int64_t row = 0; row < walk->rows; row++)
            cm_convert(dtype, to + row * m->row_stride * m->size, 1, CM_F32, from + row * columns,
                       1, columns);
}

static void run_tile(struct walk *walk, const cm_chain_matrix *head) {
    const cm_running_chain *chain = walk->chain;
    for (int i = 0; i < chain->input_count; i++)
        read_leaf(walk, i, &chain->inputs[i], locate(walk, &chain->inputs[i]));
    if (head) read_leaf(walk, CM_CHAIN_HEAD, head, locate(walk, head));
    cm_vectors *outputs = walk->tiles + CM_FIRST_OUTPUT_TILE;
    float *const *buffers = walk->buffers + CM_FIRST_OUTPUT_TILE;
    for (int i = 0; i < chain->output_count; i++) {
        const cm_chain_matrix *m = &chain->outputs[i];
        bool in_place = m->layout.dtype == CM_F32 && !chain->program.is_early[i] &&
                        is_usable(walk, m->row_stride, 1);
        outputs[i] = in_place ? (cm_vectors){(float *)locate(walk, m), m->row_stride, walk->lanes}
                              : buffer_tile(walk, buffers[i]);
    }
    for (int i = 0; i < chain->program.spare_tiles; i++)
        walk->tiles[CM_FIRST_SPARE_TILE + i].row_stride = walk->columns;
    int64_t length = walk->is_packed ? walk->rows * walk->columns + walk->lanes - 1 : walk->columns;
    chain->kernels->steps->run(chain->program.instructions, chain->program.count, walk->tiles,
                               walk->is_packed ? 1 : walk->rows,
                               length >> __builtin_ctzll((uint64_t)walk->lanes));
    for (int i = 0; i < chain->output_count; i++)
        if (outputs[i].first == buffers[i]) scatter(walk, &chain->outputs[i], buffers[i]);
}

/* ---- Blocks ---- */

/* The block's rows, between two columns. */
static void run_band(struct walk *walk, const cm_chain_block *block, const cm_chain_matrix *head,
                     int64_t first, int64_t end) {
    int64_t width = CM_MIN(end - first, walk->chain->tile_width), height = block->rows;
    walk->is_packed = width & (walk->lanes - 1);
    if (height * width > walk->chain->tile_size) height = walk->chain->tile_size / width;
    if (walk->is_packed && height < block->rows && height > walk->lanes) height &= -walk->lanes;
    for (walk->row = block->row; walk->row < block->row + block->rows; walk->row += height) {
        walk->rows = CM_MIN(height, block->row + block->rows - walk->row);
        for (walk->column = first; walk->column < end; walk->column += width) {
            walk->columns = CM_MIN(width, end - walk->column);
            run_tile(walk, head);
        }
    }
}

static void share_room(struct walk *walk, float *room) {
    const cm_running_chain *chain = walk->chain;
    int64_t each = chain->tile_size + GAP;
    for (int i = 0; i < chain->program.spare_tiles; i++, room += each)
        walk->tiles[CM_FIRST_SPARE_TILE + i] = (cm_vectors){room, 0, walk->lanes};
    for (int i = 0; i < chain->output_count; i++, room += each)
        walk->buffers[CM_FIRST_OUTPUT_TILE + i] = room;
    for (int i = 0; i <= chain->input_count; i++, room += each) {
        int leaf = i < chain->input_count ? i : CM_CHAIN_HEAD;
        walk->buffers[leaf] = room;
        walk->held[leaf] = (struct held){0};
    }
    for (int i = 0; i < chain->constant_count; i++)
        walk->tiles[CM_CHAIN_FIRST_CONSTANT + i] = (cm_vectors){(float *)chain->constants[i], 0, 0};
}

void cm_chain_run(const cm_running_chain *chain, const cm_chain_block *block) {
    _Alignas(64) float room[ROOM];
    struct walk walk;
    walk.chain = chain;
    walk.lanes = chain->kernels->lanes;
    share_room(&walk, room);
    cm_chain_matrix head;
    head.base = (char *)block->head;
    head.size = sizeof(float);
    head.row_stride = block->head_stride;
    head.column_stride = 1;
    head.period = INT64_MAX;
    head.layout.dtype = CM_F32;
    head.layout.offset = -(block->row * block->head_stride + block->column);

    /* Short rows go whole into packed tiles; of longer ones, only what is left over. */
    int64_t left = block->columns & (walk.lanes - 1), end = block->column + block->columns;
    if (left && block->columns < 3 * walk.lanes) left = block->columns;
    if (left < block->columns)
        run_band(&walk, block, block->head ? &head : NULL, block->column, end - left);
    if (left) run_band(&walk, block, block->head ? &head : NULL, end - left, end);
}

/* ---- Without a head ---- */

struct pieces {
    cm_running_chain chain;
    int64_t rows, height, width, across;
};

static void run_piece(void *context, int64_t item, void *scratch) {
    (void)scratch;
    const struct pieces *p = context;
    int64_t row = item / p->across * p->height, column = item % p->across * p->width;
    cm_chain_run(&p->chain, &(cm_chain_block){row, CM_MIN(p->height, p->rows - row), column,
                                              CM_MIN(p->width, p->chain.columns - column)});
}

static cm_status run_alone(const cm_formula *formula, const cm_operand inputs[],
                           const cm_operand outputs[], cm_storage *const slots[]) {
    struct pieces p;
    start(&p.chain, formula, inputs, outputs, slots, 0);
    int64_t columns = p.chain.columns, size = p.chain.program.count > 3 ? CM_GRAIN / 2 : CM_GRAIN;
    p.rows = cm_layout_count(&outputs->layout) / columns;
    p.width = CM_MIN(columns, p.chain.tile_width == TRANSPOSED_WIDTH ? size / 16 : size);
    p.height = size / p.width;
    if (p.height > CM_WIDEST_VECTOR) p.height &= -CM_WIDEST_VECTOR;
    p.across = cm_ceil_div(columns, p.width);
    return cm_cpu_parallel(cm_ceil_div(p.rows, p.height) * p.across, 0, run_piece, &p);
}

cm_status cm_cpu_chain(const cm_task *task, cm_storage *const slots[]) {
    const cm_chain_attributes *attributes = task->attributes;
    return run_alone(&attributes->formula, task->inputs, task->outputs, slots);
}

cm_status cm_cpu_broadcast_step(const cm_task *task, cm_storage *const slots[]) {
    cm_operand inputs[3] = {0};
    cm_dtype dtypes[3];
    for (int i = 0; i < task->input_count; i++) {
        inputs[i] = (cm_operand){task->outputs->layout, task->inputs[i].slot};
        inputs[i].layout.dtype = dtypes[i] = task->inputs[i].layout.dtype;
        cm_layout_broadcast(&task->inputs[i].layout, &inputs[i].layout);
    }
    cm_formula formula =
        cm_formula_of(task->op, dtypes, task->input_count, task->outputs->layout.dtype);
    return run_alone(&formula, inputs, task->outputs, slots);
}
