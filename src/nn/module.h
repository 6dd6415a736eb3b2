/* Modules, for the layers that build on them. */
#ifndef CM_NN_MODULE_H
#define CM_NN_MODULE_H

#include "base/object.h"

#include <cameo/module.h>

/* As cm_check, and passes along a failure to add a member to the module or to a child. */
cm_status cm_check_module(const cm_module *module, const char *function);

/* Has the module retain `object`, such as the file that its forward reads. It holds one. */
void cm_module_hold(cm_module *module, void *object);
void *cm_module_held(const cm_module *module);

/* Makes each forward of a sound module a block: see autograd/recompute.h. */
void cm_module_set_recomputed(cm_module *module, bool recomputed);

/* For a forward, whose module is sound. NULL if there is no such variable, and if the member that
 * was added at `index` is not a child. */
cm_tensor *cm_optional_member(cm_module *module, const char *name);
cm_module *cm_child_at(const cm_module *module, size_t index);

/* In the order that PyTorch lists them. */
typedef enum cm_member_kind {
    CM_MEMBER_PARAMETER,
    CM_MEMBER_BUFFER,
    CM_MEMBER_CHILD,
    CM_MEMBER_KINDS
} cm_member_kind;

typedef struct cm_member_entry {
    char *name;
    cm_member_kind role;
    void *handle;
} cm_member_entry;

/* A sound module's own members, in the order they were added. NULL after the last. */
const cm_member_entry *cm_entry_at(const cm_module *module, size_t index);

/* cm_forward_list as a cm_callback. */
cm_tensor *cm_module_callback(void *module, cm_tensor *const inputs[]);

#endif
