#include "train/runs.h"

#include <malloc.h>
#include <math.h>
#include <string.h>

struct run {
    cm_module *net;
    cm_optimizer *adamw;
    cm_trainer *trainer;
    cm_loader *loader, *validation;
    int64_t stop_step, stop_epoch;
};

/* The rows are the same for any seed. An epoch is 6 batches, of which the last is smaller. */
static struct run make_run(uint64_t seed) {
    cm_seed(7);
    cm_tensor *const *rows = make_rows(43), *const *held_out = make_rows(20);
    cm_seed(seed);
    struct run run = {noisy_network()};
    run.adamw = cm_adamw(run.net, 0.03, .clip_norm = 1, .warmup_steps = 3,
                         .schedule = CM_COSINE_DECAY, .decay_steps = 90);
    run.trainer = cm_trainer_new(run.net, run.adamw, .loss = {"cross_entropy"},
                                 .metrics = CM_METRICS({"accuracy"}));
    run.loader = cm_loader_new(rows, 8, .shuffle = true);
    run.validation = cm_loader_new(held_out, 7, .shuffle = true);
    return run;
}

TEST(a_fit_learns_and_reports) {
    struct run run = make_run(1);
    FILE *stream = fopen("progress", "w");
    const cm_fit_state *state =
        cm_fit(run.trainer, run.loader, .epochs = 12, .validation = run.validation,
               .progress = stream, .history = "log.csv");
    fclose(stream);
    assert_ok();
    ck_assert(state->epochs == 12 && state->steps == 72 && !state->stopped &&
              !state->stopped_early);
    ck_assert_double_ge(cm_score_of(state->scores, "val_accuracy"), 0.8);
    ck_assert(isnan(cm_score_of(state->scores, "absent")));
    ck_assert_ptr_nonnull(strstr(file_text("progress"), "\nepoch 12/12  loss 0."));
    const char *log = file_text("log.csv"),
               *heading = "epoch,step,rate,loss,accuracy,val_loss,val_accuracy\n1,6,";
    ck_assert_msg(!strncmp(log, heading, strlen(heading)) && strstr(log, "\n12,72,"), "%s", log);
}

TEST(scores_are_means_over_rows) {
    cm_module *net = plain_network();
    cm_tensor *const *rows = make_rows(11);
    double expected = cm_item(cm_cross_entropy(cm_forward(net, rows[0]), rows[1]));
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0), .loss = {"cross_entropy"});
    cm_loader *loader = cm_loader_new(rows, 5);
    cm_loader_next(loader);
    ck_assert_double_eq_tol(cm_score_of(cm_validate(trainer, loader), "loss"), expected, 1e-6);
    const cm_fit_state *state = cm_fit(trainer, loader, .accumulate = 2);
    ck_assert_int_eq(state->steps, 2);
    ck_assert_double_eq_tol(cm_score_of(state->scores, "loss"), expected, 1e-6);
}

/* ---- Resuming ---- */

static bool after_step(void *context, const cm_fit_state *state) {
    return state->steps == ((struct run *)context)->stop_step;
}

static bool after_epoch(void *context, const cm_fit_state *state) {
    struct run *run = context;
    cm_set_learning_rate(run->adamw, cm_learning_rate(run->adamw) * 0.93);
    return state->epochs == run->stop_epoch;
}

static void sign(void *context, cm_checkpoint *checkpoint) {
    (void)context;
    cm_set_string_property(checkpoint, "author", "test");
}

static const cm_fit_state *go(struct run *run, int64_t accumulate) {
    return cm_fit(run->trainer, run->loader, .epochs = 4, .accumulate = accumulate,
                  .validation = run->validation, .restore_best = true, .history = "log.csv",
                  .plot = "loss.svg", .checkpoint = "run.safetensors", .resume = true,
                  .on_step = after_step, .on_epoch = after_epoch, .on_checkpoint = sign,
                  .context = run);
}

static cm_tensor *all_results(const struct run *run) {
    return cm_tuple(file_bytes("run.safetensors"), file_bytes("log.csv"), file_bytes("loss.svg"),
                    cm_detach(cm_member(run->net, "0.weight")));
}

/* Each part is a new model with another seed: within an epoch, after its last step, and after it.
 */
TEST_EACH(a_resumed_run_equals_an_unbroken_one, 2) {
    int64_t accumulate = 1 + 3 * _i, each = _i ? 2 : 6;
    struct run run = make_run(1);
    go(&run, accumulate);
    cm_tensor *expected = all_results(&run);
    remove("run.safetensors");

    const int64_t stops[][2] = {{1}, {each + 1}, {2 * each}, {0, 3}, {0}};
    for (size_t part = 0; part < COUNT(stops); part++) {
        run = make_run(1 + part);
        cm_set_threads(1 + (int)part % 2);
        run.stop_step = stops[part][0];
        run.stop_epoch = stops[part][1];
        const cm_fit_state *state = go(&run, accumulate);
        assert_ok();
        ck_assert(state->stopped == (part + 1 < COUNT(stops)));
    }
    assert_equal(all_results(&run), expected);
    cm_checkpoint *checkpoint = cm_checkpoint_open("run.safetensors");
    ck_assert_int_eq(cm_int_property(checkpoint, "steps"), 4 * each);
    ck_assert_str_eq(cm_string_property(checkpoint, "author"), "test");
}

