#include "cpu/epilogue.h"

#include "ops/channels_last.h"
#include "ops/stored.h"

/* ---- Heads ---- */

static cm_cpu_head *kernel_of(const cm_op *op) {
    if (op->family == CM_FAMILY_MATMUL) return cm_cpu_matmul_head;
    if (op == &cm_op_stored_product) return cm_cpu_stored_head;
    return op == &cm_channels_last_ops[CM_LAST_CONV] ? cm_cpu_channels_last_head : NULL;
}

/* The head's sums are kept in the first output until they are whole. */
bool cm_cpu_takes_chain(const cm_request *request) {
    const cm_chain_attributes *attributes = request->attributes;
    const cm_formula *formula = &attributes->formula;
    if (!cm_cpu_takes_formula(formula)) return false;
    return !attributes->head.op ||
           (kernel_of(attributes->head.op) && formula->dtypes[CM_CHAIN_HEAD] == CM_F32 &&
            formula->dtypes[formula->outputs[0]] == CM_F32);
}

cm_status cm_cpu_any_chain(const cm_task *task, cm_storage *const slots[]) {
    const cm_chain_attributes *attributes = task->attributes;
    if (!attributes->head.op) return cm_cpu_chain(task, slots);
    cm_operand result = {.slot = task->outputs->slot};
    cm_task head = {attributes->head.op, attributes->head.attributes, task->inputs, &result,
                    task->input_count - attributes->formula.input_count};
    cm_type types[CM_FEW_INPUTS], type;
    const cm_type *inputs[CM_FEW_INPUTS];
    for (int i = 0; i < head.input_count; i++) {
        cm_type_of(&head.inputs[i].layout, &types[i]);
        inputs[i] = &types[i];
    }
    head.op->infer(&(cm_signature){head.op, head.attributes, inputs, head.input_count}, &type);
    cm_layout_of(&type, &result.layout);
    result.layout.offset = task->outputs->layout.offset;
    return kernel_of(head.op)(&head, slots, task);
}

/* ---- Chains that a finish can stand for ---- */

static bool add_input(cm_finish *finish, const cm_operand *input, cm_storage *const slots[],
                      int64_t columns) {
    cm_layout matrix = {CM_F32, 2, 0, {cm_layout_count(&input->layout) / columns, columns}};
    if (finish->addend || input->layout.dtype != CM_F32 ||
        !cm_layout_reshape(&input->layout, &matrix) || (matrix.strides[1] != 1 && columns > 1))
        return false;
    if (!finish->bias && (!matrix.strides[0] || matrix.sizes[0] == 1)) {
        finish->bias = cm_first(input, slots);
    } else {
        finish->addend = cm_first(input, slots);
        finish->addend_down = matrix.strides[0];
    }
    return true;
}

static bool as_finish(const cm_task *chain, cm_storage *const slots[], int64_t columns,
                      cm_finish *finish) {
    const cm_formula *formula = &((const cm_chain_attributes *)chain->attributes)->formula;
    const cm_operand *inputs = chain->inputs + chain->input_count - formula->input_count;
    if (formula->output_count > 1) return false;
    cm_chain_program program;
    cm_chain_compile(&program, formula, 0);
    int value = CM_CHAIN_HEAD;
    for (const cm_instruction *step = program.instructions;
         step < program.instructions + program.count; value = step++->result) {
        bool adds = step->loop == CM_ADD || step->loop == CM_LOOP_ADD_CLAMP;
        bool clamps = step->loop == CM_LOOP_CLAMP || step->loop == CM_LOOP_ADD_CLAMP;
        int own = adds && step->operands[1] == value, other = step->operands[!own];
        if (finish->clamps || step->operands[own] != value || !(adds || clamps) ||
            (adds &&
             (other >= CM_CHAIN_INPUTS || !add_input(finish, &inputs[other], slots, columns))))
            return false;
        finish->clamps = clamps;
        finish->low = step->low;
        finish->high = step->high;
    }
    return value == CM_FIRST_OUTPUT_TILE;
}

cm_epilogue cm_epilogue_of(const cm_task *chain, cm_storage *const slots[], const float *bias,
                           int64_t columns, cm_running_chain *room) {
    cm_finish plain = {bias}, whole = plain;
    if (!chain || as_finish(chain, slots, columns, &whole)) return (cm_epilogue){whole};
    cm_chain_start(room, chain, slots, columns);
    return (cm_epilogue){plain, room};
}
