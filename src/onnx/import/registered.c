/* Operators that the program has registered. Each node of one becomes a call of a user's op. */
#include "base/options.h"
#include "base/threads.h"
#include "onnx/import/operators.h"
#include "ops/custom.h"
#include "trace/registry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* It lasts as long as the process. */
struct registered {
    cm_operator row;
    const char *domain, *name;
    cm_operator_options options;
    const struct registered *next;
    char text[]; /* the domain, and then the row's name: "domain.name" */
};

static _Atomic(const struct registered *) newest;

static const struct registered *find(const char *domain, const char *name, int64_t first,
                                     int64_t last) {
    const struct registered *entry = newest;
    while (entry && (strcmp(entry->domain, domain) != 0 || strcmp(entry->name, name) != 0 ||
                     last < entry->row.first_opset || first > entry->row.last_opset))
        entry = entry->next;
    return entry;
}

const cm_operator *cm_find_registered(const cm_node_proto *node, int64_t version) {
    /* Plug-ins register theirs when the default registry is first used. */
    if (!*node->domain || cm_status_of(cm_registry_resolve(NULL, __func__))) return NULL;
    const struct registered *entry = find(node->domain, node->op_type, version, version);
    return entry ? &entry->row : NULL;
}

const cm_operator *cm_registered_at(size_t index, bool on_host) {
    for (const struct registered *entry = newest; entry; entry = entry->next)
        if ((entry->options.body || (on_host && entry->options.kernel)) && !index--)
            return &entry->row;
    return NULL;
}

/* ---- Lowering ---- */

static cm_status read_attribute(const cm_attribute_proto *attribute, cm_setting *setting) {
    cm_attribute_type type = attribute->type;
    if (type == CM_ATTRIBUTE_TYPE(INT) || type == CM_ATTRIBUTE_TYPE(INTS)) {
        bool is_list = type == CM_ATTRIBUTE_TYPE(INTS);
        *setting =
            (cm_setting){attribute->name, CM_SETTING_INT, is_list, is_list ? attribute->n_ints : 1,
                         is_list ? attribute->ints : &attribute->i};
        return CM_OK;
    }
    if (type == CM_ATTRIBUTE_TYPE(FLOAT) || type == CM_ATTRIBUTE_TYPE(FLOATS)) {
        bool is_list = type == CM_ATTRIBUTE_TYPE(FLOATS);
        size_t count = is_list ? attribute->n_floats : 1;
        double *values = cm_temporary(count, sizeof *values);
        for (size_t i = 0; values && i < count; i++)
            values[i] = is_list ? attribute->floats[i] : attribute->f;
        *setting = (cm_setting){attribute->name, CM_SETTING_FLOAT, is_list, count, values};
        return cm_scope_status();
    }
    if (type != CM_ATTRIBUTE_TYPE(STRING) && type != CM_ATTRIBUTE_TYPE(STRINGS))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "the attribute '%s' is not a number, a string or a list of those",
                        attribute->name);
    bool is_list = type == CM_ATTRIBUTE_TYPE(STRINGS);
    size_t count = is_list ? attribute->n_strings : 1;
    char **values = cm_temporary(count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) {
        ProtobufCBinaryData text = is_list ? attribute->strings[i] : attribute->s;
        values[i] = cm_temporary(text.len + 1, 1);
        if (values[i] && text.len) memcpy(values[i], text.data, text.len);
    }
    *setting = (cm_setting){attribute->name, CM_SETTING_STRING, is_list, count, values};
    return cm_scope_status();
}

struct use {
    const cm_operator_options *options;
    cm_operator_node node;
};

static cm_tensor *call_body(void *context, cm_tensor *const inputs[]) {
    const struct use *use = context;
    return use->options->body(&use->node, inputs);
}

