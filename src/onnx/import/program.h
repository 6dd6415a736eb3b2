/* A model that has been checked for running, and the loop that lowers its nodes to ops. */
#ifndef CM_ONNX_IMPORT_PROGRAM_H
#define CM_ONNX_IMPORT_PROGRAM_H

#include "onnx/model.h"

typedef struct cm_program cm_program;

/* Refuses whatever shows without the shapes of the inputs. It retains the model. */
cm_program *cm_program_new(cm_model *model);

/* Parameters and buffers are the members of `module` or, if that is NULL, constants. */
cm_tensor *cm_program_run(const cm_program *program, cm_module *module, cm_tensor *const inputs[]);

#endif
