#include "vulkan/kernels/sort.h"

#include "ops/lines.h"
#include "vulkan/kernels/pieces.h"

/* As in shaders/sort.comp. */
enum { TILES, MERGE, COUNT, PLACE };
enum { DESCENDING = 1, WRITES_KEYS = 2, WRITES_I64 = 4, X_IS_EARLIER = 8, STARTS = 16 };
enum { TILE = 8 * CM_VK_GROUP_SIZE, WAYS = 4 };
enum { X, KEYS, POSITIONS, NEW_KEYS, NEW_POSITIONS, OPERANDS };

struct parameters {
    int32_t offsets[OPERANDS];
    uint32_t lines, size, kept, width, flags, first_position, first_place, task;
    int32_t axis_size;
};
CM_VK_PARAMETERS(struct parameters);

struct sorter {
    const cm_vk_job *job;
    cm_dtype dtype, key_dtype;
    bool descending, checks;
    int64_t axis_size;
    cm_vk_sorted spares[2]; /* made when first needed, for as many items as there then are */
};

/* Operands that the pass does not use have no buffer. */
static cm_status run_pass(const struct sorter *sorter, uint32_t pass,
                          const cm_vk_view operands[OPERANDS], struct parameters parameters) {
    int64_t lines = parameters.lines, size = parameters.size;
    cm_vk_dispatch dispatch = {
        {CM_VK_SORT,
         {pass, pass == TILES ? sorter->dtype : CM_U32, sorter->key_dtype,
          pass == TILES && sorter->checks}},
        .groups = pass == TILES
                      ? cm_ceil_div(lines, TILE / parameters.width) * cm_ceil_div(size, TILE)
                      : cm_ceil_div(lines * size, CM_VK_GROUP_SIZE),
    };
    if (pass == TILES && sorter->checks)
        dispatch.bindings[0] = cm_vk_status_range(sorter->job->status);
    for (int i = 0; i < OPERANDS; i++)
        if (operands[i].buffer)
            CM_TRY(cm_vk_bind(sorter->job, &operands[i], &dispatch.bindings[1 + i],
                              &parameters.offsets[i]));
    if (sorter->descending) parameters.flags |= DESCENDING;
    if (operands[NEW_KEYS].buffer) parameters.flags |= WRITES_KEYS;
    if (operands[NEW_POSITIONS].layout.dtype == CM_I64) parameters.flags |= WRITES_I64;
    parameters.task = sorter->job->number;
    parameters.axis_size = (int32_t)sorter->axis_size;
    return CM_VK_DISPATCH(sorter->job, &dispatch, &parameters);
}

static cm_status make_room(const struct sorter *sorter, int64_t count, cm_vk_sorted *room) {
    CM_TRY(cm_vk_temporary(sorter->job, sorter->key_dtype, count, &room->keys));
    return cm_vk_temporary(sorter->job, CM_U32, count, &room->positions);
}

static cm_vk_sorted stretch_of(const cm_vk_sorted *sorted, int64_t first, int64_t count) {
    return (cm_vk_sorted){cm_vk_stretch(&sorted->keys, first, count),
                          cm_vk_stretch(&sorted->positions, first, count)};
}

/* Of a vector of lines of `size` that can be bound. The result may leave out its keys, and have
 * shorter lines. */
static cm_status sort_lines(struct sorter *sorter, const cm_vk_view *x, int64_t size,
                            int64_t first_position, const cm_vk_sorted *result) {
    int64_t count = x->layout.sizes[0], lines = count / size, width = 1;
    while (width < CM_MIN(size, TILE)) width *= 2;
    cm_vk_sorted from = {0};
    for (int pass = 0;; pass++) {
        int64_t sorted = pass ? width * WAYS : width;
        bool is_last = sorted >= size;
        cm_vk_sorted *spare = &sorter->spares[pass % 2];
        if (!is_last && !spare->keys.buffer) CM_TRY(make_room(sorter, count, spare));
        cm_vk_sorted to = is_last ? *result : stretch_of(spare, 0, count);
        const cm_vk_view operands[] = {pass ? (cm_vk_view){0} : *x, from.keys, from.positions,
                                       to.keys, to.positions};
        CM_TRY(
            run_pass(sorter, pass ? MERGE : TILES, operands,
                     (struct parameters){.lines = (uint32_t)lines,
                                         .size = (uint32_t)size,
                                         .kept = (uint32_t)(to.positions.layout.sizes[0] / lines),
                                         .width = (uint32_t)width,
                                         .first_position = (uint32_t)first_position}));
        if (is_last) return CM_OK;
        from = to;
        width = sorted;
    }
}

cm_status cm_vk_sort_indices(const cm_vk_job *job, const cm_vk_view *indices, int64_t size,
                             int64_t axis_size, cm_vk_sorted *sorted) {
    struct sorter sorter = {job, CM_I64, CM_U32, .checks = true, .axis_size = axis_size};
    CM_TRY(make_room(&sorter, indices->layout.sizes[0], sorted));
    return sort_lines(&sorter, indices, size, 0, sorted);
}

