/* Splitting a model among providers: who would take what, and parts to compile alone. A session
 * does its own splitting, and cm_session_placement reports that. */
#ifndef CAMEO_PARTITION_H
#define CAMEO_PARTITION_H

#include <cameo/onnx.h>

/* The first usable provider, in the order of preference, that has all of `operators`, such as
 * "Conv" or "com.example.Scale". Its name lasts as long as the current scope. NULL if none has. */
CM_API const char *cm_registry_best(cm_registry *registry, const char *const operators[]);

/* What cm_session_placement would give with these options, but with no weights sent to a device,
 * and with the nodes that nobody takes listed rather than refused. If the model has operators that
 * Cameo lacks, or cannot be compiled before it runs, the list is of the file's own nodes, placed by
 * the names of their operators alone. */
#define cm_model_placement(...) CM_MODEL_PLACEMENT_(__VA_ARGS__, CM_SIZED_(cm_session_options))
#define CM_MODEL_PLACEMENT_(model, ...) \
    cm_model_placement_with(model, CM_OPTIONS_(cm_session_options, __VA_ARGS__))
CM_API const cm_placement *const *cm_model_placement_with(cm_model *model,
                                                          const cm_session_options *options);

/* The subgraph that computes the values `outputs` from the values `inputs`, as a model that shares
 * its weights. NULL for either means the model's own. Its session is a kernel for one provider,
 * whose runs and memory measure.h reports:
 *
 *     cm_model *head = cm_model_part(model, CM_INPUTS(CM_INPUT("pooled", CM_F32, shape)), NULL);
 *     cm_session *kernel = cm_model_session(head, .provider = "tuned", .no_fallback = true); */
CM_API cm_model *cm_model_part(cm_model *model, const cm_port inputs[],
                               const char *const outputs[]);

#endif
