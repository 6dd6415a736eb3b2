/* Makes the inputs of an op case from their description, and wraps its function. */
#include "support/op_cases.h"

#include "ops/random.h"

#include <stdlib.h>

struct description {
    cm_port port;
    char kind;
    long limit;
};

static int parse(const op_case *which, struct description inputs[]) {
    static const char *const names[CASE_MOST_INPUTS] = {"x0", "x1", "x2", "x3", "x4", "x5"};
    int count = 0;
    for (char *at = (char *)which->inputs; *at; count++) {
        ck_assert_int_lt(count, CASE_MOST_INPUTS);
        struct description *input = &inputs[count];
        char kind = *at;
        cm_dtype dtype = kind == 'i'   ? CM_I64
                         : kind == 's' ? CM_I32
                         : kind == 'b' ? CM_BOOL
                                       : CM_F32;
        *input = (struct description){{names[count], dtype}, kind, strtol(at + 1, &at, 10)};
        cm_shape *shape = &input->port.shape;
        while (*at != ')' && *++at != ')') {
            bool dynamic = *at == 'n' || *at == 'm';
            shape->dims[shape->rank++] = dynamic ? cm_dim_named(*at++ == 'n' ? "n" : "m")
                                                 : cm_dim_fixed(strtol(at, &at, 10));
        }
        at += at[1] ? 2 : 1;
    }
    return count;
}

const cm_port *case_ports(const op_case *which) {
    struct description inputs[CASE_MOST_INPUTS];
    cm_port *ports = cm_temporary(CASE_MOST_INPUTS + 1, sizeof *ports);
    for (int i = parse(which, inputs); i--;) ports[i] = inputs[i].port;
    return ports;
}

static uint32_t random_word(int input, int64_t index) {
    uint32_t words[4];
    cm_philox((cm_key){7, (uint64_t)input}, (uint64_t)index, words);
    return words[0];
}

/* Floats are a shuffled ladder, whose rungs differ from one input to the next. So nothing ties, and
 * nothing lies near a kink. */
static cm_tensor *make(const struct description *input, cm_shape shape, int number) {
    int64_t count = cm_shape_count(&shape).size;
    double *values = cm_temporary((size_t)count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        uint32_t word = random_word(number, i);
        double rung = ((double)i + 0.31 + 0.11 * number) / (double)count;
        int64_t other = word % (i + 1);
        values[i] = values[other];
        values[other] = input->kind == 'f'   ? 4 * rung - 2
                        : input->kind == 'p' ? 0.5 + 2 * rung
                        : input->kind == 's' ? (double)((word >> 8) % 19) - 9
                        : input->kind == 'b' ? word >> 8 & 1
                                             : (double)((word >> 8) % input->limit);
    }
    return cm_cast(cm_tensor_new(CM_F64, shape, values), input->port.dtype);
}

cm_tensor *const *case_inputs(const op_case *which, int sizing) {
    static const int64_t sizes[CASE_SIZINGS][2] = {{3, 5}, {6, 8}, {1, 7}};
    cm_binding bindings[] = {{cm_dim_named("n").expression, sizes[sizing][0]},
                             {cm_dim_named("m").expression, sizes[sizing][1]}};
    struct description inputs[CASE_MOST_INPUTS];
    cm_tensor **tensors = cm_temporary(CASE_MOST_INPUTS + 1, sizeof(cm_tensor *));
    for (int i = parse(which, inputs); i--;) {
        cm_shape shape = inputs[i].port.shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = cm_dim_evaluate(shape.dims[axis], bindings, 2);
        tensors[i] = make(&inputs[i], shape, i);
    }
    return tensors;
}

cm_tensor *case_forward(void *which, cm_tensor *const x[]) {
    return ((const op_case *)which)->function(x);
}

cm_tensor *case_weighted_sum(cm_tensor *y) {
    cm_shape shape = cm_shape_of(y);
    cm_tensor *places =
        cm_cast(cm_reshape(cm_arange(cm_shape_count(&shape)), shape), cm_dtype_of(y));
    return cm_sum(cm_mul(y, cm_to(cm_cos(places), cm_device_of(y))));
}

cm_tensor *case_backward(void *which, cm_tensor *const x[]) {
    cm_tensor *inputs[CASE_MOST_INPUTS + 1] = {NULL}, *watched[CASE_MOST_INPUTS + 1] = {NULL};
    for (int i = 0, count = 0; x[i]; i++) {
        inputs[i] = x[i];
        if (cm_dtype_is_float(cm_dtype_of(x[i]))) watched[count++] = inputs[i] = cm_watch(x[i]);
    }
    return cm_gradients(case_weighted_sum(case_forward(which, inputs)), watched);
}

bool case_has_gradient(const op_case *which) {
    return strpbrk(which->inputs, "fp") && which->output[0] == 'F';
}
