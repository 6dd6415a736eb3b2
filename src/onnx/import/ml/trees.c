#include "onnx/import/ml/trees.h"

#include <math.h>

/* ---- Filling the tables ---- */

enum mode { LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF };

struct builder {
    cm_trees *trees;
    int64_t leaves, nodes, targets; /* the nodes include the leaves */
    int32_t *features, (*next)[CM_OUTCOME_COUNT];
    double *splits, *weights;
};

static void destroy_trees(void *object) {
    cm_trees *trees = object;
    for (int i = 0; i < CM_FOREST_INPUTS; i++) cm_release(trees->tables[i]);
}

static cm_status begin(struct builder *b, cm_combination combination) {
    static const cm_class class = {"trees", destroy_trees};
    static const double starts[] = {[CM_COMBINE_MIN] = INFINITY, [CM_COMBINE_MAX] = -INFINITY};
    if (b->targets < 1 || b->targets > INT32_MAX || b->nodes > INT32_MAX)
        return cm_raise(CM_ERROR_FORMAT, "the number of its targets or nodes is out of range");
    b->trees = cm_object_new(&class, sizeof *b->trees);
    b->features = cm_temporary((size_t)b->nodes, sizeof *b->features);
    b->next = cm_temporary((size_t)b->nodes, sizeof *b->next);
    b->splits = cm_temporary((size_t)b->nodes, sizeof *b->splits);
    b->weights = cm_temporary((size_t)(b->leaves * b->targets), sizeof *b->weights);
    if (!b->trees || !b->features || !b->next || !b->splits || !b->weights) return CM_ERROR_MEMORY;
    b->trees->attributes.combination = combination;
    for (int32_t leaf = 0; leaf < b->leaves; leaf++)
        for (int outcome = 0; outcome < CM_OUTCOME_COUNT; outcome++) b->next[leaf][outcome] = leaf;
    for (int64_t i = 0; i < b->leaves * b->targets; i++) b->weights[i] = starts[combination];
    return CM_OK;
}

struct branch {
    int64_t mode, feature;
    double split;
    bool takes_missing;
    int64_t if_true, if_false;
};

static cm_status set_branch(struct builder *b, int64_t at, struct branch branch) {
    static const bool truths[MEMBER][CM_OUTCOME_COUNT] = {
        [LEQ] = {1, 1, 0, 0}, [LT] = {1, 0, 0, 0}, [GTE] = {0, 1, 1, 0},
        [GT] = {0, 0, 1, 0},  [EQ] = {0, 1, 0, 0}, [NEQ] = {1, 0, 1, 1},
    };
    if (branch.mode < 0 || branch.mode >= MEMBER)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the mode of a node is not supported");
    if (branch.feature < 0 || branch.feature >= INT32_MAX)
        return cm_raise(CM_ERROR_FORMAT, "the feature of a node is out of range");
    if (CM_MIN(branch.if_true, branch.if_false) < 0 ||
        CM_MAX(branch.if_true, branch.if_false) >= b->nodes)
        return cm_raise(CM_ERROR_FORMAT, "a branch leads to no node");
    b->features[at] = (int32_t)branch.feature;
    b->splits[at] = branch.split;
    b->trees->attributes.width = CM_MAX(b->trees->attributes.width, branch.feature + 1);
    for (int outcome = 0; outcome < CM_OUTCOME_COUNT; outcome++) {
        bool is_true = truths[branch.mode][isnan(branch.split) ? CM_MISSING : outcome] ||
                       (outcome == CM_MISSING && branch.takes_missing);
        b->next[at][outcome] = (int32_t)(is_true ? branch.if_true : branch.if_false);
    }
    return CM_OK;
}

