/* Compiling a C function of tensors, up to a whole training step.
 *
 * The function is traced: it runs once on placeholders that have shapes and types but no data, and
 * its ops are recorded. Calls then replay the graph from one memory arena. Variables are read and
 * assigned at each call, and random ops draw afresh; anything else that the C code did, it did
 * once. It is traced again when the input types, a module's mode or what is trainable change. */
#ifndef CAMEO_FUNCTION_H
#define CAMEO_FUNCTION_H

#include <cameo/values.h>

typedef struct cm_function cm_function;

/* Returns a tensor or a tuple. `inputs` ends in NULL. */
typedef cm_tensor *cm_callback(void *context, cm_tensor *const inputs[]);

/* A named input or output of a graph. Named axes in its shape are dynamic. A rank of -1 means
 * that the shape is not stated. */
typedef struct cm_port {
    const char *name;
    cm_dtype dtype;
    cm_shape shape;
    const cm_container *container; /* NULL for a plain tensor; only a file's ports have others */
} cm_port;

/* Writes text such as "F32 [batch, 10]" or "sequence of map from I64 to F32", cut to fit, and
 * returns `buffer`. */
CM_API char *cm_port_format(const cm_port *port, char *buffer, size_t capacity);

/* CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 784)), ...) ends in a NULL name. */
#define CM_INPUT(name, dtype, shape) \
    { name, dtype, shape, NULL }
#define CM_INPUTS(...) ((const cm_port[]){__VA_ARGS__, {0}})

typedef struct cm_compile_options {
    size_t struct_size;
    /* With dynamic axes here, one trace serves every size. Without, each new size is traced. */
    const cm_port *inputs;
    /* Fail rather than run on the CPU what the device cannot. */
    bool no_fallback;
    char end_;
} cm_compile_options;

/* `context` must outlive the function. Tracing waits for the first call. */
#define cm_compile(...) CM_COMPILE_(__VA_ARGS__, CM_SIZED_(cm_compile_options))
#define CM_COMPILE_(callback, context, ...) \
    cm_compile_with(callback, context, CM_OPTIONS_(cm_compile_options, __VA_ARGS__))
CM_API cm_function *cm_compile_with(cm_callback *callback, void *context,
                                    const cm_compile_options *options);

/* Runs on the device of the first weights that the function reads, or else of its first input.
 * Inputs are copied there, and assigned variables move there. The result has no history. If the
 * call fails, no variable changes; a device may report that only when the result is read.
 *
 * A variable among the inputs is read at the call, and a cm_scalar arrives as a plain F32.
 *
 * Many threads may call a function that assigns nothing. Under a trace the function is inlined, and
 * there its result keeps its history. */
CM_API cm_tensor *cm_call(cm_function *function, cm_tensor *const inputs[]);

#endif