static bool fail_at_step_5(void *context, const cm_fit_state *state) {
    (void)context;
    if (state->steps == 5) cm_fail(CM_ERROR_CANCELLED, "enough");
    return false;
}

TEST(a_failure_leaves_the_last_checkpoint) {
    struct run run = make_run(1);
    assert_fails(cm_fit(run.trainer, run.loader, .checkpoint = "run.safetensors",
                        .checkpoint_steps = 2, .on_step = fail_at_step_5),
                 CM_ERROR_CANCELLED, "enough");
    ck_assert_int_eq(cm_int_property(cm_checkpoint_open("run.safetensors"), "steps"), 4);

    cm_tensor *before = values_of(cm_variables(run.net));
    assert_fails(cm_fit(run.trainer, run.loader, .validation = run.validation,
                        .checkpoint = "run.safetensors", .resume = true),
                 CM_ERROR_ARGUMENT,
                 "its run scored loss, accuracy; this one scores loss, accuracy, val_loss");
    assert_fails(cm_fit(run.trainer, run.loader, .checkpoint = "absent/run.safetensors"),
                 CM_ERROR_FILE, "absent/run.safetensors");
    assert_fails(cm_fit(run.trainer, run.loader, .monitor = "val_loss"), CM_ERROR_ARGUMENT,
                 "no score 'val_loss' to monitor, only loss, accuracy");
    assert_fails(cm_fit(run.trainer, run.loader, .resume = true), CM_ERROR_ARGUMENT,
                 "need a checkpoint");
    assert_fails(cm_fit(run.trainer, NULL), CM_ERROR_ARGUMENT, "loader");
    assert_equal(values_of(cm_variables(run.net)), before);
}

/* ---- Early stopping ---- */

/* A weight climbs from 0 to 1 by 1 - 0.8^n, and passes the validation label, 0.5, at n = 3. */
TEST(early_stopping_ends_with_the_best_epoch) {
    cm_module *net = cm_nn_linear(1, 1, .no_bias = true);
    cm_tensor *one = cm_ones(CM_SHAPE(1, 1)), *weight = cm_member(net, "weight");
    cm_trainer *trainer = cm_trainer_new(net, cm_sgd(net, 0.1), .loss = {"mse"});
    cm_loader *loader = cm_loader_new(CM_TENSORS(one, one), 1);
    cm_loader *validation = cm_loader_new(CM_TENSORS(one, FLOATS(0.5f)), 1);
    const struct {
        double min_delta;
        bool maximize;
        int64_t best;
    } cases[] = {{0, false, 3}, {0.05, false, 2}, {0, true, 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        cm_assign(weight, cm_zeros(CM_SHAPE(1, 1)));
        const cm_fit_state *state = cm_fit(trainer, loader, .epochs = 50, .validation = validation,
                                           .patience = 2, .min_delta = cases[i].min_delta,
                                           .maximize = cases[i].maximize, .restore_best = true);
        ck_assert(state->stopped_early);
        ck_assert_int_eq(state->best_epoch, cases[i].best);
        ck_assert_int_eq(state->epochs, cases[i].best + 2);
        ck_assert_double_eq_tol(cm_item(weight), 1 - pow(0.8, (double)cases[i].best), 1e-6);
    }
}

/* ---- Memory ---- */

/* Defined under the address sanitizer, whose allocator mallinfo2 does not see. */
extern size_t allocated_under_sanitizer(void) __asm__("__sanitizer_get_current_allocated_bytes")
    __attribute__((weak));

static bool note_memory(void *bytes, const cm_fit_state *state) {
    if (state->steps != 1000 && state->steps != 10000) return false;
    struct mallinfo2 heap = mallinfo2();
    ((size_t *)bytes)[state->steps == 10000] =
        allocated_under_sanitizer ? allocated_under_sanitizer() : heap.uordblks + heap.hblkhd;
    return false;
}

TEST_EACH(memory_is_flat_over_ten_thousand_steps, 2) {
    struct run run = make_run(1);
    size_t bytes[2] = {0};
    FILE *stream = fopen("progress", "w");
    cm_set_threads(1);
    cm_fit(run.trainer, cm_loader_new(make_rows(2000 * (1 + _i) - 1), 4, .shuffle = true),
           .epochs = 20, .accumulate = 1 + _i, .validation = run.validation, .progress = stream,
           .plot = "loss.svg", .on_step = note_memory, .context = bytes);
    fclose(stream);
    assert_ok();
    ck_assert(bytes[0] && bytes[1]);
    /* The smallest leak would be 16 bytes in each of 9,000 steps. */
    ck_assert_uint_le(bytes[1], bytes[0] + 32768);
}
