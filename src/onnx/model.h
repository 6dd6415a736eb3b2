/* A parsed ONNX file. It never changes once open. */
#ifndef CM_ONNX_MODEL_H
#define CM_ONNX_MODEL_H

#include "onnx/arena.h"
#include "onnx/names.h"
#include "onnx/schema.h"

/* What an initializer becomes in a module. */
typedef enum cm_role { CM_ROLE_CONSTANT, CM_ROLE_BUFFER, CM_ROLE_PARAMETER } cm_role;

typedef struct cm_initializer {
    cm_tensor *value; /* NULL if Cameo cannot read it; a variable if it is in small storage */
    cm_role role;
    bool frozen; /* a parameter that is not trained unless asked for */
} cm_initializer;

/* The numbers in a model's `values`, as bits. */
enum {
    CM_NEEDED_ON_HOST = 1, /* a size or a setting comes from its elements */
    CM_STATISTIC = 2,      /* a running mean or variance */
    CM_FROM_INPUTS = 4,    /* it depends on the elements of the graph's inputs */
    CM_FEEDS_SIZE = 8,     /* as the first, but also by way of such values */
};

struct cm_model {
    cm_object object;
    cm_arena *arena;
    cm_model *original; /* if set, it owns all that is here: see cm_model_exposed */
    cm_model *whole;    /* of a part, whose messages and subgraphs it shares */
    const char *path;
    bool is_file;      /* `path` is where it was read from */
    size_t read_bytes; /* of its messages and external data, less what they have expanded to */
    const cm_model_proto *proto;
    int64_t opset; /* of the default domain, or 0 */
    /* The graph's names: its initializers', then those of info.inputs, then the nodes' outputs. */
    cm_names values;
    cm_initializer *initializers;
    bool *unpacks;   /* for each node: its first input is its result already; see import/stored.h */
    bool as_written; /* no initializer is taken for a weight in small storage */
    /* Set before any session is made: each run adds its tokens to the end of every row's past. */
    bool caches_only_grow;
    size_t input_count;
    void *unread_data; /* the error that its external data gave, if any; it cannot run then */
    cm_model_info info;
    /* Each subgraph is a model of its own, whose last inputs are what it captures. */
    cm_map subgraphs; /* by the address of their proto */
    bool is_subgraph;
    size_t capture_count;
};

cm_status cm_check_model(const cm_model *model, const char *function);

/* A model of a message in `arena`, which holds all its data. `path` is for errors. */
cm_model *cm_model_of(const cm_model_proto *proto, cm_arena *arena, const char *path);
/* The same for a message that points into those of `whole`: see part.c. */
cm_model *cm_model_within(cm_model *whole, const cm_model_proto *proto, cm_arena *arena,
                          bool as_written);
/* variant.c: another model of the same file. Untied, each Identity of a float initializer is an
 * initializer of its own. */
enum { CM_UNTIED = 1, CM_AS_WRITTEN = 2 };
cm_model *cm_model_variant(cm_model *model, int changes);
/* roles.c: sets those of the initializers, once their values and the model's `values` are. */
cm_status cm_find_roles(cm_model *model);
/* Opens a file that is to become `path`, with any external data from `data_draft`. */
cm_model *cm_model_open_draft(const char *draft, const char *data_draft, const char *path);
/* The same model, whose outputs are all its `values`, in that order. */
cm_model *cm_model_exposed(cm_model *model);

/* "ai.onnx" for the default domain. */
const char *cm_domain_name(const char *domain);
/* The version of a domain that the model uses, or 0. */
int64_t cm_model_opset(const cm_model *model, const char *domain);
/* That of a node's domain, which may be another where the node came from a function. */
int64_t cm_node_opset(const cm_model *model, const cm_node_proto *node);
/* The node's name or, if it has none, its first output's. */
const char *cm_node_label(const cm_node_proto *node);
/* The node's operator, with the domain in front unless it is the default. NULL on failure. */
const char *cm_operator_name(cm_arena *arena, const cm_node_proto *node);

#endif
