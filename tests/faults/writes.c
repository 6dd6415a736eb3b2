/* Every way to write a file, against a disk that fills up and a process that is killed. */
#include "faults/world.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static cm_status export(struct world *world) {
    return cm_export(world->net, "file", IMAGES);
}

static const char *model_of(const struct world *world) {
    return world->seed == 1 ? "1.onnx" : "2.onnx";
}

static cm_status convert(struct world *world) {
    return cm_convert(model_of(world), "file", .weights = CM_F16);
}

static cm_status export_gradients(struct world *world) {
    return cm_export_gradients(model_of(world), "file");
}

static cm_status save_state(struct world *world) {
    return cm_save_state(world->net, "file");
}

static cm_status save_checkpoint(struct world *world) {
    return cm_checkpoint_save(cm_checkpoint_new(world->net, .optimizer = world->adamw), "file");
}

static cm_status write_npy(struct world *world) {
    return cm_write_npy("file", weights_of(world->net));
}

static cm_status write_proto(struct world *world) {
    return cm_write_tensor_proto("file", weights_of(world->net), "weights");
}

static cm_status (*const writers[])(struct world *) = {
    export, convert, export_gradients, save_state, save_checkpoint, write_npy, write_proto,
};

/* Leaves the first world's file in place. */
static void write_both(int writer, struct world worlds[], cm_bytes files[]) {
    for (int i = 1; i >= 0; i--) {
        worlds[i] = new_world(1 + (uint64_t)i);
        cm_export(worlds[i].net, model_of(&worlds[i]), IMAGES);
        writers[writer](&worlds[i]);
        assert_ok();
        files[i] = contents("file");
    }
    ck_assert(!file_holds("file", files[1]));
}

TEST_EACH(a_disk_may_fill_at_any_byte, COUNT(writers)) {
    enum { CUTS = 40 };
    struct world worlds[2];
    cm_bytes files[2];
    write_both(_i, worlds, files);
    struct rlimit usual;
    ck_assert(!getrlimit(RLIMIT_FSIZE, &usual));
    signal(SIGXFSZ, SIG_IGN);
    for (size_t cut = 0; cut <= CUTS; cut++) {
        cm_scope scope = cm_scope_begin();
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(files[1].size - 1) * cut / CUTS, usual.rlim_max});
        cm_status status = writers[_i](&worlds[1]);
        setrlimit(RLIMIT_FSIZE, &usual);
        ck_assert_int_eq(cm_scope_end(scope), status);
        ck_assert_msg(status == CM_ERROR_FILE && strstr(cm_last_error(), "'file'"), "%s",
                      cm_last_error());
        ck_assert(file_holds("file", files[0]));
        ck_assert_int_eq(entry_count(".", ""), 3);
    }
}

static void write_for_ever(int writer, struct world worlds[]) {
    for (int turn = 1;; turn = !turn) {
        cm_scope scope = cm_scope_begin();
        writers[writer](&worlds[turn]);
        if (cm_scope_end(scope)) _exit(1);
    }
}

TEST_EACH(a_kill_at_any_moment_leaves_one_file_or_the_other, COUNT(writers)) {
    struct world worlds[2];
    cm_bytes files[2];
    write_both(_i, worlds, files);
    for (int round = 0; round < 20; round++) {
        long delay = (long)cm_item(cm_randint(0, 10000000, CM_SCALAR_SHAPE));
        pid_t child = fork();
        if (!child) write_for_ever(_i, worlds);
        ck_assert_int_gt(child, 0);
        nanosleep(&(struct timespec){0, delay}, NULL);
        kill(child, SIGKILL);
        int status = 0;
        ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
        ck_assert_int_eq(WTERMSIG(status), SIGKILL);
        ck_assert(file_holds("file", files[0]) || file_holds("file", files[1]));
    }
}
