/* Training a large model in little memory, and finding out why a step went wrong.
 *
 * In a pattern, `*` stands for any text and `?` for any one character. A list of them ends in NULL,
 * as CM_NAMES makes it, and each must match something. See docs/gradients.md. */
#ifndef CAMEO_FINETUNE_H
#define CAMEO_FINETUNE_H

#include <cameo/function.h>
#include <cameo/module.h>

typedef struct cm_lora_options {
    size_t struct_size;
    double alpha; /* the update is multiplied by alpha / rank; twice the rank */
    /* Your own layers keep their weights as (in, out), as GPT-2's do. Cameo's layers, and those of
     * a loaded file, need no telling. */
    bool transposed;
    char end_;
} cm_lora_options;

/* Gives the weights of linear layers a trainable update of low rank (LoRA: Hu et al., 2021), and
 * freezes all other parameters. A pattern matches a weight's path, its module's path or, in a
 * loaded file, the name or module of a MatMul or Gemm that uses it. The weight may be stored as F16
 * or Q8.
 *
 * Within any forward, the weight PATH then reads as itself plus the product of the new parameters
 * PATH.lora_B (out, rank) and PATH.lora_A (rank, in), which starts at zero. Products never form
 * that sum. An export holds the sum alone, unless it is of a training step. */
#define cm_add_lora(...) CM_ADD_LORA_(__VA_ARGS__, CM_SIZED_(cm_lora_options))
#define CM_ADD_LORA_(module, patterns, rank, ...) \
    cm_add_lora_with(module, patterns, rank, CM_OPTIONS_(cm_lora_options, __VA_ARGS__))
CM_API cm_status cm_add_lora_with(cm_module *module, const char *const patterns[], int rank,
                                  const cm_lora_options *options);

/* Chooses blocks that keep only their inputs for the backward pass, which computes the rest again.
 * Gradients stay the same, dropout included, and running statistics move once. The choice replaces
 * the last, and NULL is none.
 *
 * A block is an outermost child whose path matches, as with "layers.*". In a loaded file it is a
 * run of nodes whose names start with one match, as with "/encoder/layer.*", or whose modules' or
 * weights' names do. */
CM_API cm_status cm_recompute(cm_module *module, const char *const patterns[]);

/* Runs a step that has just gone wrong again, op by op and with the same random numbers. It changes
 * no variable. The text names the op that made the NaN, or else the infinity, which reached the
 * step's result or something that it assigns; or the input or variable that brought it. It is "" if
 * those are all finite and NULL on failure, and lasts as long as the current scope. */
CM_API const char *cm_find_nan(cm_callback *step, void *context, cm_tensor *const inputs[]);

#endif
