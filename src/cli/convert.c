/* cameo convert */
#include "command.h"

#include <strings.h>

static const char *output, *weights;
static cm_convert_options options = {.struct_size = CM_OPTIONS_SIZE(cm_convert_options)};

static const struct flag flags[] = {
    {"output", "FILE", "the file to write, which may be MODEL", .text = &output, .letter = 'o'},
    {"weights", "f32|f16|q8", "store the weights so (default: as they are)", .text = &weights},
    {"opset", "N", "move to this opset, from 13 to 26", .count = &options.opset},
    {"optimize", NULL, "fold constants, and drop repeated and idle nodes", .on = &options.optimize},
    {"external-data", NULL, "put the weights in a file of their own", .on = &options.external_data},
    {0},
};

static cm_dtype storage_named(const char *name) {
    static const cm_dtype choices[] = {CM_F32, CM_F16, CM_Q8};
    for (size_t i = 0; i < COUNT(choices); i++)
        if (!strcasecmp(name, cm_dtype_name(choices[i]))) return choices[i];
    wrong_usage("--weights takes f32, f16 or q8, not '%s'", name);
}

static cm_status convert(struct words operands) {
    if (!output) wrong_usage("convert needs -o FILE");
    if (options.opset && (options.opset < 13 || options.opset > 26))
        wrong_usage("--opset takes a number from 13 to 26, not %d", options.opset);
    if (weights) options.weights = storage_named(weights);
    return cm_convert_with(operands.items[0], output, &options);
}

const struct command convert_command = {
    .name = "convert",
    .operand = "MODEL",
    .summary = "write a model with smaller weights, or at another opset",
    .description = "Writes a model again, with its operators, names, dynamic axes and metadata.\n"
                   "If that fails, an earlier file at the output is left as it was.",
    .flags = {flags},
    .run = convert,
};
