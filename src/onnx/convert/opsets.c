/* How operators have changed from one opset to the next. */
#include "onnx/convert/convert.h"
#include "onnx/export/lower.h"
#include "onnx/import/operators.h"

enum kind {
    MEANING,      /* no node carries over, in either direction */
    TO_INPUT,     /* an attribute became the input at `number` */
    NEW_SETTING,  /* an attribute came, which changes nothing while it is `number` */
    IDLE_SETTING, /* one came that matters only to the narrow types */
    NEW_INPUT,    /* the input at `number` came */
    NEW_TYPES,    /* before it, the first input's type had to be among the bits of `number` */
    PART_COUNT,   /* an attribute came that says how many outputs there are, unless an input does */
};

struct change {
    const char *operators; /* with a space before and after each */
    int opset;
    enum kind kind;
    const char *attribute;
    int64_t number;
};

#define TYPE(dtype) (INT64_C(1) << (dtype))
#define FLOATS (TYPE(CM_F16) | TYPE(CM_F32) | TYPE(CM_F64))
#define WIDE (FLOATS | TYPE(CM_I32) | TYPE(CM_I64) | TYPE(CM_U32) | TYPE(CM_U64))
#define REDUCTIONS                                                                    \
    " ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin " \
    "ReduceProd ReduceSumSquare "

/* In order of opset. What the import rows tell apart, such as a new operator or an attribute that
 * was taken away, needs no line here; nor does an addition before opset 14. */
static const struct change changes[] = {
    {" Selu ", 6, MEANING},
    {" BatchNormalization Dropout PRelu ", 7, MEANING},
    {" Scan Upsample ", 9, MEANING},
    {" Slice ", 10, TO_INPUT, "starts", 1},
    {" Slice ", 10, TO_INPUT, "ends", 2},
    {" Slice ", 10, TO_INPUT, "axes", 3},
    {" TopK ", 10, TO_INPUT, "k", 1},
    {" Dropout Upsample ", 10, MEANING},
    {" Clip ", 11, TO_INPUT, "min", 1},
    {" Clip ", 11, TO_INPUT, "max", 2},
    {" Pad ", 11, TO_INPUT, "pads", 1},
    {" Pad ", 11, TO_INPUT, "value", 2},
    {" Resize Scatter ", 11, MEANING},
    {" Dropout ", 12, TO_INPUT, "ratio", 1},
    {" ReduceSum Squeeze Unsqueeze ", 13, TO_INPUT, "axes", 1},
    {" Split ", 13, TO_INPUT, "split", 1},
    {" Hardmax LogSoftmax Softmax ", 13, MEANING},
    {" BatchNormalization ", 14, NEW_SETTING, "training_mode"},
    {" GRU LSTM RNN ", 14, NEW_SETTING, "layout"},
    {" Reshape ", 14, NEW_SETTING, "allowzero"},
    {" Add Div Mul Sub CumSum ", 14, NEW_TYPES, .number = WIDE},
    {" CumSum ", 14, NEW_TYPES, .number = ~TYPE(CM_F16)},
    {" Relu ", 14, NEW_TYPES, .number = FLOATS},
    {" BatchNormalization ", 15, NEW_TYPES, .number = TYPE(CM_F32)},
    {" Shape ", 15, NEW_SETTING, "start"},
    {" Shape ", 15, NEW_SETTING, "end", INT64_MAX},
    {" ScatterElements ScatterND ", 16, NEW_SETTING, "reduction"},
    {" RoiAlign ", 16, MEANING},
    {" LayerNormalization ", 17, MEANING},
    {REDUCTIONS, 18, TO_INPUT, "axes", 1},
    {REDUCTIONS, 18, NEW_SETTING, "noop_with_empty_axes"},
    {" LpPool ", 18, NEW_SETTING, "ceil_mode"},
    {" LpPool ", 18, NEW_SETTING, "dilations", 1},
    {" OptionalGetElement OptionalHasElement ", 18, NEW_TYPES, .number = 0},
    {" Pad ", 18, NEW_INPUT, .number = 3},
    {" Resize ", 18, NEW_SETTING, "antialias"},
    {" Resize ", 18, NEW_SETTING, "axes", INT64_MAX},
    {" Resize ", 18, NEW_SETTING, "keep_aspect_ratio_policy"},
    {" Split ", 18, PART_COUNT, "num_outputs"},
    {" Equal ", 19, NEW_TYPES, .number = ~TYPE(CM_STRING)},
    {" AveragePool ", 19, NEW_SETTING, "dilations", 1},
    {" Cast CastLike QuantizeLinear ", 19, IDLE_SETTING, "saturate"},
    {" DFT GridSample ", 20, MEANING},
    {" IsInf ", 20, NEW_TYPES, .number = TYPE(CM_F32) | TYPE(CM_F64)},
    {" ReduceMax ReduceMin ", 20, NEW_TYPES, .number = ~TYPE(CM_BOOL)},
    {" DequantizeLinear QuantizeLinear ", 21, NEW_SETTING, "block_size"},
    {" DequantizeLinear ", 21, NEW_TYPES, .number = TYPE(CM_I8) | TYPE(CM_U8) | TYPE(CM_I32)},
    {" GroupNormalization ", 21, MEANING},
    /* Before this, a last window that started in the padding was counted. */
    {" AveragePool LpPool MaxPool ", 22, NEW_SETTING, "ceil_mode"},
    {" DequantizeLinear ", 23, NEW_SETTING, "output_dtype"},
    {" Attention ", 24, NEW_INPUT, .number = 6},
    {" Cast CastLike ", 24, IDLE_SETTING, "round_mode"},
};

