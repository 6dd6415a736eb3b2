#include "ops/chain.h"

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_chain_attributes *attributes = signature->attributes;
    const cm_formula *formula = &attributes->formula;
    const cm_nested *head = &attributes->head;
    if (head->op) {
        cm_signature own = {head->op, head->attributes, signature->inputs,
                            signature->input_count - formula->input_count};
        const char *problem = head->op->infer(&own, outputs);
        if (problem) return problem;
    }
    for (int i = 0; i < formula->output_count; i++)
        outputs[i] = (cm_type){formula->dtypes[formula->outputs[i]], attributes->shapes[i]};
    return NULL;
}

/* Chains are never compared, so only what may hold dynamic sizes is listed. */
static const cm_field fields[] = {
    CM_FIELD(cm_chain_attributes, SHAPE, shapes[0]),
    CM_FIELD(cm_chain_attributes, SHAPE, shapes[1]),
    CM_FIELD(cm_chain_attributes, SHAPE, shapes[2]),
    CM_FIELD(cm_chain_attributes, NESTED, head),
    {0},
};

#define OP(its_name, has_head, outputs)                                                     \
    {                                                                                       \
        .name = its_name, .attributes_size = sizeof(cm_chain_attributes), .fields = fields, \
        .extra_outputs = (outputs)-1, .infer = infer, .family = CM_FAMILY_CHAIN,            \
        .no_gradient = "only a plan holds it", .strided = true, .pointwise = !(has_head)    \
    }
#define OPS(name, has_head) \
    { OP(name, has_head, 1), OP(name, has_head, 2), OP(name, has_head, 3) }

/* They differ in name so that a profile tells them apart. */
const cm_op *cm_chain_op(const cm_chain_attributes *attributes) {
    static const cm_op ops[][CM_CHAIN_OUTPUTS] = {OPS("chain", false), OPS("product_chain", true),
                                                  OPS("conv_chain", true), OPS("pool_chain", true)};
    const cm_op *head = attributes->head.op;
    int kind = !head                                                                       ? 0
               : head->family == CM_FAMILY_CONV || head->family == CM_FAMILY_CHANNELS_LAST ? 2
               : head->family == CM_FAMILY_POOL                                            ? 3
                                                                                           : 1;
    return &ops[kind][attributes->formula.output_count - 1];
}

cm_request cm_chain_head(const cm_request *request) {
    const cm_chain_attributes *attributes = request->attributes;
    return (cm_request){attributes->head.op, attributes->head.attributes, request->inputs,
                        request->input_count - attributes->formula.input_count};
}

cm_formula cm_formula_of(const cm_op *op, const cm_dtype inputs[], int count, cm_dtype result) {
    cm_formula formula = {(uint8_t)count, .step_count = 1, .output_count = 1,
                          .outputs = {CM_CHAIN_FIRST_STEP}};
    for (int i = 0; i < count; i++) formula.dtypes[i] = (uint8_t)inputs[i];
    formula.dtypes[CM_CHAIN_FIRST_STEP] = (uint8_t)result;
    formula.steps[0].function = cm_step_function(op);
    for (int i = 0; i < 3; i++) formula.steps[0].operands[i] = (uint8_t)CM_MIN(i, count - 1);
    return formula;
}
