/* Seeded random programs that read and assign variables, compiled against eager. They stress what a
 * schedule decides: views, reuse of the arena, writing in place, and moves between two devices. */
#include "cpu/cpu.h"
#include "ops/random.h"
#include "support/test.h"
#include "trace/variable.h"

#include <stdio.h>
#include <stdlib.h>

enum { VARIABLES = 3, STEPS = 14, SIDE = 4 };

/* ---- A device with memory of its own and few kernels, which borrows the CPU's ---- */

static bool takes_little(cm_device *device, const cm_request *request) {
    (void)device;
    return request->op->family == CM_FAMILY_ELEMENTWISE || request->op->family == CM_FAMILY_COPY;
}

static cm_status allocate(cm_device *device, size_t bytes, void **memory) {
    (void)device;
    *memory = memset(malloc(bytes + 1), 0xff, bytes);
    return CM_OK;
}

static void give_back(cm_device *device, void *memory) {
    (void)device;
    free(memory);
}

static cm_status copy(cm_device *device, cm_storage *to, size_t to_offset, const cm_storage *from,
                      size_t from_offset, size_t bytes) {
    (void)device;
    memcpy((char *)to->memory + to_offset, (char *)from->memory + from_offset, bytes);
    return CM_OK;
}

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    for (int i = 0; i < task->input_count; i++)
        if (slots[task->inputs[i].slot]->device != device)
            return cm_raise(CM_ERROR_DEVICE, "an input is elsewhere");
    if (slots[task->outputs->slot]->device != device)
        return cm_raise(CM_ERROR_DEVICE, "an output is elsewhere");
    return cm_cpu_provider.run(cm_cpu(), task, slots);
}

static const cm_provider small_provider = {
    CM_PROVIDER_VERSION, "small",   .takes = takes_little, .allocate = allocate, .free = give_back,
    .copy = copy,        .run = run};
static cm_device small = {CM_STATIC_OBJECT(&cm_device_class), &small_provider, .name = "small:0"};

/* ---- Programs ---- */

struct program {
    uint64_t seed;
    cm_tensor *variables[VARIABLES];
};

static cm_tensor *apply_one(uint32_t kind, cm_tensor *a, cm_tensor *b) {
    cm_shape square = CM_SHAPE(SIDE, SIDE);
    switch (kind % 10) {
    case 0:
        return cm_tanh(a);
    case 1:
        return cm_sub(a, b);
    case 2:
        return cm_mul(a, cm_slice(b, 0, 1, 2));
    case 3:
        return cm_transpose(a, 0, 1);
    case 4:
        return cm_slice_by(a, 1, CM_DIM(-1), CM_DIM(-CM_END), -1);
    case 5:
        return cm_reshape(cm_transpose(cm_reshape(a, CM_SHAPE(2, -1)), 0, 1), square);
    case 6:
        return cm_sin(cm_matmul(a, b));
    case 7:
        return cm_expand(cm_mean(a, .axes = CM_AXES(0)), square);
    case 8:
        return cm_slice(cm_concat(CM_TENSORS(a, b), 0), 0, 2, 2 + SIDE);
    default:
        return cm_add(a, cm_rand(square));
    }
}

static cm_tensor *run_program(void *context, cm_tensor *const x[]) {
    const struct program *program = context;
    cm_tensor *values[2 + VARIABLES + STEPS] = {x[0], cm_ones(CM_SHAPE(SIDE, SIDE))};
    uint32_t count = 2, words[4];
    for (int i = 0; i < VARIABLES; i++) values[count++] = program->variables[i];
    for (uint64_t step = 0; step < STEPS; step++) {
        cm_philox((cm_key){program->seed, 0}, step, words);
        cm_tensor *a = values[words[0] % count], *b = values[words[1] % count];
        if (words[3] % 3)
            values[count++] = apply_one(words[2], a, b);
        else
            cm_assign(program->variables[words[2] % VARIABLES],
                      words[1] & 1 ? a : apply_one(words[1] >> 1, a, b));
    }
    return cm_tuple(cm_detach(values[count - 1]), cm_detach(values[words[0] % count]));
}

static cm_tensor *three_runs(uint64_t seed, cm_device *device) {
    cm_seed(seed);
    struct program program = {seed};
    for (int i = 0; i < VARIABLES; i++)
        program.variables[i] =
            cm_variable(cm_to(cm_rand(CM_SHAPE(SIDE, SIDE)), device ? device : cm_cpu()));
    cm_tensor *seen[3 * 2 + VARIABLES + 2] = {cm_detach(program.variables[0])}, **next = seen + 1;
    cm_function *function = cm_compile(run_program, &program);
    for (int i = 0; i < 3; i++) {
        cm_tensor *const *x = CM_TENSORS(cm_rand(CM_SHAPE(SIDE, SIDE)));
        cm_tensor *result = device ? cm_call(function, x) : run_program(&program, x);
        *next++ = cm_at(result, 0);
        *next++ = cm_at(result, 1);
    }
    memcpy(next, program.variables, sizeof program.variables);
    return cm_tuple_list(seen);
}

TEST_EACH(random_programs_compile_to_the_same_results, 2) {
    for (uint64_t seed = 0; seed < 600; seed++) {
        cm_scope scope = cm_scope_begin();
        char label[32];
        snprintf(label, sizeof label, "seed %d", (int)seed);
        assert_close_in(label, three_runs(seed, _i ? &small : cm_cpu()), three_runs(seed, NULL),
                        1e-5);
        ck_assert(!cm_scope_end(scope));
    }
}

static cm_tensor *squares_a_matrix(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_matmul(x[0], x[0]);
}

TEST(only_compiled_code_falls_back_and_only_if_allowed) {
    cm_tensor *ones = cm_ones(CM_SHAPE(2, 2)), *const *x = CM_TENSORS(cm_to(ones, &small));
    cm_tensor *square = cm_call(cm_compile(squares_a_matrix, NULL), x);
    ck_assert_ptr_eq(cm_device_of(square), &small);
    assert_equal(cm_add(square, ones), cm_full(CM_F32, CM_SHAPE(2, 2), 3));
    assert_fails(cm_call(cm_compile(squares_a_matrix, NULL, .no_fallback = true), x),
                 CM_ERROR_UNSUPPORTED,
                 "small:0 has no kernel for this, and falling back to the CPU is turned off");
    assert_fails(squares_a_matrix(NULL, x), CM_ERROR_UNSUPPORTED, "small:0 has no kernel");
    assert_fails(cm_add(square, FLOATS(1, 2)), CM_ERROR_DEVICE, "on small:0 and cpu");
}