static cm_tensor *lower(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_node_proto *proto = node->proto;
    const struct registered *entry = newest;
    while (entry->row.variant != node->variant) entry = entry->next;
    int count = cm_list_length(x);
    for (size_t i = (size_t)count; i < proto->n_input; i++)
        if (x[i])
            return cm_fail(CM_ERROR_UNSUPPORTED, "input %d is left out, and only the last may be",
                           count);
    if (proto->n_output > CM_MAX_OUTPUTS)
        return cm_fail(CM_ERROR_UNSUPPORTED, "over %d outputs are not supported", CM_MAX_OUTPUTS);
    cm_setting *attributes = cm_temporary(proto->n_attribute + 1, sizeof *attributes);
    if (!attributes) return cm_failure();
    for (size_t i = 0; i < proto->n_attribute; i++)
        CM_REQUIRE(read_attribute(proto->attribute[i], &attributes[i]));
    struct use use = {
        &entry->options,
        {entry->options.context, attributes, (int)node->opset, count, (int)proto->n_output}};
    /* The body is traced within the call, and never run again. */
    cm_custom_op *op = cm_custom_op_new(entry->name, call_body, &use, .domain = entry->domain,
                                        .version = use.node.version, .settings = attributes);
    CM_REQUIRE(cm_status_of(op));
    return entry->options.body ? cm_custom_call(op, x)
                               : cm_call_kernel(op, &entry->options, use.node.output_count, x);
}

/* ---- Registering ---- */

static bool is_same(const cm_operator_options *a, const cm_operator_options *b) {
    return a->body == b->body && a->kernel == b->kernel && a->shapes == b->shapes &&
           a->context == b->context && a->first_version == b->first_version &&
           a->last_version == b->last_version;
}

static cm_status add(const char *domain, const char *name, const cm_operator_options *options) {
    static cm_mutex lock = CM_MUTEX_INIT;
    size_t name_size = strlen(name) + 1, domain_size = strlen(domain) + 1;
    struct registered *entry = cm_allocate(1, sizeof *entry + 2 * domain_size + name_size);
    if (!entry) return CM_ERROR_MEMORY;
    char *full_name = entry->text + domain_size;
    snprintf(full_name, domain_size + name_size, "%s.%s", domain, name);
    entry->domain = memcpy(entry->text, domain, domain_size);
    entry->name = full_name + domain_size;
    entry->options = *options;
    entry->row = (cm_operator){.name = full_name,
                               .first_opset = options->first_version,
                               .last_opset = options->last_version,
                               .inputs = "t*",
                               .lower = lower};
    cm_lock(&lock);
    const struct registered *earlier =
        find(domain, name, options->first_version, options->last_version);
    if (!earlier) {
        entry->next = newest;
        entry->row.variant = entry->next ? entry->next->row.variant + 1 : 0;
        newest = entry;
    }
    cm_unlock(&lock);
    if (earlier) free(entry);
    if (!earlier || is_same(&earlier->options, options)) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the operator %s.%s is registered already", domain, name);
}

cm_status cm_register_operator_with(const char *domain, const char *name,
                                    const cm_operator_options *given) {
    CM_TRY_OPTIONS(cm_operator_options, options, given);
    if (!domain || !name || !*name)
        return cm_raise(CM_ERROR_ARGUMENT, "a custom operator needs a domain and a name");
    if (!options.first_version) options.first_version = 1;
    if (!options.last_version) options.last_version = INT_MAX;
    const char *flaw = NULL;
    if (!*domain || !strncmp(domain, "ai.onnx", strlen("ai.onnx")))
        flaw = "the domain is ONNX's own";
    if (options.body && (options.kernel || options.shapes))
        flaw = "a `body` goes with neither `kernel` nor `shapes`";
    if (options.first_version < 1 || options.last_version < options.first_version)
        flaw = "its versions are out of order";
    if (flaw) return cm_raise(CM_ERROR_ARGUMENT, "cannot register %s.%s: %s", domain, name, flaw);
    return add(domain, name, &options);
}
