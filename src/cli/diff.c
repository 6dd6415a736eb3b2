/* cameo diff */
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIGITS = 9 };

static const char *against;
static double rtol = -1, atol_given = 1e-6;

static const struct flag flags[] = {
    {"against", "WAY", "a provider, or an optimization level (cpu)", .text = &against},
    {"rtol", "R", "relative to a tensor's largest (1e-3; 2e-2 for halves)", .real = &rtol,
     .may_be_zero = true},
    {"atol", "A", "absolute tolerance (1e-6)", .real = &atol_given, .may_be_zero = true},
    {0},
};

/* ---- Comparing: each function gives a difference in words, for the caller to free, or NULL ----
 */

static double tolerance_for(const struct elements *reference) {
    if (!cm_dtype_is_float(reference->dtype)) return 0;
    double largest = 0;
    for (int64_t i = 0; i < reference->count; i++)
        if (isfinite(reference->values[i])) largest = fmax(largest, fabs(reference->values[i]));
    double usual = cm_dtype_size(reference->dtype) < sizeof(float) ? 2e-2 : 1e-3;
    return atol_given + (rtol < 0 ? usual : rtol) * largest;
}

static bool agree(const struct elements *a, const struct elements *b, int64_t i, double tolerance) {
    size_t size = cm_dtype_size(a->dtype), at = (size_t)i * size;
    if (!memcmp((const char *)a->stored + at, (const char *)b->stored + at, size)) return true;
    double x = a->values[i], y = b->values[i];
    return cm_dtype_is_float(a->dtype) && (fabs(x - y) <= tolerance || (isnan(x) && isnan(y)));
}

static char *compare_numbers(cm_tensor *x, cm_tensor *y) {
    struct elements a, b;
    if (read_elements(x, &a) || read_elements(y, &b)) return NULL;
    double tolerance = tolerance_for(&b);
    int64_t wrong = 0, first = 0;
    for (int64_t i = a.count; i--;) {
        if (agree(&a, &b, i, tolerance)) continue;
        wrong++;
        first = i;
    }
    if (!wrong) return NULL;
    return format_text("%" PRId64 " of %" PRId64 " elements differ; element %" PRId64
                       " is %s against %s",
                       wrong, a.count, first, element_text(&a, first, DIGITS).chars,
                       element_text(&b, first, DIGITS).chars);
}

static char *compare_strings(cm_tensor *x, cm_tensor *y) {
    const char *const *a = cm_data(x), *const *b = cm_data(y);
    for (int64_t i = 0; a && b && i < cm_element_count(x); i++)
        if (strcmp(a[i], b[i]) != 0)
            return format_text("element %" PRId64 " is '%s' against '%s'", i, a[i], b[i]);
    return NULL;
}

static char *compare(cm_tensor *x, cm_tensor *y) {
    if (!x || !y || cm_scope_status()) return NULL;
    char x_type[400], y_type[400];
    if (strcmp(cm_value_format(x, x_type, sizeof x_type),
               cm_value_format(y, y_type, sizeof y_type)) != 0)
        return format_text("it is %s against %s", x_type, y_type);
    char *found = NULL;
    switch (cm_kind_of(x)) {
    case CM_VALUE_TENSOR:
        return (cm_dtype_of(x) == CM_STRING ? compare_strings : compare_numbers)(x, y);
    case CM_VALUE_OPTIONAL:
        return compare(cm_optional_value(x), cm_optional_value(y));
    case CM_VALUE_MAP:
        found = compare(cm_map_keys(x), cm_map_keys(y));
        return found ? found : compare(cm_map_values(x), cm_map_values(y));
    case CM_VALUE_SEQUENCE:
        for (int64_t i = 0; !found && i < cm_sequence_length(x); i++)
            found = compare(cm_sequence_at(x, i), cm_sequence_at(y, i));
    }
    return found;
}

/* ---- Running both ways ---- */

struct comparison {
    cm_session *sessions[2];
    const cm_named *inputs;
    const char *value; /* the first that differs */
    char *difference;
};

