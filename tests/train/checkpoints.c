#include "base/folder.h"
#include "train/runs.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct parts {
    cm_module *net;
    cm_optimizer *optimizer;
    cm_loader *loader;
};

#define ALL_OF(parts) .optimizer = (parts).optimizer, .loader = (parts).loader, .random = true

static struct parts make_parts(uint64_t seed) {
    cm_seed(7);
    cm_tensor *const *rows = make_rows(10);
    cm_seed(seed);
    cm_module *net = noisy_network();
    return (struct parts){net, cm_adamw(net, 0.01, .warmup_steps = 9),
                          cm_loader_new(rows, 2, .shuffle = true)};
}

static void take_steps(const struct parts *parts, int count) {
    for (int i = 0; i < count; i++) {
        cm_tensor *const *batch = cm_loader_next(parts->loader);
        cm_minimize(parts->optimizer, cm_cross_entropy(cm_forward(parts->net, batch[0]), batch[1]));
    }
}

static cm_tensor *whole_state(const struct parts *parts) {
    cm_checkpoint_save(cm_checkpoint_new(parts->net, ALL_OF(*parts)), "state");
    return file_bytes("state");
}

TEST(a_loop_by_hand_resumes_exactly) {
    struct parts first = make_parts(1);
    cm_freeze(first.net, "0.*");
    take_steps(&first, 2);
    cm_checkpoint *checkpoint = cm_checkpoint_new(first.net, ALL_OF(first));
    cm_unfreeze(first.net, "0.*");
    take_steps(&first, 2);
    cm_tensor *expected = whole_state(&first);
    cm_checkpoint_save(checkpoint, "run");

    /* The second has moments where the checkpoint has none. */
    struct parts second = make_parts(2);
    take_steps(&second, 1);
    cm_checkpoint_restore(cm_checkpoint_open("run"), second.net, ALL_OF(second));
    take_steps(&second, 2);
    assert_equal(whole_state(&second), expected);
}

TEST(weights_keep_their_small_storage) {
    cm_module *nets[] = {plain_network(), plain_network()};
    for (int i = 0; i < 2; i++) cm_convert_weights(nets[i], CM_Q8);
    cm_checkpoint_save(cm_checkpoint_new(nets[0]), "run");
    cm_checkpoint_restore(cm_checkpoint_open("run"), nets[1]);
    ck_assert_int_eq(cm_stored_as(cm_member(nets[1], "0.weight")), CM_Q8);
    assert_equal(values_of(cm_variables(nets[1])), values_of(cm_variables(nets[0])));
}

TEST(properties_are_read_and_edited_without_a_model) {
    const double reals[] = {0.1, -0.0, 3, 1e300, 4.9e-324, INFINITY, -INFINITY, NAN};
    cm_checkpoint *checkpoint = cm_checkpoint_new(plain_network());
    for (size_t i = 0; i < COUNT(reals); i++)
        cm_set_float_property(checkpoint, cm_format("real %zu", i), reals[i]);
    cm_set_int_property(checkpoint, "least", INT64_MIN);
    cm_set_int_property(checkpoint, "changed", 1);
    cm_set_string_property(checkpoint, "removed", "");
    cm_checkpoint_save(checkpoint, "run");

    checkpoint = cm_checkpoint_open("run");
    cm_set_string_property(checkpoint, "changed", "na\xc3\xafve \"x\"\n");
    cm_set_string_property(checkpoint, "removed", NULL);
    assert_fails(cm_set_string_property(checkpoint, "least", "\xff"), CM_ERROR_ARGUMENT, "UTF-8");
    cm_checkpoint_save(checkpoint, "run");

    checkpoint = cm_checkpoint_open("run");
    for (size_t i = 0; i < COUNT(reals); i++) {
        double real = cm_float_property(checkpoint, cm_format("real %zu", i));
        ck_assert(isnan(reals[i]) ? isnan(real)
                                  : real == reals[i] && !signbit(real) == !signbit(reals[i]));
    }
    ck_assert_int_eq(cm_int_property(checkpoint, "least"), INT64_MIN);
    ck_assert_str_eq(cm_string_property(checkpoint, "changed"), "na\xc3\xafve \"x\"\n");
    ck_assert_int_eq(cm_property_type_of(checkpoint, "removed"), CM_NO_PROPERTY);
    const char *const *names = cm_property_names(checkpoint);
    ck_assert_str_eq(names[COUNT(reals) + 1], "changed");
    ck_assert_ptr_null(names[COUNT(reals) + 2]);
    assert_fails(cm_int_property(checkpoint, "changed"), CM_ERROR_ARGUMENT, "is of type string");
    assert_fails(cm_int_property(checkpoint, "removed"), CM_ERROR_ARGUMENT,
                 "no property 'removed'");
}

/* ---- Files that must be refused ---- */

