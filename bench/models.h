/* The networks that benchmarks time. torch_models.py has the same ones, with the same paths. */
#ifndef BENCH_MODELS_H
#define BENCH_MODELS_H

#include <cameo/cameo.h>

/* 784 features to 10 classes, through `width` units and then half as many. */
cm_module *new_mlp(int width);

/* Images (batch, 1, 28, 28) to 10 classes: two pooled 3x3 convolutions, of `width` and twice as
 * many channels, and then four times as many units. */
cm_module *new_cnn(int width);

/* Images (batch, 3, any, any) to 1000 classes. The published network has a width of 64. */
cm_module *new_resnet18(int width);

typedef struct transformer_sizes {
    int layers, width, heads, vocabulary, positions;
} transformer_sizes;

/* Tokens (batch, length) to logits (batch, length, vocabulary), as GPT-2 does, without dropout. */
cm_module *new_gpt(transformer_sizes sizes);

/* Tokens (batch, length) to (batch, length, width), as BERT does. */
cm_module *new_encoder(transformer_sizes sizes);

#endif
