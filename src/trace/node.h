/* A recorded use of an op. The autograd tape and the trace are both made of these. A node holds its
 * inputs, and shares one allocation and one count with its outputs, so it lives while any does. */
#ifndef CM_TRACE_NODE_H
#define CM_TRACE_NODE_H

#include "trace/op.h"

typedef struct cm_node {
    cm_object object;
    cm_request request;
    const char *path;    /* of the module that made it */
    cm_tensor *variable; /* for the identity that reads a trainable one */
    uint64_t block;      /* if it is to be computed again: see autograd/recompute.h */
    cm_tensor outputs[];
} cm_node;

typedef CM_VECTOR(cm_node *) cm_node_list;

/* A node in the current scope, whose outputs have only their types and need a gradient if history
 * is on and an input does. NULL on failure. */
cm_node *cm_node_new(const cm_request *request, const cm_type outputs[]);

/* The same node, ids and layouts included, on other inputs and without elements. */
cm_node *cm_node_copy(const cm_node *node, cm_tensor *const inputs[]);

/* Its output, or a tuple of them. */
cm_tensor *cm_node_result(cm_node *node);

static inline uint64_t cm_node_id(const cm_node *node) {
    return node->outputs[0].id;
}

/* Whether the result of this would need a gradient. */
bool cm_keeps_history(const cm_request *request);

/* Appends the nodes behind `roots`, each after those of its inputs, passing only through tensors
 * that `follows` accepts. The order depends on the wiring alone. */
cm_status cm_walk(cm_tensor *const roots[], size_t count,
                  bool (*follows)(const void *context, const cm_tensor *x), const void *context,
                  cm_node_list *nodes);

#endif
