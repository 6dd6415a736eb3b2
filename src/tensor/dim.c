/* Interning, evaluating and printing dimension expressions. */
#include "tensor/dim.h"

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/threads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A formula may use a part many times over, so from some depth on, parts are evaluated once. */
enum { MOST_WEIGHT = 2048, MOST_DEPTH = 1024, REMEMBERED_DEPTH = 8 };

static cm_mutex lock = CM_MUTEX_INIT;
static cm_map interned; /* hash to a chain of expressions */

cm_dim cm_dim_invalid(void) {
    static const cm_expression invalid = {.kind = CM_DIM_INVALID, .hash = 1, .weight = 1};
    return (cm_dim){0, &invalid};
}

uint64_t cm_dim_hash(uint64_t hash, cm_dim dim) {
    return cm_hash(hash, dim.expression ? dim.expression->hash : (uint64_t)dim.size);
}

static bool matches(const cm_expression *known, const cm_expression *wanted, const char *name) {
    return known->kind == wanted->kind && cm_dim_same(known->a, wanted->a) &&
           cm_dim_same(known->b, wanted->b) && !strcmp(known->name, name);
}

static cm_dim intern(const cm_expression *wanted, const char *name) {
    cm_lock(&lock);
    const cm_expression *chain = cm_map_get(&interned, wanted->hash), *found = chain;
    while (found && !matches(found, wanted, name)) found = found->next;
    if (!found && cm_map_put(&interned, wanted->hash, (void *)chain)) {
        cm_expression *made = cm_allocate(1, sizeof *made + strlen(name) + 1);
        if (made) {
            *made = *wanted;
            made->next = chain;
            memcpy(made->name, name, strlen(name) + 1);
            cm_map_put(&interned, made->hash, made);
        }
        found = made;
    }
    cm_unlock(&lock);
    return found ? (cm_dim){0, found} : cm_dim_invalid();
}

cm_dim cm_dim_fixed(int64_t size) {
    return cm_fixed(size);
}

cm_dim cm_dim_named(const char *axis) {
    if (!axis || !*axis) {
        cm_fail(CM_ERROR_ARGUMENT, "a dynamic axis needs a name");
        return cm_dim_invalid();
    }
    cm_expression wanted = {.kind = CM_DIM_NAMED, .weight = 1, .nonnegative = true};
    wanted.hash = cm_hash_bytes(0, axis, strlen(axis));
    return intern(&wanted, axis);
}

static int weight_of(cm_dim dim) {
    return dim.expression ? dim.expression->weight : 1;
}

static int depth_of(cm_dim dim) {
    return dim.expression ? dim.expression->depth : 0;
}

cm_dim cm_dim_intern(cm_expression_kind kind, cm_dim a, cm_dim b) {
    if (cm_dim_is_invalid(a) || cm_dim_is_invalid(b)) return cm_dim_invalid();
    cm_expression wanted = {.kind = kind, .a = a, .b = b};
    wanted.hash = cm_dim_hash(cm_dim_hash(cm_hash(0, kind), a), b);
    bool is_opened = kind == CM_DIM_ADD || kind == CM_DIM_MUL || kind == CM_DIM_BROADCAST;
    wanted.weight = is_opened ? 1 + weight_of(a) + weight_of(b) : 1;
    wanted.depth = 1 + CM_MAX(depth_of(a), depth_of(b));
    int sure_parts = cm_dim_is_nonnegative(a) + cm_dim_is_nonnegative(b);
    wanted.nonnegative = kind == CM_DIM_BROADCAST || sure_parts >= (kind == CM_DIM_MAX ? 1 : 2);
    if (wanted.weight <= MOST_WEIGHT && wanted.depth <= MOST_DEPTH) return intern(&wanted, "");
    cm_fail(CM_ERROR_UNSUPPORTED, "a dynamic size has a formula of over %d terms or %d levels",
            MOST_WEIGHT, MOST_DEPTH);
    return cm_dim_invalid();
}

