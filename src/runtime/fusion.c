/* One walk puts roots and heads into groups, each of which becomes a chain. A group is open until
 * something outside it needs one of its values. Nothing depends on an open group, so any of them
 * can merge without making a cycle. */
#include "runtime/fusion.h"

#include "ops/view.h"
#include "runtime/links.h"

#include <cameo/ops.h>

#include <stdlib.h>

/* A node that is in no chain is a group by itself. */
typedef struct cm_group {
    cm_members members;
    size_t time, number; /* it runs in the order of these */
} cm_group;

struct fusion {
    cm_links links;
    cm_group *groups; /* one for each node, at most */
    cm_group **closed;
    size_t closed_count;
};

static cm_link *source_of(const struct fusion *fusion, cm_tensor *x) {
    return cm_link_of(&fusion->links, cm_link_base(&fusion->links, x));
}

/* ---- Grouping ---- */

/* It runs where its first member did, or as soon after as it can, so that a product does not wait
 * for a distant cast while holding on to its inputs. */
static void close_group(struct fusion *fusion, cm_link *link) {
    cm_group *group = link ? link->group : NULL;
    if (!group) return;
    cm_link **members = group->members.items, **end = members + group->members.count;
    group->time = SIZE_MAX;
    for (cm_link **member = members; member < end; member++)
        group->time = CM_MIN(group->time, (*member)->time);
    for (cm_link **member = members; member < end; member++) {
        if ((*member)->role == CM_LINK_HEAD) group->time = CM_MAX(group->time, (*member)->time);
        for (int i = 0; i < (*member)->leaf_count; i++)
            if ((*member)->leaves[i]->group != group)
                group->time = CM_MAX(group->time, (*member)->leaves[i]->time);
    }
    for (cm_link **member = members; member < end; member++) {
        (*member)->group = NULL;
        (*member)->time = group->time;
    }
    group->number = fusion->closed_count;
    fusion->closed[fusion->closed_count++] = group;
}

/* A chain writes variables in place only if it has no head, and gives nothing else. */
static bool spoils_commit(const cm_members *members) {
    bool commits = false, does_more = false;
    for (int i = 0; i < members->count; i++) {
        const cm_link *link = members->items[i];
        commits |= link->role == CM_LINK_STEP && link->is_assigned && !link->is_exposed;
        does_more |= link->role == CM_LINK_HEAD || link->is_exposed;
    }
    return commits && does_more;
}

static bool absorb(const struct fusion *fusion, cm_group *group, const cm_group *other) {
    cm_members all = other->members;
    if (all.count + group->members.count > CM_MOST_MEMBERS) return false;
    for (int i = 0; i < group->members.count; i++) all.items[all.count++] = group->members.items[i];
    cm_draft draft;
    if (spoils_commit(&all) || !cm_draft_make(&fusion->links, &all, &draft)) return false;
    group->members = all;
    for (int i = 0; i < all.count; i++) all.items[i]->group = group;
    return true;
}

static bool is_later(const cm_link *a, const cm_link *b) {
    return !b || (a->depth != b->depth ? a->depth > b->depth : a > b);
}

/* Of two products, that at the end of the longer path is joined. The other, such as a residual
 * block's shortcut, can then run beside that path. */
static void join_leaves(struct fusion *fusion, cm_link *root) {
    for (int i = 0; i < root->leaf_count; i++)
        if (root->spread_leaves >> i & 1) close_group(fusion, root->leaves[i]);
    for (;;) {
        cm_link *latest = NULL;
        for (int i = 0; i < root->leaf_count; i++) {
            cm_link *leaf = root->leaves[i];
            if (leaf->group && leaf->group != root->group && is_later(leaf, latest)) latest = leaf;
        }
        if (!latest) return;
        if (!absorb(fusion, root->group, latest->group)) close_group(fusion, latest);
    }
}

static void place(struct fusion *fusion, cm_link *link, cm_group *group) {
    if (link->role == CM_LINK_RESHAPE || (link->role == CM_LINK_STEP && !link->is_root)) return;
    group->members = (cm_members){1, {link}};
    link->group = group;
    if (link->role == CM_LINK_STEP) {
        join_leaves(fusion, link);
        return;
    }
    const cm_request *request = &link->node->request;
    for (int i = 0; i < request->input_count; i++)
        close_group(fusion, source_of(fusion, request->inputs[i]));
    if (link->role == CM_LINK_PLAIN) close_group(fusion, link);
}

static int by_time(const void *a, const void *b) {
    const cm_group *x = *(cm_group *const *)a, *y = *(cm_group *const *)b;
    return (x->time != y->time ? x->time < y->time : x->number < y->number) ? -1 : 1;
}

