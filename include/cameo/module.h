/* Modules: a forward function with named variables and children. nn.h has the ready-made ones.
 *
 *     static cm_tensor *residual(cm_module *self, cm_tensor *const inputs[]) {
 *         return cm_add(inputs[0], cm_forward(cm_child(self, "body"), inputs[0]));
 *     }
 *     cm_module *block = cm_module_new("Residual", residual, NULL, 0);
 *     cm_add_child(block, "body", cm_nn_linear(64, 64));
 *
 * Paths are PyTorch's: "body.weight", "0.bias". */
#ifndef CAMEO_MODULE_H
#define CAMEO_MODULE_H

#include <cameo/device.h>

#include <stdio.h>

typedef struct cm_module cm_module;

/* Runs in a scope of its own. `inputs` ends in NULL. */
typedef cm_tensor *cm_forward_function(cm_module *self, cm_tensor *const inputs[]);

/* ---- Building ---- */

/* The module keeps a copy of `data`, which cm_module_data gives back. One that only
 * holds members needs no `forward`. */
CM_API cm_module *cm_module_new(const char *type, cm_forward_function *forward, const void *data,
                                size_t data_size);
CM_API const void *cm_module_data(const cm_module *module);

/* These return the member. A module remembers a failure to add one, and passes it along when it is
 * used. A parameter is trainable and a buffer is not. Given a variable, as to tie weights, they
 * share it as it is; given another tensor, they make a variable of it. */
CM_API cm_module *cm_add_child(cm_module *module, const char *name, cm_module *child);
CM_API cm_tensor *cm_add_parameter(cm_module *module, const char *name, cm_tensor *value);
CM_API cm_tensor *cm_add_buffer(cm_module *module, const char *name, cm_tensor *value);

/* ---- Running ---- */

#define cm_forward(module, ...) cm_forward_list(module, CM_TENSORS(__VA_ARGS__))
CM_API cm_tensor *cm_forward_list(cm_module *module, cm_tensor *const inputs[]);

/* Modules start in training mode. Setting it reaches all children. Exports and sessions see
 * evaluation mode, whatever is set. */
CM_API cm_status cm_set_training(cm_module *module, bool training);
CM_API bool cm_is_training(cm_module *module);

/* Moves every variable, in place, and returns the module. */
CM_API cm_module *cm_module_to(cm_module *module, cm_device *device);

/* ---- Looking inside ---- */

CM_API const char *cm_module_type(const cm_module *module);

/* A child, or a parameter or buffer, by path. It is an error if there is none. */
CM_API cm_module *cm_child(cm_module *module, const char *path);
CM_API cm_tensor *cm_member(cm_module *module, const char *path);

typedef struct cm_named {
    const char *name;
    cm_tensor *tensor;
} cm_named;

/* The parameters, frozen ones too, or those and the buffers, in PyTorch's order. A shared variable
 * is listed once, under its first path. The list ends in a NULL name, is empty on failure, and
 * lasts as long as the current scope. */
CM_API const cm_named *cm_parameters(cm_module *module);
CM_API const cm_named *cm_variables(cm_module *module);

/* The number of elements in all parameters. */
CM_API int64_t cm_parameter_count(cm_module *module);

/* Prints a row for each module, with its parameters' shapes and count, and then the totals. */
CM_API cm_status cm_print_summary(FILE *stream, cm_module *module);

#endif
