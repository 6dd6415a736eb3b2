/* Recording a C function as a graph, and rewriting graphs. */
#ifndef CM_TRACE_TRACE_H
#define CM_TRACE_TRACE_H

#include "base/map.h"
#include "trace/node.h"

#include <cameo/function.h>

/* A variable that a graph uses. */
typedef struct cm_state {
    cm_tensor *variable;
    cm_tensor *input;  /* stands for its value before the run; NULL if that is never read */
    cm_tensor *output; /* if assigned: its value afterwards, or NULL to empty it */
    bool assigned;
} cm_state;

/* A host flag that the function read, such as a module's mode. The graph holds while it stays. */
typedef struct cm_guard {
    void *owner;
    const atomic_int *flag;
    int value;
} cm_guard;

/* It holds a reference to each. Adding passes an error along. */
typedef CM_VECTOR(cm_tensor *) cm_tensor_list;
cm_status cm_list_add(cm_tensor_list *list, cm_tensor *x);
void cm_list_free(cm_tensor_list *list);

/* Immutable once made. Among the tensors in it, one without a `trace` is a constant, and one
 * without a `node` is an input, a state's input, or the key. */
typedef struct cm_graph {
    cm_object object;
    uint64_t trace;
    cm_tensor_list inputs, outputs;
    bool returns_tuple;
    CM_VECTOR(cm_state) states; /* in order of first use */
    CM_VECTOR(cm_guard) guards;
    cm_tensor *key;     /* the random generator's state, if it draws */
    int64_t draws;      /* how far each run advances the generator */
    cm_node_list nodes; /* the live ones, in the order they were recorded */
} cm_graph;

/* What `apply` does with a request while a graph is rewritten: see cm_record and its neighbours. */
typedef cm_tensor *cm_rule(void *context, const cm_request *request);

typedef struct cm_trace {
    cm_graph *graph;
    bool inference; /* modules are in evaluation mode, and nothing may be assigned */
    bool for_export;
    bool snapshot; /* variables are read as constants */
    bool is_eager; /* the rule computes each op, so every tensor has its data */
    cm_rule *rule;
    void *rule_context;
    struct cm_enclosure *enclosure; /* of a graph within a graph: see closure.h */
    cm_map states, guards;          /* positions in the graph's lists */
} cm_trace;

typedef enum cm_trace_mode {
    CM_TRACE_STATEFUL,
    CM_TRACE_STEP,      /* for the export of a training step: stateful */
    CM_TRACE_INFERENCE, /* for export: variables are state inputs */
    CM_TRACE_SNAPSHOT,  /* for sessions: inference, with variables as constants */
} cm_trace_mode;

cm_graph *cm_trace_function(cm_callback *callback, void *context, const cm_type inputs[], int count,
                            cm_trace_mode mode);

/* Applies each node again, through `rule`, which also sees whatever the rule itself applies. The
 * new graph has the same inputs and states, no identity nodes and no dead ones. */
cm_graph *cm_graph_rewrite(const cm_graph *graph, cm_rule *rule, void *context);

/* The same, with `write` recording the nodes. It must leave a replacement for each output of the
 * graph and of its states. */
typedef struct cm_rewrite cm_rewrite;
cm_graph *cm_graph_rebuild(const cm_graph *graph,
                           cm_status (*write)(void *context, cm_rewrite *rewrite), void *context);
/* What stands for a tensor of the old graph, or NULL if nothing does yet. */
cm_tensor *cm_replacement(const cm_rewrite *rewrite, cm_tensor *x);
cm_status cm_set_replacement(cm_rewrite *rewrite, const cm_tensor *x, cm_tensor *replacement);
/* Applies an old node to the replacements of its inputs. */
cm_status cm_replay(cm_rewrite *rewrite, cm_node *node);

/* The nodes in an order that depends on the wiring alone, and not on the order in which a compiler
 * evaluated the function's arguments. */
cm_status cm_graph_walk(const cm_graph *graph, cm_node_list *nodes);

/* Whether every guard still holds. */
bool cm_graph_is_current(const cm_graph *graph);

/* ---- This thread's trace ---- */

/* NULL and 0 when none is running. */
cm_trace *cm_tracing(void);
uint64_t cm_trace_id(void);
static inline bool cm_is_eager(void) {
    return !cm_tracing() || cm_tracing()->is_eager;
}
/* Makes `trace` the running one, and returns the one that was. */
cm_trace *cm_trace_switch(cm_trace *trace);

/* Reads a flag of `owner`, and has a running trace guard it. */
bool cm_read_flag(void *owner, const atomic_int *flag);

/* These need a running trace. A state is good until the next is added; NULL means absent for the
 * first, and failure for the second, which adds it. */
cm_tensor *cm_placeholder(const cm_type *type);
cm_state *cm_trace_find_state(const cm_tensor *variable);
cm_state *cm_trace_state(cm_tensor *variable);

#endif
