/* Making up the inputs that are not given. */
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct words dims;

const struct flag dim_flags[] = {
    {"dim", "NAME=N", "the size of a dynamic axis in made-up inputs (1)", .repeated = &dims},
    {0},
};

/* Splits NAME=N at its last '='. Returns the length of the name. */
static size_t split_dim(const char *argument, int64_t *size) {
    const char *equals = strrchr(argument, '=');
    if (!equals || equals == argument || !parse_whole_number(equals + 1, INT64_MAX, size))
        wrong_usage("--dim takes NAME=N, with a whole number, not '%s'", argument);
    return (size_t)(equals - argument);
}

/* Whether an input has a dynamic axis of that name. If a given one has, it sets `*size`. */
static bool find_axis(const struct runner *runner, cm_tensor *const inputs[], const char *name,
                      int64_t *size) {
    bool found = false;
    for (int i = 0; i < runner->input_count; i++) {
        const cm_shape *shape = &runner->inputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            cm_dim dim = shape->dims[axis];
            if (!dim.expression || strcmp(axis_name(dim).chars, name) != 0) continue;
            found = true;
            if (inputs[i] && !runner->inputs[i].container) *size = cm_size(inputs[i], axis);
        }
    }
    return found;
}

static cm_status check_dim(const struct runner *runner, cm_tensor *const given[],
                           const char *argument) {
    int64_t asked;
    char *name = or_exit(strndup(argument, split_dim(argument, &asked)));
    char *list = list_inputs(runner);
    int64_t size = asked;
    if (!find_axis(runner, given, name, &size))
        cm_fail(CM_ERROR_ARGUMENT, "no input has a dynamic axis '%s'; the model's inputs are: %s",
                name, list);
    else if (size != asked)
        cm_fail(CM_ERROR_SHAPE, "--dim %s disagrees with a given input, where it is %" PRId64,
                argument, size);
    free(list);
    free(name);
    return cm_scope_status();
}

/* From a given input, else from the last --dim that names it, else 1. */
static int64_t axis_size(const struct runner *runner, cm_tensor *const inputs[], const char *name) {
    int64_t size = 1;
    for (int i = 0; i < dims.count; i++) {
        int64_t asked;
        size_t length = split_dim(dims.items[i], &asked);
        if (length == strlen(name) && !strncmp(dims.items[i], name, length)) size = asked;
    }
    find_axis(runner, inputs, name, &size);
    return size;
}

/* Ones suit masks, divisors and nearly all indices. */
static cm_tensor *make_up(const struct runner *runner, cm_tensor *const inputs[],
                          const cm_port *port) {
    if (port->container || port->dtype == CM_STRING)
        return cm_fail(CM_ERROR_ARGUMENT, "input '%s' (%s) cannot be made up: give it with --input",
                       port->name, port_type(port).chars);
    if (port->shape.rank < 0)
        return cm_fail(CM_ERROR_SHAPE, "the model gives input '%s' no shape: give it with --input",
                       port->name);
    cm_shape shape = port->shape;
    for (cm_dim *dim = shape.dims; dim < shape.dims + shape.rank; dim++)
        if (dim->expression) *dim = cm_dim_fixed(axis_size(runner, inputs, axis_name(*dim).chars));

    cm_scope scope = cm_scope_begin();
    bool random = cm_dtype_is_float(port->dtype);
    cm_tensor *x = random ? cm_cast(cm_rand(shape), port->dtype) : cm_full(port->dtype, shape, 1);
    /* Stored in full, as a real input is. */
    x = cm_scope_return(scope, cm_tensor_new(port->dtype, shape, cm_data(x)));
    if (!cm_status_of(x))
        print_message("made up input '%s' as %s, %s", port->name, tensor_type(x).chars,
                      random ? "uniform from 0 to 1" : "all ones");
    return x;
}

void check_dim_flags(void) {
    for (int i = 0; i < dims.count; i++) split_dim(dims.items[i], &(int64_t){0});
}

cm_status gather_inputs(const struct runner *runner, cm_tensor *inputs[]) {
    TRY(read_inputs(runner, inputs));
    for (int i = 0; i < dims.count; i++) TRY(check_dim(runner, inputs, dims.items[i]));
    for (int i = 0; i < runner->input_count; i++) {
        if (!inputs[i]) inputs[i] = make_up(runner, inputs, &runner->inputs[i]);
        TRY(cm_status_of(inputs[i]));
    }
    return CM_OK;
}
