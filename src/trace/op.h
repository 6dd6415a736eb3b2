/* What an op is: one descriptor with its name, attributes, shape rule and gradient. */
#ifndef CM_TRACE_OP_H
#define CM_TRACE_OP_H

#include "tensor/tensor.h"

#include <cameo/function.h>

enum { CM_MAX_OUTPUTS = 64, CM_FEW_INPUTS = 8 };

/* The kernels that a provider can have. Ops of one family differ in their `variant`. */
typedef enum cm_family {
    CM_NO_KERNEL,
    CM_FAMILY_COPY,     /* to row-major order, converting as cm_cast does */
    CM_FAMILY_ASSEMBLE, /* each input in turn, broadcast to where the op's `place` says */
    CM_FAMILY_ELEMENTWISE,
    CM_FAMILY_CHAIN, /* see ops/chain.h */
    CM_FAMILY_REDUCE,
    CM_FAMILY_GATHER,
    CM_FAMILY_SCATTER_ADD,
    CM_FAMILY_SORT,
    CM_FAMILY_CUMSUM,
    CM_FAMILY_MATMUL,
    CM_FAMILY_CONV,
    CM_FAMILY_POOL,
    CM_FAMILY_CHANNELS_LAST,
    CM_FAMILY_SOFTMAX,
    CM_FAMILY_NORM,
    CM_FAMILY_ATTENTION,
    CM_FAMILY_RECURRENT,
    CM_FAMILY_RANDOM,
    CM_FAMILY_OPTIMIZER,
    CM_FAMILY_STORED,
    CM_FAMILY_PACKED,
    CM_FAMILY_FOREST,
    CM_FAMILY_CUSTOM, /* a user's own function, for the host: see ops/custom.h */
    CM_FAMILY_COUNT,
} cm_family;

/* Attributes are a plain struct. Its fields are listed, so that they can be compared, and so that
 * dynamic sizes among them can be bound. Integers are int64_t and floats are double. */
typedef enum cm_field_kind {
    CM_FIELD_INTEGER,
    CM_FIELD_FLOAT,
    CM_FIELD_DIM,
    CM_FIELD_SHAPE,
    CM_FIELD_NESTED, /* a cm_nested, whose sizes are bound too */
} cm_field_kind;

typedef struct cm_field {
    const char *name;
    cm_field_kind kind;
    size_t offset, size; /* the size is that of a whole array */
} cm_field;

