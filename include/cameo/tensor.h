/* Tensors: making them, asking about them and reading them back.
 *
 * A tensor's value never changes, so views share storage safely and any thread may read one. The
 * exception is a variable, a slot whose value cm_assign replaces; ops read its current value. */
#ifndef CAMEO_TENSOR_H
#define CAMEO_TENSOR_H

#include <cameo/error.h>
#include <cameo/shape.h>

typedef struct cm_tensor cm_tensor;

/* Element types, numbered as in ONNX. A bool takes one byte. So does an element of a narrow type,
 * which holds a float's bits or an integer's value; ops compute on those as on F32, I8 or U8, and
 * cast the result back. */
typedef enum cm_dtype {
    CM_NO_DTYPE = 0,
    CM_F32 = 1,
    CM_U8 = 2,
    CM_I8 = 3,
    CM_U16 = 4,
    CM_I16 = 5,
    CM_I32 = 6,
    CM_I64 = 7,
    CM_STRING = 8, /* see values.h */
    CM_BOOL = 9,
    CM_F16 = 10,
    CM_F64 = 11,
    CM_U32 = 12,
    CM_U64 = 13,
    CM_BF16 = 16,
    /* The narrow types. EnMm is n bits of exponent and m of mantissa. Only E5M2 has infinities. */
    CM_F8_E4M3 = 17,     /* ONNX's FLOAT8E4M3FN */
    CM_F8_E4M3FNUZ = 18, /* no negative zero */
    CM_F8_E5M2 = 19,
    CM_F8_E5M2FNUZ = 20, /* no negative zero */
    CM_U4 = 21,
    CM_I4 = 22,
    CM_F4_E2M1 = 23, /* no NaN */
    CM_F8_E8M0 = 24, /* powers of two, with no sign and no zero */
    CM_U2 = 25,
    CM_I2 = 26,
    CM_Q8 = 128, /* no tensor's type, but a way to store a weight: see storage.h */
} cm_dtype;

/* "F32" and 4, or "?" and 0 for a number that is no type. */
CM_API const char *cm_dtype_name(cm_dtype dtype);
CM_API size_t cm_dtype_size(cm_dtype dtype);
CM_API bool cm_dtype_is_float(cm_dtype dtype);

/* A list of tensors that lasts to the end of the enclosing block. */
#define CM_TENSORS(...) ((cm_tensor *const[]){__VA_ARGS__, NULL})

/* ---- Making ---- */

/* Copies elements, in row-major order. */
CM_API cm_tensor *cm_tensor_new(cm_dtype dtype, cm_shape shape, const void *elements);

/* A number that takes the type of the tensor it meets, as a Python number does in PyTorch. Alone
 * it is F32. */
CM_API cm_tensor *cm_scalar(double value);

/* ---- Asking ---- */

CM_API cm_dtype cm_dtype_of(const cm_tensor *x);
CM_API int cm_rank(const cm_tensor *x);
CM_API cm_shape cm_shape_of(const cm_tensor *x);
CM_API cm_dim cm_dim_of(const cm_tensor *x, int axis);

/* Plain integers. Under a trace it is an error to ask for a dynamic size: use cm_dim_of. */
CM_API int64_t cm_size(const cm_tensor *x, int axis);
CM_API int64_t cm_element_count(const cm_tensor *x);

/* ---- Reading ----
 * These wait for the tensor's device. Reading a traced tensor, or a variable under a trace, is an
 * error, since the value would be frozen into the graph. */

/* The only element, or NaN on failure. */
CM_API double cm_item(cm_tensor *x);

/* The elements in row-major order, on the host, or NULL on failure. They last as long as the
 * current scope. */
CM_API const void *cm_data(cm_tensor *x);

/* ---- Variables ---- */

/* A slot that starts with a copy of `value`'s contents, and keeps its type and shape. See also
 * cm_parameter. It cannot be made under a trace. While one thread changes a variable, no other may
 * use it. */
CM_API cm_tensor *cm_variable(cm_tensor *value);

/* Replaces the variable's value, without its history. Under a trace this happens when the graph
 * runs, once everything that can fail has succeeded. */
CM_API cm_status cm_assign(cm_tensor *variable, cm_tensor *value);

/* ---- Tuples ----
 * How a function or a module returns several values. */

#define cm_tuple(...) cm_tuple_list(CM_TENSORS(__VA_ARGS__))
CM_API cm_tensor *cm_tuple_list(cm_tensor *const items[]);

/* A tensor counts as a tuple of one. */
CM_API int cm_tuple_size(const cm_tensor *tuple);
CM_API cm_tensor *cm_at(cm_tensor *tuple, int index);

#endif
