#include "tensors.h"

#include "command.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static cm_status write_npy(const char *path, cm_tensor *x, const char *name) {
    (void)name;
    return cm_write_npy(path, x);
}

static const struct format formats[] = {
    {"npy", cm_read_npy, write_npy, .lacks = CM_BF16},
    {"pb", cm_read_tensor_proto, cm_write_tensor_proto},
};

const struct format *find_format(const char *extension) {
    for (size_t i = 0; i < COUNT(formats); i++)
        if (!strcasecmp(extension, formats[i].extension)) return &formats[i];
    return NULL;
}

cm_tensor *read_tensor(const char *path) {
    const char *dot = strrchr(path, '.');
    const struct format *format = dot ? find_format(dot + 1) : NULL;
    return format ? format->read(path) : cm_read_npy(path);
}

struct text port_type(const cm_port *port) {
    struct text text;
    char shape[400];
    snprintf(text.chars, sizeof text.chars, "%s %s", cm_dtype_name(port->dtype),
             cm_shape_format(port->shape, shape, sizeof shape));
    return text;
}

struct text tensor_type(cm_tensor *x) {
    return port_type(&(cm_port){"", cm_dtype_of(x), cm_shape_of(x)});
}

struct text axis_name(cm_dim dim) {
    struct text text;
    cm_dim_format(dim, text.chars, sizeof text.chars);
    return text;
}

cm_status read_elements(cm_tensor *x, struct elements *elements) {
    *elements = (struct elements){cm_dtype_of(x), cm_element_count(x), cm_data(x),
                                  cm_data(cm_cast(x, CM_F64))};
    return elements->stored && elements->values ? CM_OK : cm_last_status();
}

struct text element_text(const struct elements *elements, int64_t index, int digits) {
    struct text text;
    size_t room = sizeof text.chars;
    double value = elements->values[index];
    if (elements->dtype == CM_I64)
        snprintf(text.chars, room, "%" PRId64, ((const int64_t *)elements->stored)[index]);
    else if (elements->dtype == CM_U64)
        snprintf(text.chars, room, "%" PRIu64, ((const uint64_t *)elements->stored)[index]);
    else if (!cm_dtype_is_float(elements->dtype))
        snprintf(text.chars, room, "%.0f", value);
    else
        snprintf(text.chars, room, "%.*g", digits, isnan(value) ? fabs(value) : value);
    return text;
}
