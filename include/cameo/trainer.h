/* The trainer: a model, its optimizer, a loss and metrics, with compiled steps. The model is a C
 * module or a loaded file, and trains on the device that its weights are on.
 *
 *     cm_module *net = cm_import("model.onnx");
 *     cm_trainer *trainer = cm_trainer_new(net, cm_adamw(net, 1e-3), .loss = {"cross_entropy"},
 *                                          .metrics = CM_METRICS({"accuracy"}));
 *     cm_fit(trainer, loader, .epochs = 5, .validation = held_out, .progress = stderr);
 *     cm_trainer_export(trainer, "tuned.onnx");
 *
 * A batch is a list of tensors: the model's inputs, and then any labels. One thread at a time may
 * use a trainer. See docs/trainer.md. */
#ifndef CAMEO_TRAINER_H
#define CAMEO_TRAINER_H

#include <cameo/checkpoint.h>
#include <cameo/cluster.h>
#include <cameo/onnx.h>

typedef struct cm_trainer cm_trainer;

/* One number for a batch, a mean over its rows, from what the model gave: a tensor or a tuple. It
 * is traced, as in function.h. */
typedef cm_tensor *cm_metric_function(void *context, cm_tensor *outputs, cm_tensor *const batch[]);

/* A loss or a metric. Without `compute`, the name is that of a built-in one, which compares the
 * trainer's `scored_output` with the batch's last tensor:
 *
 *   "cross_entropy"         logits, and classes or their probabilities; class -100 is left out
 *   "binary_cross_entropy"  a logit for each yes or no
 *   "log_loss"              cross-entropy for a model that ends in a softmax
 *   "binary_log_loss"       and for one that ends in a sigmoid
 *   "mse", "l1", "huber"
 *   "accuracy"              the share of right answers, which is no loss */
typedef struct cm_metric {
    const char *name;
    cm_metric_function *compute;
    void *context; /* it must outlive the trainer */
    uint64_t reserved_[3];
} cm_metric;

/* CM_METRICS({"accuracy"}, {"top_5", top_5}) ends in a NULL name. */
#define CM_METRICS(...) ((const cm_metric[]){__VA_ARGS__, {0}})

typedef struct cm_trainer_options {
    size_t struct_size;
    cm_metric loss; /* required; one with `compute` needs no name */
    const cm_metric *metrics;
    /* For the built-in ones: the output's name, by default the first; and the axis of its classes,
     * by default the last. A segmentation model's is 1. */
    const char *scored_output;
    int class_axis;

    /* A loaded file has these itself. Without them, a C module takes one tensor, "input", with a
     * dynamic first axis, and gives "output". */
    const cm_port *inputs;
    const char *const *outputs;

    /* Evaluates and exports in place of the model. Each of its variables that has the path of one
     * of the model's is replaced by that one, for good. */
    cm_module *eval_module;

    cm_dtype autocast; /* as in precision.h */
    bool eager;        /* run op by op, as happens by itself to a model that cannot be traced */

    /* Trains with its other ranks, from rank 0's variables. cm_fit and cm_validate shard their
     * loaders and score all ranks' rows. Only rank 0 prints, and reads and writes files. */
    cm_cluster *cluster;
    char end_;
} cm_trainer_options;

/* Without an optimizer, it can only evaluate. */
#define cm_trainer_new(...) CM_TRAINER_NEW_(__VA_ARGS__, CM_SIZED_(cm_trainer_options))
#define CM_TRAINER_NEW_(model, optimizer, ...) \
    cm_trainer_new_with(model, optimizer, CM_OPTIONS_(cm_trainer_options, __VA_ARGS__))
CM_API cm_trainer *cm_trainer_new_with(cm_module *module, cm_optimizer *optimizer,
                                       const cm_trainer_options *options);

/* ---- Steps ----
 * Training leaves each module in the mode that it is in, and evaluation puts them all in evaluation
 * mode while it lasts. A training step whose loss or gradients are not finite fails with
 * CM_ERROR_RANGE and changes nothing; the message has the step and the first op to blame. */

/* A whole step: forward, backward and the optimizer. Gives a tuple of the loss and each metric. */
CM_API cm_tensor *cm_train_on_batch(cm_trainer *trainer, cm_tensor *const batch[]);

/* The same in parts, to accumulate. The first adds a batch to the gradients, which cm_grad shows:
 * the mean over all rows, or all class labels, since the last reset. The reset is lazy, so it costs
 * nothing and keeps their memory. See also cm_scheduler_step. */
CM_API cm_tensor *cm_accumulate_gradients(cm_trainer *trainer, cm_tensor *const batch[]);
CM_API cm_status cm_apply_gradients(cm_trainer *trainer);
CM_API cm_status cm_reset_gradients(cm_trainer *trainer);

/* Gives a tuple of the loss, each metric, and then the model's outputs. */
CM_API cm_tensor *cm_eval_on_batch(cm_trainer *trainer, cm_tensor *const batch[]);

