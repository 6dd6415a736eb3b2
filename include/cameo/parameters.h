/* A module's parameters as a set: choosing those to train, and copying them all at once.
 *
 * A pattern is matched against a whole path. In it, `*` stands for any text, dots included, and `?`
 * for any one character: "fc.*", "*.bias". */
#ifndef CAMEO_PARAMETERS_H
#define CAMEO_PARAMETERS_H

#include <cameo/module.h>

/* To train the head alone: cm_freeze(net, "*"), then cm_unfreeze(net, "fc.*"). A pattern that no
 * parameter matches is an error. Freezing a batch norm does not stop its running statistics: its
 * mode does. */
CM_API cm_status cm_freeze(cm_module *module, const char *pattern);
CM_API cm_status cm_unfreeze(cm_module *module, const char *pattern);

typedef enum cm_parameter_set { CM_ALL_PARAMETERS, CM_TRAINABLE_PARAMETERS } cm_parameter_set;

/* A flat buffer has the set's elements in the order of cm_parameters. Its size counts floats, and
 * must be what cm_flat_size gives. Setting changes every parameter or none. */
CM_API size_t cm_flat_size(cm_module *module, cm_parameter_set set);
CM_API cm_status cm_get_flat(cm_module *module, cm_parameter_set set, float buffer[], size_t size);
CM_API cm_status cm_set_flat(cm_module *module, cm_parameter_set set, const float buffer[],
                             size_t size);

#endif
