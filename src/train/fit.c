/* Epochs: validation, early stopping, callbacks, progress and checkpoints, over a trainer's steps.
 */
#include "base/file.h"
#include "base/folder.h"
#include "base/map.h"
#include "base/options.h"
#include "base/system.h"
#include "io/loader.h"
#include "tensor/tensor.h"
#include "train/cluster.h"
#include "train/history.h"
#include "train/metrics.h"
#include "train/optimizer.h"
#include "train/trainer.h"

#include <cameo/autograd.h>
#include <cameo/progress.h>
#include <cameo/state_dict.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define BEST CM_RESERVED "fit/best/"
#define VALIDATION CM_RESERVED "fit/validation"

/* Away from a terminal a bar is ten lines, which a shorter epoch does not need. */
enum { FEWEST_LOGGED_BATCHES = 100 };

struct fit {
    cm_trainer *trainer;
    cm_module *model;
    cm_loader *loader;
    cm_fit_options options;
    cm_history history;
    cm_fit_state *state;
    bool writes;         /* as rank 0 does */
    int monitored;       /* among the scores */
    cm_checkpoint *best; /* for `restore_best`: the variables that training changes */
};

/* All but the frozen parameters, which would only make checkpoints larger. NULL on failure. */
static const cm_named *changing_variables(cm_module *model) {
    cm_named *list = (cm_named *)cm_variables(model), *end = list;
    const cm_named *parameter = cm_parameters(model);
    if (cm_scope_status()) return NULL;
    for (const cm_named *named = list; named->name; named++) {
        bool is_parameter = named->tensor == parameter->tensor;
        parameter += is_parameter;
        if (!is_parameter || cm_requires_grad(named->tensor)) *end++ = *named;
    }
    end->name = NULL;
    return list;
}

/* Each rank's running statistics follow its own rows, until this gives all those of rank 0. */
static cm_status align_ranks(const cm_trainer *trainer) {
    if (cm_cluster_size(trainer->cluster) == 1) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_share_variables(trainer->cluster,
                       changing_variables(trainer->sides[CM_TRAINING_GRAPH].model));
    return cm_scope_leave(scope);
}

/* ---- Scores ---- */

double cm_score_of(const cm_score scores[], const char *name) {
    for (; scores && name && scores->name; scores++)
        if (!strcmp(scores->name, name)) return scores->value;
    return NAN;
}

/* Its values are NULL on failure. */
static cm_sums new_sums(const cm_trainer *trainer) {
    return (cm_sums){cm_temporary(1 + (size_t)trainer->metric_count, sizeof(double)),
                     trainer->metric_count};
}

static cm_status add_batch(const cm_trainer *trainer, cm_sums *sums, cm_tensor *const batch[],
                           cm_tensor *results) {
    CM_TRY(cm_status_of(results));
    double weight = (double)cm_batch_weight(trainer, batch);
    sums->values[0] += weight;
    for (int i = 0; i < sums->metrics; i++)
        sums->values[1 + i] += weight * cm_item(cm_member_at(results, i));
    return cm_scope_status();
}

/* The same for one batch of each rank. Sets `*weighted_loss` to what it added for the loss. */
static cm_status add_batches(const cm_trainer *trainer, cm_sums *sums, cm_tensor *const batch[],
                             cm_tensor *results, double *weighted_loss) {
    cm_sums added = new_sums(trainer);
    if (!added.values) return CM_ERROR_MEMORY;
    CM_TRY(add_batch(trainer, &added, batch, results));
    CM_TRY(cm_cluster_sum(trainer->cluster, added.values, 1 + (size_t)added.metrics));
    for (int i = 0; i <= added.metrics; i++) sums->values[i] += added.values[i];
    *weighted_loss = added.values[1];
    return CM_OK;
}

static cm_status check_batches(cm_loader *loader) {
    if (cm_loader_batches(loader)) return CM_OK;
    CM_TRY(cm_scope_status());
    return cm_raise(CM_ERROR_ARGUMENT, "the loader has no batches");
}

