#include "tensor/layout.h"

void cm_layout_of(const cm_type *type, cm_layout *layout) {
    layout->dtype = type->dtype;
    layout->rank = type->shape.rank;
    layout->offset = 0;
    int64_t stride = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        layout->sizes[axis] = type->shape.dims[axis].size;
        layout->strides[axis] = stride;
        stride *= layout->sizes[axis];
    }
}

void cm_type_of(const cm_layout *layout, cm_type *type) {
    type->dtype = layout->dtype;
    type->shape.rank = layout->rank;
    for (int axis = 0; axis < layout->rank; axis++)
        type->shape.dims[axis] = cm_fixed(layout->sizes[axis]);
}

int64_t cm_layout_count(const cm_layout *layout) {
    int64_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++) count *= layout->sizes[axis];
    return count;
}

size_t cm_layout_bytes(const cm_layout *layout) {
    return (size_t)cm_layout_count(layout) * cm_dtype_size(layout->dtype);
}

bool cm_layout_is_dense(const cm_layout *layout) {
    bool dense = true;
    int64_t stride = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        dense &= layout->sizes[axis] == 1 || layout->strides[axis] == stride;
        stride *= layout->sizes[axis];
    }
    return dense || !stride;
}

int64_t cm_layout_span(const cm_layout *layout, int64_t *first) {
    *first = layout->offset;
    if (!cm_layout_count(layout)) return 0;
    int64_t last = layout->offset;
    for (int axis = 0; axis < layout->rank; axis++)
        *(layout->strides[axis] < 0 ? first : &last) +=
            (layout->sizes[axis] - 1) * layout->strides[axis];
    return last - *first + 1;
}

/* Each evenly stepped run of the source's axes must be split whole among the view's. */
bool cm_layout_reshape(const cm_layout *source, cm_layout *view) {
    bool empty = !cm_layout_count(source);
    cm_layout runs = *source;
    cm_layout_collapse(&runs, 1);
    int run = runs.rank - 1;
    int64_t covered = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (covered == runs.sizes[run] && run > 0) {
            run--;
            covered = 1;
        }
        view->strides[axis] = empty ? 0 : runs.strides[run] * covered;
        covered *= view->sizes[axis];
        if (!empty && covered > runs.sizes[run]) return false;
    }
    view->offset = source->offset;
    return true;
}

void cm_layout_broadcast(const cm_layout *source, cm_layout *view) {
    for (int axis = 0; axis < view->rank; axis++) {
        int from = axis - (view->rank - source->rank);
        view->strides[axis] = from < 0 || source->sizes[from] == 1 ? 0 : source->strides[from];
    }
    view->offset = source->offset;
}

void cm_layout_collapse(cm_layout layouts[], int count) {
    int kept = 0;
    for (int axis = 0, rank = layouts[0].rank; axis < rank; axis++) {
        int64_t size = layouts[0].sizes[axis];
        if (size == 1) continue;
        bool merges = kept > 0;
        for (int i = 0; merges && i < count; i++)
            merges = layouts[i].strides[kept - 1] == layouts[i].strides[axis] * size;
        if (merges) size *= layouts[0].sizes[--kept];
        for (int i = 0; i < count; i++) {
            layouts[i].sizes[kept] = size;
            layouts[i].strides[kept] = layouts[i].strides[axis];
        }
        kept++;
    }
    for (int i = 0; i < count; i++) {
        layouts[i].rank = kept ? kept : 1;
        if (!kept) layouts[i].sizes[0] = layouts[i].strides[0] = 1;
    }
}

int64_t cm_layout_locate(const cm_layout *layout, int64_t index) {
    int64_t place = layout->offset;
    for (int axis = layout->rank - 1; axis >= 0 && index; axis--) {
        place += index % layout->sizes[axis] * layout->strides[axis];
        index /= layout->sizes[axis];
    }
    return place;
}
