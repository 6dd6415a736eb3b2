/* Times every tiling of Vulkan's products on a set of shapes, beside the one that is chosen. The
 * costs in src/vulkan/kernels/tiling.c should agree with what this prints.
 *
 *   tilings [WORD]    only the shapes whose name has WORD
 *
 * Each shape has a process, so that they compile their pipelines together. They time in turn. */
#include "ops/matmul.h"
#include "ops/window.h"
#include "vulkan/kernels/tiling.h"

#include <cameo/cameo.h>

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A product is (rows, columns, depth), and its kind says which factors are transposed. A
 * convolution is (batch, x channels, y channels, side, kernel, stride), and its kind is the
 * one of x, w and y that it gives. */
static const struct shape {
    const char *kind;
    cm_dtype dtype;
    int sizes[6];
} shapes[] = {
    {"nn", CM_F32, {4096, 4096, 4096}},     {"nt", CM_F32, {4096, 3072, 768}},
    {"tn", CM_F32, {3072, 768, 4096}},      {"nt", CM_F32, {128, 512, 784}},
    {"tn", CM_F32, {512, 784, 128}},        {"nt", CM_F32, {128, 10, 256}},
    {"nt", CM_F32, {128, 1536, 384}},       {"nt", CM_F32, {128, 384, 1536}},
    {"nt", CM_F32, {128, 384, 384}},        {"nt", CM_F32, {2048, 512, 128}},
    {"nn", CM_F32, {2048, 128, 512}},       {"tn", CM_F32, {512, 128, 2048}},
    {"nt", CM_F32, {1, 1000, 512}},         {"nt", CM_F32, {1, 50257, 768}},
    {"nn", CM_F32, {4, 3072, 768}},         {"nn", CM_F16, {4096, 4096, 4096}},
    {"nt", CM_F16, {4096, 3072, 768}},      {"nt", CM_F16, {4096, 768, 768}},
    {"tn", CM_F16, {768, 768, 4096}},       {"tn", CM_F16, {3072, 768, 4096}},
    {"nt", CM_F16, {128, 1536, 384}},       {"nt", CM_F16, {4096, 50257, 768}},
    {"nn", CM_F16, {4096, 768, 50257}},     {"tn", CM_F16, {50257, 768, 4096}},
    {"y", CM_F32, {1, 3, 64, 224, 7, 2}},   {"y", CM_F32, {1, 64, 64, 56, 3, 1}},
    {"y", CM_F32, {1, 256, 256, 14, 3, 1}}, {"y", CM_F32, {1, 512, 512, 7, 3, 1}},
    {"y", CM_F32, {64, 32, 64, 14, 3, 1}},  {"x", CM_F32, {64, 32, 64, 14, 3, 1}},
    {"w", CM_F32, {64, 32, 64, 14, 3, 1}},  {"y", CM_F32, {64, 1, 32, 28, 3, 1}},
    {"w", CM_F32, {64, 1, 32, 28, 3, 1}},   {"y", CM_F16, {32, 128, 128, 28, 3, 1}},
};

static const int slice_counts[] = {1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128};
enum { REPEATS = 16 };