static cm_status add_epoch(cm_trainer *trainer, cm_loader *loader, cm_sums *sums) {
    for (cm_tensor *const *batch; (batch = cm_loader_next(loader));) {
        cm_scope scope = cm_scope_begin();
        add_batch(trainer, sums, batch, cm_eval_on_batch(trainer, batch));
        CM_TRY(cm_scope_leave(scope));
    }
    return cm_scope_status();
}

/* Among ranks, each row is scored once, and the loader is left whole. */
static cm_status validate(cm_trainer *trainer, cm_loader *loader, cm_score scores[]) {
    cm_cluster *cluster = trainer->cluster;
    int ranks = cm_cluster_size(cluster);
    cm_sums sums = new_sums(trainer);
    if (!sums.values) return CM_ERROR_MEMORY;
    CM_TRY(check_batches(loader));
    CM_TRY(cm_loader_rewind(loader));
    CM_TRY(cm_distribute(cluster, NULL, NULL, loader));
    if (ranks > 1) cm_loader_shard_exactly(loader, cm_cluster_rank(cluster), ranks);
    cm_status status = add_epoch(trainer, loader, &sums);
    if (ranks > 1) cm_loader_shard(loader, 0, 1);
    CM_TRY(status);
    CM_TRY(cm_cluster_sum(cluster, sums.values, 1 + (size_t)sums.metrics));
    cm_set_means(scores, &sums);
    return CM_OK;
}

/* The metrics' names with no values yet, and `twice` for validation. NULL on failure. */
static cm_score *new_scores(const cm_trainer *trainer, bool twice) {
    int metrics = trainer->metric_count, count = twice ? 2 * metrics : metrics;
    cm_score *scores = cm_temporary((size_t)count + 1, sizeof *scores);
    for (int i = 0; scores && i < count; i++) {
        const char *name =
            cm_format("%s%s", i < metrics ? "" : "val_", trainer->metrics[i % metrics].name);
        if (!name) return NULL;
        scores[i] = (cm_score){name, NAN};
    }
    return scores;
}

const cm_score *cm_validate(cm_trainer *trainer, cm_loader *loader) {
    static const cm_score none;
    cm_score *scores =
        cm_check(trainer, &cm_trainer_class, __func__) ? NULL : new_scores(trainer, false);
    if (!scores) return &none;
    cm_scope scope = cm_scope_begin();
    if (!align_ranks(trainer)) validate(trainer, loader, scores);
    return cm_scope_leave(scope) ? &none : scores;
}

/* ---- Early stopping ---- */

/* A score that is NaN is never the best. */
static void update_state(struct fit *fit) {
    const cm_history *history = &fit->history;
    int count = fit->trainer->metric_count;
    const cm_metric *metric =
        &fit->trainer->metrics[fit->monitored < count ? fit->monitored : fit->monitored - count];
    double sign = fit->options.maximize || cm_higher_is_better(metric) ? -1 : 1, best = INFINITY;
    cm_fit_state *state = fit->state;
    *state = (cm_fit_state){cm_history_epochs(history), history->steps, history->last_loss,
                            history->scores};
    for (int64_t epoch = 0; epoch < state->epochs; epoch++) {
        double score = sign * cm_history_row(history, epoch)[CM_COLUMN_SCORES + fit->monitored];
        if (!(score < best - fit->options.min_delta)) continue;
        best = score;
        state->best_epoch = epoch + 1;
    }
    state->stopped_early = fit->options.patience && state->epochs < fit->options.epochs &&
                           state->epochs - state->best_epoch >= fit->options.patience;
}

static cm_status keep_best(struct fit *fit, const cm_named variables[]) {
    cm_checkpoint *best = cm_checkpoint_empty();
    CM_TRY(cm_status_of(best));
    CM_TRY(cm_checkpoint_add_all(best, "", variables));
    cm_replace(&fit->best, best);
    return CM_OK;
}

/* ---- Checkpoints ---- */

static cm_checkpoint_options parts_of(const struct fit *fit) {
    return (cm_checkpoint_options){CM_SIZED_(cm_checkpoint_options), fit->trainer->optimizer,
                                   fit->loader, .random = true};
}

