#include "onnx/import/operators.h"

#include "onnx/model.h"

static const cm_operator *const families[] = {
    cm_activation_operators,
    cm_arithmetic_operators,
    cm_attention_operators,
    cm_block_operators,
    cm_cast_operators,
    cm_constant_operators,
    cm_control_operators,
    cm_indexing_operators,
    cm_integer_product_operators,
    cm_layer_operators,
    cm_microsoft_attention_operators,
    cm_microsoft_layer_operators,
    cm_microsoft_quantized_operators,
    cm_ngram_operators,
    cm_ml_ensemble_operators,
    cm_ml_feature_operators,
    cm_ml_linear_operators,
    cm_ml_lookup_operators,
    cm_norm_operators,
    cm_ordering_operators,
    cm_quantized_operators,
    cm_random_operators,
    cm_recurrent_operators,
    cm_reduction_operators,
    cm_region_operators,
    cm_resize_operators,
    cm_sampling_operators,
    cm_scatter_operators,
    cm_selection_operators,
    cm_sequence_operators,
    cm_shape_operators,
    cm_signal_operators,
    cm_string_operators,
#ifndef CM_NO_TEXT_OPERATORS
    cm_text_operators,
#endif
    cm_training_operators,
    cm_window_operators,
};

const cm_operator *cm_operator_at(size_t index) {
    for (size_t i = 0; i < CM_COUNT(families); i++)
        for (const cm_operator *row = families[i]; row->name; row++)
            if (!index--) return row;
    return NULL;
}

static bool is_named(const cm_operator *row, const cm_node_proto *node) {
    if (!strcmp(cm_domain_name(node->domain), cm_domain_name("")))
        return !strcmp(row->name, node->op_type) && !strchr(row->name, '.');
    size_t length = strlen(node->domain);
    return !strncmp(row->name, node->domain, length) && row->name[length] == '.' &&
           !strcmp(row->name + length + 1, node->op_type) && !strchr(node->op_type, '.');
}

const cm_operator *cm_find_operator(const cm_node_proto *node, int64_t opset) {
    /* It has only one version, and some tools leave out its import. */
    if (!opset && !strcmp(node->domain, "com.microsoft")) opset = 1;
    const cm_operator *registered = cm_find_registered(node, opset);
    if (registered) return registered;
    for (size_t i = 0; i < CM_COUNT(families); i++)
        for (const cm_operator *row = families[i]; row->name; row++)
            if (is_named(row, node) && opset >= row->first_opset &&
                opset <= (row->last_opset ? row->last_opset : CM_NEWEST_OPSET))
                return row;
    return NULL;
}

cm_tensor *cm_lower_as(const cm_onnx_node *node, const char *op_type, cm_tensor *const x[]) {
    int count = cm_list_length(x);
    cm_tensor *few[CM_MOST_FIXED_INPUTS + 1] = {NULL}, **inputs = CM_ROOM(few, count + 1);
    if (!inputs) return cm_failure();
    for (int i = 0; i < count; i++) {
        CM_REQUIRE_TENSOR(x[i]);
        inputs[i] = x[i];
    }
    cm_node_proto named = {.op_type = (char *)op_type, .domain = ""};
    const cm_operator *row = cm_find_operator(&named, CM_NEWEST_OPSET);
    cm_onnx_node standard = *node;
    standard.opset = CM_NEWEST_OPSET;
    standard.variant = row->variant;
    return row->lower(&standard, inputs);
}

/* ---- Inputs ---- */

/* As the row has it, or 0 past the last. */
static char input_letter(const cm_operator *row, size_t input) {
    size_t count = strcspn(row->inputs, "*");
    if (input < count) return row->inputs[input];
    return row->inputs[count] ? row->inputs[count - 1] : '\0';
}

static bool is_required(char letter) {
    return letter >= 'A' && letter <= 'Z';
}

