/* ONNX files: writing models, reading them, and running them. */
#ifndef CAMEO_ONNX_H
#define CAMEO_ONNX_H

#include <cameo/module.h>
#include <cameo/session.h>

/* ---- Exporting ---- */

/* CM_METADATA({"license", "MIT"}, ...) ends in a NULL key. */
#define CM_METADATA(...) ((const cm_metadata[]){__VA_ARGS__, {0}})

typedef struct cm_exported_bytes {
    const void *data;
    size_t size;
} cm_exported_bytes;

/* An axis's sizes in each of three examples: CM_AXIS_SIZES({"height", {32, 48, 64}}, ...) */
typedef struct cm_axis_sizes {
    const char *axis;
    int64_t sizes[3];
} cm_axis_sizes;
#define CM_AXIS_SIZES(...) ((const cm_axis_sizes[]){__VA_ARGS__, {0}})

/* What a verified export found. An output that depends on random numbers is not compared. */
typedef struct cm_verification {
    int examples;
    int compared, not_compared; /* outputs */
    double largest_error;       /* on the scale of `tolerance` */
    char summary[400];          /* the same in words, naming what was not compared */
    uint64_t reserved_[4];
} cm_verification;

typedef struct cm_export_options {
    size_t struct_size;
    const char *const *outputs; /* "output", or "output_0" and so on for a tuple */
    int opset;                  /* 17; from 13 to 26 */

    bool external_data; /* put the weights in a file of their own, as happens past 2 GiB */
    /* In place of a path. The bytes last as long as the current scope. */
    cm_exported_bytes *to_memory;

    const char *producer, *producer_version; /* Cameo and its version */
    const char *domain, *doc;
    int64_t model_version;
    const cm_metadata *metadata;

    /* Names for the variables that a function uses: a module's paths, and a list of more. */
    cm_module *module;
    const cm_named *variables;
    /* Modules stay in the mode that they are in, and variables may be assigned. Each of those
     * becomes an input, NAME, and an output, NAME.next, after the function's own. */
    bool training;

    /* Loads the new file and compares it with the eager model, before it replaces anything. */
    cm_verification *verify;
    /* For that: relative to an element plus its tensor's largest. 1e-4, or 2e-2 with halves. */
    double tolerance;
    /* The path is a folder, for model.onnx and a test_data_set_N of eager results per example. */
    bool test_layout;
    /* The inputs for those two: a list of examples, each a tensor or a tuple. Without it, three are
     * made up, at `sizes` for the axes that are listed there. */
    cm_tensor *const *examples;
    const cm_axis_sizes *sizes;
    char end_;
} cm_export_options;

/* Traces the module in evaluation mode and replaces the file atomically. Named axes of `inputs`
 * stay dynamic, and initializers are named by their paths. Equal weights give equal bytes. */
#define cm_export(...) CM_EXPORT_(__VA_ARGS__, CM_SIZED_(cm_export_options))
#define CM_EXPORT_(module, path, inputs, ...) \
    cm_export_with(module, path, inputs, CM_OPTIONS_(cm_export_options, __VA_ARGS__))
CM_API cm_status cm_export_with(cm_module *module, const char *path, const cm_port inputs[],
                                const cm_export_options *options);

/* The same for a function of tensors. It may assign to variables only with `training`. */
#define cm_export_function(...) CM_EXPORT_FUNCTION_(__VA_ARGS__, CM_SIZED_(cm_export_options))
#define CM_EXPORT_FUNCTION_(callback, context, path, inputs, ...) \
    cm_export_function_with(callback, context, path, inputs,      \
                            CM_OPTIONS_(cm_export_options, __VA_ARGS__))
CM_API cm_status cm_export_function_with(cm_callback *callback, void *context, const char *path,
                                         const cm_port inputs[], const cm_export_options *options);

/* ---- Converting ---- */

typedef struct cm_convert_options {
    size_t struct_size;
    cm_dtype weights; /* as for cm_convert_weights; by default they stay as they are */
    int opset;        /* from 13 to 26; by default the file's, but at least 13 with `weights` */
    bool optimize;    /* fold constants, and drop nodes that repeat another or do nothing */
    bool external_data;
    char end_;
} cm_convert_options;

/* Writes a file that loads to `to`, which may be the same, as an export would. It keeps its names,
 * dynamic axes and metadata, and each operator that the opset has. */
#define cm_convert(...) CM_CONVERT_(__VA_ARGS__, CM_SIZED_(cm_convert_options))
#define CM_CONVERT_(from, to, ...) \
    cm_convert_with(from, to, CM_OPTIONS_(cm_convert_options, __VA_ARGS__))
CM_API cm_status cm_convert_with(const char *from, const char *to,
                                 const cm_convert_options *options);

/* ---- Differentiating ---- */

typedef struct cm_gradient_options {
    size_t struct_size;
    /* Patterns for the names of float initializers and inputs, where `*` stands for any text. By
     * default, every float initializer that the outputs depend on differentiably. */
    const char *const *with_respect_to;
    int opset;  /* by default the file's, or the first after it that can hold the gradients */
    bool untie; /* as for cm_import */
    bool external_data;
    char end_;
} cm_gradient_options;

