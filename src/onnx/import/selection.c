/* Operators whose outputs have sizes that depend on data. */
#include "ops/selection.h"
#include "onnx/import/operators.h"

#include <math.h>
#include <stdlib.h>

static cm_tensor *nonzero(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return cm_transpose(cm_nonzero(x[0]), 0, 1);
}

/* Without an axis, these two work on all the elements in a row. */
static cm_tensor *along_axis(const cm_onnx_node *node, cm_tensor *x, int *axis) {
    if (!cm_attribute(node, "axis")) x = cm_flatten(x, 0);
    return cm_status_of(x) || cm_axis_attribute(node, 0, cm_rank(x), axis) ? cm_failure() : x;
}

static cm_tensor *compress(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis = 0;
    cm_tensor *data = along_axis(node, x[0], &axis);
    if (x[1]->type.dtype != CM_BOOL || x[1]->type.shape.rank != 1)
        return cm_fail(CM_ERROR_SHAPE, "its condition must be a list of BOOL, not %s",
                       cm_type_text(&x[1]->type).chars);
    return cm_index_select(data, axis, cm_to(cm_flatten(cm_nonzero(x[1]), 0), cm_device_of(data)));
}

static cm_tensor *unique(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis = 0;
    cm_tensor *data = along_axis(node, x[0], &axis);
    cm_tensor *found = cm_distinct_slices(data, axis, cm_integer_attribute(node, "sorted", 1));
    return cm_tuple(cm_at(found, 0), cm_at(found, 3), cm_at(found, 1), cm_at(found, 2));
}

/* ---- NonMaxSuppression ---- */

struct box {
    float low[2], high[2], score;
    int64_t index;
};

struct suppression {
    bool is_centered;
    double most, overlap, least_score;
    int64_t count;     /* of boxes in an image */
    struct box *boxes; /* room for as many */
    CM_VECTOR(int64_t) chosen;
};

/* From two opposite corners, or from a center and sizes. */
static struct box box_of(const float numbers[4], bool is_centered) {
    struct box box = {0};
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[axis + 2];
        box.low[axis] = is_centered ? a - b / 2 : fminf(a, b);
        box.high[axis] = is_centered ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static float area_of(const struct box *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlaps(const struct box *a, const struct box *b, float threshold) {
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float side = CM_MIN(a->high[axis], b->high[axis]) - CM_MAX(a->low[axis], b->low[axis]);
        if (!(side > 0)) return false;
        shared *= side;
    }
    return shared / (area_of(a) + area_of(b) - shared) > threshold;
}

static int best_first(const void *first, const void *second) {
    const struct box *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Leaves the boxes that it keeps at the start of the list, and counts them. */
static int64_t suppress(const struct suppression *job, const float corners[],
                        const float scores[]) {
    struct box *boxes = job->boxes;
    int64_t candidates = 0, kept = 0;
    for (int64_t i = 0; i < job->count; i++) {
        if (isnan(scores[i]) || scores[i] <= job->least_score) continue;
        boxes[candidates] = box_of(corners + 4 * i, job->is_centered);
        boxes[candidates].score = scores[i];
        boxes[candidates++].index = i;
    }
    qsort(boxes, (size_t)candidates, sizeof *boxes, best_first);
    for (int64_t i = 0; i < candidates && (double)kept < job->most; i++) {
        int64_t other = 0;
        while (other < kept && !overlaps(&boxes[other], &boxes[i], (float)job->overlap)) other++;
        if (other == kept) boxes[kept++] = boxes[i];
    }
    return kept;
}

/* Boxes (images, count, 4) and scores (images, classes, count) give rows of image, class and box.
 */
static cm_tensor *non_max_suppression(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_shape *shape = &x[1]->type.shape;
    if (shape->rank != 3 ||
        cm_shape_differs(&x[0]->type.shape, &CM_SHAPE(shape->dims[0], shape->dims[2], 4)))
        return cm_fail(CM_ERROR_SHAPE, "the boxes %s do not fit the scores %s",
                       cm_shape_text(&x[0]->type.shape).chars, cm_shape_text(shape).chars);
    struct suppression job = {cm_integer_attribute(node, "center_point_box", 0), .least_score = NAN,
                              .count = shape->dims[2].size};
    double *settings[] = {&job.most, &job.overlap, &job.least_score};
    for (int i = 0; i < 3; i++)
        if (x[i + 2] && !cm_dim_is(cm_shape_count(&x[i + 2]->type.shape), 0))
            CM_REQUIRE(cm_read_number(x[i + 2], "threshold", settings[i]));
    if (!(job.overlap >= 0 && job.overlap <= 1))
        return cm_fail(CM_ERROR_RANGE, "iou_threshold must be from 0 to 1, not %g", job.overlap);
    const float *corners = cm_data(cm_cast(x[0], CM_F32)), *scores = cm_data(cm_cast(x[1], CM_F32));
    job.boxes = cm_temporary((size_t)job.count, sizeof *job.boxes);
    CM_REQUIRE(cm_scope_status());
    int64_t classes = shape->dims[1].size, rows = job.count ? shape->dims[0].size * classes : 0;
    bool fine = true;
    for (int64_t row = 0; fine && row < rows; row++) {
        int64_t image = row / classes;
        int64_t kept = suppress(&job, corners + image * job.count * 4, scores + row * job.count);
        for (int64_t i = 0; fine && i < kept; i++)
            fine = cm_push(&job.chosen, image) && cm_push(&job.chosen, row % classes) &&
                   cm_push(&job.chosen, job.boxes[i].index);
    }
    cm_tensor *y = fine ? cm_tensor_new(CM_I64, CM_SHAPE(job.chosen.count / 3, 3), job.chosen.items)
                        : cm_failure();
    free(job.chosen.items);
    return y;
}

const cm_operator cm_selection_operators[] = {
    {"NonZero", 9, 0, "D", "", nonzero},
    {"Compress", 9, 0, "TD", "axis:i", compress},
    {"Unique", 11, 0, "D", "axis:i sorted:b", unique},
    {"NonMaxSuppression", 10, 0, "DDhhh", "center_point_box:b", non_max_suppression},
    {0},
};
