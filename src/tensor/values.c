#include "tensor/values.h"

#include <inttypes.h>
#include <stdio.h>

/* A walk over a value recurses, and visits an item as often as it is held. */
enum { MOST_DEPTH = 32, MOST_VALUES = 1 << 24 };

static void destroy_holder(void *object) {
    cm_holder *holder = object;
    for (size_t i = 0; i < holder->count; i++) cm_release(holder->items[i]);
}

static const cm_class classes[] = {
    [CM_VALUE_SEQUENCE] = {"sequence", destroy_holder},
    [CM_VALUE_OPTIONAL] = {"optional", destroy_holder},
    [CM_VALUE_MAP] = {"map", destroy_holder},
};

const cm_holder *cm_holder_of(const cm_tensor *value) {
    for (size_t kind = CM_VALUE_SEQUENCE; kind < CM_COUNT(classes); kind++)
        if (cm_is(value, &classes[kind])) return (const cm_holder *)value;
    return NULL;
}

cm_tensor *cm_holder_new(cm_value_kind kind, cm_tensor *const items[], size_t count) {
    size_t depth = 1, total = count;
    for (size_t i = 0; i < count; i++) {
        CM_REQUIRE(cm_pass(items[i]));
        const cm_holder *inner = cm_holder_of(items[i]);
        if (!inner) continue;
        depth = CM_MAX(depth, inner->depth + 1);
        total += inner->total;
    }
    if (depth > MOST_DEPTH)
        return cm_fail(CM_ERROR_UNSUPPORTED,
                       "sequences, optionals and maps are nested over %d deep", MOST_DEPTH);
    if (total > MOST_VALUES)
        return cm_fail(CM_ERROR_UNSUPPORTED, "the %s would hold %zu values, over the limit of %d",
                       classes[kind].name, total, MOST_VALUES);
    cm_holder *holder =
        cm_object_new(&classes[kind], sizeof *holder + (count + 1) * sizeof(cm_tensor *));
    if (!holder) return cm_failure();
    holder->kind = kind;
    holder->count = count;
    holder->depth = depth;
    holder->total = total;
    for (size_t i = 0; i < count; i++) holder->items[i] = cm_retain(items[i]);
    return &holder->blank;
}

cm_status cm_check_value(const cm_tensor *value, const char *function) {
    return cm_holder_of(value) ? CM_OK : cm_check_tensor(value, function);
}

cm_status cm_check_kind(const cm_tensor *value, cm_value_kind kind, const char *function) {
    return cm_check(value, kind ? &classes[kind] : &cm_tensor_class, function);
}

static cm_value_kind kind_of(const cm_tensor *value) {
    return cm_holder_of(value) ? cm_holder_of(value)->kind : CM_VALUE_TENSOR;
}

cm_value_kind cm_kind_of(const cm_tensor *value) {
    return cm_check_value(value, __func__) ? CM_VALUE_TENSOR : kind_of(value);
}

cm_tensor *cm_map_tensors(cm_tensor *value, cm_tensor *(*change)(void *context, cm_tensor *x),
                          void *context) {
    const cm_holder *holder = cm_holder_of(value);
    if (!holder) return cm_status_of(value) ? value : change(context, value);
    cm_tensor **items = NULL; /* until one changes */
    for (size_t i = 0; i < holder->count; i++) {
        cm_tensor *item = cm_map_tensors(holder->items[i], change, context);
        if (item == holder->items[i]) continue;
        CM_REQUIRE(cm_pass(item));
        if (!items) {
            items = cm_temporary(holder->count, sizeof(cm_tensor *));
            if (!items) return cm_failure();
            memcpy(items, holder->items, holder->count * sizeof(cm_tensor *));
        }
        items[i] = item;
    }
    return items ? cm_holder_new(holder->kind, items, holder->count) : value;
}

/* ---- Types ---- */

static void append_value(cm_text *text, const cm_tensor *value, bool outermost) {
    const cm_holder *holder = cm_holder_of(value);
    if (!value) return;
    if (!holder) {
        cm_append(text, "%s",
                  outermost ? cm_type_text(&value->type).chars : cm_dtype_name(value->type.dtype));
    } else if (!holder->count) {
        cm_append(text, "empty %s", classes[holder->kind].name);
    } else if (holder->kind == CM_VALUE_MAP) {
        cm_append(text, "map from %s to ", cm_dtype_name(holder->items[0]->type.dtype));
        append_value(text, holder->items[1], false);
    } else {
        cm_append(text, holder->kind == CM_VALUE_OPTIONAL ? "optional " : "sequence of ");
        if (holder->kind == CM_VALUE_SEQUENCE && outermost) cm_append(text, "%zu ", holder->count);
        append_value(text, holder->items[0], outermost && holder->kind == CM_VALUE_OPTIONAL);
    }
}

cm_text cm_value_text(const cm_tensor *value) {
    cm_text text = {0};
    append_value(&text, value, true);
    return text;
}

cm_text cm_port_text(const cm_port *port) {
    cm_text text = {0};
    bool in_map = false;
    for (const cm_container *in = port->container; in; in = in->inner) {
        in_map = in->kind == CM_VALUE_MAP;
        if (in_map)
            cm_append(&text, "map from %s to ", cm_dtype_name(in->keys));
        else
            cm_append(&text, in->kind == CM_VALUE_OPTIONAL ? "optional " : "sequence of ");
    }
    cm_append(&text, "%s", cm_dtype_name(port->dtype));
    if (!in_map || port->shape.rank > 0) cm_append(&text, " %s", cm_shape_text(&port->shape).chars);
    return text;
}

