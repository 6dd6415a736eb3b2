#include "cpu/cpu.h"

#include "cpu/factor.h"
#include "ops/stored.h"

#include <stdlib.h>

/* What is not plain F32 is first expanded, in pieces of a panel's rows by this many elements. */
enum { PIECE = 256, LINE_BYTES = CM_PANEL * sizeof(float) };

cm_factor cm_factor_of(const float *elements, int64_t down, int64_t right) {
    bool by_rows = right != 1 && (down == 1 || llabs(down) < llabs(right));
    return (cm_factor){
        {CM_F32, elements, .length = by_rows ? right : down}, by_rows, by_rows ? down : right};
}

cm_factor cm_factor_stored(const cm_task *task, cm_storage *const slots[], int input,
                           bool by_rows) {
    const cm_operand *parts = task->inputs + input;
    int64_t block = ((const cm_packing *)task->attributes)->block;
    cm_stored_rows rows = {parts->layout.dtype, cm_first(parts, slots), .length = 1,
                           .block = block};
    for (int axis = 1; axis < parts->layout.rank; axis++) rows.length *= parts->layout.sizes[axis];
    if (block) {
        rows.scales = cm_first(&parts[1], slots);
        rows.blocks = parts[1].layout.sizes[1];
    }
    return (cm_factor){rows, by_rows, 1};
}

/* `rows` by `length` floats, which are at that row and place of what is being packed. */
static void place(const cm_factor *b, const float *from, int64_t down, int64_t row, int64_t at,
                  int64_t rows, int64_t length, int64_t depth, float *panels) {
    const cm_tile_kernels *tiles = cm_kernels_in_use()->tiles;
    if (!b->by_rows) {
        tiles->to_panels(panels + at * depth + row * CM_PANEL, depth * CM_PANEL, from, down, rows,
                         length);
        return;
    }
    for (int64_t i = 0; i < rows; i += CM_PANEL)
        tiles->transpose(panels + (row + i) * depth + at * CM_PANEL, CM_PANEL, from + i * down,
                         down, CM_MIN(rows - i, CM_PANEL), length);
}

void cm_factor_pack(const cm_factor *b, int64_t depth, int64_t columns, float *panels) {
    int64_t rows = b->by_rows ? columns : depth, length = b->by_rows ? depth : columns;
    int64_t down = b->rows.length, start = b->row * down + b->column * b->step;
    const float *plain = b->rows.dtype == CM_F32 ? (const float *)b->rows.values + start : NULL;
    if (plain && b->step == 1) {
        place(b, plain, down, 0, 0, rows, length, depth, panels);
        return;
    }
    _Alignas(LINE_BYTES) float piece[CM_PANEL][PIECE + CM_PANEL];
    const cm_stored_kernels *stored = cm_kernels_in_use()->stored;
    for (int64_t row = 0; row < rows; row += CM_PANEL) {
        for (int64_t at = 0; at < length; at += PIECE) {
            int64_t height = CM_MIN(rows - row, CM_PANEL), width = CM_MIN(length - at, PIECE);
            for (int64_t i = 0; plain && i < height; i++)
                cm_convert(CM_F32, piece[i], 1, CM_F32, plain + (row + i) * down + at * b->step,
                           b->step, width);
            if (!plain)
                stored->expand(*piece, PIECE + CM_PANEL, &b->rows, b->row + row, height,
                               b->column + at, width);
            place(b, *piece, PIECE + CM_PANEL, row, at, height, width, depth, panels);
        }
    }
}

void cm_factor_round(const cm_factor *b, int64_t depth, int64_t columns, float *panels,
                     float *scales) {
    const cm_pair_kernels *kernels = cm_kernels_in_use()->pairs;
    if (!b->by_rows && b->rows.block && !((b->rows.block | b->rows.length) % CM_PANEL)) {
        kernels->round_blocks(panels, scales, &b->rows, b->row, depth, b->column, columns);
        return;
    }
    cm_factor_pack(b, depth, columns, panels);
    kernels->round_panels(panels, scales, depth, columns);
}

cm_ahead cm_factor_ahead(const cm_factor *b, int64_t depth, int64_t columns, int64_t tiles,
                         int64_t steps) {
    enum { BURST = 4 };
    if (b->step != 1 || depth < 1 || columns < 1 || steps < 1) return (cm_ahead){0};
    int64_t size = (int64_t)cm_dtype_size(b->rows.dtype), stride = b->rows.length * size;
    int64_t runs = b->by_rows ? columns : depth, bytes = (b->by_rows ? depth : columns) * size;
    uintptr_t first = (uintptr_t)b->rows.values + (uintptr_t)(b->row * stride + b->column * size);
    int64_t each = cm_ceil_div(bytes, LINE_BYTES) + ((first | (uintptr_t)stride) % LINE_BYTES != 0);
    int64_t lines = cm_ceil_div(runs * each, tiles);
    int64_t period = CM_MAX(cm_ceil_div(steps, cm_ceil_div(lines, BURST) * 4) * 4, 8);
    return (cm_ahead){first & ~(uintptr_t)(LINE_BYTES - 1),
                      first + (uintptr_t)bytes,
                      (uintptr_t)bytes,
                      (uintptr_t)(stride - bytes),
                      runs,
                      cm_ceil_div(lines, cm_ceil_div(steps, period)),
                      period};
}