static cm_status make_groups(struct fusion *fusion) {
    size_t count = fusion->links.graph->nodes.count;
    fusion->groups = cm_temporary(count, sizeof(cm_group));
    fusion->closed = cm_temporary(count, sizeof(cm_group *));
    if (!fusion->groups || !fusion->closed) return CM_ERROR_MEMORY;
    for (size_t n = 0; n < count; n++) place(fusion, &fusion->links.items[n], &fusion->groups[n]);
    for (size_t n = 0; n < count; n++) close_group(fusion, &fusion->links.items[n]);
    qsort(fusion->closed, fusion->closed_count, sizeof(cm_group *), by_time);
    return CM_OK;
}

/* ---- Writing the new graph ---- */

/* A reshape is recorded when it is first needed, and so may pass over others. */
static cm_tensor *value_of(const struct fusion *fusion, cm_rewrite *rewrite, cm_tensor *x) {
    cm_tensor *known = cm_replacement(rewrite, x);
    if (known) return known;
    cm_tensor *from = cm_replacement(rewrite, x->node->request.inputs[0]);
    if (!from) from = cm_replacement(rewrite, cm_link_base(&fusion->links, x));
    cm_tensor *y = cm_reshape(from, x->type.shape);
    CM_REQUIRE(cm_set_replacement(rewrite, x, y));
    return y;
}

static cm_status write_node(const struct fusion *fusion, cm_rewrite *rewrite, cm_node *node) {
    for (int i = 0; i < node->request.input_count; i++)
        CM_TRY(cm_status_of(value_of(fusion, rewrite, node->request.inputs[i])));
    return cm_replay(rewrite, node);
}

static cm_status write_chain(const struct fusion *fusion, cm_rewrite *rewrite,
                             const cm_draft *draft) {
    const cm_formula *formula = &draft->attributes.formula;
    const cm_node *named = (draft->head ? draft->head : draft->outputs[0])->node;
    cm_tensor *inputs[CM_FEW_INPUTS + CM_CHAIN_INPUTS];
    int count = 0;
    size_t outer = cm_path_enter(named->path);
    for (; draft->head && count < named->request.input_count; count++)
        inputs[count] = value_of(fusion, rewrite, named->request.inputs[count]);
    for (const struct cm_leaf *leaf = draft->inputs; leaf < draft->inputs + formula->input_count;
         leaf++) {
        cm_tensor *x = value_of(fusion, rewrite, leaf->value);
        inputs[count++] = leaf->frame ? cm_expand(x, *leaf->frame) : x;
    }
    cm_tensor *result =
        cm_apply(cm_chain_op(&draft->attributes), &draft->attributes, inputs, count);
    cm_path_leave(outer);
    CM_TRY(cm_status_of(result));
    for (int i = 0; i < formula->output_count; i++)
        CM_TRY(
            cm_set_replacement(rewrite, draft->outputs[i]->node->outputs, cm_member_at(result, i)));
    return CM_OK;
}

/* One step stays the op that it was, unless the chain would spare a view the copy to reshape it. */
static bool is_worth_a_chain(const struct fusion *fusion, const cm_link *link) {
    const cm_request *request = &link->node->request;
    for (int i = 0; link->role == CM_LINK_STEP && i < request->input_count; i++) {
        const cm_link *source = source_of(fusion, request->inputs[i]);
        if (link->inlines[i] ||
            (source && source->node->request.op->view && source->node != request->inputs[i]->node))
            return true;
    }
    return false;
}

static cm_status write_groups(void *context, cm_rewrite *rewrite) {
    const struct fusion *fusion = context;
    for (size_t i = 0; i < fusion->closed_count; i++) {
        const cm_members *members = &fusion->closed[i]->members;
        if (members->count == 1 && !is_worth_a_chain(fusion, members->items[0])) {
            CM_TRY(write_node(fusion, rewrite, members->items[0]->node));
            continue;
        }
        cm_draft draft;
        cm_draft_make(&fusion->links, members, &draft);
        CM_TRY(write_chain(fusion, rewrite, &draft));
    }
    const cm_graph *graph = fusion->links.graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        CM_TRY(cm_status_of(value_of(fusion, rewrite, graph->outputs.items[i])));
    for (size_t i = 0; i < graph->states.count; i++)
        if (graph->states.items[i].output)
            CM_TRY(cm_status_of(value_of(fusion, rewrite, graph->states.items[i].output)));
    return CM_OK;
}

cm_graph *cm_fuse_chains(cm_graph *graph, const cm_target *target) {
    CM_REQUIRE(cm_pass(graph));
    cm_scope scope = cm_scope_begin();
    struct fusion fusion = {{graph, target}};
    if (!cm_links_find(&fusion.links) && fusion.links.has_steps && !make_groups(&fusion))
        graph = cm_graph_rebuild(graph, write_groups, &fusion);
    cm_links_free(&fusion.links);
    return cm_scope_return(scope, graph);
}
