/* What an ONNX model may take or give besides tensors of numbers: strings, sequences, optionals and
 * maps. Like a tuple, each is a cm_tensor handle that never changes, and that retains what it
 * holds. Ops refuse the last three.
 *
 * A tensor of CM_STRING stays on the host. Its elements are `const char *`, to UTF-8 text that
 * cm_tensor_new copies and cm_data gives back:
 *
 *     cm_tensor *words = cm_tensor_new(CM_STRING, CM_SHAPE(2), CM_NAMES("good", "day"));
 *     puts(((const char *const *)cm_data(words))[1]);
 *
 * Views, cm_concat, cm_gather, cm_index_select and cm_where take strings, and copy them. */
#ifndef CAMEO_VALUES_H
#define CAMEO_VALUES_H

#include <cameo/tensor.h>

typedef enum cm_value_kind {
    CM_VALUE_TENSOR,
    CM_VALUE_SEQUENCE,
    CM_VALUE_OPTIONAL,
    CM_VALUE_MAP,
} cm_value_kind;

CM_API cm_value_kind cm_kind_of(const cm_tensor *value);

/* Values of one kind and element type, of any shapes. NULL makes an empty sequence. */
#define cm_sequence(...) cm_sequence_list(CM_TENSORS(__VA_ARGS__))
CM_API cm_tensor *cm_sequence_list(cm_tensor *const items[]);
CM_API int64_t cm_sequence_length(const cm_tensor *sequence);
/* A negative index counts from the end. */
CM_API cm_tensor *cm_sequence_at(cm_tensor *sequence, int64_t index);

/* NULL stands for nothing, in both. A model also takes a bare value for an optional input. */
CM_API cm_tensor *cm_optional(cm_tensor *value);
CM_API cm_tensor *cm_optional_value(cm_tensor *optional);

/* `keys` are integers or strings, of shape (n). `values` is a tensor (n), or a sequence of n. */
CM_API cm_tensor *cm_map_from(cm_tensor *keys, cm_tensor *values);
CM_API cm_tensor *cm_map_keys(cm_tensor *map);
CM_API cm_tensor *cm_map_values(cm_tensor *map);

/* What a port's tensors come in, from the outside in. */
typedef struct cm_container {
    cm_value_kind kind;
    cm_dtype keys;                    /* of a map */
    const struct cm_container *inner; /* NULL if it holds the tensors */
} cm_container;

/* Writes text such as "F32 [2, 3]" or "sequence of 3 F32", cut to fit, and returns `buffer`. */
CM_API char *cm_value_format(const cm_tensor *value, char *buffer, size_t capacity);

#endif