static cm_status save_checkpoint(struct fit *fit) {
    const cm_fit_options *options = &fit->options;
    if (!options->checkpoint || !fit->writes) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_checkpoint_options parts = parts_of(fit);
    cm_checkpoint *checkpoint = cm_checkpoint_new_with(fit->model, &parts);
    if (cm_status_of(checkpoint) || cm_history_save(&fit->history, checkpoint))
        return cm_scope_leave(scope);
    if (options->validation)
        cm_checkpoint_add(checkpoint, "", VALIDATION, cm_loader_state(options->validation));
    if (fit->best) cm_checkpoint_add_all(checkpoint, BEST, cm_checkpoint_section(fit->best, ""));
    if (!cm_scope_status() && options->on_checkpoint)
        options->on_checkpoint(options->context, checkpoint);
    if (!cm_scope_status()) cm_checkpoint_save(checkpoint, options->checkpoint);
    return cm_scope_leave(scope);
}

static cm_status load_own_part(struct fit *fit, cm_checkpoint *checkpoint) {
    CM_TRY(cm_history_load(&fit->history, checkpoint));
    if (fit->options.validation &&
        cm_loader_check_state(fit->options.validation, cm_checkpoint_find(checkpoint, VALIDATION)))
        return cm_explain("validation");
    if (!fit->options.restore_best) return CM_OK;
    const cm_named *best = cm_checkpoint_section(checkpoint, BEST);
    if (!best || best->name) return keep_best(fit, best);
    update_state(fit);
    if (!fit->state->best_epoch) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "its run did not keep the best epoch's variables");
}

static cm_status resume(struct fit *fit) {
    const char *path = fit->options.checkpoint;
    bool exists = fit->writes && cm_exists(path);
    CM_TRY(cm_broadcast(fit->trainer->cluster, &exists, sizeof exists));
    if (!exists) return CM_OK;
    cm_checkpoint *checkpoint = cm_open_shared_checkpoint(fit->trainer->cluster, path);
    CM_TRY(cm_status_of(checkpoint));
    if (load_own_part(fit, checkpoint)) return cm_explain("cannot restore '%s'", path);
    cm_checkpoint_options parts = parts_of(fit);
    CM_TRY(cm_checkpoint_restore_with(checkpoint, fit->model, &parts));
    if (!fit->options.validation) return CM_OK;
    return cm_loader_restore(fit->options.validation, cm_checkpoint_find(checkpoint, VALIDATION));
}

/* ---- What people see ---- */

static cm_text scores_text(const cm_score scores[], int count) {
    cm_text text = {0};
    for (int i = 0; i < count; i++)
        cm_append(&text, "%s%s %.4g", i ? "  " : "", scores[i].name, scores[i].value);
    return text;
}

static cm_status write_reports(const struct fit *fit) {
    if (fit->options.history) CM_TRY(cm_write_log(&fit->history, fit->options.history));
    return fit->options.plot ? cm_write_plot(&fit->history, fit->options.plot) : CM_OK;
}

/* NULL if there is to be none. */
static cm_progress *new_bar(const struct fit *fit) {
    FILE *stream = fit->options.progress;
    int64_t left = cm_loader_batches(fit->loader) - cm_loader_position(fit->loader);
    if (!stream || (left < FEWEST_LOGGED_BATCHES && !cm_is_terminal(stream))) return NULL;
    return cm_progress_new(stream, left, "epoch %" PRId64 "/%" PRId64, fit->state->epochs + 1,
                           fit->options.epochs);
}

static void print_epoch(const struct fit *fit) {
    FILE *stream = fit->options.progress;
    if (!stream) return;
    fprintf(stream, "epoch %" PRId64 "/%" PRId64 "  %s\n", fit->state->epochs, fit->options.epochs,
            scores_text(fit->history.scores, fit->history.score_count).chars);
    fflush(stream);
}

/* ---- The loops ---- */