TEST(a_mismatch_changes_nothing) {
    struct parts saved = make_parts(1), own = make_parts(2);
    take_steps(&saved, 2);
    take_steps(&own, 1);
    cm_checkpoint *whole = cm_checkpoint_new(saved.net, ALL_OF(saved));
    cm_module *wider = noisy_network();
    cm_add_parameter(wider, "extra", FLOATS(1));
    cm_checkpoint *other =
        cm_checkpoint_new(plain_network(), .loader = saved.loader, .random = true);
    cm_loader *longer = cm_loader_new(make_rows(11), 2, .shuffle = true);
    cm_tensor *before = whole_state(&own);

    assert_fails(cm_checkpoint_restore(other, own.net, .loader = own.loader, .random = true),
                 CM_ERROR_ARGUMENT, "missing");
    assert_fails(cm_checkpoint_restore(whole, wider, .random = true), CM_ERROR_ARGUMENT, "'extra'");
    assert_fails(
        cm_checkpoint_restore(cm_checkpoint_new(saved.net), own.net, .optimizer = own.optimizer),
        CM_ERROR_ARGUMENT, "saved without the state of an optimizer");
    assert_fails(cm_checkpoint_restore(whole, own.net, .optimizer = cm_sgd(own.net, 1)),
                 CM_ERROR_ARGUMENT, "its optimizer is adam, and this one is sgd");
    assert_fails(cm_checkpoint_restore(whole, own.net, .optimizer = cm_adamw(own.net, 1)),
                 CM_ERROR_ARGUMENT, "schedule_steps");
    assert_fails(
        cm_checkpoint_restore(whole, own.net, .optimizer = own.optimizer, .loader = longer),
        CM_ERROR_SHAPE, "had 10 rows");
    assert_equal(whole_state(&own), before);
}

static void check_refused(const void *bytes, size_t size, const char *what, size_t at) {
    write_bytes("damaged", bytes, size);
    cm_scope scope = cm_scope_begin();
    cm_checkpoint_open("damaged");
    ck_assert_msg(cm_scope_end(scope) && strstr(cm_last_error(), "'damaged'"), "%s at %zu", what,
                  at);
}

TEST(any_changed_byte_or_cut_is_noticed) {
    cm_checkpoint *checkpoint = cm_checkpoint_new(cm_nn_linear(2, 2), .random = true);
    cm_set_int_property(checkpoint, "epoch", 3);
    cm_checkpoint_save(checkpoint, "run");
    cm_tensor *file = file_bytes("run");
    size_t size = (size_t)cm_element_count(file);
    uint8_t *bytes = memcpy(cm_temporary(size, 1), cm_data(file), size);
    for (size_t at = 0; at < size; at++) {
        check_refused(bytes, at, "a cut", at);
        bytes[at] ^= (uint8_t)(1 << at % 8);
        check_refused(bytes, size, "a changed bit", at);
        bytes[at] ^= (uint8_t)(1 << at % 8);
    }

    const char version[] = "\"cameo.checkpoint\":\"";
    ((char *)memmem(bytes, size, version, strlen(version)))[strlen(version)] = '2';
    write_bytes("newer", bytes, size);
    assert_fails(cm_checkpoint_open("newer"), CM_ERROR_UNSUPPORTED, "of version 2");
    cm_save_state(plain_network(), "plain");
    assert_fails(cm_checkpoint_open("plain"), CM_ERROR_FORMAT, "not a checkpoint");
}

/* ---- Saves that do not finish ---- */

static int count_files(void) {
    int count = 0;
    for (const char *const *name = cm_list_folder("."); *name; name++)
        count += strcmp(*name, ".") != 0 && strcmp(*name, "..") != 0;
    return count;
}

/* A limit on a file's size fails the write as a full disk would, or else kills the process in it.
 */
TEST_EACH(the_last_checkpoint_outlives_a_failed_save, 2) {
    cm_checkpoint *next = cm_checkpoint_new(cm_nn_linear(100, 100));
    cm_checkpoint_save(cm_checkpoint_new(plain_network()), "run");
    cm_tensor *before = file_bytes("run");
    pid_t child = fork();
    if (!child) {
        signal(SIGXFSZ, _i ? SIG_DFL : SIG_IGN);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, 20000});
        _exit(cm_checkpoint_save(next, "run") == CM_ERROR_FILE ? 0 : 1);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(_i ? WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ : !status);
    assert_equal(file_bytes("run"), before);
    ck_assert_int_eq(count_files(), 1 + _i);
    cm_checkpoint_save(next, "run");
    ck_assert_int_eq(count_files(), 1);
}

/* ---- Version 1 ----
 * The file is never to be written again: every release must resume from it. It is of the run below,
 * stopped within the second epoch; the weights are those that the unbroken run ended with. */

static cm_tensor *finish_run(const char *path) {
    cm_module *net = cm_nn_sequential(cm_nn_batch_norm(2), cm_nn_dropout(0.25), cm_nn_linear(2, 2));
    cm_tensor *x =
        cm_reshape(cm_sin(FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)), CM_SHAPE(6, 2));
    cm_tensor *const *rows = CM_TENSORS(x, INTEGERS(0, 1, 1, 0, 1, 0));
    cm_trainer *trainer =
        cm_trainer_new(net, cm_adamw(net, 0.1, .warmup_steps = 5), .loss = {"cross_entropy"},
                       .metrics = CM_METRICS({"accuracy"}));
    cm_fit(trainer, cm_loader_new(rows, 2, .shuffle = true), .epochs = 3,
           .validation = cm_loader_new(rows, 6), .restore_best = true, .checkpoint = path,
           .resume = true);
    cm_checkpoint_restore(cm_checkpoint_open(path), net);
    return cm_flatten(cm_member(net, "2.weight"), 0);
}

TEST(a_file_of_version_1_still_resumes) {
    cm_checkpoint *checkpoint = cm_checkpoint_open(getenv("CHECKPOINT_1"));
    ck_assert_int_eq(cm_int_property(checkpoint, "steps"), 4);
    ck_assert_double_eq(cm_float_property(checkpoint, "score"), 0.1);
    ck_assert_str_eq(cm_string_property(checkpoint, "note"), "caf\xc3\xa9");
    cm_checkpoint_save(checkpoint, "run");
    assert_close(finish_run("run"), FLOATS(0.8517396f, -0.03411448f, 0.201124f, 0.08387595f), 1e-5);
}
