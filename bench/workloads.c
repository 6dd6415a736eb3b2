#include "workloads.h"

#include "models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Data ---- */

/* A tensor's numbers repeat after this many, a prime, so that large ones are quickly made. */
enum { PERIOD = 1000003 };

static uint32_t seed_of(const char *name) {
    uint32_t seed = 0;
    while (*name) seed = seed * 31 + (uint8_t)*name++;
    return seed;
}

/* From 0 to 2^24 - 1. */
static uint32_t draw(uint32_t seed, int64_t index) {
    uint32_t x = seed * 40503 + (uint32_t)index;
    for (int round = 0; round < 3; round++) x = (x ^ x >> 15) * 0x2c1b3c6dU;
    return x >> 8;
}

static int64_t count_of(cm_shape shape) {
    return cm_element_count(cm_zeros(shape));
}

static cm_tensor *repeat_to(cm_tensor *period, cm_shape shape) {
    cm_dtype dtype = cm_dtype_of(period);
    const void *source = cm_data(period);
    size_t size = cm_dtype_size(dtype), bytes = size * (size_t)count_of(shape);
    char *elements = source ? malloc(bytes) : NULL;
    if (!elements) return cm_fail(CM_ERROR_MEMORY, "no memory for %zu bytes of data", bytes);
    for (size_t done = 0, step = size * PERIOD; done < bytes; done += step)
        memcpy(elements + done, source, bytes - done < step ? bytes - done : step);
    return cm_tensor_borrow(dtype, shape, elements, .release = free, .context = elements);
}

/* Uniform within `reach` of `centre`. An integer type drops the fraction. */
static cm_tensor *uniform(const char *name, cm_dtype dtype, cm_shape shape, double centre,
                          double reach) {
    static double numbers[PERIOD];
    cm_scope scope = cm_scope_begin();
    int64_t count = count_of(shape) < PERIOD ? count_of(shape) : PERIOD;
    uint32_t seed = seed_of(name);
    for (int64_t i = 0; i < count; i++) numbers[i] = centre + reach * (draw(seed, i) / 0x1p23 - 1);
    cm_tensor *period = cm_cast(cm_tensor_new(CM_F64, CM_SHAPE(count), numbers), dtype);
    return cm_scope_return(scope, repeat_to(period, shape));
}

static cm_tensor *integers(const char *name, cm_shape shape, int limit) {
    return uniform(name, CM_I64, shape, limit / 2.0, limit / 2.0);
}

/* Matrices keep the scale of their input, biases and means are near 0, and the rest near 1. */
static void set_weights(cm_module *net) {
    for (const cm_named *named = cm_variables(net); named->name; named++) {
        cm_tensor *x = named->tensor;
        if (cm_dtype_of(x) != CM_F32) continue;
        double centre = strstr(named->name, "bias") || strstr(named->name, "mean") ? 0 : 1;
        double reach = 0.1;
        if (cm_rank(x) > 1) {
            centre = 0;
            reach = sqrt(3.0 * (double)cm_size(x, 0) / (double)cm_element_count(x));
        }
        cm_scope scope = cm_scope_begin();
        cm_assign(x, uniform(named->name, CM_F32, cm_shape_of(x), centre, reach));
        cm_scope_return(scope, NULL);
    }
}

/* ---- Models ---- */

static void classify(workload *work, cm_module *net, cm_shape shape) {
    work->net = net;
    work->inputs[0] = uniform("input", CM_F32, shape, 0, 1);
    if (work->recipe->kind == TRAINING)
        work->inputs[1] = integers("labels", CM_SHAPE(cm_size(work->inputs[0], 0)), 10);
}

static void make_mlp(workload *work) {
    classify(work, new_mlp(work->small ? 32 : 512), CM_SHAPE(work->small ? 8 : 128, 784));
}

static void make_cnn(workload *work) {
    classify(work, new_cnn(work->small ? 4 : 32), CM_SHAPE(work->small ? 2 : 64, 1, 28, 28));
}

static void make_resnet18(workload *work) {
    int side = work->small ? 32 : 224;
    classify(work, new_resnet18(work->small ? 4 : 64), CM_SHAPE(1, 3, side, side));
}

static void read_text(workload *work, transformer_sizes sizes, int batch, int length) {
    if (work->small) {
        sizes = (transformer_sizes){2, 32, 2, 50, 16};
        batch = batch > 1 ? 2 : 1;
        length = 16;
    }
    bool trains = work->recipe->kind == TRAINING;
    work->net = trains ? new_gpt(sizes) : new_encoder(sizes);
    work->inputs[0] = integers("input", CM_SHAPE(batch, length), sizes.vocabulary);
    if (trains) work->inputs[1] = integers("labels", CM_SHAPE(batch, length), sizes.vocabulary);
}

static void make_gpt(workload *work) {
    read_text(work, (transformer_sizes){4, 128, 4, 256, 128}, 16, 128);
}

static void make_gpt2(workload *work) {
    read_text(work, (transformer_sizes){12, 768, 12, 50257, 1024}, 8, 512);
}

static void make_encoder(workload *work) {
    read_text(work, (transformer_sizes){6, 384, 12, 30522, 512}, 1, 128);
}

/* ---- Kernels: modules with no inputs, whose operands are their buffers ---- */

static void add_operand(workload *work, const char *name, cm_shape shape) {
    cm_scope scope = cm_scope_begin();
    cm_add_buffer(work->net, name, uniform(name, work->recipe->dtype, shape, 0, 2));
    cm_scope_return(scope, NULL);
}

#define KERNEL_FORWARD(name, expression)                                 \
    static cm_tensor *name(cm_module *self, cm_tensor *const inputs[]) { \
        (void)inputs;                                                    \
        cm_tensor *x = cm_member(self, "x");                             \
        return expression;                                               \
    }

