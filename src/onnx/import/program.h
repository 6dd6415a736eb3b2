/* A model that has been checked for running, and the ways to run it. */
#ifndef CM_ONNX_IMPORT_PROGRAM_H
#define CM_ONNX_IMPORT_PROGRAM_H

#include "onnx/import/operators.h"
#include "onnx/model.h"
#include "runtime/function.h"

/* Of one of the model's values. */
typedef struct cm_use {
    size_t maker;       /* the node that gives it, if one does */
    size_t end;         /* one past the last node to read it; SIZE_MAX for an output */
    int constant_depth; /* zero, unless it comes from initializers and attributes alone */
} cm_use;

typedef struct cm_program {
    cm_object object;
    cm_model *model;
    const struct cm_program *outer; /* of a subgraph */
    const cm_operator **rows;       /* for each node; NULL if no output depends on it */
    void **prepared;                /* for each node, by its row */
    cm_use *uses;
    cm_map subprograms; /* by the address of their graph */
} cm_program;

/* Refuses whatever shows without the shapes of the inputs. It retains the model. */
cm_program *cm_program_new(cm_model *model);

const cm_model *cm_program_model(const cm_program *program);
/* That of a subgraph of one of its nodes. */
const cm_program *cm_subprogram(const cm_program *program, const cm_graph_proto *graph);

/* Among the model's values; SIZE_MAX if there is none. */
static inline size_t cm_place_of(const cm_program *program, const char *name) {
    return (size_t)cm_names_find(&program->model->values, name);
}

/* The same for a name that an attribute holds. */
size_t cm_place_of_text(const cm_program *program, ProtobufCBinaryData name);

/* As its lowering sees it, but for the frame. */
cm_onnx_node cm_node_at(const cm_program *program, size_t index);
cm_status cm_explain_node(const cm_program *program, size_t index);

/* Parameters and buffers are the members of `module` or, if that is NULL, constants. */
cm_tensor *cm_program_run(const cm_program *program, cm_module *module, cm_tensor *const inputs[]);

/* A session's two callbacks: as one graph and, where that fails with CM_ERROR_TRACE, in stages. */
cm_tensor *cm_program_trace(void *program, cm_tensor *const inputs[]);
cm_tensor *cm_program_run_in_stages(void *program, cm_function *function,
                                    cm_tensor *const inputs[]);

/* Under a trace, lowers every node that needs no data. `inputs` may hold NULL for those that are
 * unknown, and `values` gets the tensor of numbers for each output of the graph that has one, at
 * its place among the model's values. */
cm_status cm_program_survey(const cm_program *program, cm_tensor *const inputs[],
                            cm_tensor *values[]);

/* `result`, or CM_ERROR_TRACE if it has anything but tensors of numbers. */
cm_tensor *cm_for_graph(cm_tensor *result);

#endif
