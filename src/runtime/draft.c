/* Writing out trees of steps as a chain's formula. */
#include "ops/view.h"
#include "runtime/links.h"

#include <math.h>

cm_link *cm_link_of(const cm_links *links, const cm_tensor *x) {
    return x->trace && x->node ? cm_map_get(&links->by_node, cm_node_id(x->node)) : NULL;
}

cm_tensor *cm_link_base(const cm_links *links, cm_tensor *x) {
    const cm_link *link = cm_link_of(links, x);
    return link && link->base ? link->base : x;
}

static const cm_shape *shape_of(const cm_link *link) {
    return &link->node->outputs[0].type.shape;
}

bool cm_link_spreads(const cm_link *link, int operand) {
    const cm_shape *own = &link->node->request.inputs[operand]->type.shape, *whole = shape_of(link);
    int added = whole->rank - own->rank;
    for (int axis = 0; axis < whole->rank; axis++)
        if (!cm_dim_same(whole->dims[axis], axis < added ? cm_fixed(1) : own->dims[axis - added]))
            return true;
    return false;
}

bool cm_link_has_constant(const cm_link *link, int operand, double *value) {
    const cm_tensor *x = link->node->request.inputs[operand];
    /* A dynamic size that the step does not share has still to be checked against its own. */
    if (x->trace && x->node && x->node->request.op == &cm_op_expand &&
        !cm_link_spreads(link, operand) && !x->node->request.inputs[0]->type.shape.rank)
        x = x->node->request.inputs[0];
    cm_dtype dtype = x->type.dtype;
    if (x->trace || x->storage->device || cm_dtype_is_narrow(dtype) ||
        cm_layout_span(&x->layout, &(int64_t){0}) != 1)
        return false;
    *value = cm_element_load(dtype, cm_elements(x));
    return cm_dtype_is_float(dtype) || fabs(*value) <= INT32_MAX;
}

/* Each of its functions returns the number of a value, which means nothing once it `overflows`. */
struct writer {
    const cm_links *links;
    const cm_members *members;
    cm_draft *draft;
    cm_formula *formula;
    struct {
        const cm_link *link;
        const cm_shape *frame;
    } steps[CM_CHAIN_STEPS];
    bool overflows;
};

static uint8_t overflow(struct writer *writer) {
    writer->overflows = true;
    return 0;
}

static bool is_member(const cm_members *members, const cm_link *link) {
    for (int i = 0; i < members->count; i++)
        if (members->items[i] == link) return true;
    return false;
}

static bool is_same_frame(const cm_shape *a, const cm_shape *b) {
    return a && b ? cm_shape_same(a, b) : a == b;
}

static uint8_t write_constant(struct writer *writer, cm_dtype dtype, double value) {
    cm_formula *formula = writer->formula;
    uint8_t *dtypes = formula->dtypes + CM_CHAIN_FIRST_CONSTANT;
    int i = 0;
    while (i < formula->constant_count && (dtypes[i] != dtype || formula->constants[i] != value ||
                                           !signbit(formula->constants[i]) != !signbit(value)))
        i++;
    if (i == CM_CHAIN_CONSTANTS) return overflow(writer);
    if (i == formula->constant_count) formula->constant_count++;
    formula->constants[i] = value;
    dtypes[i] = (uint8_t)dtype;
    return (uint8_t)(CM_CHAIN_FIRST_CONSTANT + i);
}

static uint8_t write_input(struct writer *writer, cm_tensor *x, const cm_shape *frame) {
    struct cm_leaf *inputs = writer->draft->inputs;
    uint8_t i = 0;
    while (i < writer->formula->input_count &&
           (inputs[i].value != x || !is_same_frame(inputs[i].frame, frame)))
        i++;
    if (i == CM_CHAIN_INPUTS) return overflow(writer);
    if (i == writer->formula->input_count) writer->formula->input_count++;
    inputs[i] = (struct cm_leaf){x, frame};
    writer->formula->dtypes[i] = (uint8_t)x->type.dtype;
    return i;
}

static uint8_t write_link(struct writer *writer, const cm_link *link, const cm_shape *frame);