/* ---- A line that cannot be bound is sorted in pieces, which are then ranked against each other.
 * A binding is a large share of a device's memory, so they are few. ---- */

struct long_line {
    int64_t size, piece;
    cm_vk_sorted pieces;
    cm_vk_view places; /* of one piece's items in the whole */
};

static cm_vk_sorted piece_at(const struct long_line *line, int64_t first) {
    return stretch_of(&line->pieces, first, CM_MIN(line->size - first, line->piece));
}

static cm_status place_piece(const struct sorter *sorter, const struct long_line *line,
                             int64_t first, const cm_vk_view *y) {
    cm_vk_sorted own = piece_at(line, first);
    cm_vk_view places = cm_vk_stretch(&line->places, 0, own.keys.layout.sizes[0]);
    struct parameters with = {
        .lines = 1, .size = (uint32_t)places.layout.sizes[0], .flags = STARTS};
    for (int64_t other = 0; other < line->size; other += line->piece) {
        if (other == first) continue;
        cm_vk_view operands[OPERANDS] = {piece_at(line, other).keys,
                                         own.keys, [NEW_POSITIONS] = places};
        with.width = (uint32_t)operands[X].layout.sizes[0];
        if (other < first) with.flags |= X_IS_EARLIER;
        CM_TRY(run_pass(sorter, COUNT, operands, with));
        with.flags = 0;
    }
    for (int64_t at = 0, kept = y->layout.sizes[0]; at < kept; at += line->piece) {
        with.first_place = (uint32_t)at;
        with.kept = (uint32_t)CM_MIN(kept - at, line->piece);
        cm_vk_view operands[OPERANDS] = {
            places, [POSITIONS] = own.positions, [NEW_POSITIONS] = cm_vk_stretch(y, at, with.kept)};
        CM_TRY(run_pass(sorter, PLACE, operands, with));
    }
    return CM_OK;
}

static cm_status sort_long_line(struct sorter *sorter, const struct long_line *line,
                                const cm_vk_view *x, const cm_vk_view *y) {
    for (int64_t first = 0; first < line->size; first += line->piece) {
        cm_vk_sorted piece = piece_at(line, first);
        cm_vk_view part = cm_vk_stretch(x, first, piece.keys.layout.sizes[0]);
        CM_TRY(sort_lines(sorter, &part, part.layout.sizes[0], first, &piece));
    }
    for (int64_t first = 0; first < line->size; first += line->piece)
        CM_TRY(place_piece(sorter, line, first, y));
    return CM_OK;
}

/* ---- argsort ---- */

/* Both are (outer, size, inner), with dense lines. */
static cm_status sort_all(struct sorter *sorter, const cm_vk_view *x, const cm_vk_view *y) {
    int64_t size = x->layout.sizes[1], kept = y->layout.sizes[1];
    int64_t lines = x->layout.sizes[0] * x->layout.sizes[2];
    struct long_line line = {size, cm_vk_most_bound(sorter->job, CM_I64)};
    bool is_long = size > line.piece;
    if (is_long) {
        CM_TRY(make_room(sorter, size, &line.pieces));
        CM_TRY(cm_vk_temporary(sorter->job, CM_U32, line.piece, &line.places));
    }
    for (int64_t first = 0, most = CM_MAX(line.piece / size, 1); first < lines; first += most) {
        int64_t count = CM_MIN(lines - first, most);
        cm_vk_view part = cm_vk_stretch(x, first * size, count * size);
        cm_vk_sorted result = {.positions = cm_vk_stretch(y, first * kept, count * kept)};
        CM_TRY(is_long ? sort_long_line(sorter, &line, &part, &result.positions)
                       : sort_lines(sorter, &part, size, 0, &result));
    }
    return CM_OK;
}

static cm_status record(const cm_vk_job *job) {
    const cm_sort_attributes *sort = job->task->attributes;
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0), from, to;
    cm_vk_around_axis(&x, (int)sort->axis, &x);
    cm_vk_around_axis(&y, (int)sort->axis, &y);
    CM_TRY(cm_vk_check_limit("the axis's size", x.layout.sizes[1], CM_VK_MOST_ELEMENTS));
    cm_dtype dtype = x.layout.dtype;
    struct sorter sorter = {job, dtype, cm_dtype_size(dtype) == 8 ? CM_U64 : CM_U32,
                            sort->descending};
    if (x.layout.sizes[2] == 1) return sort_all(&sorter, &x, &y);
    CM_TRY(cm_vk_temporary_lines(job, &x, &from));
    CM_TRY(cm_vk_temporary_lines(job, &y, &to));
    CM_TRY(cm_vk_copy(job, &from, &x));
    CM_TRY(sort_all(&sorter, &from, &to));
    return cm_vk_copy(job, &y, &to);
}

const cm_vk_kernel cm_vk_argsort_kernel = {cm_vk_takes_all_but_f64, record};
