/* The nodes have not been checked yet. Whatever is odd about one makes it no match, and leaves it
 * to its lowering. */
#include "onnx/import/stored.h"

#include "nn/storage.h"
#include "onnx/import/operators.h"
#include "ops/view.h"

/* Of each value. */
struct use {
    size_t readers, last_node; /* a reader is a node's input or a graph's output */
    size_t matches;            /* readers that expand it as `weight` says */
    struct weight {
        cm_tensor *scales; /* NULL for halves */
        int64_t block;
        cm_shape whole, shape; /* with and without the zeros that fill up short blocks */
    } weight;
};

struct search {
    cm_model *model;
    struct use *uses;
};

static struct use *use_of(const struct search *search, const char *name) {
    ptrdiff_t place = cm_names_find(&search->model->values, name);
    return place < 0 ? NULL : &search->uses[place];
}

static void add_reader(const struct search *search, const char *name, size_t node) {
    struct use *use = use_of(search, name);
    if (!use) return;
    use->readers++;
    use->last_node = node;
}

static void count_readers(const struct search *search, const cm_graph_proto *graph) {
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_input; i++)
            add_reader(search, graph->node[n]->input[i], n);
    for (size_t i = 0; i < graph->n_output; i++)
        add_reader(search, graph->output[i]->name, SIZE_MAX);
}

/* ---- Nodes ---- */

static cm_onnx_node node_at(const struct search *search, size_t index) {
    const cm_model *model = search->model;
    const cm_node_proto *node = model->proto->graph->node[index];
    return (cm_onnx_node){node, model->arena, cm_node_opset(model, node)};
}

static bool is_a(const cm_onnx_node *node, const char *op_type, size_t inputs, size_t most_inputs) {
    const cm_node_proto *proto = node->proto;
    return !strcmp(proto->op_type, op_type) && cm_find_operator(proto, node->opset) &&
           proto->n_input >= inputs && proto->n_input <= most_inputs && proto->n_output == 1;
}

/* The initializer that a node's input is, if it has that type. */
static cm_tensor *constant(const struct search *search, const cm_onnx_node *node, size_t input,
                           cm_dtype dtype) {
    const cm_model *model = search->model;
    size_t place = (size_t)cm_names_find(&model->values, node->proto->input[input]);
    cm_tensor *x =
        place < model->proto->graph->n_initializer ? model->initializers[place].value : NULL;
    return x && x->type.dtype == dtype ? x : NULL;
}

static bool read_sizes(const struct search *search, const cm_onnx_node *node, size_t input,
                       cm_shape *sizes) {
    const cm_tensor *x = constant(search, node, input, CM_I64);
    return x && x->type.shape.rank == 1 && cm_known_dims(x, sizes);
}

static int64_t row_length(const cm_shape *shape) {
    return cm_shape_product(shape, 1, shape->rank).size;
}

static bool is_zero(const cm_tensor *x) {
    for (int64_t i = 0; i < cm_layout_count(&x->layout); i++)
        if (((const int8_t *)cm_elements(x))[i]) return false;
    return true;
}

static bool match_dequantize(const struct search *search, const cm_onnx_node *node,
                             struct weight *weight) {
    if (!is_a(node, "DequantizeLinear", 2, 3)) return false;
    cm_tensor *values = constant(search, node, 0, CM_I8),
              *scales = constant(search, node, 1, CM_F32);
    if (!values || !scales || values->layout.rank < 2 || !cm_layout_count(&values->layout) ||
        cm_integer_attribute(node, "output_dtype", CM_F32) != CM_F32)
        return false;
    if (node->proto->n_input > 2) {
        const cm_tensor *zeros = constant(search, node, 2, CM_I8);
        if (!zeros || !cm_shape_same(&zeros->type.shape, &scales->type.shape) || !is_zero(zeros))
            return false;
    }
    const cm_shape *shape = &values->type.shape;
    int64_t axis = cm_integer_attribute(node, "axis", 1), length = row_length(shape);
    int64_t block = cm_integer_attribute(node, "block_size", 0);
    *weight = (struct weight){scales, block ? CM_MIN(block, length) : length, *shape, *shape};
    if (!block) return !axis && cm_shape_same(&scales->type.shape, &CM_SHAPE(shape->dims[0]));
    return block > 0 && axis == 1 && shape->rank == 2 &&
           cm_shape_same(&scales->type.shape,
                         &CM_SHAPE(shape->dims[0], cm_ceil_div(length, block)));
}

/* To the same rows, or from whole blocks to whole blocks. */
static bool match_reshape(const struct search *search, const cm_onnx_node *node,
                          struct weight *weight) {
    cm_shape to;
    if (!is_a(node, "Reshape", 2, 2) || !read_sizes(search, node, 1, &to) || to.rank < 2)
        return false;
    int64_t left = cm_shape_count(&weight->shape).size;
    for (int axis = 0; axis < to.rank; axis++) {
        if (to.dims[axis].size < 1 || left % to.dims[axis].size) return false;
        left /= to.dims[axis].size;
    }
    bool same_rows = cm_dim_same(to.dims[0], weight->shape.dims[0]);
    if (left != 1 || (!same_rows && (row_length(&weight->shape) % weight->block ||
                                     row_length(&to) % weight->block)))
        return false;
    weight->shape = to;
    if (!same_rows) weight->whole = to;
    return true;
}

