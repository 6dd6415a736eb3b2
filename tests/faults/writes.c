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

static cm_status save_options(struct world *world) {
    return cm_session_options_save(CM_SESSION_OPTIONS(.threads = (int)world->seed), "file");
}

static cm_status save_optimized(struct world *world) {
    return cm_status_of(
        cm_session_open(model_of(world), .provider = "cpu", .optimized_path = "file"));
}

/* Its times never change, since it is made once. */
static cm_status save_profile(struct world *world) {
    static cm_profile *profiles[2];
    cm_profile **profile = &profiles[world->seed - 1];
    if (!*profile)
        cm_session_run(cm_session_open(model_of(world), .provider = "cpu"),
                       CM_TENSORS(world->images), .profile = *profile = cm_profile_new());
    return cm_profile_save(*profile, "file");
}

static cm_status (*const writers[])(struct world *) = {
    export,    convert,     export_gradients, save_state,     save_checkpoint,
    write_npy, write_proto, save_options,     save_optimized, save_profile,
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

enum { CUTS = 40 };

static void set_disk_size(rlim_t bytes) {
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){CM_MIN(bytes, limit.rlim_max), limit.rlim_max});
}

/* Check's own files are held to the size too, so nothing is asserted meanwhile. */
static void assert_disk_fills(cm_status (*write)(struct world *), struct world *world,
                              size_t size) {
    cm_scope scope = cm_scope_begin();
    set_disk_size(size);
    cm_status status = write(world);
    set_disk_size(RLIM_INFINITY);
    ck_assert_int_eq(cm_scope_end(scope), status);
    ck_assert_msg(status == CM_ERROR_FILE && strstr(cm_last_error(), "'file'"), "%s",
                  cm_last_error());
}

TEST_EACH(a_disk_may_fill_at_any_byte, COUNT(writers)) {
    struct world worlds[2];
    cm_bytes files[2];
    write_both(_i, worlds, files);
    for (size_t cut = 0; cut <= CUTS; cut++) {
        assert_disk_fills(writers[_i], &worlds[1], (files[1].size - 1) * cut / CUTS);
        ck_assert(file_holds("file", files[0]));
        ck_assert_int_eq(entry_count(".", ""), 3);
    }
}

/* With a rate of zero, each fit is like the last. */
static cm_status fit(struct world *world, const char *log, const char *plot) {
    cm_trainer *trainer =
        cm_trainer_new(world->net, cm_sgd(world->net, 0), .loss = {"cross_entropy"}, .eager = true);
    cm_loader *loader = cm_loader_new(CM_TENSORS(world->images, world->labels), 4);
    return cm_fit(trainer, loader, .history = log, .plot = plot) ? CM_OK : cm_last_status();
}

static cm_status write_history(struct world *world) {
    return fit(world, "file", NULL);
}

static cm_status write_plot(struct world *world) {
    return fit(world, NULL, "file");
}

/* A fit also writes them as it starts, with no epoch in them. */
TEST_EACH(a_fit_s_reports_stay_whole_when_the_disk_fills, 2) {
    cm_status (*write)(struct world *) = _i ? write_plot : write_history;
    const char *ending = _i ? "</svg>\n" : "\n";
    struct world world = new_world(1);
    ck_assert(!write(&world));
    size_t size = contents("file").size, length = strlen(ending);
    for (size_t cut = 0; cut <= CUTS; cut++) {
        assert_disk_fills(write, &world, (size - 1) * cut / CUTS);
        cm_bytes left = contents("file");
        ck_assert(left.size > length && !memcmp(left.data + left.size - length, ending, length));
        ck_assert_int_eq(entry_count(".", ""), 1);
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
