#include "trace/repeats.h"

#include "trace/trace.h"

#include <string.h>

enum { MOST_COMPARED_BYTES = 1024 };

/* Each use of a number makes a constant of its own, so small ones are known by their elements. */
static bool is_small(const cm_tensor *x) {
    return x->storage && !x->storage->device && cm_layout_is_dense(&x->layout) &&
           cm_layout_count(&x->layout) && cm_layout_bytes(&x->layout) <= MOST_COMPARED_BYTES;
}

static uint64_t hash_input(uint64_t hash, const cm_tensor *x) {
    return is_small(x) ? cm_hash_bytes(hash, cm_elements(x), cm_layout_bytes(&x->layout))
                       : cm_hash(hash, x->id);
}

static bool is_same_input(const cm_tensor *a, const cm_tensor *b) {
    return a->id == b->id || (is_small(a) && is_small(b) && a->type.dtype == b->type.dtype &&
                              cm_shape_same(&a->type.shape, &b->type.shape) &&
                              !memcmp(cm_elements(a), cm_elements(b), cm_layout_bytes(&a->layout)));
}

static uint64_t hash_of(const cm_request *request) {
    uint64_t hash = cm_attributes_hash((uintptr_t)request->op, request->op, request->attributes);
    for (int i = 0; i < request->input_count; i++) hash = hash_input(hash, request->inputs[i]);
    return cm_hash(hash, 0);
}

static bool is_repeat(const cm_request *a, const cm_request *b) {
    if (a->op != b->op || a->input_count != b->input_count) return false;
    for (int i = 0; i < a->input_count; i++)
        if (!is_same_input(a->inputs[i], b->inputs[i])) return false;
    return cm_attributes_same(a->op, a->attributes, b->attributes);
}

cm_tensor *cm_record_once(cm_repeats *repeats, const cm_request *request) {
    uint64_t hash = hash_of(request);
    cm_node *earlier = cm_map_get(&repeats->nodes, hash);
    if (earlier && is_repeat(&earlier->request, request)) return cm_node_result(cm_share(earlier));
    cm_tensor *result = cm_record(request);
    if (earlier || cm_status_of(result)) return result;
    cm_node *node = cm_member_at(result, 0)->node;
    if (!cm_map_put(&repeats->nodes, hash, node)) return cm_failure();
    cm_retain(node);
    return result;
}

void cm_repeats_free(cm_repeats *repeats) {
    cm_map_each(&repeats->nodes, cm_release);
    cm_map_free(&repeats->nodes);
}
