/* Modules, for the layers that build on them. */
#ifndef CM_NN_MODULE_H
#define CM_NN_MODULE_H

#include "base/object.h"

#include <cameo/module.h>

/* As cm_check, and passes along a failure to add a member to the module or to a child. */
cm_status cm_check_module(const cm_module *module, const char *function);

/* Has the module retain `object`, such as the file that its forward reads. It holds one. */
void cm_module_hold(cm_module *module, void *object);

/* For a forward, whose module is sound. NULL if there is no such variable, and if the member that
 * was added at `index` is not a child. */
cm_tensor *cm_optional_member(cm_module *module, const char *name);
cm_module *cm_child_at(const cm_module *module, size_t index);

/* cm_forward_list as a cm_callback. */
cm_tensor *cm_module_callback(void *module, cm_tensor *const inputs[]);

#endif
