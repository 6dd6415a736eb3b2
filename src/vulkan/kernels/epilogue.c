#include "vulkan/kernels/epilogue.h"

#include "vulkan/kernels/chain.h"

bool cm_vk_takes_epilogue(const cm_request *request) {
    const cm_formula *formula = &((const cm_chain_attributes *)request->attributes)->formula;
    for (int i = 0; i < CM_CHAIN_VALUES; i++)
        if (formula->dtypes[i] && cm_dtype_size(formula->dtypes[i]) > sizeof(float)) return false;
    if (cm_vk_needs_of(formula) || !cm_dtype_is_float(formula->dtypes[CM_CHAIN_HEAD])) return false;
    cm_request head = cm_chain_head(request);
    const cm_vk_kernel *kernel = cm_vk_kernel_of(head.op);
    return kernel && kernel->finishes && kernel->finishes(&head);
}

/* A task and its slots, as the head's kernel is to see them. */
struct head {
    cm_operand operands[CM_FEW_INPUTS + 1];
    cm_storage storages[CM_FEW_INPUTS], *slots[CM_FEW_INPUTS + 1];
    cm_task task;
};

static cm_status make_head(const cm_vk_job *job, struct head *head) {
    const cm_chain_attributes *attributes = job->task->attributes;
    const cm_op *op = attributes->head.op;
    int count = job->task->input_count - attributes->formula.input_count;
    cm_type types[CM_FEW_INPUTS], result;
    const cm_type *inputs[CM_FEW_INPUTS];
    for (int i = 0; i < count; i++) {
        cm_vk_view x = cm_vk_input(job, i);
        head->storages[i] = (cm_storage){.memory = x.buffer};
        head->slots[i] = &head->storages[i];
        head->operands[i] = (cm_operand){x.layout, i};
        cm_type_of(&x.layout, &types[i]);
        inputs[i] = &types[i];
    }
    CM_TRY(cm_infer(&(cm_signature){op, attributes->head.attributes, inputs, count}, &result));
    head->slots[count] = NULL;
    head->operands[count].slot = count;
    cm_layout_of(&result, &head->operands[count].layout);
    head->task =
        (cm_task){op,    attributes->head.attributes, head->operands, head->operands + count,
                  count, .path = job->task->path};
    return CM_OK;
}

cm_status cm_vk_record_with_epilogue(const cm_vk_job *job) {
    struct head head;
    CM_TRY(make_head(job, &head));
    cm_vk_chain chain = {((const cm_chain_attributes *)job->task->attributes)->formula, true};
    for (int i = 0; i < chain.formula.output_count; i++) {
        cm_vk_view y = cm_vk_output(job, i);
        cm_vk_chain_add(job, &chain, &y);
    }
    for (int i = head.task.input_count; i < job->task->input_count; i++)
        CM_TRY(cm_vk_chain_read(job, &chain, cm_vk_input(job, i)));
    cm_vk_job own = *job;
    own.task = &head.task;
    own.slots = head.slots;
    own.epilogue = &chain;
    return cm_vk_kernel_of(head.task.op)->record(&own);
}

int64_t cm_vk_most_finished(const cm_vk_job *job) {
    return cm_vk_most_bound(job, CM_F32) - (int64_t)job->device->limits.binding_alignment;
}

cm_status cm_vk_bind_epilogue(const cm_vk_job *job, const cm_vk_view *result,
                              cm_vk_dispatch *dispatch, uint32_t words[CM_VK_EPILOGUE_WORDS],
                              int32_t *offset) {
    const cm_layout *layout = &result->layout;
    int64_t start = layout->offset, end = start + cm_layout_count(layout);
    /* Index 0 is where every dense operand's binding may start. */
    size_t narrowest = result->buffer ? cm_dtype_size(layout->dtype) : 1;
    *offset = (int32_t)(start % (int64_t)(job->device->limits.binding_alignment / narrowest));
    start -= *offset;
    if (!result->buffer)
        return cm_vk_chain_encode(job, job->epilogue, start, end - start, 4, dispatch, words);

    cm_vk_chain store = {{.output_count = 1, .outputs = {CM_CHAIN_HEAD}}, true};
    store.formula.dtypes[CM_CHAIN_HEAD] = (uint8_t)layout->dtype;
    cm_vk_view whole = cm_vk_stretch(result, -*offset, end - start);
    cm_vk_chain_add(job, &store, &whole);
    return cm_vk_chain_encode(job, &store, 0, end - start, 4, dispatch, words);
}