/* Off the end of each row, and less than its last block. */
static bool match_slice(const struct search *search, const cm_onnx_node *node,
                        struct weight *weight) {
    cm_shape starts, stops, axes;
    if (!is_a(node, "Slice", 4, 4) || weight->shape.rank != 2 ||
        !read_sizes(search, node, 1, &starts) || !cm_shape_same(&starts, &CM_SHAPE(0)) ||
        !read_sizes(search, node, 3, &axes) || !cm_shape_same(&axes, &CM_SHAPE(1)) ||
        !read_sizes(search, node, 2, &stops) || stops.rank != 1)
        return false;
    int64_t stop = stops.dims[0].size, length = row_length(&weight->shape);
    if (stop > length || stop <= (length - 1) / weight->block * weight->block) return false;
    weight->shape.dims[1] = stops.dims[0];
    return true;
}

/* Whether node `index` starts to expand an initializer. `marks` may be NULL. */
static bool match(const struct search *search, size_t index, struct weight *weight, bool marks[]) {
    cm_onnx_node node = node_at(search, index);
    *weight = (struct weight){0};
    bool widens = is_a(&node, "Cast", 1, 1) && cm_integer_attribute(&node, "to", 0) == CM_F32 &&
                  (constant(search, &node, 0, CM_F16) || constant(search, &node, 0, CM_BF16));
    if (!widens && !match_dequantize(search, &node, weight)) return false;
    for (bool more = true; more;) {
        if (marks) marks[index] = true;
        const struct use *use = use_of(search, node.proto->output[0]);
        if (widens || !use || use->readers != 1 || use->last_node == SIZE_MAX ||
            use->last_node <= index)
            break;
        index = use->last_node;
        node = node_at(search, index);
        more = match_reshape(search, &node, weight) || match_slice(search, &node, weight);
    }
    return true;
}

static bool is_same(const struct weight *a, const struct weight *b) {
    return a->scales == b->scales && a->block == b->block && cm_shape_same(&a->whole, &b->whole) &&
           cm_shape_same(&a->shape, &b->shape);
}

/* ---- Variables ---- */

static cm_tensor *variable_of(cm_tensor *values, const struct weight *weight) {
    cm_packing packing = {weight->block};
    if (!weight->block) return cm_stored_variable(&packing, &values);
    cm_dim rows = weight->shape.dims[0], length = cm_fixed(row_length(&weight->shape));
    values = cm_narrow(cm_reshape(values, CM_SHAPE(rows, -1)), 1, cm_fixed(0), length);
    cm_tensor *parts[] = {cm_reshape(values, weight->shape),
                          cm_reshape(weight->scales, CM_SHAPE(rows, -1))};
    CM_REQUIRE(cm_scope_status());
    return cm_stored_variable(&packing, parts);
}

static bool is_stored(const struct search *search, const struct use *use) {
    const cm_model *model = search->model;
    size_t place = (size_t)(use - search->uses);
    return use->matches && use->matches == use->readers &&
           !(model->values.list.items[place].value & CM_NEEDED_ON_HOST) &&
           model->initializers[place].value->type.shape.rank;
}

cm_status cm_find_stored_weights(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    struct search search = {model, cm_temporary(model->values.list.count, sizeof(struct use))};
    model->unpacks = cm_allocate(graph->n_node, sizeof *model->unpacks);
    if (!search.uses || !model->unpacks) return CM_ERROR_MEMORY;
    if (model->as_written) return CM_OK;
    count_readers(&search, graph);
    struct weight weight;
    for (size_t n = 0; n < graph->n_node; n++) {
        if (!match(&search, n, &weight, NULL)) continue;
        struct use *use = use_of(&search, graph->node[n]->input[0]);
        if (!use->matches) use->weight = weight;
        use->matches += is_same(&use->weight, &weight);
    }
    for (size_t n = 0; n < graph->n_node; n++)
        if (match(&search, n, &weight, NULL) &&
            is_stored(&search, use_of(&search, graph->node[n]->input[0])))
            match(&search, n, &weight, model->unpacks);

    for (size_t i = 0; i < graph->n_initializer; i++) {
        const struct use *use = &search.uses[i];
        if (!is_stored(&search, use)) continue;
        cm_initializer *initializer = &model->initializers[i];
        cm_tensor *variable = variable_of(initializer->value, &use->weight);
        CM_TRY(cm_status_of(variable));
        cm_replace(&initializer->value, variable);
        if (use->weight.block) initializer->role = CM_ROLE_PARAMETER;
    }
    /* A module holds the scales in its variables, and needs no member for them. */
    for (size_t n = 0; n < graph->n_node; n++)
        if (model->unpacks[n] && !strcmp(graph->node[n]->op_type, "DequantizeLinear"))
            model->initializers[use_of(&search, graph->node[n]->input[1]) - search.uses].role =
                CM_ROLE_CONSTANT;
    return CM_OK;
}
