/* Ops of your own: a function of tensors that has a name, and perhaps its own gradient and its own
 * ONNX operator.
 *
 *     cm_custom_op *round_through = cm_custom_op_new("RoundThrough", rounds, NULL,
 *                                                    .gradient = passes_it_on);
 *     cm_tensor *y = cm_custom_call(round_through, CM_TENSORS(x));
 */
#ifndef CAMEO_CUSTOM_H
#define CAMEO_CUSTOM_H

#include <cameo/function.h>

typedef struct cm_custom_op cm_custom_op;

/* Returns the gradient of each input, as a tuple if there are several; that of an input which is
 * not a float is ignored. `upstream` has the gradient of each output, and zeros where there is
 * none. All three lists end in NULL. It is written with ops, so it can be differentiated in turn.
 */
typedef cm_tensor *cm_gradient_callback(void *context, cm_tensor *const inputs[],
                                        cm_tensor *const outputs[], cm_tensor *const upstream[]);

typedef enum cm_setting_kind {
    CM_SETTING_INT = 1,
    CM_SETTING_FLOAT,
    CM_SETTING_STRING,
} cm_setting_kind;

/* An attribute of an exported node. `values` points at `count` of int64_t, double or const char *.
 */
typedef struct cm_setting {
    const char *name;
    cm_setting_kind kind;
    bool is_list;
    size_t count;
    const void *values;
} cm_setting;

/* CM_SETTINGS(CM_INT_SETTING("bits", 8), CM_FLOATS_SETTING("range", -1, 1)) ends in a NULL name. */
#define CM_SETTINGS(...) ((const cm_setting[]){__VA_ARGS__, {0}})
#define CM_INT_SETTING(name, value) CM_SETTING_(name, INT, int64_t, false, value)
#define CM_FLOAT_SETTING(name, value) CM_SETTING_(name, FLOAT, double, false, value)
#define CM_STRING_SETTING(name, value) CM_SETTING_(name, STRING, const char *, false, value)
#define CM_INTS_SETTING(name, ...) CM_SETTING_(name, INT, int64_t, true, __VA_ARGS__)
#define CM_FLOATS_SETTING(name, ...) CM_SETTING_(name, FLOAT, double, true, __VA_ARGS__)
#define CM_STRINGS_SETTING(name, ...) CM_SETTING_(name, STRING, const char *, true, __VA_ARGS__)
#define CM_SETTING_(name, kind, type, is_list, ...)                                                \
    {                                                                                              \
        name, CM_SETTING_##kind, is_list, sizeof((type[]){__VA_ARGS__}) / sizeof(type), (type[]) { \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* NULL if the list, which may be NULL, has none of that name. */
CM_API const cm_setting *cm_setting_find(const cm_setting settings[], const char *name);
/* The value of one that is a single integer or float, or else `otherwise`. */
CM_API double cm_setting_number(const cm_setting settings[], const char *name, double otherwise);

/* A dense row-major operand, as a kernel written in C sees it. */
typedef struct cm_array {
    cm_dtype dtype;
    int rank;
    int64_t sizes[CM_MAX_RANK], count;
    void *data;    /* its elements, if they are on the host */
    void *memory;  /* or else a provider's own allocation, */
    size_t offset; /* and where in that they start, in bytes */
    uint64_t reserved_[2];
} cm_array;

typedef struct cm_custom_options {
    size_t struct_size;
    /* By default, that of the body. */
    cm_gradient_callback *gradient;
    /* With a domain, such as "com.example", it exports as one node of that domain, with the
     * settings as attributes, for a runtime that has such an operator. Without, its body is written
     * out. */
    const char *domain;
    int version; /* of the domain: 1 */
    const cm_setting *settings;
    char end_;
} cm_custom_options;

/* `body` defines the op, and runs on any provider. It may not assign or draw random numbers. With a
 * gradient or a domain, whatever it needs that can change must be one of its inputs. The op copies
 * its name and options; `context` must outlive it and the histories and graphs that use it. */
#define cm_custom_op_new(...) CM_CUSTOM_OP_NEW_(__VA_ARGS__, CM_SIZED_(cm_custom_options))
#define CM_CUSTOM_OP_NEW_(name, body, context, ...) \
    cm_custom_op_new_with(name, body, context, CM_OPTIONS_(cm_custom_options, __VA_ARGS__))
CM_API cm_custom_op *cm_custom_op_new_with(const char *name, cm_callback *body, void *context,
                                           const cm_custom_options *options);

CM_API cm_tensor *cm_custom_call(cm_custom_op *op, cm_tensor *const inputs[]);

#endif
