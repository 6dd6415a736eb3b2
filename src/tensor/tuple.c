#include "tensor/values.h"

struct tuple {
    cm_object object;
    int count;
    cm_tensor *items[];
};

static void destroy_tuple(void *object) {
    struct tuple *tuple = object;
    for (int i = 0; i < tuple->count; i++) cm_release(tuple->items[i]);
}

static const cm_class tuple_class = {"tuple", destroy_tuple};

bool cm_is_tuple(const cm_tensor *value) {
    return cm_is(value, &tuple_class);
}

cm_tensor *cm_tuple_new(cm_tensor *const items[], int count) {
    for (int i = 0; i < count; i++) CM_REQUIRE(cm_check_value(items[i], "cm_tuple"));
    struct tuple *tuple =
        cm_object_new(&tuple_class, sizeof *tuple + (size_t)count * sizeof(void *));
    if (!tuple) return cm_failure();
    tuple->count = count;
    for (int i = 0; i < count; i++) tuple->items[i] = cm_retain(items[i]);
    return (cm_tensor *)tuple;
}

cm_tensor *cm_pack(cm_tensor *const items[], int count) {
    return count == 1 ? items[0] : cm_tuple_new(items, count);
}

cm_tensor *cm_tuple_list(cm_tensor *const items[]) {
    return cm_tuple_new(items, cm_list_length(items));
}

int cm_tuple_size(const cm_tensor *tuple) {
    if (cm_is_tuple(tuple)) return ((const struct tuple *)tuple)->count;
    return cm_check_value(tuple, __func__) ? 0 : 1;
}

cm_tensor *cm_member_at(cm_tensor *value, int index) {
    return cm_is_tuple(value) ? ((struct tuple *)value)->items[index] : value;
}

cm_tensor *cm_at(cm_tensor *tuple, int index) {
    if (!cm_is_tuple(tuple)) CM_REQUIRE(cm_check_value(tuple, __func__));
    if (index < 0 || index >= cm_tuple_size(tuple))
        return cm_fail(CM_ERROR_RANGE, "cm_at: a tuple of %d has no item %d", cm_tuple_size(tuple),
                       index);
    return cm_share(cm_member_at(tuple, index));
}