/* The values of string attributes that came later than their attribute, or went before it. */
static const struct word {
    const char *operators, *value;
    int opset;
    bool went;
} words[] = {
    {" ScatterElements ScatterND ", "max", 18},     {" ScatterElements ScatterND ", "min", 18},
    {" Resize ", "tf_half_pixel_for_nn", 13, true}, {" Pad ", "wrap", 19},
    {" Resize ", "half_pixel_symmetric", 19},
};

static bool is_among(const cm_node_proto *node, const char *operators) {
    size_t length = strlen(node->op_type);
    for (const char *at = operators; length && (at = strstr(at, node->op_type)); at++)
        if (at > operators && at[-1] == ' ' && at[length] == ' ') return true;
    return false;
}

static bool says(const cm_attribute_proto *attribute, const char *text) {
    return attribute->s.len == strlen(text) && !memcmp(attribute->s.data, text, attribute->s.len);
}

/* ---- Editing the copy, whose lists are its own and have room ---- */

struct edit {
    cm_converter *converter;
    cm_node_proto *node;
    bool is_inner; /* of a subgraph, whose values are not traced */
};

static bool has_input(const cm_node_proto *node, int64_t index) {
    return (size_t)index < node->n_input && *node->input[index];
}

/* NULL if it is absent or not known. */
static cm_tensor *input_of(const struct edit *edit, int64_t index) {
    if (edit->is_inner || !has_input(edit->node, index)) return NULL;
    return cm_value_in(edit->converter, edit->converter->traced, edit->node->input[index]);
}

static const cm_attribute_proto *take_attribute(cm_node_proto *node, const char *name) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        const cm_attribute_proto *attribute = node->attribute[i];
        if (strcmp(attribute->name, name) != 0) continue;
        memmove(&node->attribute[i], &node->attribute[i + 1],
                (--node->n_attribute - i) * sizeof(void *));
        return attribute;
    }
    return NULL;
}

