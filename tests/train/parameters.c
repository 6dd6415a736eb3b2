#include "train/runs.h"

static int count_of(const cm_named list[]) {
    int count = 0;
    while (list[count].name) count++;
    return count;
}

TEST(patterns_freeze_and_thaw) {
    cm_module *net = plain_network();
    cm_freeze(net, "*");
    cm_unfreeze(net, "?.bias");
    cm_unfreeze(net, "2.*");
    ck_assert(!cm_requires_grad(cm_member(net, "0.weight")));
    ck_assert_uint_eq(cm_flat_size(net, CM_TRAINABLE_PARAMETERS), 8 + 8 * CLASSES + CLASSES);
    assert_fails(cm_freeze(net, "fc.*"), CM_ERROR_ARGUMENT,
                 "no parameter matches 'fc.*'; their paths run from '0.weight' to '2.bias'");
}

TEST(parameters_go_to_and_from_a_flat_buffer) {
    cm_module *net = cm_module_new("Three", NULL, NULL, 0);
    cm_tensor *a = cm_add_parameter(net, "a", FLOATS(1, 2));
    cm_add_buffer(net, "statistic", FLOATS(9));
    cm_tensor *b = cm_add_parameter(net, "b", FLOATS(3));
    cm_tensor *c = cm_add_parameter(net, "c", cm_cast(FLOATS(4, 5), CM_F16));
    cm_freeze(net, "b");
    float all[5];
    ck_assert_uint_eq(cm_flat_size(net, CM_ALL_PARAMETERS), COUNT(all));
    cm_get_flat(net, CM_ALL_PARAMETERS, all, COUNT(all));
    assert_equal(cm_tensor_new(CM_F32, CM_SHAPE(5), all), FLOATS(1, 2, 3, 4, 5));

    assert_fails(cm_set_flat(net, CM_TRAINABLE_PARAMETERS, all, COUNT(all)), CM_ERROR_ARGUMENT,
                 "take 4 floats, not 5");
    cm_set_flat(net, CM_TRAINABLE_PARAMETERS, (float[]){-1, -2, -4, -5}, 4);
    assert_equal(cm_concat(CM_TENSORS(a, b, c), 0), FLOATS(-1, -2, 3, -4, -5));
}

TEST(frozen_parameters_have_no_moments_until_they_thaw) {
    cm_module *net = plain_network();
    cm_freeze(net, "0.*");
    cm_optimizer *adam = cm_adam(net, 0.1);
    cm_trainer *trainer = cm_trainer_new(net, adam, .loss = {"cross_entropy"});
    cm_tensor *const *batch = make_rows(8), *weight = cm_member(net, "0.weight");
    cm_tensor *before = cm_detach(weight);
    cm_train_on_batch(trainer, batch);
    ck_assert_int_eq(count_of(cm_optimizer_variables(adam)), 2 + 2 * 2);
    assert_equal(weight, before);

    /* Adam's first step moves each element by the rate. */
    cm_unfreeze(net, "0.weight");
    cm_train_on_batch(trainer, batch);
    ck_assert_int_eq(count_of(cm_optimizer_variables(adam)), 2 + 2 * 3);
    assert_close(cm_abs(cm_sub(weight, before)), cm_full(CM_F32, cm_shape_of(weight), 0.1), 1e-3);
}

TEST_EACH(groups_have_their_own_rate_and_decay, 2) {
    cm_module *net = cm_module_new("Three", NULL, NULL, 0);
    cm_tensor *all[4] = {NULL};
    const char *const names[] = {"body.bias", "body.weight", "head.weight"};
    for (int i = 0; i < 3; i++) all[i] = cm_add_parameter(net, names[i], FLOATS(2));
    const cm_parameter_group *groups =
        CM_GROUPS({"*.bias", .no_decay = true}, {"body.*", .rate_factor = 0.1, .weight_decay = 1});
    /* Each gradient is 1, and so is the direction of AdamW's first step. */
    cm_optimizer *optimizer = _i ? cm_adamw(net, 0.5, .weight_decay = 0.25, .groups = groups)
                                 : cm_sgd(net, 0.5, .weight_decay = 0.25, .groups = groups);
    cm_minimize(optimizer, cm_sum(cm_concat(all, 0)));
    assert_close(cm_concat(all, 0), FLOATS(1.5f, 1.85f, 1.25f), 1e-6);

    assert_fails(cm_sgd(net, 1, .groups = CM_GROUPS({"*"}, {"head.*"})), CM_ERROR_ARGUMENT,
                 "no parameter falls into the group 'head.*'");
    assert_fails(cm_sgd(net, 1, .groups = CM_GROUPS({"*", -1})), CM_ERROR_ARGUMENT,
                 "rate_factor of -1");
}

TEST(a_manual_schedule_moves_only_when_told) {
    cm_module *net = plain_network();
    cm_optimizer *sgd =
        cm_sgd(net, 1, .schedule = CM_STEP_DECAY, .decay_steps = 1, .manual_schedule = true);
    cm_trainer *trainer = cm_trainer_new(net, sgd, .loss = {"cross_entropy"});
    cm_train_on_batch(trainer, make_rows(4));
    ck_assert_double_eq(cm_scheduled_rate(sgd), 1);
    cm_scheduler_step(sgd);
    ck_assert_double_eq_tol(cm_scheduled_rate(sgd), 0.1, 1e-9);
    cm_fit(trainer, cm_loader_new(make_rows(12), 4), .epochs = 2);
    ck_assert_double_eq_tol(cm_scheduled_rate(sgd), 0.001, 1e-9);
    assert_fails(cm_scheduler_step(cm_sgd(net, 1, .warmup_steps = 5)), CM_ERROR_ARGUMENT,
                 "manual_schedule");
}