KERNEL_FORWARD(product, cm_matmul(x, cm_member(self, "y")))
KERNEL_FORWARD(copy, cm_detach(x))
KERNEL_FORWARD(add, cm_add(x, cm_member(self, "y")))
KERNEL_FORWARD(gelu, cm_gelu(x))
KERNEL_FORWARD(softmax, cm_softmax(x, 1))
KERNEL_FORWARD(layer_norm, cm_layer_norm(x, cm_member(self, "weight"), cm_member(self, "bias")))

static void make_product(workload *work) {
    int side = work->small ? 64 : 4096;
    work->net = cm_module_new("Kernel", product, NULL, 0);
    add_operand(work, "x", CM_SHAPE(side, side));
    add_operand(work, "y", CM_SHAPE(side, side));
    work->operations = 2 * pow(side, 3);
}

/* Each operand is 256 MiB, in rows of `width`: far more than a cache holds. */
static void stream(workload *work, cm_forward_function *forward, int width, int operands) {
    int64_t bytes = work->small ? 1 << 16 : 1 << 28;
    cm_shape shape = CM_SHAPE(bytes / (int64_t)cm_dtype_size(work->recipe->dtype) / width, width);
    work->net = cm_module_new("Kernel", forward, NULL, 0);
    add_operand(work, "x", shape);
    if (operands > 1) add_operand(work, "y", shape);
    work->bytes = (double)bytes * (operands + 1);
}

static void make_copy(workload *work) {
    stream(work, copy, 4096, 1);
}

static void make_add(workload *work) {
    stream(work, add, 4096, 2);
}

static void make_gelu(workload *work) {
    stream(work, gelu, 4096, 1);
}

static void make_softmax(workload *work) {
    stream(work, softmax, 4096, 1);
}

static void make_layer_norm(workload *work) {
    stream(work, layer_norm, 1024, 1);
    add_operand(work, "weight", CM_SHAPE(1024));
    add_operand(work, "bias", CM_SHAPE(1024));
}

const workload_recipe workload_recipes[] = {
    {"mlp", TRAINING, CM_F32, make_mlp},
    {"cnn", TRAINING, CM_F32, make_cnn},
    {"gpt", TRAINING, CM_F32, make_gpt},
    {"resnet18", INFERENCE, CM_F32, make_resnet18},
    {"encoder", INFERENCE, CM_F32, make_encoder},
    {"gpt2", TRAINING, CM_F16, make_gpt2},
    {"product_f32", KERNEL, CM_F32, make_product},
    {"product_f16", KERNEL, CM_F16, make_product},
    {"copy", KERNEL, CM_F32, make_copy},
    {"add_f32", KERNEL, CM_F32, make_add},
    {"add_f16", KERNEL, CM_F16, make_add},
    {"gelu_f32", KERNEL, CM_F32, make_gelu},
    {"gelu_f16", KERNEL, CM_F16, make_gelu},
    {"softmax_f32", KERNEL, CM_F32, make_softmax},
    {"softmax_f16", KERNEL, CM_F16, make_softmax},
    {"layer_norm_f32", KERNEL, CM_F32, make_layer_norm},
    {"layer_norm_f16", KERNEL, CM_F16, make_layer_norm},
    {NULL},
};

const workload_recipe *find_workload(const char *name) {
    const workload_recipe *recipe = workload_recipes;
    while (recipe->name && strcmp(recipe->name, name) != 0) recipe++;
    return recipe->name ? recipe : NULL;
}

/* ---- Running ---- */

static cm_tensor *train(void *context, cm_tensor *const batch[]) {
    const workload *work = context;
    if (work->recipe->dtype == CM_F16) cm_autocast(CM_F16);
    cm_tensor *loss = cm_cross_entropy(cm_forward(work->net, batch[0]), batch[1]);
    cm_minimize(work->optimizer, loss);
    return loss;
}

static cm_tensor *infer(void *context, cm_tensor *const inputs[]) {
    const workload *work = context;
    cm_no_grad();
    return cm_forward_list(work->net, inputs);
}

cm_status start_workload(workload *work, const workload_recipe *recipe, cm_device *device,
                         bool small) {
    *work = (workload){recipe, small};
    recipe->make(work);
    if (recipe->kind != KERNEL) set_weights(work->net);
    cm_module_to(work->net, device);
    bool trains = recipe->kind == TRAINING;
    cm_set_training(work->net, trains);
    if (trains)
        work->optimizer = cm_adamw(work->net, 1e-3, .loss_scaling = recipe->dtype == CM_F16);
    work->function = cm_compile(trains ? train : infer, work, .no_fallback = true);
    return cm_scope_status();
}

cm_tensor *sample_workload(const workload *work) {
    enum { LOSSES = 3, SAMPLES = 1024 };
    cm_scope scope = cm_scope_begin();
    if (work->recipe->kind == TRAINING) {
        float losses[LOSSES];
        for (int i = 0; i < LOSSES; i++) losses[i] = (float)cm_item(run_workload(work));
        return cm_scope_return(scope, cm_tensor_new(CM_F32, CM_SHAPE(LOSSES), losses));
    }
    cm_tensor *result = cm_flatten(cm_to(run_workload(work), cm_cpu()), 0);
    int64_t places[SAMPLES], count = cm_element_count(result);
    for (int64_t i = 0; i < SAMPLES; i++)
        places[i] = count ? count - 1 - i * 2654435761 % count : 0;
    cm_tensor *index = cm_tensor_new(CM_I64, CM_SHAPE(SAMPLES), places);
    return cm_scope_return(scope, cm_cast(cm_index_select(result, 0, index), CM_F32));
}