struct problem {
    cm_window window;
    cm_operand operands[3];
    cm_storage *slots[3];
    cm_task tasks[REPEATS]; /* all the same, so each waits for the one before */
    int64_t rows, columns, depth;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static cm_tensor *random_on(cm_device *device, cm_dtype dtype, cm_shape shape) {
    cm_tensor *like = cm_expand(cm_to(cm_zeros(CM_SHAPE(1)), device), shape);
    return cm_cast(cm_sub(cm_rand_like(like), cm_scalar(0.5)), dtype);
}

static cm_tensor *factor(cm_device *device, cm_dtype dtype, char kind, int rows, int columns) {
    if (kind == 'n') return random_on(device, dtype, CM_SHAPE(rows, columns));
    return cm_transpose(random_on(device, dtype, CM_SHAPE(columns, rows)), 0, 1);
}

static bool prepare(cm_device *device, const struct shape *shape, struct problem *problem) {
    const int *n = shape->sizes;
    const cm_op *op = &cm_op_matmul;
    cm_tensor *tensors[3];
    if (shape->kind[1]) {
        tensors[0] = factor(device, shape->dtype, shape->kind[0], n[0], n[2]);
        tensors[1] = factor(device, shape->dtype, shape->kind[1], n[2], n[1]);
        tensors[2] = factor(device, shape->dtype, 'n', n[0], n[1]);
        *problem = (struct problem){.rows = n[0], .columns = n[1], .depth = n[2]};
    } else {
        int side = n[3] / n[5];
        cm_tensor *x = random_on(device, shape->dtype, CM_SHAPE(n[0], n[1], n[3], n[3]));
        cm_tensor *w = random_on(device, shape->dtype, CM_SHAPE(n[2], n[1], n[4], n[4]));
        cm_tensor *y = random_on(device, shape->dtype, CM_SHAPE(n[0], n[2], side, side));
        int64_t taps = (int64_t)n[4] * n[4], places = (int64_t)n[0] * side * side;
        const struct {
            const cm_op *op;
            cm_tensor *tensors[3];
            int64_t rows, columns, depth;
        } variants[] = {{&cm_op_conv_weight_gradient, {x, y, w}, n[2], n[1] * taps, places},
                        {&cm_op_conv_transpose, {y, w, x}, n[1], places, n[2] * taps},
                        {&cm_op_conv, {x, w, y}, n[2], places, n[1] * taps}},
          *variant = &variants[shape->kind[0] - 'w'];
        cm_window_options options = {CM_OPTIONS_SIZE(cm_window_options), .stride = n[5],
                                     .padding = n[4] / 2};
        *problem = (struct problem){cm_window_from(&options, 0), .rows = variant->rows,
                                    .columns = variant->columns, .depth = variant->depth};
        op = variant->op;
        memcpy(tensors, variant->tensors, sizeof tensors);
    }
    if (cm_scope_status()) return false;
    for (int i = 0; i < 3; i++) {
        problem->operands[i] = (cm_operand){tensors[i]->layout, i};
        problem->slots[i] = tensors[i]->storage;
    }
    for (int i = 0; i < REPEATS; i++)
        problem->tasks[i] = (cm_task){
            op, &problem->window, problem->operands, problem->operands + 2, 2, .path = ""};
    return !cm_device_finish(device);
}

/* Microseconds for one of `count` products. It is NaN if the tiling does not fit. */
static double microseconds(cm_device *device, struct problem *problem, const cm_vk_tiling *tiling,
                           int slices, size_t count, int rounds) {
    const cm_provider *provider = device->provider;
    cm_vk_tiling_hooks = (struct cm_vk_tiling_hooks){tiling, slices};
    void *program;
    if (provider->compile(device, problem->tasks, count, &program)) return NAN;
    double least = NAN;
    for (int round = 0; round < rounds; round++) {
        double start = now();
        if (provider->launch(device, program, problem->slots) || cm_device_finish(device)) break;
        if (tiling && !cm_vk_tiling_hooks.uses) break;
        least = fmin(least, (now() - start) * 1e6 / (double)count);
    }
    provider->discard(device, program);
    return least;
}

static bool is_worth_trying(const struct problem *problem, const cm_vk_tiling *tiling, int slices) {
    int64_t tiles =
        cm_ceil_div(problem->rows, tiling->rows) * cm_ceil_div(problem->columns, tiling->columns);
    bool is_large = problem->rows * problem->columns * problem->depth > 1000000000;
    if ((int64_t)tiling->rows * (is_large ? 64 : 512) < problem->rows && tiling->rows < 64)
        return false;
    if (tiling->rows <= 4 && problem->rows > 64) return false;
    return slices == 1 || (tiles * slices < 2048 && problem->depth / slices >= 32);
}

static void take_turn(int file, short type) {
    fcntl(file, F_SETLKW, &(struct flock){.l_type = type});
}

static int measure(const struct shape *shape, const char *name, int turns) {
    cm_device *device = cm_device_open("vulkan");
    static struct problem problem;
    take_turn(turns, F_RDLCK);
    if (!prepare(device, shape, &problem))
        return fprintf(stderr, "%s: %s\n", name, cm_last_error()), 1;
    /* The first pass compiles. */
    for (int timed = 0; timed < 2; timed++) {
        if (timed) take_turn(turns, F_UNLCK), take_turn(turns, F_WRLCK);
        size_t count = !timed                                                        ? 1
                       : problem.rows * problem.columns * problem.depth > 4000000000 ? 3
                                                                                     : REPEATS;
        double chosen = microseconds(device, &problem, NULL, 0, count, 1 + 3 * timed);
        if (timed) printf("%s\tchosen\t0\t%.2f\n", name, chosen);
        for (const cm_vk_tiling *t = cm_vk_tilings; t->rows; t++) {
            for (size_t i = 0; i < (timed ? CM_COUNT(slice_counts) : 2); i++) {
                if (!is_worth_trying(&problem, t, slice_counts[i])) continue;
                if (shape->dtype == CM_F16 && t->engine != CM_VK_MATRICES) continue;
                double time =
                    microseconds(device, &problem, t, slice_counts[i], count, 1 + 3 * timed);
                if (timed && !isnan(time))
                    printf("%s\t%d %ux%ux%u %ux%u %u\t%d\t%.2f\n", name, t->engine, t->rows,
                           t->columns, t->slab, t->own_rows, t->own_columns, t->buffers,
                           slice_counts[i], time);
            }
        }
    }
    return fflush(stdout);
}

int main(int count, char **arguments) {
    FILE *turns = tmpfile();
    if (!turns) return perror("tilings"), 1;
    puts("shape\tengine, tile, own, buffers\tslices\tmicroseconds");
    fflush(stdout);
    for (const struct shape *shape = shapes; shape < shapes + CM_COUNT(shapes); shape++) {
        cm_text name = {0};
        cm_append(&name, "%s %s", shape->kind, cm_dtype_name(shape->dtype));
        for (size_t i = 0; i < CM_COUNT(shape->sizes) && shape->sizes[i]; i++)
            cm_append(&name, " %d", shape->sizes[i]);
        if ((count < 2 || strstr(name.chars, arguments[1])) && !fork())
            exit(measure(shape, name.chars, fileno(turns)));
    }
    int failed = 0;
    for (int status; wait(&status) > 0;) failed |= status != 0;
    return fclose(turns) || failed;
}
