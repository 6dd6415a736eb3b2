#include "trace/node.h"

#include "base/map.h"

#include <stdlib.h>

static void destroy_node(void *object) {
    cm_node *node = object;
    for (int i = 0; i < node->request.input_count; i++) cm_release(node->request.inputs[i]);
    for (int i = 0; i < cm_output_count(node->request.op); i++)
        cm_release(node->outputs[i].storage);
    cm_release(node->variable);
    cm_release(node->request.op->owner);
}

bool cm_keeps_history(const cm_request *request) {
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->requires_grad)
            return !request->op->no_gradient && cm_grad_enabled();
    return false;
}

/* For the caller to fill in its outputs, and hand to a scope. */
static cm_node *allocate_node(const cm_request *request, const char *path) {
    static const cm_class class = {"node", destroy_node};
    const cm_op *op = request->op;
    int count = cm_output_count(op);
    size_t inputs_at = sizeof(cm_node) + (size_t)count * sizeof(cm_tensor);
    size_t attributes_at = inputs_at + (size_t)request->input_count * sizeof(cm_tensor *);
    size_t path_at = attributes_at + op->attributes_size, path_size = strlen(path) + 1;
    char *memory = cm_allocate(1, path_at + path_size);
    if (!memory) return NULL;

    cm_node *node = (cm_node *)memory;
    cm_tensor **inputs = (cm_tensor **)(memory + inputs_at);
    cm_object_start(&node->object, &class);
    cm_retain(op->owner);
    node->request = (cm_request){op, memory + attributes_at, inputs, request->input_count};
    node->path = memcpy(memory + path_at, path, path_size);
    if (op->attributes_size)
        memcpy(memory + attributes_at, request->attributes, op->attributes_size);
    for (int i = 0; i < request->input_count; i++) inputs[i] = cm_retain(request->inputs[i]);
    return node;
}

cm_node *cm_node_new(const cm_request *request, const cm_type outputs[]) {
    cm_node *node = allocate_node(request, cm_path());
    if (!node) return NULL;
    int count = cm_output_count(request->op);
    bool history = cm_keeps_history(request);
    uint64_t id = cm_new_ids(count);
    for (int i = 0; i < count; i++) {
        cm_tensor *output = &node->outputs[i];
        output->object = (cm_object){.class = &cm_tensor_class, .whole = &node->object};
        output->id = id++;
        output->type = outputs[i];
        output->node = node;
        output->requires_grad = history && cm_dtype_is_float(outputs[i].dtype);
    }
    return cm_own(node) == node ? node : NULL;
}

cm_node *cm_node_copy(const cm_node *node, cm_tensor *const inputs[]) {
    cm_request request = node->request;
    request.inputs = inputs;
    cm_node *copy = allocate_node(&request, node->path);
    if (!copy) return NULL;
    copy->variable = cm_retain(node->variable);
    for (int i = 0; i < cm_output_count(request.op); i++) {
        cm_tensor *output = &copy->outputs[i];
        *output = node->outputs[i];
        output->object.whole = &copy->object;
        output->node = copy;
        output->storage = NULL;
    }
    return cm_own(copy) == copy ? copy : NULL;
}

cm_tensor *cm_node_result(cm_node *node) {
    cm_tensor *outputs[CM_MAX_OUTPUTS] = {NULL};
    int count = cm_output_count(node->request.op);
    for (int i = 0; i < count; i++) outputs[i] = &node->outputs[i];
    return cm_pack(outputs, count);
}

struct visit {
    cm_node *node;
    int next_input;
};

struct walk {
    bool (*follows)(const void *context, const cm_tensor *x);
    const void *context;
    cm_map seen;
    CM_VECTOR(struct visit) stack;
};

static bool enter(struct walk *walk, const cm_tensor *x) {
    if (!x->node || !walk->follows(walk->context, x)) return true;
    if (cm_map_get(&walk->seen, cm_node_id(x->node))) return true;
    return cm_map_put(&walk->seen, cm_node_id(x->node), x->node) &&
           cm_push(&walk->stack, (struct visit){x->node, 0});
}

cm_status cm_walk(cm_tensor *const roots[], size_t count,
                  bool (*follows)(const void *context, const cm_tensor *x), const void *context,
                  cm_node_list *nodes) {
    struct walk walk = {.follows = follows, .context = context};
    bool fine = true;
    for (size_t i = 0; fine && i < count; i++) {
        fine = enter(&walk, roots[i]);
        while (fine && walk.stack.count) {
            struct visit *top = &walk.stack.items[walk.stack.count - 1];
            if (top->next_input < top->node->request.input_count) {
                fine = enter(&walk, top->node->request.inputs[top->next_input++]);
            } else {
                fine = cm_push(nodes, top->node);
                walk.stack.count--;
            }
        }
    }
    cm_map_free(&walk.seen);
    free(walk.stack.items);
    return fine ? CM_OK : CM_ERROR_MEMORY;
}
