/* Telling shaders/chain.glsl of a chain and its operands. */
#ifndef CM_VULKAN_KERNELS_ENCODE_H
#define CM_VULKAN_KERNELS_ENCODE_H

#include "ops/chain.h"
#include "vulkan/kernels/kernels.h"

enum { CM_VK_CHAIN_OPERANDS = CM_CHAIN_OUTPUTS + CM_CHAIN_INPUTS };

/* What a formula needs beyond the common build of shaders/scalars.glsl. No build has both. */
enum { CM_VK_RARE_FUNCTIONS = 1, CM_VK_EVERY_TYPE = 2 };
unsigned cm_vk_needs_of(const cm_formula *formula);

typedef struct cm_vk_chain {
    cm_formula formula;
    bool is_epilogue;
    bool is_general; /* every stride has a word, so that the pipeline serves any layouts */
    /* The outputs and then the inputs, in one shape with as few axes as they allow. */
    int count;
    cm_vk_buffer *buffers[CM_VK_CHAIN_OPERANDS];
    cm_layout layouts[CM_VK_CHAIN_OPERANDS];
} cm_vk_chain;

/* Adds an operand that has as many elements as the others, or returns false if they share no shape,
 * or the shader's words would not hold their layouts. It never fails for an output, the input of a
 * copy, or a temporary. */
bool cm_vk_chain_add(const cm_vk_job *job, cm_vk_chain *chain, const cm_vk_view *view);

/* Makes it general, with a standard rank, if there are words enough. */
void cm_vk_chain_generalize(cm_vk_chain *chain);

/* Sets the dispatch's constants from 24 and bindings from 6, and the words. Index 0 is element
 * `first`, and dense operands are bound for up to `count` from there. With 1 lane instead of 4,
 * operands that are aligned differently share a pipeline. */
cm_status cm_vk_chain_encode(const cm_vk_job *job, const cm_vk_chain *chain, int64_t first,
                             int64_t count, int lanes, cm_vk_dispatch *dispatch, uint32_t words[]);

enum { CM_VK_CHAIN_WORDS = 31, CM_VK_EPILOGUE_WORDS = 8 };

#endif