static cm_status add_weight(struct builder *b, int64_t leaf, int64_t target, double weight) {
    if (leaf < 0 || leaf >= b->leaves) return cm_raise(CM_ERROR_FORMAT, "a weight is at no leaf");
    if (target < 0 || target >= b->targets)
        return cm_raise(CM_ERROR_FORMAT, "the target of a weight is out of range");
    double *total = &b->weights[leaf * b->targets + target];
    int64_t combination = b->trees->attributes.combination;
    *total = combination == CM_COMBINE_SUM   ? *total + weight
             : combination == CM_COMBINE_MIN ? fmin(*total, weight)
                                             : fmax(*total, weight);
    b->trees->has_negative_weights |= weight < 0;
    return CM_OK;
}

/* Takes each node once all that lead to it are done, which none in a cycle ever is. */
static cm_status measure_depth(const struct builder *b) {
    int64_t *waiting = cm_temporary(3 * (size_t)b->nodes, sizeof *waiting), count = 0;
    if (!waiting) return CM_ERROR_MEMORY;
    int64_t *levels = waiting + b->nodes, *ready = levels + b->nodes;
    for (int64_t node = b->leaves; node < b->nodes; node++)
        for (int outcome = 0; outcome < CM_OUTCOME_COUNT; outcome++)
            waiting[b->next[node][outcome]]++;
    for (int64_t node = 0; node < b->nodes; node++)
        if (!waiting[node]) ready[count++] = node;
    for (int64_t done = 0; done < count; done++) {
        int64_t node = ready[done];
        b->trees->attributes.depth = CM_MAX(b->trees->attributes.depth, levels[node]);
        for (int outcome = 0; node >= b->leaves && outcome < CM_OUTCOME_COUNT; outcome++) {
            int32_t child = b->next[node][outcome];
            levels[child] = CM_MAX(levels[child], levels[node] + 1);
            if (!--waiting[child]) ready[count++] = child;
        }
    }
    return count == b->nodes ? CM_OK : cm_raise(CM_ERROR_FORMAT, "its branches form a cycle");
}

static void *finish(const struct builder *b, const int64_t roots[], int64_t count, bool is_wide) {
    for (int64_t i = 0; i < count; i++)
        if (roots[i] < 0 || roots[i] >= b->nodes)
            return cm_fail(CM_ERROR_FORMAT, "a root is no node");
    CM_REQUIRE(measure_depth(b));
    cm_dtype dtype = is_wide ? CM_F64 : CM_F32;
    cm_tensor *tables[CM_FOREST_INPUTS] = {
        [CM_FOREST_ROOTS] = cm_cast(cm_tensor_new(CM_I64, CM_SHAPE(count), roots), CM_I32),
        [CM_FOREST_FEATURES] = cm_tensor_new(CM_I32, CM_SHAPE(b->nodes), b->features),
        [CM_FOREST_SPLITS] = cm_cast(cm_tensor_new(CM_F64, CM_SHAPE(b->nodes), b->splits), dtype),
        [CM_FOREST_NEXT] = cm_tensor_new(CM_I32, CM_SHAPE(b->nodes, CM_OUTCOME_COUNT), b->next),
        [CM_FOREST_LEAVES] =
            cm_cast(cm_tensor_new(CM_F64, CM_SHAPE(b->leaves, b->targets), b->weights), dtype),
    };
    CM_REQUIRE(cm_scope_status());
    for (int i = CM_FOREST_ROOTS; i < CM_FOREST_INPUTS; i++)
        b->trees->tables[i] = cm_retain(tables[i]);
    return b->trees;
}

/* ---- Lists with one item for each node, or for each weight. NULL after an error. ---- */

static const void *items_of(cm_tensor *list, const char *name, cm_dtype dtype, int64_t count) {
    if (cm_scope_status()) return NULL;
    if (cm_vector_length(list) == count)
        return list ? cm_data(cm_cast(list, dtype)) : cm_temporary(1, sizeof(double));
    cm_fail(CM_ERROR_FORMAT, "'%s' must have %lld items", name, (long long)count);
    return NULL;
}

static const int64_t *integers_of(const cm_onnx_node *node, const char *name, int64_t count) {
    return items_of(CM_GIVEN(node, name), name, CM_I64, count);
}

