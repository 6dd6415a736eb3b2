#include "tensors.h"

#include "files.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static cm_status write_npy(const char *path, cm_tensor *x, const char *name) {
    (void)name;
    return cm_write_npy(path, x);
}

static const struct format formats[] = {
    {"npy", write_npy, .lacks = CM_BF16},
    {"pb", cm_write_value_proto},
};

const struct format *find_format(const char *extension) {
    for (size_t i = 0; i < COUNT(formats); i++)
        if (!strcasecmp(extension, formats[i].extension)) return &formats[i];
    return NULL;
}

cm_tensor *read_value(const char *path, const cm_port *port) {
    const char *dot = strrchr(path, '.');
    bool is_proto = dot ? find_format(dot + 1) == find_format("pb") : false;
    const cm_container *container = port->container;
    bool may_be_tensor = !container || (container->kind == CM_VALUE_OPTIONAL && !container->inner);
    return is_proto || !may_be_tensor ? read_proto(path, port) : read_data(path, port);
}

cm_tensor *read_proto(const char *path, const cm_port *port) {
    return cm_read_value_proto(path, port->container ? port->container->kind : CM_VALUE_TENSOR);
}

bool holds_numbers(cm_tensor *value) {
    return cm_kind_of(value) == CM_VALUE_TENSOR && cm_dtype_of(value) != CM_STRING;
}

struct text port_type(const cm_port *port) {
    struct text text;
    cm_port_format(port, text.chars, sizeof text.chars);
    return text;
}

struct text tensor_type(cm_tensor *x) {
    struct text text;
    cm_value_format(x, text.chars, sizeof text.chars);
    return text;
}

struct text axis_name(cm_dim dim) {
    struct text text;
    cm_dim_format(dim, text.chars, sizeof text.chars);
    return text;
}

cm_status read_elements(cm_tensor *x, struct elements *elements) {
    *elements = (struct elements){cm_dtype_of(x), cm_element_count(x), cm_data(x)};
    if (elements->dtype == CM_STRING) return CM_OK;
    elements->values = cm_data(cm_cast(x, CM_F64));
    return elements->stored && elements->values ? CM_OK : cm_last_status();
}

struct text element_text(const struct elements *elements, int64_t index, int digits) {
    struct text text;
    size_t room = sizeof text.chars;
    double value = elements->values ? elements->values[index] : 0;
    if (elements->dtype == CM_STRING) {
        const char *string = ((const char *const *)elements->stored)[index];
        snprintf(text.chars, room, "\"%.400s%s", string, strlen(string) > 400 ? "..." : "\"");
    } else if (elements->dtype == CM_I64)
        snprintf(text.chars, room, "%" PRId64, ((const int64_t *)elements->stored)[index]);
    else if (elements->dtype == CM_U64)
        snprintf(text.chars, room, "%" PRIu64, ((const uint64_t *)elements->stored)[index]);
    else if (!cm_dtype_is_float(elements->dtype))
        snprintf(text.chars, room, "%.0f", value);
    else
        snprintf(text.chars, room, "%.*g", digits, isnan(value) ? fabs(value) : value);
    return text;
}
