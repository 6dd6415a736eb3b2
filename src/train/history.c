#include "train/history.h"

#include "base/folder.h"
#include "tensor/tensor.h"

#include <math.h>

#define FIT CM_RESERVED "fit/"

static const char columns_key[] = "cameo.scores";

/* No run is this long, and the curve's arithmetic is safe up to it. */
static const double most_steps = 0x1p53;

int64_t cm_curve_span(int64_t steps) {
    int64_t span = 1;
    while (span * CM_CURVE_POINTS < steps) span *= 2;
    return span;
}

void cm_history_add_step(cm_history *history, double loss) {
    double *curve = history->curve;
    int64_t span = cm_curve_span(history->steps + 1);
    if (span > cm_curve_span(history->steps))
        for (size_t k = 0; k < CM_CURVE_POINTS; k++)
            curve[k] = k < CM_CURVE_POINTS / 2 ? curve[2 * k] + curve[2 * k + 1] : 0;
    curve[history->steps++ / span] += history->last_loss = loss;
}

cm_status cm_history_add_epoch(cm_history *history, double rate) {
    bool added = cm_push(&history->rows, (double)history->steps) && cm_push(&history->rows, rate);
    for (int i = 0; added && i < history->score_count; i++)
        added = cm_push(&history->rows, history->scores[i].value);
    for (int i = 0; i <= history->epoch.metrics; i++) history->epoch.values[i] = 0;
    return added ? CM_OK : CM_ERROR_MEMORY;
}

void cm_set_means(cm_score scores[], const cm_sums *sums) {
    for (int i = 0; i < sums->metrics; i++)
        scores[i].value = sums->values[0] > 0 ? sums->values[1 + i] / sums->values[0] : NAN;
}

/* ---- In a checkpoint ---- */

/* "loss, accuracy", or NULL on failure. */
static const char *columns_of(const cm_history *history) {
    const char *text = "";
    for (int i = 0; text && i < history->score_count; i++)
        text = cm_format("%s%s%s", text, i ? ", " : "", history->scores[i].name);
    return text;
}

static cm_status save(cm_checkpoint *checkpoint, const char *name, cm_shape shape,
                      const double values[]) {
    return cm_checkpoint_add(checkpoint, FIT, name, cm_tensor_new(CM_F64, shape, values));
}

cm_status cm_history_save(const cm_history *history, cm_checkpoint *checkpoint) {
    const char *columns = columns_of(history);
    CM_TRY(columns ? cm_checkpoint_set_note(checkpoint, columns_key, columns) : CM_ERROR_MEMORY);
    save(checkpoint, "last", CM_SHAPE(2), (double[]){(double)history->steps, history->last_loss});
    save(checkpoint, "curve", CM_SHAPE(CM_CURVE_POINTS), history->curve);
    save(checkpoint, "sums", CM_SHAPE(1 + history->epoch.metrics), history->epoch.values);
    save(checkpoint, "epochs", CM_SHAPE(cm_history_epochs(history), cm_history_width(history)),
         history->rows.items);
    cm_set_int_property(checkpoint, "epochs", cm_history_epochs(history));
    cm_set_int_property(checkpoint, "steps", history->steps);
    return cm_scope_status();
}

/* An F64 tensor of that rank and last size. */
static cm_tensor *find(cm_checkpoint *checkpoint, const char *name, int rank, size_t width) {
    cm_tensor *x = cm_checkpoint_find(checkpoint, name);
    if (x && x->type.dtype == CM_F64 && cm_rank(x) == rank && cm_size(x, -1) == (int64_t)width)
        return x;
    return cm_fail(CM_ERROR_FORMAT, "'%s' is missing, or not what a fit writes", name);
}

static cm_status load(cm_checkpoint *checkpoint, const char *name, double values[], size_t count) {
    const double *saved = cm_data(find(checkpoint, name, 1, count));
    if (saved) memcpy(values, saved, count * sizeof *values);
    return cm_scope_status();
}

cm_status cm_history_load(cm_history *history, cm_checkpoint *checkpoint) {
    const char *columns = columns_of(history), *saved = cm_checkpoint_note(checkpoint, columns_key);
    if (!columns) return CM_ERROR_MEMORY;
    if (!*saved) return cm_raise(CM_ERROR_ARGUMENT, "it was not written by a fit");
    if (strcmp(columns, saved) != 0)
        return cm_raise(CM_ERROR_ARGUMENT, "its run scored %s; this one scores %s", saved, columns);
    double last[2] = {0};
    CM_TRY(load(checkpoint, FIT "last", last, CM_COUNT(last)));
    if (!(last[0] >= 0 && last[0] <= most_steps))
        return cm_raise(CM_ERROR_FORMAT, "%g is not a count of steps", last[0]);
    history->steps = (int64_t)last[0];
    history->last_loss = last[1];
    CM_TRY(load(checkpoint, FIT "curve", history->curve, CM_CURVE_POINTS));
    CM_TRY(load(checkpoint, FIT "sums", history->epoch.values, 1 + (size_t)history->epoch.metrics));

    cm_tensor *rows = find(checkpoint, FIT "epochs", 2, cm_history_width(history));
    const double *values = cm_data(rows);
    for (int64_t i = 0; values && i < cm_element_count(rows); i++)
        if (!cm_push(&history->rows, values[i])) break;
    CM_TRY(cm_scope_status());
    int64_t epochs = cm_history_epochs(history);
    for (int i = 0; epochs && i < history->score_count; i++)
        history->scores[i].value = cm_history_row(history, epochs - 1)[CM_COLUMN_SCORES + i];
    if (history->epoch.values[0] > 0) cm_set_means(history->scores, &history->epoch);
    return CM_OK;
}