/* Writes the gradients of a file as a standard model, with the same dynamic axes. It takes the
 * file's inputs and NAME.grad for each float output, and gives NAME.grad for each initializer and
 * input that is chosen. See docs/gradients.md. */
#define cm_export_gradients(...) CM_GRADIENTS_(__VA_ARGS__, CM_SIZED_(cm_gradient_options))
#define CM_GRADIENTS_(from, to, ...) \
    cm_export_gradients_with(from, to, CM_OPTIONS_(cm_gradient_options, __VA_ARGS__))
CM_API cm_status cm_export_gradients_with(const char *from, const char *to,
                                          const cm_gradient_options *options);

/* ---- Running ---- */

#define cm_session_open(...) CM_SESSION_OPEN_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_SESSION_OPEN_(path, ...) \
    cm_session_open_with(path, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API cm_session *cm_session_open_with(const char *path, const cm_session_options *options);

/* The bytes are copied. They cannot refer to external data. */
#define cm_session_open_memory(...) \
    CM_SESSION_OPEN_MEMORY_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_SESSION_OPEN_MEMORY_(data, bytes, ...) \
    cm_session_open_memory_with(data, bytes, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API cm_session *cm_session_open_memory_with(const void *data, size_t size,
                                               const cm_session_options *options);

typedef struct cm_import_options {
    size_t struct_size;
    /* These nodes follow cm_set_training, as layers do, whatever the file says. A batch norm then
     * updates its running statistics, for which it is untied. */
    bool train_batch_norm, train_dropout;
    /* Gives each Identity of an initializer a variable of its own. PyTorch's exporter writes those
     * for parameters that happen to be equal, such as all the norms of a new model. */
    bool untie;
    char end_;
} cm_import_options;

/* The file as a module, to run, train or export again. Its float initializers are parameters under
 * their own names, except scalars, sizes, scales, running statistics and masks. An error names
 * every operator that is not supported. */
#define cm_import(...) CM_IMPORT_(cm_import_with, __VA_ARGS__, CM_SIZED_(cm_import_options))
#define CM_IMPORT_(function, from, ...) function(from, CM_OPTIONS_(cm_import_options, __VA_ARGS__))
CM_API cm_module *cm_import_with(const char *path, const cm_import_options *options);

/* ---- Looking inside ---- */

/* A parsed file, which need not be one that Cameo can run. */
typedef struct cm_model cm_model;

CM_API cm_model *cm_model_open(const char *path);
/* The bytes are copied. They cannot refer to external data. */
CM_API cm_model *cm_model_open_memory(const void *data, size_t size);

/* What cm_import and cm_session_open make, without reading the file again. */
#define cm_model_module(...) \
    CM_IMPORT_(cm_model_module_with, __VA_ARGS__, CM_SIZED_(cm_import_options))
CM_API cm_module *cm_model_module_with(cm_model *model, const cm_import_options *options);
#define cm_model_session(...) CM_MODEL_SESSION_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_MODEL_SESSION_(model, ...) \
    cm_model_session_with(model, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API cm_session *cm_model_session_with(cm_model *model, const cm_session_options *options);

typedef struct cm_tally {
    const char *name;
    int64_t value;
} cm_tally;

typedef struct cm_model_node {
    const char *name; /* or, if it has none, its first output's */
    const char *op;
    /* Those that it has, ending in NULL. Its inputs end with what its subgraphs read. */
    const char *const *inputs, *const *outputs;
    uint64_t reserved_[4];
} cm_model_node;

/* Lists end in a NULL name. Later releases may add fields at the end. */
typedef struct cm_model_info {
    int64_t ir_version;
    const char *producer;      /* its name and version */
    const cm_port *inputs;     /* those without an initializer, in graph order */
    const cm_port *outputs;    /* a type that Cameo lacks is CM_NO_DTYPE, here and above */
    const cm_tally *opsets;    /* domain ("ai.onnx" for the default) and version */
    const cm_tally *operators; /* sorted by name, with the domain in front unless the default */
    int64_t parameter_count;   /* elements in the initializers that become parameters */
    int64_t model_version;
    const char *domain, *doc; /* "" if absent */
    const cm_metadata *metadata;
    const cm_port *initializers; /* the inputs that have one, which a run may override */
    const cm_model_node *nodes;  /* of the main graph, in order */
} cm_model_info;

/* It lasts as long as the model. NULL for an error-carrying handle. */
CM_API const cm_model_info *cm_model_describe(const cm_model *model);

/* The graph in Graphviz's DOT language, which lasts as long as the current scope. NULL on failure.
 */
CM_API const char *cm_model_dot(const cm_model *model);

/* ---- Tensors as TensorProto files (.pb), as the ONNX test layout holds them ---- */

CM_API cm_tensor *cm_read_tensor_proto(const char *path);
/* `name` may be NULL. */
CM_API cm_status cm_write_tensor_proto(const char *path, cm_tensor *x, const char *name);

/* The same for any value, as a SequenceProto, OptionalProto or MapProto. A file does not say which
 * it is: the kind is that of a port's container. */
CM_API cm_tensor *cm_read_value_proto(const char *path, cm_value_kind kind);
CM_API cm_status cm_write_value_proto(const char *path, cm_tensor *value, const char *name);

#endif