/* The names of what a training or an evaluation step takes and gives. "labels" stands for whatever
 * follows the model's inputs. The lists end in NULL, are empty on failure, and last as long as the
 * trainer. */
typedef enum cm_trainer_graph { CM_TRAINING_GRAPH, CM_EVALUATION_GRAPH } cm_trainer_graph;
CM_API const char *const *cm_trainer_inputs(const cm_trainer *trainer, cm_trainer_graph graph);
CM_API const char *const *cm_trainer_outputs(const cm_trainer *trainer, cm_trainer_graph graph);

/* Exports the model for inference, with its inputs' names and dynamic axes. Here `.outputs` chooses
 * among its outputs or, of a loaded file, among all of its values. A file keeps its nodes too,
 * unless an option or an inner value calls for a trace. */
#define cm_trainer_export(...) CM_TRAINER_EXPORT_(__VA_ARGS__, CM_SIZED_(cm_export_options))
#define CM_TRAINER_EXPORT_(trainer, path, ...) \
    cm_trainer_export_with(trainer, path, CM_OPTIONS_(cm_export_options, __VA_ARGS__))
CM_API cm_status cm_trainer_export_with(cm_trainer *trainer, const char *path,
                                        const cm_export_options *options);

/* Exports a whole training step, optimizer included, for any runtime to train with. It takes a
 * batch like this one, with the model's dynamic axes, and gives the loss and each metric. What it
 * changes is an input NAME and an output NAME.next. Unless `state` is NULL, the present values of
 * those inputs go to that safetensors file. */
#define cm_trainer_export_step(...) CM_EXPORT_STEP_(__VA_ARGS__, CM_SIZED_(cm_export_options))
#define CM_EXPORT_STEP_(trainer, batch, path, state, ...)    \
    cm_trainer_export_step_with(trainer, batch, path, state, \
                                CM_OPTIONS_(cm_export_options, __VA_ARGS__))
CM_API cm_status cm_trainer_export_step_with(cm_trainer *trainer, cm_tensor *const batch[],
                                             const char *path, const char *state,
                                             const cm_export_options *options);

/* ---- Epochs ---- */

/* A mean over rows, or over class labels. A list of them ends in a NULL name. */
typedef struct cm_score {
    const char *name;
    double value;
} cm_score;

/* NAN if the list has none of that name. */
CM_API double cm_score_of(const cm_score scores[], const char *name);

/* "loss" and each metric, over a whole epoch of the loader. The list is empty on failure, and lasts
 * as long as the current scope. */
CM_API const cm_score *cm_validate(cm_trainer *trainer, cm_loader *loader);

/* Later releases may add fields at the end. */
typedef struct cm_fit_state {
    int64_t epochs, steps; /* those that are done, before a resume too */
    double loss;           /* of the last step */
    /* "loss" and each metric, over this epoch so far; then with validation "val_loss" and so on, as
     * of the last whole epoch. */
    const cm_score *scores;
    int64_t best_epoch; /* by `monitor`, counted from 1 */
    bool stopped;       /* by a callback */
    bool stopped_early; /* for lack of `patience` */
} cm_fit_state;

/* Returns true to stop, with a checkpoint. If it raises an error, cm_fit fails with that. */
typedef bool cm_fit_callback(void *context, const cm_fit_state *state);

typedef struct cm_fit_options {
    size_t struct_size;
    int64_t epochs;        /* 1 */
    int64_t accumulate;    /* batches to a step: 1 */
    cm_loader *validation; /* scored after each epoch */

    /* Early stopping: after `patience` epochs in a row that do not beat the best score by more than
     * `min_delta`. */
    int64_t patience;
    double min_delta;
    const char *monitor; /* "val_loss", or "loss" without validation */
    bool maximize;       /* higher is better, as it always is for accuracy */
    bool restore_best;   /* end with the best epoch's variables, unless a callback stops it */

    FILE *progress;      /* for a bar, and a line for each epoch */
    const char *history; /* a CSV file, with a row for each epoch */
    const char *plot;    /* an SVG file of the loss */

    const char *checkpoint;   /* a file, written after each epoch and on stopping */
    int64_t checkpoint_steps; /* and after every so many steps */
    bool resume;              /* go on from that file, if it exists */

    cm_fit_callback *on_step, *on_epoch;
    /* Runs before each save, to set properties. */
    void (*on_checkpoint)(void *context, cm_checkpoint *checkpoint);
    void *context;
    char end_;
} cm_fit_options;

/* Returns the last state, which lasts as long as the current scope, or NULL on failure. */
#define cm_fit(...) CM_FIT_(__VA_ARGS__, CM_SIZED_(cm_fit_options))
#define CM_FIT_(trainer, loader, ...) \
    cm_fit_with(trainer, loader, CM_OPTIONS_(cm_fit_options, __VA_ARGS__))
CM_API const cm_fit_state *cm_fit_with(cm_trainer *trainer, cm_loader *loader,
                                       const cm_fit_options *options);

#endif