cm_input_kind cm_input_kind_of(const cm_operator *row, size_t input) {
    char letter = input_letter(row, input);
    if (!letter) return CM_INPUT_TENSOR;
    return (cm_input_kind)(is_required(letter) ? letter : letter - 'a' + 'A');
}

static cm_status check_inputs(const cm_operator *row, const cm_node_proto *node) {
    for (size_t i = 0; i < CM_MAX(node->n_input, strcspn(row->inputs, "*")); i++) {
        char letter = input_letter(row, i);
        if (!letter) return cm_raise(CM_ERROR_FORMAT, "%zu inputs are too many", node->n_input);
        if (is_required(letter) && (i >= node->n_input || !*node->input[i]))
            return cm_raise(CM_ERROR_FORMAT, "input %zu is missing", i);
    }
    return CM_OK;
}

/* ---- Attributes ---- */

static char type_letter(cm_attribute_type type) {
    static const char letters[] = {
        [CM_ATTRIBUTE_TYPE(FLOAT)] = 'f',   [CM_ATTRIBUTE_TYPE(INT)] = 'i',
        [CM_ATTRIBUTE_TYPE(STRING)] = 's',  [CM_ATTRIBUTE_TYPE(TENSOR)] = 't',
        [CM_ATTRIBUTE_TYPE(FLOATS)] = 'F',  [CM_ATTRIBUTE_TYPE(INTS)] = 'I',
        [CM_ATTRIBUTE_TYPE(GRAPH)] = 'g',   [CM_ATTRIBUTE_TYPE(TYPE_PROTO)] = 'p',
        [CM_ATTRIBUTE_TYPE(STRINGS)] = 'S',
    };
    return (size_t)type < sizeof letters ? letters[type] : '\0';
}

static const char *next_entry(const char *entry) {
    entry += strcspn(entry, " ");
    return entry + strspn(entry, " ");
}

static bool is_entry_for(const char *entry, const char *name) {
    size_t length = strcspn(entry, ":");
    return !strncmp(entry, name, length) && !name[length];
}

static cm_status check_attribute(const cm_operator *row, const cm_attribute_proto *attribute) {
    const char *entry = row->attributes, *name = attribute->name;
    while (*entry && !is_entry_for(entry, name)) entry = next_entry(entry);
    if (!*entry) return cm_raise(CM_ERROR_UNSUPPORTED, "the attribute '%s' is not supported", name);
    char letter = entry[strlen(name) + 1];
    if (*attribute->ref_attr_name ||
        (letter == 'b' ? 'i' : letter) != type_letter(attribute->type) ||
        (letter == 't' && !attribute->t) || (letter == 'g') != !!attribute->g)
        return cm_raise(CM_ERROR_FORMAT, "the attribute '%s' has the wrong type", name);
    /* Some runtimes take any other number as true, and some as false. */
    if (letter == 'b' && attribute->i != 0 && attribute->i != 1)
        return cm_raise(CM_ERROR_FORMAT, "the attribute '%s' must be 0 or 1, not %lld", name,
                        (long long)attribute->i);
    return CM_OK;
}

cm_status cm_check_node(const cm_operator *row, const cm_node_proto *node) {
    CM_TRY(check_inputs(row, node));
    if (!node->n_output) return cm_raise(CM_ERROR_FORMAT, "it has no outputs");
    if (!row->attributes) return CM_OK;
    for (size_t i = 0; i < node->n_attribute; i++) CM_TRY(check_attribute(row, node->attribute[i]));
    for (const char *entry = row->attributes; *entry; entry = next_entry(entry)) {
        size_t length = strcspn(entry, ":"), count = 0;
        for (size_t i = 0; i < node->n_attribute; i++)
            count += is_entry_for(entry, node->attribute[i]->name);
        if (count > 1 || (!count && entry[length + 2] == '!'))
            return cm_raise(CM_ERROR_FORMAT, "the attribute '%.*s' is %s", (int)length, entry,
                            count ? "repeated" : "missing");
    }
    return CM_OK;
}
