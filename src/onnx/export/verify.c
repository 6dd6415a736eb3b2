/* Comparing an exported model with the eager one, and finding where they part. */
#include "onnx/export/export.h"
#include "ops/view.h"
#include "trace/apply.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const bool *cm_find_random(const cm_exporter *exporter) {
    const cm_graph *graph = exporter->traced;
    cm_map tainted = {0};
    bool *random = cm_temporary(exporter->followed.count, sizeof *random), fine = random;
    if (fine && graph->key) fine = cm_map_put(&tainted, graph->key->id, graph->key);
    for (size_t n = 0; fine && graph->key && n < graph->nodes.count; n++) {
        cm_node *node = graph->nodes.items[n];
        bool is_random = false;
        for (int i = 0; i < node->request.input_count; i++)
            is_random |= cm_map_get(&tainted, node->request.inputs[i]->id) != NULL;
        for (int i = 0; fine && is_random && i < cm_output_count(node->request.op); i++)
            fine = cm_map_put(&tainted, node->outputs[i].id, node);
    }
    for (size_t i = 0; fine && i < exporter->followed.count; i++)
        random[i] = cm_map_get(&tainted, exporter->followed.items[i]->id);
    cm_map_free(&tainted);
    return fine ? random : NULL;
}

/* ---- Comparing dense host tensors of one type and count ---- */

static const void *address_of(const cm_tensor *x, int64_t index) {
    return (const char *)cm_elements(x) + (size_t)index * cm_dtype_size(x->type.dtype);
}

static double element_of(const cm_tensor *x, int64_t index) {
    return cm_element_load(x->type.dtype, address_of(x, index));
}

/* What an error is measured against, besides its element. Masks, which are huge on purpose, would
 * hide every other error, so they are left out. */
static double scale_of(const cm_tensor *x) {
    double largest = 1e-3, limit = x->type.dtype == CM_F16 ? 6e4 : 1e9;
    for (int64_t i = cm_layout_count(&x->layout); i--;) {
        double size = fabs(element_of(x, i));
        if (size < limit && size > largest) largest = size;
    }
    return largest;
}

static double error_at(const cm_tensor *actual, const cm_tensor *expected, int64_t index,
                       double scale) {
    cm_dtype dtype = expected->type.dtype;
    if (!memcmp(address_of(actual, index), address_of(expected, index), cm_dtype_size(dtype)))
        return 0;
    double a = element_of(actual, index), e = element_of(expected, index);
    if (isnan(a) && isnan(e)) return 0;
    if (!cm_dtype_is_float(dtype) || !isfinite(a) || !isfinite(e)) return INFINITY;
    return fabs(a - e) / (fabs(e) + scale);
}

/* The first element that is past the tolerance, or -1. It raises `*largest` to the errors before.
 */
static int64_t first_mismatch(const cm_tensor *actual, const cm_tensor *expected, double scale,
                              double tolerance, double *largest) {
    for (int64_t i = 0, count = cm_layout_count(&expected->layout); i < count; i++) {
        double error = error_at(actual, expected, i, scale);
        if (error > tolerance) return i;
        *largest = CM_MAX(*largest, error);
    }
    return -1;
}

struct check {
    const cm_exporter *exporter;
    cm_model *model;
    const bool *random;
    double tolerance;
};

static cm_tensor *run_on_cpu(cm_model *model, cm_tensor *const inputs[]) {
    return cm_session_run(cm_model_session(model, .provider = "cpu"), inputs);
}

/* ---- Finding the first node that differs ----
 * Eager code and its trace need not apply the same ops, since sizes fold in one and not the other.
 * So a node is held to be right if the eager run computed its elements anywhere. */

static bool was_computed(const struct check *check, const cm_tensor *x, const cm_tensor_list *seen,
                         double scales[]) {
    for (size_t i = 0; i < seen->count; i++) {
        const cm_tensor *y = seen->items[i];
        if (y->type.dtype != x->type.dtype ||
            cm_layout_count(&y->layout) != cm_layout_count(&x->layout))
            continue;
        if (scales[i] == 0) scales[i] = scale_of(y);
        if (first_mismatch(x, y, scales[i], check->tolerance, &(double){0}) < 0) return true;
    }
    return false;
}

/* Whether each of the model's values is the result of a traced op that eager code would apply too.
 * The others are steps within one op, or only say what sizes are. */
static const bool *comparable_values(const struct check *check) {
    const cm_exporter *exporter = check->exporter;
    bool *comparable = cm_temporary(check->model->values.list.count, sizeof *comparable);
    for (size_t i = 0; comparable && i < exporter->followed.count; i++) {
        const cm_node *node = exporter->followed.items[i]->node;
        const char *name =
            cm_map_get(&exporter->writer.names, exporter->lowered->outputs.items[i]->id);
        ptrdiff_t place = node && name ? cm_names_find(&check->model->values, name) : -1;
        if (place < 0 || check->random[i]) continue;
        const cm_op *op = node->request.op;
        comparable[place] |= op != &cm_op_identity && op != &cm_op_dims && op != &cm_op_reshape &&
                             op != &cm_op_expand;
    }
    return comparable;
}

