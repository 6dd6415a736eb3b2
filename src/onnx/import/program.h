/* A model that has been checked for running, and the loop that lowers its nodes to ops. */
#ifndef CM_ONNX_IMPORT_PROGRAM_H
#define CM_ONNX_IMPORT_PROGRAM_H

#include "onnx/model.h"

typedef struct cm_program cm_program;

/* Refuses whatever shows without the shapes of the inputs. It retains the model. */
cm_program *cm_program_new(cm_model *model);

const cm_model *cm_program_model(const cm_program *program);
/* That of a subgraph of one of its nodes. */
const cm_program *cm_subprogram(const cm_program *program, const cm_graph_proto *graph);

/* Parameters and buffers are the members of `module` or, if that is NULL, constants. */
cm_tensor *cm_program_run(const cm_program *program, cm_module *module, cm_tensor *const inputs[]);

#endif
