/* What benchmarks time: a model, its data and what is done with them, on any device. Weights and
 * inputs come from a formula that torch_workloads.py shares, so the results can be compared. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <cameo/cameo.h>

typedef enum workload_kind {
    TRAINING,  /* a batch goes up, and AdamW takes a step on its cross-entropy */
    INFERENCE, /* an input goes up, and the result comes down */
    KERNEL,    /* one op, whose operands and result stay on the device */
} workload_kind;

typedef struct workload workload;

typedef struct workload_recipe {
    const char *name;
    workload_kind kind;
    cm_dtype dtype; /* of the arithmetic; training in F16 is mixed precision */
    void (*make)(workload *work);
} workload_recipe;

/* It ends in a NULL name. */
extern const workload_recipe workload_recipes[];

/* NULL if there is none. */
const workload_recipe *find_workload(const char *name);

struct workload {
    const workload_recipe *recipe;
    bool small; /* the same ops, at sizes that a test can afford */
    cm_module *net;
    cm_optimizer *optimizer;
    cm_function *function;
    cm_tensor *inputs[3];     /* on the host */
    double operations, bytes; /* the least that a kernel must do, or move */
};

/* Fills in `work`, which must then stay where it is. Its handles belong to the current scope. */
cm_status start_workload(workload *work, const workload_recipe *recipe, cm_device *device,
                         bool small);

/* The loss, or the result, which is not waited for. */
static inline cm_tensor *run_workload(const workload *work) {
    return cm_call(work->function, work->inputs);
}

/* An F32 vector on the host to judge it by, taken before any other run: the first losses of a
 * training, or else a sample of the result's elements. */
cm_tensor *sample_workload(const workload *work);

#endif
