/* One export, from its trace to its file. */
#ifndef CM_ONNX_EXPORT_EXPORT_H
#define CM_ONNX_EXPORT_EXPORT_H

#include "onnx/export/graph.h"
#include "onnx/model.h"

typedef struct cm_export_port {
    const char *name;
    cm_tensor *traced;
    cm_tensor *variable; /* of a training step; NULL for the function's own, which come first */
} cm_export_port;

typedef struct cm_exporter {
    cm_callback *callback;
    void *context;
    cm_export_options options;

    cm_trace_mode mode;
    const cm_graph *traced;
    CM_VECTOR(cm_export_port) inputs, outputs;
    cm_map paths; /* of variables, by their id */

    /* The traced tensors that are followed through lowering, as the outputs of `lowered`: the
     * file's outputs and, to verify it, every other value. */
    cm_tensor_list followed;
    const cm_graph *lowered;
    cm_builder builder;
    cm_graph_writer writer;
} cm_exporter;

/* ---- examples.c: all that these make lasts as long as the current scope ---- */

/* Dense host tensors for the file's ports. Both lists end in NULL. */
typedef struct cm_example {
    cm_tensor **inputs, **outputs;
} cm_example;

/* The list ends in NULL inputs. NULL on failure. */
const cm_example *cm_make_examples(const cm_exporter *exporter);

/* Calls the function on an example's inputs, computing each op at once, and sets its outputs. No
 * variable changes. `seen`, unless NULL, gets a reference to every value on the way. */
cm_status cm_run_example(const cm_exporter *exporter, cm_example *example, cm_tensor_list *seen);

/* Replaces the data sets in a folder of the ONNX test layout. */
cm_status cm_write_examples(const cm_exporter *exporter, const cm_example examples[],
                            const char *folder);

/* ---- verify.c ---- */

/* Whether each of `followed` depends on random numbers. NULL on failure. */
const bool *cm_find_random(const cm_exporter *exporter);

/* Compares the model with the examples, and fills in the report of the options. */
cm_status cm_verify_export(const cm_exporter *exporter, const cm_example examples[],
                           cm_model *model);

#endif