static const int64_t *missing_rules(const cm_onnx_node *node, int64_t count) {
    const char *name = "nodes_missing_value_tracks_true";
    return CM_GIVEN(node, name) ? integers_of(node, name, count)
                                : cm_temporary((size_t)count, sizeof(int64_t));
}

static bool is_f64(const cm_tensor *list) {
    return list && cm_dtype_of(list) == CM_F64;
}

/* ---- Nodes with ids ---- */

/* A node's tree and its id there, as one integer. */
static cm_tensor *node_keys(const cm_onnx_node *node, const char *trees, const char *ids,
                            int64_t count) {
    const int64_t *high = integers_of(node, trees, count), *low = integers_of(node, ids, count);
    uint64_t *keys = cm_temporary((size_t)count, sizeof *keys);
    if (!high || !low || !keys) return cm_failure();
    for (int64_t i = 0; i < count; i++) {
        if (CM_MIN(high[i], low[i]) < INT32_MIN || CM_MAX(high[i], low[i]) > INT32_MAX)
            return cm_fail(CM_ERROR_UNSUPPORTED, "ids of over 32 bits are not supported");
        keys[i] = (uint64_t)high[i] << 32 | (uint32_t)low[i];
    }
    return cm_tensor_new(CM_I64, CM_SHAPE(count), keys);
}

struct numbering {
    cm_tensor *keys;
    int64_t *numbers; /* in the tables, for each place in the lists; then -1 for an unknown key */
};

static const int64_t *numbers_of(const struct numbering *numbering, cm_tensor *keys) {
    cm_tensor *all =
        cm_tensor_new(CM_I64, CM_SHAPE(cm_size(numbering->keys, 0) + 1), numbering->numbers);
    return cm_data(cm_index_select(all, 0, cm_places_among(numbering->keys, keys)));
}

static cm_status add_branches(struct builder *b, const cm_onnx_node *node,
                              const struct numbering *numbering, const int64_t modes[],
                              cm_tensor *values) {
    const int64_t *features = integers_of(node, "nodes_featureids", b->nodes),
                  *missing = missing_rules(node, b->nodes);
    const int64_t *trues =
        numbers_of(numbering, node_keys(node, "nodes_treeids", "nodes_truenodeids", b->nodes));
    const int64_t *falses =
        numbers_of(numbering, node_keys(node, "nodes_treeids", "nodes_falsenodeids", b->nodes));
    const double *splits = items_of(values, "nodes_values", CM_F64, b->nodes);
    if (!features || !missing || !trues || !falses || !splits) return cm_last_status();
    for (int64_t i = 0; i < b->nodes; i++)
        if (modes[i] != LEAF)
            CM_TRY(set_branch(b, numbering->numbers[i],
                              (struct branch){modes[i], features[i], splits[i], missing[i],
                                              trues[i], falses[i]}));
    return CM_OK;
}

/* A tree's root is the first of its nodes, and so the last when the list is reversed. */
static void *finish_with_roots(const struct builder *b, const cm_onnx_node *node,
                               const struct numbering *numbering, bool is_wide) {
    cm_tensor *trees = CM_GIVEN(node, "nodes_treeids");
    const int64_t *lasts = cm_data(cm_places_among(cm_flip(trees, CM_AXES(0)), trees));
    int64_t *roots = cm_temporary((size_t)b->nodes, sizeof *roots), count = 0;
    if (!lasts || !roots) return cm_failure();
    for (int64_t i = 0; i < b->nodes; i++)
        if (lasts[i] == b->nodes - 1 - i) roots[count++] = numbering->numbers[i];
    return finish(b, roots, count, is_wide);
}

static cm_status check_distinct(cm_tensor *keys) {
    const int64_t *lasts = cm_data(cm_places_among(keys, keys));
    if (!lasts) return cm_last_status();
    for (int64_t i = 0, count = cm_size(keys, 0); i < count; i++)
        if (lasts[i] != i) return cm_raise(CM_ERROR_FORMAT, "two nodes of a tree have the same id");
    return CM_OK;
}

