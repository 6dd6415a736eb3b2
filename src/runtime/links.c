/* Which values are worth keeping in memory. The rest are computed wherever they are needed, which
 * is how a gradient's chain does without the intermediate values of the forward one. */
#include "runtime/links.h"

#include "ops/view.h"

/* A tree is computed more than once only if it has at most the first of these many steps. It is
 * computed for each element of a broadcast only if it has the second, or the third for a scalar. */
enum { MOST_REPEATED_STEPS = 16, MOST_SPREAD_STEPS = 3, MOST_SCALAR_STEPS = 8 };

static bool draft_alone(const cm_links *links, cm_link *link, cm_draft *draft) {
    return cm_draft_make(links, &(cm_members){1, {link}}, draft);
}

/* ---- Roles ---- */

/* A reshape that is known to keep the count, or a permutation that moves only axes of size 1. */
static bool keeps_order(const cm_node *node) {
    const cm_request *request = &node->request;
    const cm_shape *shape = &node->outputs[0].type.shape;
    if (request->op == &cm_op_reshape)
        return cm_dim_same(cm_shape_count(shape), cm_shape_count(&request->inputs[0]->type.shape));
    if (request->op != &cm_op_permute) return false;
    const int64_t *order = ((const cm_permute_attributes *)request->attributes)->order;
    for (int64_t axis = 0, last = -1; axis < shape->rank; axis++) {
        if (cm_dim_is(shape->dims[axis], 1)) continue;
        if (order[axis] < last) return false;
        last = order[axis];
    }
    return true;
}

static bool follows_other_device(const cm_links *links, const cm_request *request) {
    for (int i = 0; i < request->input_count; i++) {
        const cm_link *source = cm_link_of(links, request->inputs[i]);
        if (source && source->is_off_device) return true;
    }
    return false;
}

/* Steps after another device's node stay apart, since the partition may send them there too. */
static void find_role(cm_links *links, cm_link *link) {
    const cm_request *request = &link->node->request;
    const cm_op *op = request->op;
    bool is_step = op->family == CM_FAMILY_ELEMENTWISE || op == &cm_op_cast;
    bool has_kernel = cm_has_kernel(links->target->device, request);
    link->is_off_device = cm_plugin_takes(links->target, request) || (op->family && !has_kernel) ||
                          ((is_step || op->view) && follows_other_device(links, request));
    if (link->is_off_device) return;
    if (keeps_order(link->node)) {
        link->role = CM_LINK_RESHAPE;
        link->base = cm_link_base(links, request->inputs[0]);
    } else if (has_kernel && !op->extra_outputs) {
        link->role = is_step ? CM_LINK_STEP : CM_LINK_HEAD;
        cm_draft draft;
        if (!draft_alone(links, link, &draft)) link->role = CM_LINK_PLAIN;
        links->has_steps |= link->role == CM_LINK_STEP;
    }
}

static void expose(const cm_links *links, cm_tensor *x) {
    cm_link *source = cm_link_of(links, cm_link_base(links, x));
    if (source) source->is_exposed = true;
}

static void count_uses(const cm_links *links, const cm_link *link) {
    const cm_request *request = &link->node->request;
    for (int i = 0; link->role != CM_LINK_RESHAPE && i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i], *base = cm_link_base(links, x);
        cm_link *source = cm_link_of(links, base);
        if (!source) continue;
        if (link->role != CM_LINK_STEP || (cm_link_spreads(link, i) && base != x))
            source->is_exposed = true;
        else if (cm_link_spreads(link, i))
            source->is_spread = true;
        else
            source->uses += !i || x != request->inputs[i - 1];
    }
}

static void find_depth(const cm_links *links, cm_link *link) {
    const cm_request *request = &link->node->request;
    for (int i = 0; i < request->input_count; i++) {
        const cm_link *source = cm_link_of(links, request->inputs[i]);
        if (source) link->depth = CM_MAX(link->depth, source->depth);
    }
    link->depth += link->role == CM_LINK_HEAD;
}

static cm_status note_ends(cm_links *links) {
    const cm_graph *graph = links->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) expose(links, graph->outputs.items[i]);
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        if (!state->output) continue;
        cm_link *source = cm_link_of(links, state->output);
        if (source) source->is_assigned = true;
        if (source && source->base) expose(links, state->output);
        if (state->input && !cm_map_put(&links->changing, state->input->id, state->input))
            return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

/* ---- Roots ---- */