/* One rank's wish stops them all. */
static bool should_stop(struct fit *fit, cm_fit_callback *callback) {
    double wishes = callback && callback(fit->options.context, fit->state);
    if (!cm_scope_status()) cm_cluster_sum(fit->trainer->cluster, &wishes, 1);
    fit->state->stopped = wishes > 0;
    return fit->state->stopped;
}

/* One step of the optimizer, on `count` batches. */
static cm_status take_step(struct fit *fit, int64_t count, cm_progress *bar) {
    cm_trainer *trainer = fit->trainer;
    cm_history *history = &fit->history;
    bool is_whole = fit->options.accumulate == 1;
    double weight_before = history->epoch.values[0], total = 0;
    cm_reset_gradients(trainer);
    for (int64_t i = 0; i < count; i++) {
        cm_tensor *const *batch = cm_loader_next(fit->loader);
        if (!batch) CM_TRY(cm_scope_status());
        if (!batch)
            return cm_raise(CM_ERROR_ARGUMENT, "something else is taking the loader's batches");
        cm_scope scope = cm_scope_begin();
        double loss = 0;
        add_batches(trainer, &history->epoch, batch,
                    (is_whole ? cm_train_on_batch : cm_accumulate_gradients)(trainer, batch),
                    &loss);
        CM_TRY(cm_scope_leave(scope));
        total += loss;
        cm_set_means(history->scores, &history->epoch);
        if (bar)
            cm_progress_step(bar, "%s", scores_text(history->scores, trainer->metric_count).chars);
    }
    if (!is_whole) CM_TRY(cm_apply_gradients(trainer));
    cm_history_add_step(history, total / fmax(history->epoch.values[0] - weight_before, 1));
    fit->state->steps = history->steps;
    fit->state->loss = history->last_loss;
    return CM_OK;
}

/* To the end of the epoch, unless a callback stops it. */
static cm_status take_steps(struct fit *fit) {
    cm_progress *bar = new_bar(fit);
    CM_TRY(cm_status_of(bar));
    int64_t batches = cm_loader_batches(fit->loader), every = fit->options.checkpoint_steps;
    while (!fit->state->stopped && cm_loader_position(fit->loader) < batches) {
        cm_scope scope = cm_scope_begin();
        int64_t left = batches - cm_loader_position(fit->loader);
        if (!take_step(fit, CM_MIN(left, fit->options.accumulate), bar)) {
            bool is_due = should_stop(fit, fit->options.on_step) ||
                          (every && fit->history.steps % every == 0);
            if (is_due && !cm_scope_status()) save_checkpoint(fit);
        }
        CM_TRY(cm_scope_leave(scope));
    }
    return CM_OK;
}

/* The checkpoint comes after the callback, which may have changed the rate. */
static cm_status end_epoch(struct fit *fit) {
    cm_history *history = &fit->history;
    cm_optimizer *optimizer = fit->trainer->optimizer;
    cm_loader_next(fit->loader);
    CM_TRY(cm_scope_status());
    if (fit->options.validation &&
        validate(fit->trainer, fit->options.validation, history->scores + history->epoch.metrics))
        return cm_explain("validation");
    if (optimizer->method.manual_schedule) CM_TRY(cm_scheduler_step(optimizer));
    CM_TRY(cm_history_add_epoch(history, cm_scheduled_rate(optimizer)));
    update_state(fit);
    if (fit->options.restore_best && fit->state->best_epoch == fit->state->epochs)
        CM_TRY(keep_best(fit, changing_variables(fit->model)));
    print_epoch(fit);
    should_stop(fit, fit->options.on_epoch);
    CM_TRY(cm_scope_status());
    return save_checkpoint(fit);
}

static cm_status in_scope(cm_status (*work)(struct fit *fit), struct fit *fit) {
    cm_scope scope = cm_scope_begin();
    work(fit);
    return cm_scope_leave(scope);
}

/* Better to learn this before an epoch than after it. */
static cm_status try_checkpoint_path(struct fit *fit) {
    return cm_writer_open(fit->options.checkpoint) ? CM_OK : cm_last_status();
}