/* Whether any of the values differs. A failure counts, and is left in the scope. */
static bool differs(struct comparison *both, const char *const names[]) {
    if (!*names) return false;
    cm_scope scope = cm_scope_begin();
    cm_tensor *results[2];
    for (int i = 0; i < 2; i++) {
        cm_seed(1);
        results[i] =
            cm_session_run(both->sessions[i], NULL, .inputs = both->inputs, .outputs = names);
    }
    char *found = NULL;
    for (int i = 0; !found && names[i] && !cm_scope_status(); i++) {
        cm_scope inner = cm_scope_begin();
        found = compare(cm_at(results[0], i), cm_at(results[1], i));
        cm_scope_return(inner, NULL);
        if (!found) continue;
        free(both->difference);
        both->difference = found;
        both->value = names[i];
    }
    return cm_status_of(cm_scope_return(scope, NULL)) || found;
}

/* Those of every node, or else of the model, ending in NULL. For the caller to free. */
static const char **list_values(const cm_model_info *info, bool inner, size_t *count) {
    *count = 0;
    for (const cm_model_node *node = info->nodes; inner && node->name; node++)
        for (const char *const *name = node->outputs; *name; name++) ++*count;
    while (!inner && info->outputs[*count].name) ++*count;
    const char **names = or_exit(calloc(*count + 1, sizeof *names)), **next = names;
    for (const cm_model_node *node = info->nodes; inner && node->name; node++)
        for (const char *const *name = node->outputs; *name; name++) *next++ = *name;
    for (size_t i = 0; !inner && i < *count; i++) names[i] = info->outputs[i].name;
    return names;
}

/* Asking for every value keeps nodes from being fused, and so can hide a fault. If it does, each
 * node is asked for alone, with all that leads to it fused as usual. */
static size_t search(struct comparison *both, const cm_model_info *info) {
    size_t count, output_count;
    const char **values = list_values(info, true, &count);
    const char **outputs = list_values(info, false, &output_count);
    if (!differs(both, values) && differs(both, outputs))
        for (const cm_model_node *node = info->nodes; node->name && !cm_scope_status(); node++)
            if (differs(both, node->outputs)) break;
    free(values);
    free(outputs);
    return count;
}

static char *way_text(cm_session *session, const cm_session_options *options) {
    return format_text("%s (optimization %s)",
                       options->provider ? options->provider
                                         : cm_device_name(cm_session_device(session)),
                       level_name(options->optimization));
}

static void print_place(const cm_model_info *info, const struct comparison *both) {
    for (const cm_model_node *node = info->nodes; node->name; node++)
        for (const char *const *name = node->outputs; *name; name++)
            if (!strcmp(*name, both->value))
                print_line("first at node %td, '%s' (%s)", node - info->nodes, node->name,
                           node->op);
    print_line("value '%s': %s", both->value, both->difference);
}

static cm_status diff(struct words operands) {
    check_dim_flags();
    allow_level_as_provider();
    TRY(start_runtime());
    cm_session_options first = runtime_options(), second = first;
    second.optimized_path = NULL;
    if (find_level(against)) {
        second.optimization = find_level(against);
    } else {
        second.provider = against ? against : "cpu";
        TRY(open_providers(second.provider));
    }
    struct runner runner;
    TRY(open_runner(operands.items[0], &runner));
    struct comparison both = {{runner.session, cm_model_session_with(runner.model, &second)}};
    TRY(cm_status_of(both.sessions[1]));

    const cm_model_info *info = cm_model_describe(runner.model);
    cm_tensor **inputs = blank_inputs(&runner);
    cm_status status = gather_inputs(&runner, inputs);
    cm_named *named = name_inputs(&runner, inputs);
    both.inputs = named;
    size_t count = status ? 0 : search(&both, info);
    free(named);
    free(inputs);

    char *a = way_text(both.sessions[0], &first), *b = way_text(both.sessions[1], &second);
    status = cm_scope_status();
    if (!status && !both.difference) print_line("%s and %s agree on all %zu values", a, b, count);
    if (!status && both.difference) {
        print_line("%s and %s disagree", a, b);
        print_place(info, &both);
        status = CM_ERROR_RANGE;
    }
    free(a);
    free(b);
    free(both.difference);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .operand = "MODEL",
    .summary = "find the first node where two ways of running disagree",
    .description =
        "Runs an ONNX model as --provider says and as --against says, and compares every\n"
        "value. Either may name an optimization level instead. Inputs that are not given\n"
        "are made up. The exit status is 1 if the two disagree.",
    .flags = {input_flags, dim_flags, flags, image_flags, table_flags, runtime_flags},
    .run = diff,
};