static cm_attribute_proto *add_attribute(const struct edit *edit, const char *name,
                                         cm_attribute_type type) {
    cm_attribute_proto *attribute =
        cm_arena_allocate(edit->converter->builder.arena, sizeof *attribute);
    if (!attribute) return NULL;
    cm_onnx__attribute_proto__init(attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    return edit->node->attribute[edit->node->n_attribute++] = attribute;
}

static bool move_to_input(const struct edit *edit, const struct change *change) {
    cm_node_proto *node = edit->node;
    const cm_attribute_proto *attribute = take_attribute(node, change->attribute);
    if (!attribute) return true;
    cm_builder *builder = &edit->converter->builder;
    const cm_tensor *x = input_of(edit, 0);
    const char *name;
    if (attribute->type == CM_ATTRIBUTE_TYPE(INTS))
        name = cm_emit_vector(builder, attribute->ints, (int)attribute->n_ints);
    else if (attribute->type == CM_ATTRIBUTE_TYPE(INT))
        name = cm_emit_vector(builder, &attribute->i, 1);
    else if (x)
        name = cm_emit_constant(builder, cm_constant(x->type.dtype, attribute->f));
    else
        return false;
    while (node->n_input <= (size_t)change->number) node->input[node->n_input++] = "";
    node->input[change->number] = (char *)name;
    return true;
}

/* Only lists of axes, which are last, ever have to go back. */
static bool move_to_attribute(const struct edit *edit, const struct change *change) {
    const cm_tensor *x = input_of(edit, change->number);
    if (has_input(edit->node, change->number) && (!x || !x->storage)) return false;
    edit->node->n_input = CM_MIN(edit->node->n_input, (size_t)change->number);
    size_t count = x ? (size_t)cm_layout_count(&x->layout) : 0;
    if (!count) return true;
    const void *axes = cm_data((cm_tensor *)x);
    int64_t *kept = cm_arena_allocate(edit->converter->builder.arena, count * sizeof *kept);
    cm_attribute_proto *attribute = add_attribute(edit, change->attribute, CM_ATTRIBUTE_TYPE(INTS));
    if (!axes || !kept || !attribute || x->type.dtype != CM_I64) return false;
    attribute->ints = memcpy(kept, axes, count * sizeof *kept);
    attribute->n_ints = count;
    return true;
}

static bool is_neutral(const cm_attribute_proto *attribute, int64_t neutral) {
    if (attribute->type == CM_ATTRIBUTE_TYPE(STRING))
        return says(attribute, "none") || says(attribute, "stretch");
    for (size_t i = 0; i < attribute->n_ints; i++)
        if (attribute->ints[i] != neutral) return false;
    return attribute->type == CM_ATTRIBUTE_TYPE(INTS) || attribute->i == neutral;
}

static bool move_up(const struct edit *edit, const struct change *change) {
    if (change->kind == TO_INPUT) return move_to_input(edit, change);
    if (change->kind != PART_COUNT || has_input(edit->node, 1)) return change->kind != MEANING;
    cm_attribute_proto *count = add_attribute(edit, change->attribute, CM_ATTRIBUTE_TYPE(INT));
    if (!count) return false;
    count->has_i = true;
    count->i = (int64_t)edit->node->n_output;
    return true;
}

static bool move_down(const struct edit *edit, const struct change *change) {
    cm_node_proto *node = edit->node;
    if (change->kind == TO_INPUT) return move_to_attribute(edit, change);
    if (change->kind == NEW_TYPES)
        return input_of(edit, 0) && change->number & TYPE(input_of(edit, 0)->type.dtype);
    if (change->kind == NEW_INPUT) {
        if (has_input(node, change->number)) return false;
        node->n_input = CM_MIN(node->n_input, (size_t)change->number);
        return true;
    }
    if (change->kind == MEANING) return false;
    const cm_attribute_proto *attribute = take_attribute(node, change->attribute);
    return !attribute || change->kind == IDLE_SETTING ||
           (change->kind == NEW_SETTING && is_neutral(attribute, change->number));
}

/* ---- Whole nodes ---- */

/* Whether the operator may not take the type at opset `to`, or may treat it otherwise. Operators
 * took up BF16 one by one, up to opset 22, and so they did the narrow types. */
static bool is_late_type(const cm_node_proto *node, cm_dtype dtype, int from, int to) {
    bool casts = is_among(node, " Cast CastLike ");
    if (casts && (from < 24) != (to < 24) && (dtype == CM_F8_E4M3FNUZ || dtype == CM_F8_E5M2FNUZ))
        return true;
    if (to >= from) return false;
    bool quantizes = is_among(node, " DequantizeLinear QuantizeLinear ");
    if (cm_dtype_is_narrow(dtype)) return to < cm_first_opset_of(dtype) || !(casts || quantizes);
    if (dtype == CM_BF16) return to < 22 && !is_among(node, " Cast Constant ");
    if (dtype == CM_F16) return quantizes ? to < 19 : to < 21 && is_among(node, " QLinearMatMul ");
    return quantizes && to < 21 && (dtype == CM_I16 || dtype == CM_U16);
}

static bool has_late_type(const struct edit *edit, int from, int to) {
    const cm_node_proto *node = edit->node;
    for (size_t i = 0; !edit->is_inner && i < node->n_input + node->n_output; i++) {
        const char *name = i < node->n_input ? node->input[i] : node->output[i - node->n_input];
        const cm_tensor *x = cm_value_in(edit->converter, edit->converter->traced, name);
        if (x && is_late_type(node, x->type.dtype, from, to)) return true;
    }
    return false;
}

static bool has_unknown_word(const cm_node_proto *node, int opset) {
    for (size_t w = 0; w < CM_COUNT(words); w++)
        for (size_t a = 0; (opset < words[w].opset) != words[w].went && a < node->n_attribute; a++)
            if (is_among(node, words[w].operators) && says(node->attribute[a], words[w].value))
                return true;
    return false;
}

static bool fits_its_row(const cm_node_proto *node, int opset) {
    const cm_operator *row = cm_find_operator(node, opset);
    cm_scope attempt = cm_scope_begin();
    if (row) cm_check_node(row, node);
    return !cm_scope_end(attempt) && row;
}

static void *with_room(cm_arena *arena, const void *list, size_t count) {
    void *copy = cm_arena_allocate(arena, (count + CM_MOST_FIXED_INPUTS) * sizeof(void *));
    return copy && count ? memcpy(copy, list, count * sizeof(void *)) : copy;
}

/* Whether a port or an operator of the model has that kind of value. */
static bool has_kind(const cm_model *model, cm_value_kind kind, const char *word) {
    const cm_port *lists[] = {model->info.inputs, model->info.outputs};
    for (size_t i = 0; i < CM_COUNT(lists); i++)
        for (const cm_port *port = lists[i]; port->name; port++)
            for (const cm_container *in = port->container; in; in = in->inner)
                if (in->kind == kind) return true;
    for (const cm_tally *tally = model->info.operators; tally->name; tally++)
        if (strstr(tally->name, word)) return true;
    return false;
}

/* Identity took up sequences at opset 14, and it, If and Loop took up optionals at 16. */
static bool may_pass_late_value(const struct edit *edit, int from, int to) {
    const cm_node_proto *node = edit->node;
    const cm_model *model = edit->converter->model;
    if (is_among(node, " Identity ") && input_of(edit, 0)) return false;
    return (from >= 14 && to < 14 && is_among(node, " Identity ") &&
            has_kind(model, CM_VALUE_SEQUENCE, "Sequence")) ||
           (from >= 16 && to < 16 && is_among(node, " Identity If Loop ") &&
            has_kind(model, CM_VALUE_OPTIONAL, "Optional"));
}

/* Of the default domain. */
static int opset_of(const cm_converter *converter, const cm_node_proto *node) {
    bool is_standard = !strcmp(cm_domain_name(node->domain), cm_domain_name(""));
    return (int)(is_standard ? cm_node_opset(converter->model, node) : converter->model->opset);
}

static bool adapt(const struct edit *edit) {
    cm_node_proto *node = edit->node;
    cm_builder *builder = &edit->converter->builder;
    int from = opset_of(edit->converter, node), to = builder->opset;
    bool up = to >= from;
    /* Other domains have versions of their own. */
    if (strcmp(cm_domain_name(node->domain), cm_domain_name("")) != 0)
        return fits_its_row(node, (int)cm_model_opset(edit->converter->model, node->domain));
    if (may_pass_late_value(edit, from, to)) return false;
    node->own_opset = 0;
    if (has_late_type(edit, from, to) || has_unknown_word(node, to)) return false;
    node->input = with_room(builder->arena, node->input, node->n_input);
    node->attribute = with_room(builder->arena, node->attribute, node->n_attribute);
    if (!cm_builder_check(builder, node->input && node->attribute)) return false;
    for (size_t i = 0; i < CM_COUNT(changes); i++) {
        const struct change *change = &changes[up ? i : CM_COUNT(changes) - 1 - i];
        bool is_crossed = (from < change->opset) != (to < change->opset);
        if (is_crossed && is_among(node, change->operators) &&
            !(up ? move_up : move_down)(edit, change))
            return false;
    }
    for (size_t a = 0; a < node->n_attribute; a++) {
        const cm_graph_proto *graph = node->attribute[a]->g;
        for (size_t n = 0; graph && n < graph->n_node; n++)
            if (!adapt(&(struct edit){edit->converter, graph->node[n], true})) return false;
    }
    return fits_its_row(node, to);
}

bool cm_changes_opset(const cm_converter *converter, cm_node_proto *const nodes[], size_t count) {
    bool differs = converter->builder.opset != converter->model->opset;
    for (size_t n = 0; !differs && n < count; n++) {
        differs = opset_of(converter, nodes[n]) != converter->builder.opset;
        for (size_t a = 0; a < nodes[n]->n_attribute; a++) {
            const cm_graph_proto *graph = nodes[n]->attribute[a]->g;
            differs |= graph && cm_changes_opset(converter, graph->node, graph->n_node);
        }
    }
    return differs;
}

bool cm_adapt_node(cm_converter *converter, cm_node_proto *node) {
    return !cm_changes_opset(converter, &node, 1) || adapt(&(struct edit){converter, node});
}