char *cm_value_format(const cm_tensor *value, char *buffer, size_t capacity) {
    snprintf(buffer, capacity, "%s",
             cm_check_value(value, __func__) ? "" : cm_value_text(value).chars);
    return buffer;
}

char *cm_port_format(const cm_port *port, char *buffer, size_t capacity) {
    snprintf(buffer, capacity, "%s", port ? cm_port_text(port).chars : "");
    return buffer;
}

bool cm_fits_port(const cm_tensor *value, const cm_port *port, bool shapes) {
    const cm_container *container = port->container;
    const cm_holder *holder = cm_holder_of(value);
    if (!value) return false;
    if (!container && !port->dtype) return true;
    if (!container)
        return !holder && value->type.dtype == port->dtype &&
               !(shapes && port->shape.rank >= 0 &&
                 cm_shape_differs(&value->type.shape, &port->shape));
    cm_port inner = *port;
    inner.container = container->inner;
    if (kind_of(value) != container->kind)
        return container->kind == CM_VALUE_OPTIONAL && cm_fits_port(value, &inner, shapes);
    if (container->kind == CM_VALUE_MAP) {
        if (holder->items[0]->type.dtype != container->keys) return false;
        value = holder->items[1];
        holder = cm_holder_of(value);
        if (!holder) return cm_fits_port(value, &inner, false);
    }
    /* The shape that a file states for a sequence is often only that of its first item. */
    for (size_t i = 0; i < holder->count; i++)
        if (!cm_fits_port(holder->items[i], &inner, shapes && holder->kind == CM_VALUE_OPTIONAL))
            return false;
    return true;
}

/* ---- Making and reading ---- */

/* A variable would let the value change. */
static cm_status check_item(const cm_tensor *item, const char *function) {
    CM_TRY(cm_check_value(item, function));
    if (!item->slot) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: it cannot hold a variable; cm_detach reads one",
                    function);
}

cm_tensor *cm_sequence_list(cm_tensor *const items[]) {
    size_t count = 0;
    for (; items && items[count]; count++) {
        const cm_tensor *first = items[0], *item = items[count];
        CM_REQUIRE(check_item(item, "cm_sequence"));
        if (kind_of(item) != kind_of(first) || item->type.dtype != first->type.dtype)
            return cm_fail(CM_ERROR_SHAPE, "a sequence cannot hold both %s and %s",
                           cm_value_text(first).chars, cm_value_text(item).chars);
    }
    return cm_holder_new(CM_VALUE_SEQUENCE, items, count);
}

int64_t cm_sequence_length(const cm_tensor *sequence) {
    if (cm_check_kind(sequence, CM_VALUE_SEQUENCE, __func__)) return 0;
    return (int64_t)cm_holder_of(sequence)->count;
}

cm_tensor *cm_sequence_at(cm_tensor *sequence, int64_t index) {
    CM_REQUIRE(cm_check_kind(sequence, CM_VALUE_SEQUENCE, __func__));
    int64_t length = cm_sequence_length(sequence);
    if (index < -length || index >= length)
        return cm_fail(CM_ERROR_RANGE, "a sequence of %" PRId64 " has no item %" PRId64, length,
                       index);
    return cm_share(cm_holder_of(sequence)->items[index < 0 ? index + length : index]);
}

cm_tensor *cm_optional(cm_tensor *value) {
    CM_REQUIRE(value && check_item(value, __func__));
    return cm_holder_new(CM_VALUE_OPTIONAL, &value, value != NULL);
}

static cm_tensor *item_of(cm_tensor *value, cm_value_kind kind, int index, const char *function) {
    CM_REQUIRE(cm_check_kind(value, kind, function));
    cm_tensor *item = cm_holder_of(value)->items[index];
    return item ? cm_share(item) : NULL;
}

cm_tensor *cm_optional_value(cm_tensor *optional) {
    return item_of(optional, CM_VALUE_OPTIONAL, 0, __func__);
}

cm_tensor *cm_map_from(cm_tensor *keys, cm_tensor *values) {
    CM_REQUIRE(cm_check_tensor(keys, __func__) || check_item(keys, __func__) ||
               check_item(values, __func__));
    const cm_type *type = &keys->type;
    if (type->shape.rank != 1 ||
        !(type->dtype == CM_STRING || cm_dtype_kind(type->dtype) & CM_KIND_INTEGER))
        return cm_fail(CM_ERROR_SHAPE, "a map's keys must be a list of integers or strings, not %s",
                       cm_type_text(type).chars);
    cm_shape given = kind_of(values) == CM_VALUE_SEQUENCE ? CM_SHAPE(cm_sequence_length(values))
                                                          : values->type.shape;
    if (cm_shape_differs(&given, &type->shape))
        return cm_fail(CM_ERROR_SHAPE, "a map needs one value for each of the keys %s, not %s",
                       cm_type_text(type).chars, cm_value_text(values).chars);
    return cm_holder_new(CM_VALUE_MAP, CM_TENSORS(keys, values), 2);
}

cm_tensor *cm_map_keys(cm_tensor *map) {
    return item_of(map, CM_VALUE_MAP, 0, __func__);
}

cm_tensor *cm_map_values(cm_tensor *map) {
    return item_of(map, CM_VALUE_MAP, 1, __func__);
}
