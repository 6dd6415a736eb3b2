/* One run of a program's nodes, eagerly or under a trace. */
#ifndef CM_ONNX_IMPORT_RUN_H
#define CM_ONNX_IMPORT_RUN_H

#include "onnx/import/program.h"
#include "trace/trace.h"

typedef struct cm_frame {
    const cm_program *program;
    cm_function *function; /* the session's, if it runs in stages */
    bool can_stage;        /* a graph need not hold what it could get wrong at some sizes */
    cm_module *module;     /* whose forward this is, if any; a subgraph has none */
    /* A reference to each value that is still needed. A constant may be NULL, and is then made
     * where it is read, so that each stage's plan has it as a constant. */
    cm_tensor **values;
    cm_map constants; /* those made so far, of this program and the ones around it */
} cm_frame;

static inline bool cm_is_staged(const cm_frame *frame) {
    return frame->function && !cm_tracing();
}

/* Lowers a node, keeps its outputs, and lets go of the inputs that it is the last to read. */
cm_status cm_run_node(cm_frame *frame, size_t index);

/* Lets go of all that it holds. */
void cm_frame_end(cm_frame *frame);

/* Runs every node, by compiled stages. */
cm_status cm_run_stages(cm_frame *frame);

/* ---- For the lowerings of nodes that hold graphs ---- */

typedef struct cm_subgraph {
    const cm_frame *outer;
    const cm_program *program;
    cm_tensor *const *captures; /* any may be NULL, as in a frame */
} cm_subgraph;

/* Finds the subgraph of that name, and returns the number of the node's own inputs, which come
 * before what its subgraphs capture: see onnx/captures.h. */
size_t cm_find_subgraph(const cm_onnx_node *node, cm_tensor *const x[], const char *name,
                        cm_subgraph *found);

/* A cm_callback for a cm_subgraph, which takes the subgraph's own inputs. */
cm_tensor *cm_run_subgraph(void *context, cm_tensor *const inputs[]);

/* Joins tensors from any devices along an axis that they have, or a new one. A session does that on
 * the host, which takes every type. */
cm_tensor *cm_join(const cm_frame *frame, cm_tensor *const parts[], int axis, bool is_new);

/* The value with its tensors on the host. */
cm_tensor *cm_value_on_host(cm_tensor *value);

#endif