static const int64_t *read_modes(const cm_onnx_node *node, int64_t count) {
    const char *const *names = CM_NAMES("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT",
                                        "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF");
    cm_tensor *given = CM_GIVEN(node, "nodes_modes");
    return items_of(
        given ? cm_places_among(cm_tensor_new(CM_STRING, CM_SHAPE(LEAF + 1), names), given) : NULL,
        "nodes_modes", CM_I64, count);
}

static bool are_equal(const int64_t items[], int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (items[i] != items[0]) return false;
    return true;
}

void *cm_read_trees_by_id(const cm_onnx_node *node) {
    enum { SUM, MIN, MAX, AVERAGE };
    int aggregate;
    CM_REQUIRE(cm_choice_attribute(node, "aggregate_function",
                                   CM_NAMES("SUM", "MIN", "MAX", "AVERAGE"), &aggregate));
    bool classifies = cm_attribute(node, "class_ids");
    cm_tensor *values = CM_GIVEN(node, "nodes_values_as_tensor", "nodes_values");
    cm_tensor *given = CM_GIVEN(node, "class_weights_as_tensor", "class_weights",
                                "target_weights_as_tensor", "target_weights");
    int64_t count = cm_vector_length(given);
    struct builder b = {.nodes = cm_vector_length(CM_GIVEN(node, "nodes_treeids")),
                        .targets = classifies ? cm_vector_length(cm_class_labels(node))
                                              : cm_integer_attribute(node, "n_targets", 1)};
    if (!b.nodes) return cm_fail(CM_ERROR_FORMAT, "it has no nodes");
    const int64_t *modes = read_modes(node, b.nodes),
                  *targets = integers_of(node, classifies ? "class_ids" : "target_ids", count);
    const double *weights = items_of(given, "the weights", CM_F64, count);
    struct numbering numbering = {node_keys(node, "nodes_treeids", "nodes_nodeids", b.nodes),
                                  cm_temporary((size_t)b.nodes + 1, sizeof(int64_t))};
    CM_REQUIRE(!modes || !targets || !weights || !numbering.numbers || cm_scope_status());
    CM_REQUIRE(check_distinct(numbering.keys));

    for (int64_t i = 0; i < b.nodes; i++) b.leaves += modes[i] == LEAF;
    for (int64_t i = 0, leaf = 0, branch = b.leaves; i < b.nodes; i++)
        numbering.numbers[i] = modes[i] == LEAF ? leaf++ : branch++;
    numbering.numbers[b.nodes] = -1;
    bool is_one_sided = classifies && b.targets == 2 && are_equal(targets, count);
    if (is_one_sided) b.targets = 1;
    CM_REQUIRE(begin(&b, aggregate == AVERAGE ? CM_COMBINE_SUM : (cm_combination)aggregate) ||
               add_branches(&b, node, &numbering, modes, values));
    b.trees->averages = aggregate == AVERAGE;
    b.trees->is_one_sided = is_one_sided;

    const int64_t *leaves = numbers_of(
        &numbering, classifies ? node_keys(node, "class_treeids", "class_nodeids", count)
                               : node_keys(node, "target_treeids", "target_nodeids", count));
    if (!leaves) return cm_failure();
    /* No row stops at a branch, so a weight there counts for nothing. */
    for (int64_t i = 0; i < count; i++)
        CM_REQUIRE(leaves[i] < b.leaves &&
                   add_weight(&b, leaves[i], is_one_sided ? 0 : targets[i], weights[i]));
    return finish_with_roots(&b, node, &numbering, is_f64(values) || is_f64(given));
}

/* ---- Nodes and leaves by their places ---- */

/* Where a branch leads, or -1. */
static int64_t child_of(const struct builder *b, int64_t branches, int64_t place, bool is_leaf) {
    if (place < 0 || place >= (is_leaf ? b->leaves : branches)) return -1;
    return is_leaf ? place : b->leaves + place;
}

/* A test of membership is a chain of tests for equality, with a node for each member and one for
 * the NaN that ends the set. These come last in the tables. */
struct sets {
    const double *members;
    int64_t count, used;
};

