/* What a fit has seen. It is all that early stopping, the log and the plot go by, and it is kept in
 * checkpoints, so a resumed run decides and writes the same. */
#ifndef CM_TRAIN_HISTORY_H
#define CM_TRAIN_HISTORY_H

#include "train/checkpoint.h"

#include <cameo/trainer.h>

enum { CM_CURVE_POINTS = 512 };

/* An epoch's row starts with these, and its scores follow: the loss first. */
enum { CM_COLUMN_STEP, CM_COLUMN_RATE, CM_COLUMN_SCORES };

/* Of the metrics, each times its cm_batch_weight. `values[0]` is the sum of the weights. */
typedef struct cm_sums {
    double *values;
    int metrics;
} cm_sums;

typedef struct cm_history {
    int64_t steps;
    double last_loss;
    /* Point k sums the losses of steps k * span to (k + 1) * span - 1. The span doubles whenever
     * the points run out, so the memory is the same for any number of steps. */
    double curve[CM_CURVE_POINTS];
    cm_sums epoch; /* the one under way */

    /* The latest, with the columns' names: `epoch.metrics` of them, or twice that. */
    cm_score *scores;
    int score_count;
    CM_VECTOR(double) rows;
} cm_history;

static inline size_t cm_history_width(const cm_history *history) {
    return CM_COLUMN_SCORES + (size_t)history->score_count;
}

static inline int64_t cm_history_epochs(const cm_history *history) {
    return (int64_t)(history->rows.count / cm_history_width(history));
}

/* `epoch` counts from 0. */
static inline const double *cm_history_row(const cm_history *history, int64_t epoch) {
    return history->rows.items + (size_t)epoch * cm_history_width(history);
}

int64_t cm_curve_span(int64_t steps);

void cm_history_add_step(cm_history *history, double loss);
/* Adds a row of the latest scores, and starts the next epoch. */
cm_status cm_history_add_epoch(cm_history *history, double rate);

/* Sets `scores` to the means. */
void cm_set_means(cm_score scores[], const cm_sums *sums);

/* Loading takes a history that has its names and nothing else yet. */
cm_status cm_history_save(const cm_history *history, cm_checkpoint *checkpoint);
cm_status cm_history_load(cm_history *history, cm_checkpoint *checkpoint);

/* reports.c: each replaces its file. */
cm_status cm_write_log(const cm_history *history, const char *path);
cm_status cm_write_plot(const cm_history *history, const char *path);

#endif