static cm_link *operand_of(const cm_links *links, const cm_link *link, int i) {
    return cm_link_of(links, cm_link_base(links, link->node->request.inputs[i]));
}

/* Takes its operands' trees into its own, or makes roots of them until the whole fits. */
static void grow_tree(const cm_links *links, cm_link *link, cm_draft *draft) {
    int count = link->node->request.input_count;
    for (int i = 0; i < count; i++) {
        const cm_link *source = operand_of(links, link, i);
        link->inlines[i] = source && source->role == CM_LINK_STEP && !source->is_root;
    }
    for (int i = 0; !draft_alone(links, link, draft) && i < count; i++) {
        if (link->inlines[i]) operand_of(links, link, i)->is_root = true;
        link->inlines[i] = false;
    }
}

/* Whether reading its leaves again moves no more than reading the value would. */
static bool is_cheap_to_repeat(const cm_link *link, const cm_draft *draft) {
    const cm_formula *formula = &draft->attributes.formula;
    size_t bytes = 0;
    for (int i = 0; i < formula->input_count; i++)
        if (!draft->inputs[i].frame) bytes += cm_dtype_size(formula->dtypes[i]);
    return formula->step_count <= MOST_REPEATED_STEPS &&
           bytes <= cm_dtype_size(link->node->outputs[0].type.dtype);
}

static bool is_plain_arithmetic(int function) {
    static const uint8_t functions[] = {
        CM_CHAIN_CAST, CM_NEG,   CM_ADD,  CM_SUB, CM_MUL,   CM_DIV,        CM_SQRT,
        CM_RELU,       CM_EQUAL, CM_LESS, CM_NOT, CM_WHERE, CM_RECIPROCAL, CM_LESS_EQUAL};
    return memchr(functions, function, sizeof functions);
}

static bool is_cheap_to_spread(const cm_links *links, const cm_link *link, const cm_draft *draft) {
    const cm_formula *formula = &draft->attributes.formula;
    const cm_shape *shape = &link->node->outputs[0].type.shape;
    bool is_scalar = cm_shape_is_fixed(shape) && cm_dim_is(cm_shape_count(shape), 1);
    bool cheap = !draft->crosses_reshape && formula->input_count <= 2 &&
                 formula->step_count <= (is_scalar ? MOST_SCALAR_STEPS : MOST_SPREAD_STEPS);
    for (int i = 0; i < formula->step_count; i++)
        cheap &= is_plain_arithmetic(formula->steps[i].function);
    /* A chain that read another variable as it changes could not update its own in place. */
    for (int i = 0; i < formula->input_count; i++)
        cheap &= !cm_map_get(&links->changing, draft->inputs[i].value->id);
    return cheap;
}

static void find_root(const cm_links *links, cm_link *link) {
    cm_draft draft;
    grow_tree(links, link, &draft);
    for (int i = 0; i < draft.attributes.formula.input_count; i++) {
        cm_link *leaf = cm_link_of(links, cm_link_base(links, draft.inputs[i].value));
        if (!leaf) continue;
        link->spread_leaves |= (unsigned)(draft.inputs[i].frame != NULL) << link->leaf_count;
        link->leaves[link->leaf_count++] = leaf;
    }
    link->is_root = link->is_exposed || link->is_assigned ||
                    (link->uses + link->is_spread > 1 && !is_cheap_to_repeat(link, &draft)) ||
                    (link->is_spread && !is_cheap_to_spread(links, link, &draft));
}

cm_status cm_links_find(cm_links *links) {
    const cm_node_list *nodes = &links->graph->nodes;
    links->items = cm_temporary(nodes->count, sizeof(cm_link));
    if (!links->items) return CM_ERROR_MEMORY;
    cm_link *end = links->items + nodes->count;
    for (size_t n = 0; n < nodes->count; n++) {
        cm_link *link = &links->items[n];
        *link = (cm_link){nodes->items[n], .time = n};
        if (!cm_map_put(&links->by_node, cm_node_id(link->node), link)) return CM_ERROR_MEMORY;
        find_role(links, link);
        count_uses(links, link);
        find_depth(links, link);
    }
    CM_TRY(note_ends(links));
    for (cm_link *link = links->items; link < end; link++)
        if (link->role == CM_LINK_STEP) find_root(links, link);
    for (cm_link *link = links->items; link < end; link++)
        for (int i = 0; link->is_root && i < link->leaf_count; i++) link->leaves[i]->readers++;
    return CM_OK;
}

void cm_links_free(cm_links *links) {
    cm_map_free(&links->by_node);
    cm_map_free(&links->changing);
}
