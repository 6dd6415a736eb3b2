/* A callback with the traces and plans made of it so far. A session is one of these too. */
#ifndef CM_RUNTIME_FUNCTION_H
#define CM_RUNTIME_FUNCTION_H

#include "runtime/plan.h"

enum { CM_KEPT_TRACES = 16 };

/* Runs a function that one graph cannot hold, by plans of its parts, and checks its own inputs. */
typedef cm_tensor *cm_staged_callback(void *context, cm_function *function,
                                      cm_tensor *const inputs[]);

struct cm_function {
    cm_object object;
    cm_callback *callback; /* NULL if the context is its graph */
    void *context;
    bool holds_context;
    cm_trace_mode mode;
    cm_target target; /* its device is NULL to follow the data */

    cm_port *ports; /* as declared, or NULL */
    cm_type *types; /* as traced */
    int port_count;

    /* If this is set, it takes over once tracing has failed with CM_ERROR_TRACE, or from the start
     * for ports that are not tensors of numbers. It also gets a run whose sizes mean something else
     * to a file than to the plan. */
    cm_staged_callback *in_stages;
    atomic_bool staged;

    cm_mutex lock;
    void *stages;                    /* an object in which `in_stages` keeps its own */
    cm_plan *first_plan, *last_plan; /* of those that it holds now, in the order they were made */
    struct cm_traced {
        cm_graph *graph;
        cm_plan *plan;
        bool history; /* the gradient mode that it was traced in */
        cm_dtype autocast;
    } traces[CM_KEPT_TRACES]; /* the most recently used first */
};

/* `ports` may be NULL. The class must have cm_function_destroy. */
cm_function *cm_function_new(const cm_class *class, cm_callback *callback, void *context,
                             const cm_port ports[]);
void cm_function_destroy(void *object);

/* One that is not traced, but compiles a graph that was traced for those ports. */
cm_function *cm_function_replaying(cm_graph *graph, const cm_port ports[]);

/* Traces and compiles now, for ports that all state their shape, and a function with a device. */
cm_status cm_function_prepare(cm_function *function);

/* For `in_stages` with the lock held. A plan is listed until it is dropped. */
cm_plan *cm_function_add_plan(cm_function *function, const cm_graph *graph);
void cm_function_drop_plan(cm_function *function, const cm_plan *plan);

/* Checks an argument that must have come from cm_compile. */
cm_status cm_check_function(const cm_function *function, const char *name);

/* `name` is that of the public call, for messages. */
cm_tensor *cm_function_run(cm_function *function, cm_tensor *const inputs[], const char *name);

#endif
