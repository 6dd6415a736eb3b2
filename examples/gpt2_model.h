/* GPT-2 as a module, for the published weights of distilgpt2. It takes I64 tokens (batch, length)
 * and a key and a value cache for each layer, and gives the logits and the longer caches. */
#ifndef EXAMPLES_GPT2_MODEL_H
#define EXAMPLES_GPT2_MODEL_H

#include <cameo/cameo.h>

enum { LAYERS = 6, CACHES = 2 * LAYERS, GPT2_INPUTS = 1 + CACHES };

/* From model.safetensors. */
cm_module *load_gpt2(const char *path);

/* Fills in and returns the inputs for tokens that nothing comes before. */
cm_tensor *const *gpt2_start(cm_tensor *tokens, cm_tensor *inputs[GPT2_INPUTS + 1]);

/* With a dynamic batch, sequence and cache. */
void export_gpt2(cm_module *net, const char *path);

/* The likeliest tokens to follow each row of the prompt: (batch, count). */
cm_tensor *continue_gpt2(cm_module *net, cm_tensor *prompt, int count);

#endif