struct evaluation {
    const cm_binding *bindings;
    size_t count;
    cm_map places; /* of the deep parts, in `sizes` */
    CM_VECTOR(int64_t) sizes;
};

static cm_dim evaluate(struct evaluation *so_far, cm_dim dim) {
    const cm_expression *expression = dim.expression;
    if (!expression || expression->kind == CM_DIM_INVALID) return dim;
    for (size_t i = 0; i < so_far->count; i++)
        if (so_far->bindings[i].axis == expression) return cm_fixed(so_far->bindings[i].size);
    if (expression->kind == CM_DIM_NAMED) {
        cm_fail(CM_ERROR_SHAPE, "no input has an axis named '%s', so its size is unknown",
                expression->name);
        return cm_dim_invalid();
    }
    ptrdiff_t place = cm_map_get_index(&so_far->places, (uintptr_t)expression);
    if (place >= 0 && so_far->sizes.items) return cm_fixed(so_far->sizes.items[place]);
    cm_dim a = evaluate(so_far, expression->a);
    if (a.expression) return a;
    cm_dim size = cm_dim_combine(expression->kind, a, evaluate(so_far, expression->b));
    if (size.expression || expression->depth < REMEMBERED_DEPTH) return size;
    bool kept = cm_push(&so_far->sizes, size.size) &&
                cm_map_put_index(&so_far->places, (uintptr_t)expression, so_far->sizes.count - 1);
    return kept ? size : cm_dim_invalid();
}

cm_dim cm_dim_evaluate(cm_dim dim, const cm_binding bindings[], size_t count) {
    struct evaluation so_far = {bindings, count};
    cm_dim size = evaluate(&so_far, dim);
    cm_map_free(&so_far.places);
    free(so_far.sizes.items);
    return size;
}

static const struct notation {
    const char *open, *joint, *close;
    int binds; /* how tightly */
} notations[] = {
    [CM_DIM_ADD] = {"", " + ", "", 1},      [CM_DIM_MUL] = {"", "*", "", 3},
    [CM_DIM_DIV] = {"floor(", "/", ")", 4}, [CM_DIM_MIN] = {"min(", ", ", ")", 4},
    [CM_DIM_MAX] = {"max(", ", ", ")", 4},  [CM_DIM_BROADCAST] = {"broadcast(", ", ", ")", 4},
};

static void write_dim(cm_text *text, cm_dim dim, int context) {
    const cm_expression *expression = dim.expression;
    if (text->length + 1 == sizeof text->chars) return;
    if (!expression) {
        cm_append(text, "%" PRId64, dim.size);
    } else if (expression->kind == CM_DIM_NAMED || expression->kind == CM_DIM_INVALID) {
        cm_append(text, "%s", expression->kind == CM_DIM_NAMED ? expression->name : "?");
    } else {
        const struct notation *notation = &notations[expression->kind];
        bool enclosed = notation->binds < context, divides = expression->kind == CM_DIM_DIV;
        int inner = divides ? 2 : *notation->open ? 0 : notation->binds;
        cm_dim b = expression->b;
        cm_append(text, "%s%s", enclosed ? "(" : "", notation->open);
        write_dim(text, expression->a, inner);
        if (expression->kind == CM_DIM_ADD && !b.expression && b.size < 0) {
            cm_append(text, " - %" PRIu64, -(uint64_t)b.size);
        } else {
            cm_append(text, "%s", notation->joint);
            write_dim(text, b, divides ? 4 : inner);
        }
        cm_append(text, "%s%s", notation->close, enclosed ? ")" : "");
    }
}

cm_text cm_dim_text(cm_dim dim) {
    cm_text text = {0};
    write_dim(&text, dim, 0);
    return text;
}

char *cm_dim_format(cm_dim dim, char *buffer, size_t capacity) {
    snprintf(buffer, capacity, "%s", cm_dim_text(dim).chars);
    return buffer;
}
