/* External data, and what a save that fails or is killed leaves behind. */
#include "support/files.h"
#include "support/test.h"

#include "base/file.h"
#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROWS CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 40)))

/* These stand in for the C library's, so that a save can be struck at each of its steps. */
static int steps_left = -1;
static bool kills;

static bool is_struck(void) {
    if (steps_left < 0 || steps_left--) return false;
    if (kills) raise(SIGKILL);
    errno = EIO;
    return true;
}

int rename(const char *old, const char *new) {
    return is_struck() ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int remove(const char *filename) {
    return kills && is_struck() ? -1 : unlink(filename);
}

int fsync(int fd) {
    return is_struck() ? -1 : fcntl(fd, F_GETFD) < 0;
}

static cm_module *network(void) {
    return cm_nn_sequential(cm_nn_linear(40, 300), cm_nn_relu(), cm_nn_linear(300, 7));
}

static bool computes(const char *path, cm_module *net) {
    cm_tensor *x = cm_full(CM_F32, CM_SHAPE(2, 40), 0.5);
    double error =
        cm_item(cm_max(cm_abs(cm_sub(cm_forward(cm_import(path), x), cm_forward(net, x)))));
    assert_ok();
    return error == 0;
}

static const char *data_file(void) {
    for (const char *const *name = cm_list_folder("."); *name; name++)
        if (strstr(*name, ".data")) return *name;
    ck_abort_msg("there is no data file");
    return "";
}

TEST(saving_twice_gives_the_same_files) {
    cm_module *net = network();
    cm_export(net, "net.onnx", ROWS, .external_data = true);
    cm_bytes model = contents("net.onnx"), data = contents(data_file());
    ck_assert(model.size < 2000 && data.size > sizeof(float[47][300]));
    cm_export(net, "net.onnx", ROWS, .external_data = true);
    ck_assert(file_holds("net.onnx", model) && file_holds(data_file(), data));
    ck_assert_int_eq(entry_count(".", ""), 2);
    ck_assert(computes("net.onnx", net));
}

TEST(the_earlier_data_goes_with_its_model) {
    cm_export(network(), "net.onnx", ROWS, .external_data = true);
    ck_assert(!chmod("net.onnx", 0600));
    cm_module *net = network();
    cm_export(net, "net.onnx", ROWS, .external_data = true);
    ck_assert(computes("net.onnx", net));
    ck_assert_int_eq(entry_count(".", ""), 2);
    struct stat facts;
    ck_assert(!stat(data_file(), &facts) && (facts.st_mode & 0777) == 0600);
    cm_export(net, "net.onnx", ROWS);
    ck_assert_int_eq(entry_count(".", ""), 1);
}

TEST(a_renamed_model_keeps_its_data) {
    cm_module *old = network();
    cm_export(old, "net.onnx", ROWS, .external_data = true);
    ck_assert(!rename("net.onnx", "kept.onnx"));
    for (int i = 0; i < 2; i++) cm_export(network(), "net.onnx", ROWS, .external_data = true);
    ck_assert(computes("kept.onnx", old));
    ck_assert_int_eq(entry_count(".", ""), 4);
}

TEST(a_link_to_the_model_stays_one) {
    cm_make_folder("store");
    cm_export(network(), "store/real.onnx", ROWS, .external_data = true);
    ck_assert(!symlink("store/real.onnx", "net.onnx"));
    cm_module *net = network();
    cm_export(net, "net.onnx", ROWS, .external_data = true);
    ck_assert(computes("net.onnx", net) && computes("store/real.onnx", net));
    ck_assert_int_eq(entry_count(".", ""), 2);
}

/* Returns the signal that ended the child, or 0. */
static int export_in_child(cm_module *net, int step, rlim_t most_bytes) {
    pid_t child = fork();
    if (!child) {
        steps_left = step;
        kills = true;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (most_bytes) setrlimit(RLIMIT_FSIZE, &(struct rlimit){most_bytes, most_bytes});
        _exit((int)cm_export(net, "net.onnx", ROWS, .external_data = true));
    }
    int status = 0;
    ck_assert(child > 0 && waitpid(child, &status, 0) == child);
    ck_assert(WIFSIGNALED(status) || !WEXITSTATUS(status));
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

TEST(a_kill_at_any_step_leaves_a_whole_model) {
    cm_module *old = network(), *new = network();
    int olds = 0, news = 0;
    for (int step = 0, signal = SIGKILL; signal; step++) {
        cm_export(old, "net.onnx", ROWS, .external_data = true);
        ck_assert_int_eq(entry_count(".", ""), 2);
        signal = export_in_child(new, step, 0);
        bool is_old = computes("net.onnx", old);
        ck_assert(is_old ? signal && !news : computes("net.onnx", new));
        olds += is_old;
        news += !is_old;
    }
    ck_assert(olds >= 4 && news >= 3);
    ck_assert_int_eq(entry_count(".", ""), 2);
}

TEST(a_kill_in_the_middle_of_the_data_leaves_the_earlier_model) {
    cm_module *old = network();
    cm_export(old, "net.onnx", ROWS, .external_data = true);
    ck_assert_int_eq(export_in_child(network(), -1, 20000), SIGXFSZ);
    ck_assert(computes("net.onnx", old));
    ck_assert_int_gt(entry_count(".", ""), 2);
    cm_export(old, "net.onnx", ROWS, .external_data = true);
    ck_assert_int_eq(entry_count(".", ""), 2);
}

/* The second time, the new weights are the old ones, so both models share a data file. */
TEST_EACH(a_failure_at_any_step_leaves_the_earlier_model_and_nothing_else, 2) {
    cm_module *old = network(), *new = network();
    int failures = 0;
    for (int step = 0; step < 8; step++) {
        cm_export(old, "net.onnx", ROWS, .external_data = true);
        cm_scope scope = cm_scope_begin();
        steps_left = step;
        cm_export(_i ? old : new, "net.onnx", ROWS, .external_data = true);
        steps_left = -1;
        bool failed = cm_scope_end(scope);
        failures += failed;
        ck_assert(computes("net.onnx", failed || _i ? old : new));
        ck_assert_int_eq(entry_count(".", ""), 2);
    }
    ck_assert_int_eq(failures, 4);
}

static void *save_often(void *net) {
    cm_status status = CM_OK;
    for (int i = 0; !status && i < 30; i++)
        status = cm_export(net, "net.onnx", ROWS, .external_data = true);
    return status ? net : NULL;
}

TEST(saves_at_once_leave_one_whole_model) {
    cm_module *first = network(), *second = network();
    pthread_t thread;
    void *failed = NULL;
    ck_assert(!pthread_create(&thread, NULL, save_often, first));
    ck_assert(!save_often(second) && !pthread_join(thread, &failed) && !failed);
    ck_assert(computes("net.onnx", first) || computes("net.onnx", second));
    ck_assert_int_eq(entry_count(".", ""), 2);
}

TEST(a_model_without_its_data_is_described_but_not_run) {
    cm_module *net = network();
    cm_export(net, "net.onnx", ROWS, .external_data = true);
    cm_bytes bytes = contents("net.onnx");
    assert_fails(cm_model_module(cm_model_open_memory(bytes.data, bytes.size)),
                 CM_ERROR_UNSUPPORTED, "has no folder");
    ck_assert(!unlink(data_file()));
    ck_assert_int_eq(cm_model_describe(cm_model_open("net.onnx"))->parameter_count,
                     cm_parameter_count(net));
    assert_fails(cm_import("net.onnx"), CM_ERROR_FILE,
                 "the external data of '0.weight': cannot read './net.onnx.");
}

TEST(memory_gets_the_bytes_that_a_file_would) {
    cm_module *net = network();
    cm_exported_bytes buffer;
    cm_verification proof;
    cm_export(net, NULL, ROWS, .to_memory = &buffer, .verify = &proof);
    ck_assert(!entry_count(".", "") && proof.compared == 1);
    cm_export(net, "net.onnx", ROWS);
    ck_assert(file_holds("net.onnx", (cm_bytes){buffer.data, buffer.size}));
    cm_tensor *x = cm_randn(CM_SHAPE(3, 40));
    assert_equal(cm_forward(cm_model_module(cm_model_open_memory(buffer.data, buffer.size)), x),
                 cm_forward(net, x));
    assert_fails(cm_model_open_memory(buffer.data, buffer.size / 2), CM_ERROR_FORMAT, "cut off");
    assert_fails(cm_model_open_memory(NULL, 1), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_export(net, "net.onnx", ROWS, .to_memory = &buffer), CM_ERROR_ARGUMENT,
                 "does not go with a path");
}
