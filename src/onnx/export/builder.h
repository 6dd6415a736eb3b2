/* Building a GraphProto: its nodes, initializers, names and types.
 *
 * These functions keep a failure in `failed`, and return a harmless name. Each may add to the
 * graph, so call one to a statement: compilers evaluate arguments in different orders. */
#ifndef CM_ONNX_EXPORT_BUILDER_H
#define CM_ONNX_EXPORT_BUILDER_H

#include "onnx/arena.h"
#include "onnx/names.h"
#include "onnx/schema.h"

typedef CM_VECTOR(void *) cm_message_list;

/* One output of the op that is being written. It has a name beforehand if it is an output of the
 * graph. A writer leaves each with the name of the value that holds it. */
typedef struct cm_result {
    const cm_type *type;
    const char *name;
} cm_result;

typedef struct cm_builder {
    int opset;
    bool failed;
    cm_arena *arena;
    cm_message_list nodes, initializers, inputs, outputs, inner_values;
    cm_names names;                 /* those taken, with how many suffixes each has given out */
    cm_map constants;               /* initializers, by a hash of their contents */
    cm_map sizes;                   /* what sizes.c knows, by expression */
    cm_map lists;                   /* and the lists of sizes that it has written */
    cm_names domains;               /* other than the default, with their versions */
    const struct cm_builder *outer; /* in a subgraph: the lists and sizes of the graph around it */

    /* Of the op that is being written. */
    const char *path;    /* its module's */
    const cm_type *type; /* its first result's */
    cm_result *results;
    int result_count;
} cm_builder;

void cm_builder_free(cm_builder *builder);

/* Notes a failure unless `fine`. */
static inline bool cm_builder_check(cm_builder *builder, bool fine) {
    builder->failed |= !fine;
    return fine;
}

/* `wanted`, with a suffix if it is taken; and the same for `stem` behind the module's path. */
const char *cm_fresh_name(cm_builder *builder, const char *wanted);
const char *cm_local_name(cm_builder *builder, const char *stem);

/* Adds a ValueInfoProto to one of the builder's lists. */
void cm_declare(cm_builder *builder, cm_message_list *list, const char *name, const cm_type *type);

void cm_expect_results(cm_builder *builder, cm_result results[], int count);

/* These add a node, and return the name of its first output. It gives all the op's results, or one
 * of them, or a step on the way. */
const char *cm_emit(cm_builder *builder, const char *op_type, const char *const inputs[]);
const char *cm_emit_result(cm_builder *builder, int index, const char *op_type,
                           const char *const inputs[]);
const char *cm_emit_step(cm_builder *builder, const char *op_type, const char *const inputs[],
                         cm_type type);

/* These add to the last node, any number of times. */
const char *cm_emit_second_output(cm_builder *builder, cm_type type);
void cm_emit_integer(cm_builder *builder, const char *name, int64_t value);
void cm_emit_integers(cm_builder *builder, const char *name, const int64_t values[], int count);
void cm_emit_float(cm_builder *builder, const char *name, double value);
void cm_emit_text(cm_builder *builder, const char *name, const char *text);
/* For the caller to fill in; NULL on failure. */
cm_attribute_proto *cm_emit_attribute(cm_builder *builder, const char *name,
                                      cm_attribute_type type);
void cm_emit_domain(cm_builder *builder, const char *domain, int version);

/* Between these, nodes and declarations go to a graph of their own. `outer` keeps what is put
 * aside. NULL on failure. */
void cm_begin_subgraph(cm_builder *builder, cm_builder *outer);
cm_graph_proto *cm_end_subgraph(cm_builder *builder, const char *name);

/* Initializers, whose elements stay where they are until the file is written. Constants that are
 * equal share one. */
void cm_emit_initializer(cm_builder *builder, const char *name, cm_tensor *x);
const char *cm_emit_constant(cm_builder *builder, cm_tensor *x);
const char *cm_emit_vector(cm_builder *builder, const int64_t values[], int count);

cm_status cm_check_export_opset(int opset);

/* The lowest that allows the opset, so that the oldest runtime which can run the file takes it. */
int64_t cm_ir_version_for(int opset);

/* A model of all that has been added, which points into the builder. NULL on failure. */
cm_model_proto *cm_builder_model(cm_builder *builder, const char *graph_name);

#endif
