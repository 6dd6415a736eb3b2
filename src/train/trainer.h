/* A trainer's parts. trainer.c makes one, trainer_steps.c runs its steps, trainer_export.c writes
 * its model or its step, and fit.c loops over epochs. */
#ifndef CM_TRAIN_TRAINER_H
#define CM_TRAIN_TRAINER_H

#include "base/object.h"

#include <cameo/trainer.h>

/* How a step runs. It moves down this list when a trace fails, and never back. */
typedef enum cm_step_manner {
    CM_WITH_DYNAMIC_SIZES,
    CM_WITH_FIXED_SIZES,
    CM_EAGERLY
} cm_step_manner;

enum { CM_KEPT_SIGNATURES = 8 };

typedef struct cm_compiled_step {
    cm_step_manner manner;
    struct cm_signed_function {
        uint64_t signature; /* a hash of its inputs' types */
        cm_function *function;
    } kept[CM_KEPT_SIGNATURES];
    size_t made;
} cm_compiled_step;

enum { CM_WHOLE_STEP, CM_GRADIENT_STEP, CM_OPTIMIZER_STEP, CM_EVALUATION_STEP, CM_STEP_KINDS };

/* A model, and what a step of it is called. The lists end in NULL. */
typedef struct cm_trainer_side {
    cm_module *model;
    cm_model *file;      /* that it was loaded from, or NULL; the module holds it */
    cm_port *ports;      /* of its inputs; NULL if they were not stated */
    bool has_file_ports; /* and not others that were stated in their place */
    int input_count;
    const char **input_names, **output_names; /* of a step */
    const char **model_outputs;
    int scored; /* the one of those that built-in metrics see */
} cm_trainer_side;

struct cm_trainer {
    cm_object object;
    struct cm_arena *arena;   /* holds its lists and names */
    cm_trainer_side sides[2]; /* by cm_trainer_graph */
    cm_optimizer *optimizer;  /* or NULL */
    cm_cluster *cluster;      /* or NULL */
    cm_metric *metrics;       /* the loss, and then the rest */
    int metric_count, class_axis;
    cm_dtype autocast;

    cm_compiled_step steps[CM_STEP_KINDS];
    int64_t updates; /* so far, for messages */
    struct cm_gathered {
        int64_t batches, weight;
    } gathered; /* what the accumulated gradients are of */
};

extern const cm_class cm_trainer_class;

/* Whether it suits a step of that kind. */
cm_status cm_check_batch(const cm_trainer *trainer, int kind, cm_tensor *const batch[],
                         const char *function);

/* Sets a port for each tensor, dynamic where the model's inputs are, and returns a hash of their
 * types. A label's axis takes the name of the first input's if their sizes are equal in this batch.
 */
uint64_t cm_describe_batch(const cm_trainer_side *side, cm_tensor *const inputs[], cm_port ports[]);

/* The loss, each metric, and the model's outputs, as a list. NULL on failure. */
cm_tensor **cm_trainer_scores(const cm_trainer *trainer, cm_trainer_graph graph,
                              cm_tensor *const batch[]);

/* What a batch counts for in a mean: the class labels that its loss takes in, or else its rows. */
int64_t cm_batch_weight(const cm_trainer *trainer, cm_tensor *const batch[]);

#endif
