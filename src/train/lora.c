/* Choosing the weights that get an update of low rank. Reading one is in trace/variable.c, and
 * multiplying by one in ops/low_rank.c. */
#include "base/folder.h"
#include "base/options.h"
#include "base/pattern.h"
#include "nn/layers.h"
#include "nn/module.h"
#include "onnx/import/module.h"
#include "ops/low_rank.h"
#include "trace/deferred.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/finetune.h>
#include <cameo/ops.h>

#include <math.h>
#include <stdlib.h>

static const char down_suffix[] = ".lora_A", up_suffix[] = ".lora_B";

/* ---- Adapters ---- */

struct adapter {
    cm_adapter base;
    cm_tensor *down, *up; /* variables (rank, in) and (out, rank) */
    cm_low_rank_attributes sum;
    bool transposed; /* the weight is (in, out) */
};

static void destroy_adapter(void *object) {
    struct adapter *adapter = object;
    cm_release(adapter->down);
    cm_release(adapter->up);
}

static cm_tensor *apply(const cm_adapter *base, cm_tensor *weight) {
    const struct adapter *adapter = (const struct adapter *)base;
    cm_tensor *terms[] = {weight, adapter->up, adapter->down};
    if (adapter->transposed) {
        terms[1] = cm_transpose(adapter->down, 0, 1);
        terms[2] = cm_transpose(adapter->up, 0, 1);
    }
    return cm_defer(&cm_op_low_rank_sum, &adapter->sum, terms, CM_COUNT(terms));
}

/* The first factor starts as a linear layer's weight does. NULL on failure. */
static struct adapter *new_adapter(cm_tensor *weight, bool transposed, int rank, double alpha) {
    static const cm_class class = {"adapter", destroy_adapter};
    int64_t in = cm_size(weight, !transposed), out = cm_size(weight, transposed);
    cm_dtype dtype = cm_dtype_promote(weight->type.dtype, CM_F32);
    cm_device *device = cm_device_of(weight);
    cm_tensor *down = cm_uniform_within(CM_SHAPE(rank, in), 1 / sqrt((double)CM_MAX(in, 1)));
    down = cm_parameter(cm_to(cm_cast(down, dtype), device));
    cm_tensor *up = cm_parameter(cm_to(cm_full(dtype, CM_SHAPE(out, rank), 0), device));
    struct adapter *adapter = cm_scope_status() ? NULL : cm_object_new(&class, sizeof *adapter);
    if (!adapter) return NULL;
    adapter->base.apply = apply;
    adapter->down = cm_retain(down);
    adapter->up = cm_retain(up);
    adapter->sum.scale = alpha / rank;
    adapter->transposed = transposed;
    return adapter;
}

/* ---- Choosing ---- */

struct choice {
    cm_module *owner;
    const char *name; /* in its owner */
    cm_tensor *weight;
    bool transposed;
    struct adapter *adapter;
};

struct search {
    const char *const *patterns;
    bool *used; /* for each pattern */
    bool transposed;
    cm_map chosen; /* by the id of the weight */
    CM_VECTOR(struct choice) choices;
    cm_text known; /* the first few paths, for a message */
};

static bool is_factor(const char *name) {
    size_t length = strlen(name), tail = strlen(down_suffix);
    return length > tail &&
           (!strcmp(name + length - tail, down_suffix) || !strcmp(name + length - tail, up_suffix));
}

static bool is_wanted(struct search *search, const char *const names[]) {
    bool wanted = false;
    for (size_t i = 0; search->patterns[i]; i++)
        for (const char *const *name = names; *name; name++)
            if (**name && cm_matches(search->patterns[i], *name)) wanted = search->used[i] = true;
    return wanted;
}