static cm_status run_epochs(struct fit *fit) {
    const cm_fit_options *options = &fit->options;
    cm_fit_state *state = fit->state;
    if (options->checkpoint && fit->writes) CM_TRY(in_scope(try_checkpoint_path, fit));
    if (options->resume) CM_TRY(in_scope(resume, fit));
    fit->trainer->updates = fit->history.steps;
    update_state(fit);
    CM_TRY(write_reports(fit));
    while (state->epochs < options->epochs && !state->stopped && !state->stopped_early) {
        CM_TRY(in_scope(take_steps, fit));
        CM_TRY(align_ranks(fit->trainer));
        if (!state->stopped) CM_TRY(in_scope(end_epoch, fit));
        CM_TRY(write_reports(fit));
    }
    if (!fit->best || state->stopped) return CM_OK;
    return cm_set_state(fit->model, cm_checkpoint_section(fit->best, ""), .allow_missing = true);
}

/* ---- Setting up ---- */

/* What is wrong with the options, or NULL. */
static const char *fault_in(const cm_fit_options *options) {
    if (options->epochs < 0 || options->accumulate < 0 || options->patience < 0 ||
        options->checkpoint_steps < 0 || !(options->min_delta >= 0))
        return "no option may be negative";
    if (!options->checkpoint &&
        (options->resume || options->checkpoint_steps || options->on_checkpoint))
        return "resume, checkpoint_steps and on_checkpoint need a checkpoint";
    return NULL;
}

static cm_status find_monitored(struct fit *fit) {
    const char *name = fit->options.monitor;
    if (!name) name = fit->options.validation ? "val_loss" : "loss";
    cm_text known = {0};
    for (; fit->monitored < fit->history.score_count; fit->monitored++) {
        const char *own = fit->history.scores[fit->monitored].name;
        if (!strcmp(own, name)) return CM_OK;
        cm_append(&known, "%s%s", known.length ? ", " : "", own);
    }
    return cm_raise(CM_ERROR_ARGUMENT, "there is no score '%s' to monitor, only %s", name,
                    known.chars);
}

static cm_status set_up(struct fit *fit) {
    cm_fit_options *options = &fit->options;
    const char *fault =
        fit->trainer->optimizer ? fault_in(options) : "the trainer has no optimizer";
    if (options->validation && options->validation == fit->loader)
        fault = "validation needs a loader of its own";
    if (fault) return cm_raise(CM_ERROR_ARGUMENT, "cm_fit: %s", fault);
    CM_TRY(cm_distribute(fit->trainer->cluster, NULL, NULL, fit->loader));
    fit->writes = !cm_cluster_rank(fit->trainer->cluster);
    if (!fit->writes) {
        options->progress = NULL;
        options->history = options->plot = NULL;
    }
    CM_TRY(check_batches(fit->loader));
    if (options->validation && check_batches(options->validation)) return cm_explain("validation");
    if (!options->epochs) options->epochs = 1;
    if (!options->accumulate) options->accumulate = 1;
    fit->history.last_loss = NAN;
    fit->history.score_count = fit->trainer->metric_count * (options->validation ? 2 : 1);
    return find_monitored(fit);
}

const cm_fit_state *cm_fit_with(cm_trainer *trainer, cm_loader *loader,
                                const cm_fit_options *given) {
    CM_READ_OPTIONS(cm_fit_options, options, given, NULL);
    if (cm_check(trainer, &cm_trainer_class, "cm_fit")) return NULL;
    struct fit fit = {trainer, trainer->sides[CM_TRAINING_GRAPH].model, loader, options,
                      .state = cm_temporary(1, sizeof(cm_fit_state))};
    fit.history.scores = new_scores(trainer, options.validation);
    fit.history.epoch = new_sums(trainer);
    if (!fit.state || !fit.history.scores || !fit.history.epoch.values) return NULL;
    cm_scope scope = cm_scope_begin();
    if (!set_up(&fit)) run_epochs(&fit);
    cm_release(fit.best);
    free(fit.history.rows.items);
    return cm_scope_leave(scope) ? NULL : fit.state;
}
