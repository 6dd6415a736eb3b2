/* Tensors as the command reads, writes and describes them. */
#ifndef CLI_TENSORS_H
#define CLI_TENSORS_H

#include <cameo/cameo.h>

struct format {
    const char *extension;
    cm_status (*write)(const char *path, cm_tensor *x, const char *name);
    cm_dtype lacks; /* this type and those after it, unless it is zero */
};

/* NULL if there is no such format. */
const struct format *find_format(const char *extension);

/* The message for the port's kind of value. Unless the path ends in .pb, a tensor is read as
 * files.h says. */
cm_tensor *read_proto(const char *path, const cm_port *port);
cm_tensor *read_value(const char *path, const cm_port *port);

/* Whether it is a tensor, and not of strings. */
bool holds_numbers(cm_tensor *value);

/* Short text, returned by value: `tensor_type(x).chars`. */
struct text {
    char chars[440];
};

/* "F32 [batch, 10]". */
struct text port_type(const cm_port *port);
struct text tensor_type(cm_tensor *x);

struct text axis_name(cm_dim dim);

/* A tensor's elements in row-major order, which last as long as the scope. */
struct elements {
    cm_dtype dtype;
    int64_t count;
    const void *stored;
    const double *values; /* rounded, for integers past 2^53; NULL for strings */
};

cm_status read_elements(cm_tensor *x, struct elements *elements);

/* Integers are exact, and floats have at most `digits` significant ones. */
struct text element_text(const struct elements *elements, int64_t index, int digits);

#endif
