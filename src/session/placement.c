/* Telling which provider takes each node, of a session and of a model. */
#include "base/folder.h"
#include "base/options.h"
#include "onnx/import/operators.h"
#include "runtime/profile.h"
#include "session/session.h"
#include "trace/registry.h"

#include <cameo/partition.h>

#include <stdlib.h>

typedef CM_VECTOR(cm_placement) placement_list;

/* With copies of its text, in the current scope. */
static bool add(placement_list *list, const char *node, const char *op, const cm_device *device) {
    cm_placement entry = {cm_format("%s", node), cm_format("%s", op),
                          device ? cm_format("%s", device->name) : NULL};
    return entry.node && entry.op && (entry.device || !device) && cm_push(list, entry);
}

static const cm_placement *const *finish(placement_list *list, bool fine) {
    cm_placement *entries = fine ? cm_temporary(list->count, sizeof *entries) : NULL;
    const cm_placement **all = entries ? cm_temporary(list->count + 1, sizeof(void *)) : NULL;
    for (size_t i = 0; all && i < list->count; i++) {
        entries[i] = list->items[i];
        all[i] = &entries[i];
    }
    free(list->items);
    return all;
}

/* ---- Of plans ---- */

static bool add_plan(placement_list *list, const cm_plan *plan) {
    for (size_t i = 0; plan && i < plan->graph->nodes.count; i++) {
        const cm_node *node = plan->graph->nodes.items[plan->order[i]];
        const cm_op *op = node->request.op;
        if (cm_runs_a_kernel(op)) {
            if (!add(list, node->path, cm_op_label(op, &node->request),
                     plan->placement[plan->order[i]]))
                return false;
            continue;
        }
        const cm_control *control = cm_control_of(op);
        for (size_t g = 0; control && g < CM_COUNT(control->graphs); g++)
            if (control->graphs[g] &&
                !add_plan(list, cm_map_get(&plan->bodies, control->graphs[g]->trace)))
                return false;
    }
    return true;
}

const cm_placement *const *cm_session_placement(cm_session *session) {
    if (cm_check_session(session, __func__)) return NULL;
    cm_function *function = session->main->function;
    placement_list list = {0};
    cm_lock(&function->lock);
    bool fine = add_plan(&list, function->traces[0].plan);
    for (const cm_plan *plan = function->first_plan; fine && plan; plan = plan->later)
        fine = add_plan(&list, plan);
    cm_unlock(&function->lock);
    return finish(&list, fine);
}

/* ---- By name ---- */

static const cm_placement *const *place_by_name(const cm_model *model,
                                                const cm_session_options *options) {
    cm_target target = {.no_fallback = options->no_fallback};
    target.chain = cm_chain_new(cm_registry_open(options->registry, options->provider));
    cm_arena *arena = cm_status_of(target.chain) ? NULL : cm_arena_new();
    const cm_graph_proto *graph = model->proto->graph;
    placement_list list = {0};
    bool fine = arena;
    for (size_t n = 0; fine && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        const char *name = cm_operator_name(arena, node);
        bool can_load = cm_find_operator(node, cm_node_opset(model, node));
        cm_device *device = NULL;
        for (size_t i = 0; name && can_load && (device = cm_target_at(&target, i)); i++)
            if (!cm_is_plugin(device) || cm_is_listed(device->provider->operators, name)) break;
        fine = name && add(&list, cm_node_label(node), name, device);
    }
    return finish(&list, fine);
}

/* ---- Of a model ---- */

const cm_placement *const *cm_model_placement_with(cm_model *model,
                                                   const cm_session_options *given) {
    CM_READ_OPTIONS(cm_session_options, options, given, NULL);
    if (cm_check_model(model, "cm_model_placement") || cm_check_options(&options)) return NULL;
    cm_apply_preset(&options);
    options.log = NULL;
    cm_scope scope = cm_scope_begin();
    cm_session *survey = cm_survey_model(model, &options);
    if (cm_status_of(survey) == CM_ERROR_UNSUPPORTED) {
        cm_scope_end(scope);
        return place_by_name(model, &options);
    }
    survey = cm_scope_return(scope, survey);
    if (cm_status_of(survey)) return NULL;
    return survey->main->function->traces[0].plan ? cm_session_placement(survey)
                                                  : place_by_name(model, &options);
}
