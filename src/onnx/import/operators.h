/* The operators that can be imported. Each family's file ends in its rows. */
#ifndef CM_ONNX_IMPORT_OPERATORS_H
#define CM_ONNX_IMPORT_OPERATORS_H

#include "onnx/import/node.h"

/* Gives the node's outputs, several as a tuple. `x` holds its inputs, all checked and none a
 * variable, with NULL for each optional one that is absent and after the last. One that needs
 * elements or sizes which a trace lacks fails with CM_ERROR_TRACE, and is given them: see stages.c.
 */
typedef cm_tensor *cm_lowering(const cm_onnx_node *node, cm_tensor *const x[]);

typedef enum cm_input_kind {
    CM_INPUT_TENSOR = 'T',
    CM_INPUT_HOST = 'H',      /* its elements must be known when tracing */
    CM_INPUT_STATISTIC = 'S', /* a tensor that training leaves alone */
    CM_INPUT_LIKE = 'L',      /* only its type and shape matter */
    CM_INPUT_DATA = 'D',  /* the lowering reads its elements, however many: it runs on the host */
    CM_INPUT_VALUE = 'V', /* a sequence, an optional, a map or a tensor, left on its device */
} cm_input_kind;

enum { CM_MOST_FIXED_INPUTS = 17 };

typedef struct cm_operator {
    const char *name;            /* outside the default domain, as in "com.microsoft.Gelu" */
    int first_opset, last_opset; /* a last of 0 means that it still holds */
    /* A cm_input_kind for each, in lower case if optional. A final '*' repeats the one before. */
    const char *inputs;
    /* All that it may have, as in "to:i! saturate:b": a name, a type, and '!' if required. The
     * types are f, i, s, t and g (float, integer, string, tensor, graph), b for an integer that is
     * 0 or 1, p for a type, and F, I and S for lists. */
    const char *attributes;
    cm_lowering *lower;
    int variant; /* for a lowering that serves several rows */
    bool
        in_f32; /* halves are widened before it, and its first output gets the first input's type */
    /* Makes an object of the attributes once, at load, for the lowering to find as `prepared`. */
    void *(*prepare)(const cm_onnx_node *node);
} cm_operator;

/* Each ends in a NULL name. */
extern const cm_operator cm_attention_operators[], cm_resize_operators[];
extern const cm_operator cm_activation_operators[], cm_arithmetic_operators[];
extern const cm_operator cm_constant_operators[], cm_indexing_operators[], cm_layer_operators[];
extern const cm_operator cm_reduction_operators[], cm_shape_operators[], cm_window_operators[];
extern const cm_operator cm_ordering_operators[];
extern const cm_operator cm_cast_operators[], cm_integer_product_operators[];
extern const cm_operator cm_microsoft_attention_operators[], cm_microsoft_layer_operators[];
extern const cm_operator cm_microsoft_quantized_operators[];
extern const cm_operator cm_block_operators[], cm_norm_operators[], cm_random_operators[];
extern const cm_operator cm_region_operators[], cm_sampling_operators[], cm_scatter_operators[];
extern const cm_operator cm_signal_operators[], cm_training_operators[];
extern const cm_operator cm_ml_ensemble_operators[], cm_ml_feature_operators[];
extern const cm_operator cm_ml_linear_operators[], cm_ml_lookup_operators[];

extern const cm_operator cm_control_operators[], cm_quantized_operators[], cm_recurrent_operators[];
extern const cm_operator cm_sequence_operators[], cm_selection_operators[];
extern const cm_operator cm_string_operators[], cm_text_operators[], cm_ngram_operators[];

/* Every row in turn, and then NULL. */
const cm_operator *cm_operator_at(size_t index);

/* The row for a node at that version of its domain, or NULL. */
const cm_operator *cm_find_operator(const cm_node_proto *node, int64_t opset);

/* Lowers `x` as the newest version of a standard operator, which reads this node's attributes. */
cm_tensor *cm_lower_as(const cm_onnx_node *node, const char *op_type, cm_tensor *const x[]);

/* One that the program has registered, whose `attributes` are NULL since it may have any. */
const cm_operator *cm_find_registered(const cm_node_proto *node, int64_t version);
/* Those that have a body or, `on_host`, a kernel, in turn, and then NULL. */
const cm_operator *cm_registered_at(size_t index, bool on_host);

cm_input_kind cm_input_kind_of(const cm_operator *row, size_t input);

/* Checks a node's inputs and attributes against its row. */
cm_status cm_check_node(const cm_operator *row, const cm_node_proto *node);

#endif