#define CM_FIELD(type, kind, name) \
    { #name, CM_FIELD_##kind, offsetof(type, name), sizeof(((type *)0)->name) }
#define CM_ATTRIBUTES(type, ...)                                    \
    .attributes_size = sizeof(type), .fields = (const cm_field[]) { \
        __VA_ARGS__, {                                              \
            0                                                       \
        }                                                           \
    }

typedef struct cm_op cm_op;

/* Another op, or NULL, with its attributes. */
typedef struct cm_nested {
    const cm_op *op;
    int64_t attributes[48];
} cm_nested;

/* One use of an op. An optional input is the last, and is left out. */
typedef struct cm_request {
    const cm_op *op;
    const void *attributes;
    cm_tensor *const *inputs;
    int input_count;
} cm_request;

/* What a shape rule sees. The same rule runs eagerly, under a trace, and when sizes are bound. */
typedef struct cm_signature {
    const cm_op *op;
    const void *attributes;
    const cm_type *const *inputs;
    int input_count;
} cm_signature;

/* What a gradient rule sees. It sets `results[i]` where `needs[i]`, or leaves NULL for zero. The
 * engine sums a result over broadcast axes, and gives it its input's type and device. */
typedef struct cm_pullback {
    const cm_op *op;
    const void *attributes;
    cm_tensor *const *inputs;
    int input_count;
    cm_tensor *const *outputs;
    cm_tensor *const *upstream; /* for each output; of several, some may be NULL */
    const bool *needs;
    cm_tensor **results;
    /* The engine, for a rule that differentiates a whole function. The last four arguments are as
     * above, for that function. */
    cm_status (*through)(cm_callback *function, void *context, cm_tensor *const inputs[],
                         const bool needs[], int count, cm_tensor *const upstream[],
                         cm_tensor *results[]);
} cm_pullback;

struct cm_op {
    const char *name;
    size_t attributes_size;
    const cm_field *fields;
    int extra_outputs; /* beyond the first */
    void *owner;       /* of a descriptor that is made for one use: see ops/control.h */

    /* Sets the output types and returns NULL, or returns what is wrong; the caller adds the op's
     * name and the input types. It must not assume that a size is positive. */
    const char *(*infer)(const cm_signature *signature, cm_type outputs[]);

    /* How it is computed: by one or more of these. */
    cm_family family;
    int variant;
    /* Sets the strides and offset of a view of the input; false if that must be dense first. */
    bool (*view)(const void *attributes, const cm_layout *input, cm_layout *output);
    /* Fills in the output of an op without inputs, on the host. */
    void (*generate)(const void *attributes, void *elements);
    /* A composite's definition in other ops: used where there is no kernel or export row, and as
     * the default gradient. Several outputs are a tuple. */
    cm_tensor *(*body)(const cm_request *request);
    /* The same result by a cheaper way that the inputs' nodes allow, or NULL. It is asked when a
     * plan is made for `device`, and with no device when an eager input is deferred. */
    cm_tensor *(*fuse)(const cm_request *request, cm_device *device);
    /* For CM_FAMILY_ASSEMBLE: narrows `window`, which starts as the output, to where an input goes.
     * `*cursor` starts at zero, and is the op's own from one input to the next. */
    void (*place)(const void *attributes, const cm_layout *input, int64_t *cursor,
                  cm_layout *window);

    /* Without a rule or a body, `no_gradient` says why. */
    void (*gradient)(const cm_pullback *pullback);
    const char *no_gradient;

    bool strided;          /* its kernels take inputs of any layout; the others' get dense ones */
    uint32_t dense_inputs; /* but for these, a bit each */
    bool pointwise;        /* an output may overwrite an input of the same layout */
    bool can_fail;         /* on bad data, such as an index out of range */

    /* For small integer tensors of dynamic sizes, which fold away while tracing: the inputs whose
     * elements it only moves (a bit each), or what it makes of two
     * elements, if that is known. */
    uint32_t moves;
    bool (*fold)(cm_dim a, cm_dim b, cm_dim *result);
};

static inline int cm_output_count(const cm_op *op) {
    return 1 + op->extra_outputs;
}

static inline bool cm_reads_any_layout(const cm_op *op, int input) {
    return op->strided && !(input < CM_FEW_INPUTS && op->dense_inputs >> input & 1);
}

/* Whether it would do more with a narrow type than move or convert it, which no kernel does. */
bool cm_computes_narrow(const cm_request *request);

/* Formats a shape rule's complaint. It lasts until this thread's next. */
const char *cm_problem(const char *format, ...) CM_PRINTF_(1, 2);

/* Runs the shape rule, and checks the types that it gives. */
cm_status cm_infer(const cm_signature *signature, cm_type outputs[]);
cm_status cm_infer_request(const cm_request *request, cm_type outputs[]);

/* The shape rule of an op whose output is like its first input. */
const char *cm_infer_same(const cm_signature *signature, cm_type outputs[]);

/* "add of F32 [2, 3] and F32 [4]" */
cm_text cm_request_text(const cm_request *request);

bool cm_attributes_same(const cm_op *op, const void *a, const void *b);
uint64_t cm_attributes_hash(uint64_t hash, const cm_op *op, const void *attributes);
bool cm_attributes_are_fixed(const cm_op *op, const void *attributes);
/* Replaces each dynamic size in `attributes` by its value. */
cm_status cm_attributes_bind(const cm_op *op, void *attributes, const cm_binding bindings[],
                             size_t count);

#endif
