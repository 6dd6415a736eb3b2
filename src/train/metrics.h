/* The built-in losses and metrics. */
#ifndef CM_TRAIN_METRICS_H
#define CM_TRAIN_METRICS_H

#include <cameo/trainer.h>

/* Gives a metric without `compute` the built-in one of its name. `loss` is the trainer's, already
 * resolved, which says what the model's outputs mean; or NULL when `metric` is that loss. */
cm_status cm_resolve_metric(cm_metric *metric, const cm_metric *loss);

/* Computes a built-in one. A `class_axis` of zero stands for the last. */
cm_tensor *cm_compare(const cm_metric *metric, cm_tensor *output, cm_tensor *labels,
                      int class_axis);

/* How many of the labels the loss is a mean over, or -1 unless it is built in and they are classes.
 */
int64_t cm_count_classes(const cm_metric *loss, cm_tensor *labels);

bool cm_is_built_in(const cm_metric *metric);
bool cm_higher_is_better(const cm_metric *metric);

#endif
