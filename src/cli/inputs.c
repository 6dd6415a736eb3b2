#include "inputs.h"

#include "print.h"
#include "tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct words arguments;

const struct flag input_flags[] = {
    {"input", "[NAME=]FILE", ".npy, .pb, IDX, CSV, PNG or JPEG; unnamed go in order",
     .repeated = &arguments},
    {0},
};

const char *input_folder(void) {
    if (arguments.count != 1) return NULL;
    char *inside = format_text("%s/.", arguments.items[0]);
    bool is_folder = !access(inside, F_OK);
    free(inside);
    return is_folder ? arguments.items[0] : NULL;
}

static int place_count(const struct runner *runner) {
    return runner->input_count + 1 + runner->initializer_count;
}

/* The port at a place in a list from blank_inputs. The one that ends the inputs has no name. */
static const cm_port *port_at(const struct runner *runner, int place) {
    return place <= runner->input_count ? &runner->inputs[place]
                                        : &runner->initializers[place - runner->input_count - 1];
}

cm_tensor **blank_inputs(const struct runner *runner) {
    return or_exit(calloc((size_t)place_count(runner) + 1, sizeof(cm_tensor *)));
}

cm_named *name_inputs(const struct runner *runner, cm_tensor *const tensors[]) {
    cm_named *named = or_exit(calloc((size_t)place_count(runner), sizeof *named)), *next = named;
    for (int i = 0; i < place_count(runner); i++)
        if (tensors[i]) *next++ = (cm_named){port_at(runner, i)->name, tensors[i]};
    return named;
}

char *list_inputs(const struct runner *runner) {
    char *list = NULL;
    for (const cm_port *port = runner->inputs; port->name; port++) {
        char *item = format_text("'%s' %s", port->name, port_type(port).chars);
        join_text(&list, ", ", item);
        free(item);
    }
    return list ? list : format_text("none");
}

static bool fits_shape(const cm_port *port, cm_tensor *x) {
    if (port->shape.rank < 0) return true;
    if (port->shape.rank != cm_rank(x)) return false;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        cm_dim dim = port->shape.dims[axis];
        if (!dim.expression && dim.size != cm_size(x, axis)) return false;
    }
    return true;
}

cm_status check_input(const cm_port *port, cm_tensor *x, const char *path) {
    TRY(cm_status_of(x));
    /* The session looks inside a container. */
    if (port->container) return CM_OK;
    if (cm_dtype_of(x) == port->dtype && fits_shape(port, x)) return CM_OK;
    return FAIL(CM_ERROR_SHAPE, "input '%s' must be %s, but '%s' holds %s", port->name,
                port_type(port).chars, path, tensor_type(x).chars);
}

/* Floats become floats, and integers integers. Between kinds, a file is more likely the wrong one,
 * such as pixels that have not been scaled. */
static bool converts(cm_dtype from, cm_dtype to) {
    return from != to && from != CM_BOOL && to != CM_BOOL && to != CM_STRING &&
           cm_dtype_is_float(from) == cm_dtype_is_float(to);
}

/* A float may be rounded, but no value may overflow. */
static cm_tensor *convert(const cm_port *port, cm_tensor *x, const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *converted = cm_cast(x, port->dtype);
    struct elements before, after;
    if (read_elements(x, &before) || read_elements(converted, &after))
        return cm_scope_return(scope, NULL);
    bool floats = cm_dtype_is_float(port->dtype);
    for (int64_t i = 0; i < before.count; i++) {
        double was = before.values[i], is = after.values[i];
        if (floats ? !isfinite(was) || isfinite(is) : was == is) continue;
        cm_fail(CM_ERROR_RANGE, "input '%s' must be %s, which cannot hold the %s in '%s'",
                port->name, cm_dtype_name(port->dtype), element_text(&before, i, 9).chars, path);
        return cm_scope_return(scope, NULL);
    }
    print_message("converted '%s' from %s to %s for input '%s'", path, cm_dtype_name(before.dtype),
                  cm_dtype_name(port->dtype), port->name);
    return cm_scope_return(scope, converted);
}

static cm_status load(const cm_port *port, const char *path, cm_tensor **slot) {
    cm_tensor *x = read_value(path, port);
    TRY(cm_status_of(x));
    if (holds_numbers(x) && converts(cm_dtype_of(x), port->dtype) && fits_shape(port, x))
        x = convert(port, x, path);
    *slot = x;
    return check_input(port, x, path);
}

/* The input that an argument names, or -1 if it is all a path. Both names and paths may hold '=',
 * so the reading whose file exists wins. */
static int named_input(const struct runner *runner, const char *argument) {
    int found = -1;
    for (int i = 0; i < place_count(runner); i++) {
        const char *name = port_at(runner, i)->name;
        size_t length = name ? strlen(name) : 0;
        if (!name || strncmp(argument, name, length) != 0 || argument[length] != '=') continue;
        if (data_exists(argument + length + 1)) return i;
        found = i;
    }
    return data_exists(argument) ? -1 : found;
}

static cm_status refuse(const struct runner *runner, const char *argument, const char *problem) {
    char *list = list_inputs(runner);
    cm_fail(CM_ERROR_ARGUMENT, "'%s' %s; the model's inputs are: %s", argument, problem, list);
    free(list);
    return CM_ERROR_ARGUMENT;
}

cm_status read_inputs(const struct runner *runner, cm_tensor *tensors[]) {
    for (int i = 0; i < arguments.count; i++) {
        const char *argument = arguments.items[i];
        int index = named_input(runner, argument);
        if (index < 0 && strchr(argument, '=') && !data_exists(argument))
            return refuse(runner, argument, "is no file, and names no input");
        if (index < 0) continue;
        const cm_port *port = port_at(runner, index);
        if (tensors[index]) return FAIL(CM_ERROR_ARGUMENT, "input '%s' is given twice", port->name);
        TRY(load(port, argument + strlen(port->name) + 1, &tensors[index]));
    }
    for (int i = 0, next = 0; i < arguments.count; i++) {
        const char *path = arguments.items[i];
        if (named_input(runner, path) >= 0) continue;
        while (next < runner->input_count && tensors[next]) next++;
        if (next == runner->input_count) return refuse(runner, path, "is one input too many");
        TRY(load(&runner->inputs[next], path, &tensors[next]));
    }
    return CM_OK;
}
