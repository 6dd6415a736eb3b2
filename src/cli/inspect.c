/* cameo inspect */
#include "command.h"
#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <string.h>

static bool as_json, as_dot;

static const struct flag flags[] = {
    {"json", NULL, "print one JSON object", .on = &as_json},
    {"dot", NULL, "print the graph, for Graphviz to draw", .on = &as_dot},
    {0},
};

static void print_ports(const char *title, const cm_port ports[]) {
    print_line("%s:", title);
    for (const cm_port *port = ports; port->name; port++)
        print_line("  %s: %s", port->name, port_type(port).chars);
}

static void print_tallies(const char *title, const cm_tally tallies[]) {
    print_line("%s:", title);
    for (const cm_tally *tally = tallies; tally->name; tally++)
        print_line("  %s: %" PRId64, tally->name, tally->value);
}

static void print_model(const cm_model_info *info) {
    if (*info->producer) print_line("producer: %s", info->producer);
    if (*info->domain) print_line("domain: %s", info->domain);
    if (info->model_version) print_line("model version: %" PRId64, info->model_version);
    if (*info->doc) print_line("doc: %s", info->doc);
    if (info->metadata->key) print_line("metadata:");
    for (const cm_metadata *entry = info->metadata; entry->key; entry++)
        print_line("  %s: %s", entry->key, entry->value);
    print_line("IR version: %" PRId64, info->ir_version);
    print_tallies("opsets", info->opsets);
    print_ports("inputs", info->inputs);
    print_ports("outputs", info->outputs);
    print_tallies("operators", info->operators);
    print_line("parameters: %" PRId64, info->parameter_count);
}

static json_t *shape_json(cm_shape shape) {
    if (shape.rank < 0) return json_null();
    json_t *sizes = or_exit(json_array());
    for (int axis = 0; axis < shape.rank; axis++) {
        cm_dim dim = shape.dims[axis];
        json_add(sizes, dim.expression ? json_name(axis_name(dim).chars) : json_integer(dim.size));
    }
    return sizes;
}

static json_t *containers_json(const cm_container *container) {
    static const char *const kinds[] = {
        [CM_VALUE_SEQUENCE] = "sequence", [CM_VALUE_OPTIONAL] = "optional", [CM_VALUE_MAP] = "map"};
    json_t *list = container ? or_exit(json_array()) : NULL;
    for (; container; container = container->inner)
        json_add(list, json_pack("{ss ss*}", "kind", kinds[container->kind], "keys",
                                 container->keys ? cm_dtype_name(container->keys) : NULL));
    return list;
}

static json_t *ports_json(const cm_port ports[]) {
    json_t *list = or_exit(json_array());
    for (const cm_port *port = ports; port->name; port++)
        json_add(list, json_pack("{so ss? so so*}", "name", json_name(port->name), "type",
                                 port->dtype ? cm_dtype_name(port->dtype) : NULL, "shape",
                                 shape_json(port->shape), "containers",
                                 containers_json(port->container)));
    return list;
}

static json_t *tallies_json(const cm_tally tallies[]) {
    json_t *object = or_exit(json_object());
    for (const cm_tally *tally = tallies; tally->name; tally++)
        json_put(object, tally->name, json_integer(tally->value));
    return object;
}

static json_t *metadata_json(const cm_metadata entries[]) {
    json_t *object = or_exit(json_object());
    for (const cm_metadata *entry = entries; entry->key; entry++)
        json_put(object, entry->key, json_name(entry->value));
    return object;
}

static json_t *model_json(const cm_model_info *info) {
    json_t *object = or_exit(json_object());
    json_put(object, "producer", json_name(info->producer));
    json_put(object, "domain", json_name(info->domain));
    json_put(object, "model_version", json_integer(info->model_version));
    json_put(object, "doc", json_name(info->doc));
    json_put(object, "metadata", metadata_json(info->metadata));
    json_put(object, "ir_version", json_integer(info->ir_version));
    json_put(object, "opsets", tallies_json(info->opsets));
    json_put(object, "inputs", ports_json(info->inputs));
    json_put(object, "outputs", ports_json(info->outputs));
    json_put(object, "operators", tallies_json(info->operators));
    json_put(object, "parameters", json_integer(info->parameter_count));
    return object;
}

static cm_status print_dot(const cm_model *model) {
    const char *line = cm_model_dot(model);
    if (!line) return cm_last_status();
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        print_line("%.*s", (int)(end - line), line);
    return CM_OK;
}

static cm_status inspect(struct words operands) {
    if (as_json && as_dot) wrong_usage("--json and --dot do not go together");
    const cm_model *model = cm_model_open(operands.items[0]);
    const cm_model_info *info = cm_model_describe(model);
    if (!info) return cm_last_status();
    if (as_dot) return print_dot(model);
    if (as_json)
        print_json(model_json(info));
    else
        print_model(info);
    return CM_OK;
}

const struct command inspect_command = {
    .name = "inspect",
    .operand = "MODEL",
    .summary = "describe a model",
    .description = "Lists an ONNX model's opsets, inputs, outputs, operators and parameter count.\n"
                   "The model need not be one that Cameo can run.",
    .flags = {flags},
    .run = inspect,
};
