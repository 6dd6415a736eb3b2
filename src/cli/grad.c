/* cameo grad */
#include "command.h"

#include <stdlib.h>

static const char *output;
static struct words patterns;
static cm_gradient_options options = {.struct_size = CM_OPTIONS_SIZE(cm_gradient_options)};

static const struct flag flags[] = {
    {"output", "FILE", "the file to write", .text = &output, .letter = 'o'},
    {"wrt", "PATTERN", "weights and inputs to differentiate by; * is any text",
     .repeated = &patterns},
    {"untie", NULL, "give each Identity of an initializer its own gradient", .on = &options.untie},
    {"opset", "N", "from 13 to 26 (default: the lowest from the model's)", .count = &options.opset},
    {"external-data", NULL, "put the weights in a file of their own", .on = &options.external_data},
    {0},
};

static cm_status grad(struct words operands) {
    if (!output) wrong_usage("grad needs -o FILE");
    if (options.opset && (options.opset < 13 || options.opset > 26))
        wrong_usage("--opset takes a number from 13 to 26, not %d", options.opset);
    const char **list = calloc((size_t)patterns.count + 1, sizeof *list);
    if (!list) return FAIL(CM_ERROR_MEMORY, "out of memory");
    for (int i = 0; i < patterns.count; i++) list[i] = patterns.items[i];
    options.with_respect_to = list;
    cm_status status = cm_export_gradients_with(operands.items[0], output, &options);
    free(list);
    return status;
}

const struct command grad_command = {
    .name = "grad",
    .operand = "MODEL",
    .summary = "write a model's gradients as a standard model",
    .description = "Writes a model that takes MODEL's inputs and NAME.grad for each float output.\n"
                   "It gives NAME.grad for each float initializer that the outputs depend on, or\n"
                   "for the initializers and inputs that match --wrt.",
    .flags = {flags},
    .run = grad,
};
