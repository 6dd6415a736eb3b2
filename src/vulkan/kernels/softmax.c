#include "ops/softmax.h"

#include "vulkan/kernels/walk.h"

enum { LONGEST_ROW = CM_VK_GROUP_SIZE * CM_VK_LONGEST_LOOP };

/* The rest are better off as their bodies. */
static bool takes(const cm_request *request) {
    const cm_shape *shape = &request->inputs[0]->type.shape;
    const cm_axis_attributes *along = request->attributes;
    cm_dim classes = shape->dims[shape->rank - 1];
    return cm_vk_takes_f32(request) && (classes.expression || classes.size <= LONGEST_ROW) &&
           (request->op->variant >= CM_CROSS_ENTROPY || along->axis == shape->rank - 1);
}

static uint32_t lanes_for(const cm_vk_device *device, int64_t classes) {
    if (classes > (device->cooperates ? 512 : 4096)) return CM_VK_GROUP_SIZE;
    return device->cooperates && classes > 16 ? 32 : 1;
}

/* A value for each row, as a column beside the rows. */
static cm_vk_view column(cm_vk_view view) {
    view.layout.sizes[view.layout.rank++] = 1;
    view.layout.strides[view.layout.rank - 1] = 0;
    return view;
}

static cm_status record(const cm_vk_job *job) {
    int variant = job->task->op->variant;
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    if (variant == CM_CROSS_ENTROPY) y = column(y);
    int axis = x.layout.rank - 1;
    int64_t classes = x.layout.sizes[axis];
    CM_TRY(cm_vk_check_limit("a row's length", classes, LONGEST_ROW));

    uint32_t lanes = lanes_for(job->device, classes);
    cm_vk_walk walk = {
        {CM_VK_SOFTMAX, {[2] = (uint32_t)variant, lanes}},
        .binds_status = true,
        .places_per_group = CM_VK_GROUP_SIZE / lanes,
        .parameters = {(int32_t)job->number, (int32_t)classes},
    };
    cm_layout rows = x.layout;
    rows.sizes[axis] = 1;
    cm_vk_walk_add_lines(&walk, &y, axis, &rows);
    cm_vk_walk_add_lines(&walk, &x, axis, &rows);
    for (int i = 1; i < job->task->input_count; i++) {
        cm_vk_view per_row = column(cm_vk_input(job, i));
        cm_vk_walk_add(&walk, &per_row);
    }
    return cm_vk_walk_record(job, &walk);
}

const cm_vk_kernel cm_vk_softmax_kernel = {takes, record};