/* `prefix` is the owner's path with a dot, and `product` has a file's other names for it. */
static cm_status consider(struct search *search, struct choice choice, const char *prefix,
                          const cm_product *product) {
    const cm_type *type = &choice.weight->type;
    if (type->shape.rank != 2 || !cm_dtype_is_float(type->dtype) || is_factor(choice.name))
        return CM_OK;
    char *path = cm_format("%s%s", prefix, choice.name), *layer = cm_format("%s", path ? path : "");
    if (!path || !layer) return CM_ERROR_MEMORY;
    char *dot = strrchr(layer, '.');
    *(dot ? dot : layer) = '\0';
    const char *clearest = *product->layer ? product->layer : *product->node ? product->node : path;
    if (search->known.length < 100)
        cm_append(&search->known, "%s'%s'", search->known.length ? ", " : "", clearest);
    if (!is_wanted(search, CM_NAMES(path, layer, product->node, product->layer)) ||
        cm_map_get(&search->chosen, choice.weight->id))
        return CM_OK;
    if (choice.weight->slot->adapter)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_add_lora: '%s' has an adapter already", path);
    bool kept = cm_map_put(&search->chosen, choice.weight->id, choice.weight) &&
                cm_push(&search->choices, choice);
    return kept ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status search_file(struct search *search, cm_module *module, const char *prefix) {
    const cm_product *product = cm_imported_products(module);
    if (!product) return CM_ERROR_MEMORY;
    for (; product->weight; product++) {
        struct choice choice = {module, product->weight, cm_member(module, product->weight),
                                product->transposed};
        CM_TRY(cm_status_of(choice.weight));
        CM_TRY(consider(search, choice, prefix, product));
    }
    return CM_OK;
}

static cm_status search_module(struct search *search, cm_module *module, const char *prefix) {
    if (cm_imported_model(module)) return search_file(search, module, prefix);
    const char *type = cm_module_type(module);
    if (cm_is_among(type, CM_NAMES("Embedding", "LayerNorm", "RMSNorm"))) return CM_OK;
    bool is_ours = cm_is_among(type, CM_NAMES("Linear", "MultiheadAttention", "LSTM", "GRU"));
    const cm_member_entry *entry;
    for (size_t i = 0; (entry = cm_entry_at(module, i)); i++) {
        if (entry->role == CM_MEMBER_CHILD) {
            const char *inner = cm_format("%s%s.", prefix, entry->name);
            CM_TRY(inner ? search_module(search, entry->handle, inner) : CM_ERROR_MEMORY);
        } else if (entry->role == CM_MEMBER_PARAMETER) {
            struct choice choice = {module, entry->name, entry->handle,
                                    search->transposed && !is_ours};
            CM_TRY(consider(search, choice, prefix, &(cm_product){"", "", ""}));
        }
    }
    return CM_OK;
}

static cm_status choose(struct search *search, cm_module *module) {
    size_t count = 0;
    while (search->patterns[count]) count++;
    if (!(search->used = cm_temporary(count, sizeof(bool)))) return CM_ERROR_MEMORY;
    CM_TRY(search_module(search, module, ""));
    for (size_t i = 0; i < count; i++)
        if (!search->used[i])
            return cm_raise(CM_ERROR_ARGUMENT, "cm_add_lora: no linear layer matches '%s'; %s%s",
                            search->patterns[i],
                            search->known.length ? "the first are " : "the module has none",
                            search->known.chars);
    return CM_OK;
}

/* ---- Attaching ---- */

static cm_status add_factor(const struct choice *choice, const char *suffix, cm_tensor *factor) {
    const char *name = cm_format("%s%s", choice->name, suffix);
    return name ? cm_status_of(cm_add_parameter(choice->owner, name, factor)) : CM_ERROR_MEMORY;
}

static cm_status attach(const struct search *search, cm_module *module, int rank, double alpha) {
    struct choice *choices = search->choices.items;
    for (size_t i = 0; i < search->choices.count; i++) {
        choices[i].adapter = new_adapter(choices[i].weight, choices[i].transposed, rank, alpha);
        if (!choices[i].adapter) return cm_last_status();
    }
    for (const cm_named *named = cm_parameters(module); named->name; named++)
        if (!is_factor(named->name)) cm_set_trainable(named->tensor, false);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < search->choices.count; i++) {
        CM_TRY(add_factor(&choices[i], down_suffix, choices[i].adapter->down));
        CM_TRY(add_factor(&choices[i], up_suffix, choices[i].adapter->up));
        cm_variable_adapt(choices[i].weight, &choices[i].adapter->base);
    }
    return CM_OK;
}

cm_status cm_add_lora_with(cm_module *module, const char *const patterns[], int rank,
                           const cm_lora_options *given) {
    CM_TRY_OPTIONS(cm_lora_options, options, given);
    CM_TRY(cm_check_module(module, "cm_add_lora"));
    const char *problem = NULL;
    if (!patterns || !*patterns) problem = "there are no patterns";
    if (rank < 1) problem = "the rank must be at least 1";
    if (!(options.alpha >= 0 && isfinite(options.alpha))) problem = "alpha must be above zero";
    if (problem) return cm_raise(CM_ERROR_ARGUMENT, "cm_add_lora: %s", problem);
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "cm_add_lora: add adapters before tracing");
    cm_scope scope = cm_scope_begin();
    struct search search = {patterns, .transposed = options.transposed};
    if (!choose(&search, module))
        attach(&search, module, rank, options.alpha > 0 ? options.alpha : 2.0 * rank);
    cm_map_free(&search.chosen);
    free(search.choices.items);
    return cm_scope_leave(scope);
}
