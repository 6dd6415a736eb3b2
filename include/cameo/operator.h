/* Custom operators: teaching Cameo to load files that hold an operator of your own domain.
 *
 *     cm_register_operator("com.example", "Scale", .body = scale);
 *
 * A plug-in (see registry.h) does the same from a shared library. examples/custom_operator.c is
 * one, and custom.h writes such nodes. */
#ifndef CAMEO_OPERATOR_H
#define CAMEO_OPERATOR_H

#include <cameo/custom.h>

/* One node of the operator. Later releases may add fields at the end. */
typedef struct cm_operator_node {
    void *context;
    const cm_setting *attributes; /* numbers, strings and lists of them; any other is refused */
    int version;                  /* of the domain, in the file */
    int input_count, output_count;
} cm_operator_node;

typedef struct cm_operator_options {
    size_t struct_size;
    /* Either the operator in terms of ops, returning a tensor or a tuple, as for cm_custom_op_new.
     * It then runs on any provider, and has a gradient. */
    cm_tensor *(*body)(const cm_operator_node *node, cm_tensor *const inputs[]);

    /* Or a kernel in C, which fills in the outputs on the CPU, and may be called from many threads
     * at once. With neither, the operator runs only on a plug-in's provider that lists it. */
    cm_status (*kernel)(const cm_operator_node *node, const cm_array inputs[],
                        const cm_array outputs[]);
    /* Without a body: checks the inputs, and sets each output's `dtype` and `shape`, which start as
     * the first input's. Sizes may be dynamic. If it asks for a plain size or for elements, the
     * model is compiled in stages around the node. */
    cm_status (*shapes)(const cm_operator_node *node, cm_tensor *const inputs[], cm_port outputs[]);

    void *context;                   /* it must last as long as the process */
    int first_version, last_version; /* of the domain: 1, and all later ones */
    char end_;
} cm_operator_options;

/* For every model that is opened from now on. It is an error to register another definition for
 * any of the same versions, and none to repeat one. A callback that fails calls cm_fail. */
#define cm_register_operator(...) CM_REGISTER_OPERATOR_(__VA_ARGS__, CM_SIZED_(cm_operator_options))
#define CM_REGISTER_OPERATOR_(domain, name, ...) \
    cm_register_operator_with(domain, name, CM_OPTIONS_(cm_operator_options, __VA_ARGS__))
CM_API cm_status cm_register_operator_with(const char *domain, const char *name,
                                           const cm_operator_options *options);

#endif