static cm_status set_membership(struct builder *b, int64_t at, struct branch branch,
                                struct sets *sets) {
    int64_t otherwise = branch.if_false;
    branch.mode = EQ;
    for (branch.split = NAN; sets->used < sets->count;) {
        branch.if_false = b->nodes - sets->count + sets->used;
        CM_TRY(set_branch(b, at, branch));
        at = branch.if_false;
        branch.split = sets->members[sets->used++];
        if (isnan(branch.split)) break;
    }
    branch.if_false = otherwise;
    return set_branch(b, at, branch);
}

static cm_status add_listed_branches(struct builder *b, const cm_onnx_node *node, int64_t count,
                                     struct sets *sets) {
    const int64_t *modes = integers_of(node, "nodes_modes", count),
                  *features = integers_of(node, "nodes_featureids", count);
    const int64_t *trues = integers_of(node, "nodes_truenodeids", count),
                  *true_leaves = integers_of(node, "nodes_trueleafs", count);
    const int64_t *falses = integers_of(node, "nodes_falsenodeids", count),
                  *false_leaves = integers_of(node, "nodes_falseleafs", count);
    const int64_t *missing = missing_rules(node, count);
    const double *splits = items_of(CM_GIVEN(node, "nodes_splits"), "nodes_splits", CM_F64, count);
    if (!modes || !features || !trues || !true_leaves || !falses || !false_leaves || !missing ||
        !splits)
        return cm_last_status();
    for (int64_t i = 0; i < count; i++) {
        struct branch branch = {modes[i],
                                features[i],
                                splits[i],
                                missing[i],
                                child_of(b, count, trues[i], true_leaves[i]),
                                child_of(b, count, falses[i], false_leaves[i])};
        CM_TRY(modes[i] == MEMBER ? set_membership(b, b->leaves + i, branch, sets)
                                  : set_branch(b, b->leaves + i, branch));
    }
    if (sets->used == sets->count) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "it has more sets than tests of membership");
}

void *cm_read_trees_by_place(const cm_onnx_node *node) {
    enum { AVERAGE, SUM, MIN, MAX };
    int64_t aggregate = cm_integer_attribute(node, "aggregate_function", SUM);
    if (aggregate < AVERAGE || aggregate > MAX)
        return cm_fail(CM_ERROR_UNSUPPORTED, "that aggregate_function is not supported");
    cm_tensor *given = CM_GIVEN(node, "leaf_weights"),
              *members = CM_GIVEN(node, "membership_values"),
              *splits = CM_GIVEN(node, "nodes_splits");
    int64_t branches = cm_vector_length(splits),
            tree_count = cm_vector_length(CM_GIVEN(node, "tree_roots"));
    struct sets sets = {items_of(members, "membership_values", CM_F64, cm_vector_length(members)),
                        cm_vector_length(members)};
    struct builder b = {.leaves = cm_vector_length(given),
                        .targets = cm_integer_attribute(node, "n_targets", 1)};
    b.nodes = b.leaves + branches + sets.count;
    const int64_t *targets = integers_of(node, "leaf_targetids", b.leaves),
                  *tops = integers_of(node, "tree_roots", tree_count);
    const double *weights = items_of(given, "leaf_weights", CM_F64, b.leaves);
    int64_t *roots = cm_temporary((size_t)tree_count, sizeof *roots);
    CM_REQUIRE(!sets.members || !targets || !tops || !weights || !roots ||
               begin(&b, aggregate == MIN   ? CM_COMBINE_MIN
                         : aggregate == MAX ? CM_COMBINE_MAX
                                            : CM_COMBINE_SUM) ||
               add_listed_branches(&b, node, branches, &sets));
    b.trees->averages = aggregate == AVERAGE;
    for (int64_t i = 0; i < b.leaves; i++) CM_REQUIRE(add_weight(&b, i, targets[i], weights[i]));
    for (int64_t i = 0; i < tree_count; i++) roots[i] = child_of(&b, branches, tops[i], false);
    return finish(&b, roots, tree_count, is_f64(splits) || is_f64(given));
}