static const cm_node_proto *search(const struct check *check, cm_example example,
                                   cm_tensor_list *seen) {
    cm_model *model = check->model;
    const bool *comparable = comparable_values(check);
    cm_tensor *values = run_on_cpu(cm_model_exposed(model), example.inputs);
    if (!comparable || cm_status_of(values) || cm_run_example(check->exporter, &example, seen))
        return NULL;
    for (size_t i = 0; i < seen->count; i++)
        cm_replace(&seen->items[i], cm_dense(cm_share(seen->items[i])));
    double *scales = cm_temporary(seen->count, sizeof *scales);
    const cm_graph_proto *graph = model->proto->graph;
    for (size_t n = 0; !cm_scope_status() && n < graph->n_node; n++) {
        for (size_t i = 0; i < graph->node[n]->n_output; i++) {
            ptrdiff_t place = cm_names_find(&model->values, graph->node[n]->output[i]);
            if (place < 0 || !comparable[place]) continue;
            const cm_tensor *x = cm_dense(cm_member_at(values, (int)place));
            if (!cm_status_of(x) && !was_computed(check, x, seen, scales)) return graph->node[n];
        }
    }
    return NULL;
}

/* If all before it looks right, it is the one that gives the output. */
static const cm_node_proto *first_wrong_node(const struct check *check, const cm_example *example,
                                             const char *output) {
    cm_tensor_list seen = {0};
    cm_scope attempt = cm_scope_begin();
    const cm_node_proto *node = search(check, *example, &seen);
    cm_scope_end(attempt);
    for (size_t i = 0; i < seen.count; i++) cm_release(seen.items[i]);
    free(seen.items);
    const cm_graph_proto *graph = check->model->proto->graph;
    for (size_t n = 0; !node && n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_output; i++)
            if (!strcmp(graph->node[n]->output[i], output)) node = graph->node[n];
    return node;
}

/* ---- Checking ---- */

static cm_text inputs_text(const cm_exporter *exporter, const cm_example *example) {
    cm_text text = {0};
    for (size_t i = 0; i < exporter->traced->inputs.count; i++)
        cm_append(&text, "%s%s %s", i ? ", " : " for ", exporter->inputs.items[i].name,
                  cm_shape_text(&example->inputs[i]->type.shape).chars);
    return text;
}

/* Empty if they agree. */
static cm_text difference(const struct check *check, size_t output, const cm_tensor *actual,
                          const cm_tensor *expected) {
    cm_text text = {0};
    if (actual->type.dtype != expected->type.dtype ||
        !cm_shape_same(&actual->type.shape, &expected->type.shape)) {
        cm_append(&text, "is %s, not %s", cm_type_text(&actual->type).chars,
                  cm_type_text(&expected->type).chars);
        return text;
    }
    if (check->random[output]) return text;
    int64_t at = first_mismatch(actual, expected, scale_of(expected), check->tolerance,
                                &check->exporter->options.verify->largest_error);
    if (at >= 0)
        cm_append(&text, "has %.7g at element %" PRId64 ", not %.7g", element_of(actual, at), at,
                  element_of(expected, at));
    return text;
}

static cm_status check_example(const struct check *check, cm_session *session,
                               const cm_example *example) {
    const cm_exporter *exporter = check->exporter;
    cm_tensor *results = cm_session_run(session, example->inputs);
    if (cm_status_of(results))
        return cm_explain("the file fails%s", inputs_text(exporter, example).chars);
    for (size_t i = 0; i < exporter->outputs.count; i++) {
        const cm_tensor *actual = cm_dense(cm_member_at(results, (int)i));
        CM_TRY(cm_status_of(actual));
        cm_text wrong = difference(check, i, actual, example->outputs[i]);
        if (!wrong.length) continue;
        const char *name = exporter->outputs.items[i].name;
        const cm_node_proto *node = first_wrong_node(check, example, name);
        return cm_raise(CM_ERROR_TRACE,
                        "the file differs from the eager model%s, first at the node '%s' (%s): the "
                        "output '%s' %s",
                        inputs_text(exporter, example).chars, node ? node->name : "",
                        node ? node->op_type : "", name, wrong.chars);
    }
    return CM_OK;
}

static double tolerance_of(const cm_exporter *exporter) {
    if (exporter->options.tolerance > 0) return exporter->options.tolerance;
    for (size_t i = 0; i < exporter->followed.count; i++)
        if (cm_dtype_is_half(exporter->followed.items[i]->type.dtype)) return 2e-2;
    return 1e-4;
}

static void summarize(const struct check *check, cm_verification *report) {
    const cm_exporter *exporter = check->exporter;
    cm_text text = {0}, skipped = {0};
    for (size_t i = 0; i < exporter->outputs.count; i++) {
        if (check->random[i])
            cm_append(&skipped, "%s%s",
                      report->not_compared++ ? ", " : "; random, so not compared: ",
                      exporter->outputs.items[i].name);
        else
            report->compared++;
    }
    cm_append(&text, "%d of %zu outputs compared on %d example%s, largest error %.2g%s",
              report->compared, exporter->outputs.count, report->examples,
              report->examples == 1 ? "" : "s", report->largest_error, skipped.chars);
    snprintf(report->summary, sizeof report->summary, "%s", text.chars);
}

cm_status cm_verify_export(const cm_exporter *exporter, const cm_example examples[],
                           cm_model *model) {
    cm_session *session = cm_model_session(model, .provider = "cpu");
    if (cm_status_of(session)) return cm_explain("cannot verify it");
    struct check check = {exporter, model, cm_find_random(exporter), tolerance_of(exporter)};
    if (!check.random) return CM_ERROR_MEMORY;
    cm_verification *report = exporter->options.verify;
    for (; examples->inputs; examples++, report->examples++) {
        cm_scope scope = cm_scope_begin();
        check_example(&check, session, examples);
        CM_TRY(cm_scope_leave(scope));
    }
    summarize(&check, report);
    return CM_OK;
}