static uint8_t write_operand(struct writer *writer, const cm_link *link, int operand,
                             const cm_shape *frame) {
    cm_tensor *x = link->node->request.inputs[operand], *base = cm_link_base(writer->links, x);
    const cm_link *source = cm_link_of(writer->links, base);
    double constant;
    if (cm_link_has_constant(link, operand, &constant))
        return write_constant(writer, x->type.dtype, constant);
    if (!frame && cm_link_spreads(link, operand)) frame = shape_of(link);
    if (!link->inlines[operand] && (frame || !is_member(writer->members, source)))
        return write_input(writer, frame ? x : base, frame);
    writer->draft->crosses_reshape |= base != x;
    return write_link(writer, source, frame);
}

/* With a frame, it is computed at that size from leaves that are broadcast to it. */
static uint8_t write_link(struct writer *writer, const cm_link *link, const cm_shape *frame) {
    cm_formula *formula = writer->formula;
    if (link->role == CM_LINK_HEAD) return CM_CHAIN_HEAD;
    for (int i = 0; i < formula->step_count; i++)
        if (writer->steps[i].link == link && is_same_frame(writer->steps[i].frame, frame))
            return (uint8_t)(CM_CHAIN_FIRST_STEP + i);
    const cm_request *request = &link->node->request;
    struct cm_step step = {cm_step_function(request->op)};
    for (int i = 0; i < 3 && !writer->overflows; i++)
        step.operands[i] =
            i < request->input_count ? write_operand(writer, link, i, frame) : step.operands[i - 1];
    if (writer->overflows || formula->step_count == CM_CHAIN_STEPS) return overflow(writer);
    int number = formula->step_count++;
    writer->steps[number].link = link;
    writer->steps[number].frame = frame;
    formula->steps[number] = step;
    formula->dtypes[CM_CHAIN_FIRST_STEP + number] = (uint8_t)link->node->outputs[0].type.dtype;
    return (uint8_t)(CM_CHAIN_FIRST_STEP + number);
}

static bool is_needed_outside(const cm_members *members, const cm_link *link) {
    int readers = link->readers;
    for (int i = 0; i < members->count; i++)
        for (int leaf = 0; leaf < members->items[i]->leaf_count; leaf++)
            readers -= members->items[i]->leaves[leaf] == link;
    return readers || link->is_exposed || link->is_assigned || members->count == 1;
}

static bool set_head(cm_draft *draft, const cm_link *link) {
    const cm_request *request = &link->node->request;
    cm_nested *head = &draft->attributes.head;
    if (draft->head || request->op->can_fail ||
        request->op->attributes_size > sizeof head->attributes ||
        request->input_count > CM_FEW_INPUTS)
        return false;
    draft->head = link;
    head->op = request->op;
    memcpy(head->attributes, request->attributes, request->op->attributes_size);
    draft->attributes.formula.dtypes[CM_CHAIN_HEAD] = (uint8_t)link->node->outputs[0].type.dtype;
    return true;
}

static bool is_taken(const cm_links *links, const cm_draft *draft) {
    cm_tensor *inputs[CM_FEW_INPUTS + CM_CHAIN_INPUTS];
    int count = 0;
    for (; draft->head && count < draft->head->node->request.input_count; count++)
        inputs[count] = draft->head->node->request.inputs[count];
    for (int i = 0; i < draft->attributes.formula.input_count; i++)
        inputs[count++] = draft->inputs[i].value;
    const cm_chain_attributes *attributes = &draft->attributes;
    return cm_has_kernel(links->target->device,
                         &(cm_request){cm_chain_op(attributes), attributes, inputs, count});
}

bool cm_draft_make(const cm_links *links, const cm_members *members, cm_draft *draft) {
    *draft = (cm_draft){0};
    cm_formula *formula = &draft->attributes.formula;
    struct writer writer = {links, members, draft, formula};
    for (int i = 0; i < members->count; i++) {
        cm_link *link = members->items[i];
        if (link->role == CM_LINK_HEAD && !set_head(draft, link)) return false;
        if (!is_needed_outside(members, link)) continue;
        if (formula->output_count == CM_CHAIN_OUTPUTS) return false;
        draft->outputs[formula->output_count] = link;
        draft->attributes.shapes[formula->output_count] = *shape_of(link);
        formula->outputs[formula->output_count++] = write_link(&writer, link, NULL);
    }
    return !writer.overflows && is_taken(links, draft);
}
