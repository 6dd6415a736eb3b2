#include "dataset.h"

#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double ignored_class = -100;

static const char *labels_path, *loss_name, *output_name;
static int class_axis;

const struct flag dataset_flags[] = {
    {"labels", "FILE", "the right answer for each row of the inputs", .text = &labels_path},
    {"loss", "NAME", "see above (chosen from the labels)", .text = &loss_name},
    {"loss-output", "NAME", "the output that the labels are for (the first)", .text = &output_name},
    {"class-axis", "N", "of that output (as the labels' shape has it)", .count = &class_axis},
    {0},
};

enum answer { CLASS, YES_OR_NO, NUMBER };

/* Without --loss, the first that fits the labels and the model's last operator is taken. */
static const struct loss {
    const char *name;
    enum answer answer;
    const char *last_operator;
} losses[] = {
    {"log_loss", CLASS, "Softmax"},
    {"cross_entropy", CLASS},
    {"binary_log_loss", YES_OR_NO, "Sigmoid"},
    {"binary_cross_entropy", YES_OR_NO},
    {"mse", NUMBER},
    {"l1", NUMBER},
    {"huber", NUMBER},
};

static const struct loss *named_loss(void) {
    for (size_t i = 0; loss_name && i < COUNT(losses); i++)
        if (!strcmp(losses[i].name, loss_name)) return &losses[i];
    return NULL;
}

void check_dataset_flags(void) {
    if (!labels_path && !input_folder()) wrong_usage("train needs --labels FILE");
    if (labels_path && input_folder()) wrong_usage("a folder of images has its own labels");
    if (loss_name && !named_loss()) wrong_usage("there is no loss '%s'", loss_name);
}

int64_t fixed_batch_size(const cm_model_info *info) {
    const cm_port *first = info->inputs;
    bool is_fixed = first->name && first->shape.rank > 0 && !first->shape.dims[0].expression;
    return is_fixed ? first->shape.dims[0].size : 0;
}

/* ---- Inputs ---- */

/* A file has any number of rows, whatever the model says of a batch. The list is for the caller to
 * free, and has room for the labels. */
static cm_tensor **read_rows(const cm_model_info *info) {
    struct runner runner = {.initializers = (const cm_port[]){{0}}};
    while (info->inputs[runner.input_count].name) runner.input_count++;
    cm_port *ports = or_exit(calloc((size_t)runner.input_count + 1, sizeof *ports));
    for (int i = 0; i < runner.input_count; i++) {
        ports[i] = info->inputs[i];
        ports[i].shape.dims[0] = cm_dim_named("rows");
    }
    runner.inputs = ports;
    cm_tensor **tensors = or_exit(calloc((size_t)runner.input_count + 2, sizeof(cm_tensor *)));
    if (!runner.input_count) cm_fail(CM_ERROR_ARGUMENT, "the model has no inputs to train on");
    if (!cm_scope_status()) read_inputs(&runner, tensors);
    for (int i = 0; i < runner.input_count && !cm_scope_status(); i++) {
        if (!tensors[i])
            cm_fail(CM_ERROR_ARGUMENT, "input '%s' (%s) is missing: give it with --input",
                    ports[i].name, port_type(&ports[i]).chars);
        else if (!holds_numbers(tensors[i]) || !cm_rank(tensors[i]))
            cm_fail(CM_ERROR_UNSUPPORTED, "input '%s' is %s, which has no rows of numbers",
                    ports[i].name, tensor_type(tensors[i]).chars);
    }
    free(ports);
    return tensors;
}

/* Its place among the model's. -1 on failure. */
static int scored_output(const cm_model_info *info) {
    for (int i = 0; info->outputs[i].name; i++)
        if (!output_name || !strcmp(info->outputs[i].name, output_name)) return i;
    char *known = NULL;
    for (const cm_port *port = info->outputs; port->name; port++)
        join_text(&known, ", ", port->name);
    cm_fail(CM_ERROR_ARGUMENT, "the model has no output '%s', only %s",
            output_name ? output_name : "", known ? known : "none");
    free(known);
    return -1;
}

/* That output for the first rows. */
static cm_tensor *try_model(const cm_model_info *info, cm_module *net, cm_tensor *const inputs[],
                            int count, int64_t rows) {
    cm_scope scope = cm_scope_begin();
    cm_tensor **first = or_exit(calloc((size_t)count + 1, sizeof(cm_tensor *)));
    for (int i = 0; i < count; i++) first[i] = cm_slice(inputs[i], 0, 0, rows);
    cm_no_grad();
    cm_set_training(net, false);
    cm_tensor *output = cm_at(cm_forward_list(net, first), scored_output(info));
    cm_set_training(net, true);
    free(first);
    if (!cm_scope_status() &&
        (!holds_numbers(output) || !cm_dtype_is_float(cm_dtype_of(output)) || !cm_rank(output)))
        cm_fail(CM_ERROR_UNSUPPORTED, "the output '%s' is %s, which no loss can train%s",
                output_name, tensor_type(output).chars,
                info->outputs[1].name ? ": choose another with --loss-output" : "");
    return cm_scope_return(scope, output);
}

/* ---- Labels ---- */

static bool only_passes_on(const char *operator) {
    static const char *const names[] = {"Identity", "Cast",      "Reshape",  "Flatten",
                                        "Squeeze",  "Unsqueeze", "Transpose"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (!strcmp(names[i], operator)) return true;
    return false;
}

/* The one that computes the scored output's elements. */
static const char *last_operator(const cm_model_info *info) {
    const char *value = output_name;
    const cm_model_node *node = info->nodes;
    while (node->name) node++;
    while (node > info->nodes) {
        node--;
        if (!node->outputs[0] || strcmp(node->outputs[0], value) != 0) continue;
        if (!only_passes_on(node->op) || !node->inputs[0]) return node->op;
        value = node->inputs[0];
    }
    return "";
}

/* Whether they have the output's shape, but for the rows; otherwise they can only be classes. */
static bool are_elementwise(cm_tensor *labels, cm_tensor *output) {
    return cm_element_count(labels) / cm_size(labels, 0) ==
           cm_element_count(output) / cm_size(output, 0);
}

/* Whether they have the output's shape without that axis, or with a size of 1 there. */
static bool lack_axis(cm_tensor *labels, cm_tensor *output, int axis) {
    int missing = cm_rank(output) - cm_rank(labels);
    if (missing != 1 && (missing || cm_size(labels, axis) != 1)) return false;
    for (int i = 1; i < cm_rank(output); i++)
        if (i != axis && cm_size(output, i) != cm_size(labels, i > axis ? i - missing : i))
            return false;
    return true;
}

/* Models of text have their classes last, and those of images second. */
static cm_status choose_class_axis(cm_tensor *labels, cm_tensor *output) {
    int last = cm_rank(output) - 1;
    if (class_axis > last)
        return FAIL(CM_ERROR_SHAPE, "the output '%s' has no axis %d", output_name, class_axis);
    if (class_axis || last < 2 || !lack_axis(labels, output, 1)) return CM_OK;
    if (!lack_axis(labels, output, last))
        class_axis = 1;
    else if (cm_size(output, 1) > 1)
        return FAIL(CM_ERROR_SHAPE,
                    "the classes of '%s' could be on axis 1 or %d: say which with --class-axis",
                    output_name, last);
    return CM_OK;
}

/* Labels of the output's shape have the `width` of its classes last. */
static enum answer guess_answer(const struct elements *labels, bool elementwise, int64_t width) {
    if (!elementwise) return CLASS;
    bool is_one_hot = width > 1;
    double ones = 0;
    for (int64_t i = 0; i < labels->count; i++) {
        if (labels->values[i] != 0 && labels->values[i] != 1) return NUMBER;
        ones += labels->values[i];
        if ((i + 1) % width == 0) is_one_hot &= (int64_t)ones == (i + 1) / width;
    }
    return is_one_hot ? CLASS : YES_OR_NO;
}

static const struct loss *choose_loss(enum answer answer, const char *operator) {
    const struct loss *loss = losses;
    while (loss->answer != answer ||
           (loss->last_operator && strcmp(loss->last_operator, operator) != 0))
        loss++;
    return loss;
}

/* With `classes`, each is one of that many. */
static cm_status check_labels(const struct elements *labels, int64_t rows, enum answer answer,
                              int64_t classes) {
    for (int64_t i = 0; i < labels->count; i++) {
        double label = labels->values[i];
        bool fits = answer == NUMBER ? isfinite(label)
                    : classes        ? label == ignored_class ||
                                    (label >= 0 && label < (double)classes && label == floor(label))
                              : label >= 0 && label <= 1;
        if (fits) continue;
        char *wanted = answer == NUMBER ? format_text("a finite number")
                       : classes
                           ? format_text("one of the model's classes, 0 to %" PRId64, classes - 1)
                           : format_text("a probability");
        cm_fail(CM_ERROR_RANGE, "row %" PRId64 " of '%s' holds %s, which is not %s",
                i / (labels->count / rows) + 1, labels_path, element_text(labels, i, 9).chars,
                wanted);
        free(wanted);
        return CM_ERROR_RANGE;
    }
    return CM_OK;
}

/* A table that is not of numbers may be of words. If it is neither, the first error stands. */
static cm_tensor *read_label_file(void) {
    const cm_port port = {"labels", CM_F32, {.rank = -1}};
    cm_scope scope = cm_scope_begin();
    cm_tensor *labels = read_value(labels_path, &port);
    if (!cm_status_of(labels)) return cm_scope_return(scope, labels);
    cm_scope_end(scope);
    labels = read_classes(labels_path);
    return labels ? labels : read_value(labels_path, &port);
}

static cm_tensor *read_labels(const cm_model_info *info, cm_tensor *output, int64_t rows,
                              struct dataset *dataset) {
    cm_tensor *labels = read_label_file();
    if (cm_status_of(labels)) return labels;
    if (!holds_numbers(labels) || !cm_rank(labels) || cm_size(labels, 0) != rows)
        return cm_fail(CM_ERROR_SHAPE, "the inputs have %" PRId64 " rows, but '%s' holds %s", rows,
                       labels_path, tensor_type(labels).chars);
    if (choose_class_axis(labels, output)) return NULL;
    int axis = class_axis ? class_axis : -1;
    struct elements elements;
    if (read_elements(cm_rank(labels) == cm_rank(output) ? cm_transpose(labels, axis, -1) : labels,
                      &elements))
        return NULL;
    bool elementwise = are_elementwise(labels, output);
    int64_t width = cm_rank(output) > 1 ? cm_size(output, axis) : 1;
    const struct loss *loss = named_loss();
    if (!loss) loss = choose_loss(guess_answer(&elements, elementwise, width), last_operator(info));
    dataset->loss = loss->name;
    dataset->has_classes = loss->answer != NUMBER;
    bool are_classes = loss->answer == CLASS && !elementwise;
    if (check_labels(&elements, rows, loss->answer, are_classes ? width : 0)) return NULL;
    return cm_cast(labels, are_classes ? CM_I64 : CM_F32);
}

static cm_status pair_up(const cm_model_info *info, cm_module *net, cm_tensor *tensors[],
                         int64_t batch_size, struct dataset *dataset) {
    int count = 0;
    int64_t rows = cm_size(tensors[0], 0), fixed = fixed_batch_size(info);
    for (; tensors[count]; count++)
        if (cm_size(tensors[count], 0) != rows)
            return FAIL(CM_ERROR_SHAPE, "input '%s' has %" PRId64 " rows, and '%s' has %" PRId64,
                        info->inputs[0].name, rows, info->inputs[count].name,
                        cm_size(tensors[count], 0));
    if (rows < fixed || !rows)
        return FAIL(CM_ERROR_SHAPE, "the inputs have %" PRId64 " rows, too few for a batch", rows);
    cm_tensor *output = try_model(info, net, tensors, count, fixed ? fixed : 1);
    TRY(cm_status_of(output));
    if (!cm_element_count(output))
        return FAIL(CM_ERROR_SHAPE, "the output '%s' is empty", output_name);
    tensors[count] = read_labels(info, output, rows, dataset);
    TRY(cm_scope_status());
    dataset->loader = cm_loader_new(tensors, batch_size, .shuffle = true, .drop_last = fixed > 1);
    return cm_status_of(dataset->loader);
}

/* ---- Folders of images ---- */

/* With one logit for two classes, a label is its yes or no. */
static bool labels_are_floats;

static cm_tensor *arrange_batch(void *port, cm_tensor *const batch[], bool is_held_out) {
    (void)is_held_out;
    return cm_tuple(arrange_images(port, batch[0]),
                    labels_are_floats ? cm_cast(batch[1], CM_F32) : batch[1]);
}

static cm_loader *open_folder(const cm_model_info *info, const cm_image_options *options,
                              int64_t batch_size, bool shuffle) {
    return cm_image_loader(input_folder(), options, batch_size, .shuffle = shuffle,
                           .drop_last = fixed_batch_size(info) > 1, .prefetch = shuffle ? 0 : -1,
                           .transform = arrange_batch, .transform_context = (void *)info->inputs);
}

static cm_status read_folder(const cm_model_info *info, cm_module *net, int64_t batch_size,
                             struct dataset *dataset) {
    const char *folder = input_folder();
    if (!info->inputs[0].name || info->inputs[1].name)
        return FAIL(CM_ERROR_ARGUMENT, "the folder '%s' needs a model of one input", folder);
    cm_image_options options;
    TRY(choose_image_options(info->inputs, folder, &options));
    int64_t rows = fixed_batch_size(info) ? fixed_batch_size(info) : 1, count = 0;
    cm_loader *probe = open_folder(info, &options, rows, false);
    cm_tensor *const *first = cm_loader_next(probe);
    TRY(cm_scope_status());
    if (!first) return FAIL(CM_ERROR_SHAPE, "'%s' has too few images for a batch", folder);
    cm_tensor *output = try_model(info, net, first, 1, rows);
    TRY(cm_status_of(output));

    const char *const *classes = cm_loader_classes(probe);
    while (classes[count]) count++;
    int64_t width = cm_element_count(output) / rows;
    labels_are_floats = width == 1 && count == 2;
    enum answer answer = labels_are_floats ? YES_OR_NO : CLASS;
    if (count > width && !labels_are_floats)
        return FAIL(CM_ERROR_SHAPE, "'%s' has %" PRId64 " classes, and the model only %" PRId64,
                    folder, count, width);
    const struct loss *loss =
        named_loss() ? named_loss() : choose_loss(answer, last_operator(info));
    if (loss->answer != answer)
        return FAIL(CM_ERROR_ARGUMENT, "%s does not suit the classes of '%s'", loss->name, folder);
    print_classes(classes);
    *dataset = (struct dataset){open_folder(info, &options, batch_size, true), loss->name,
                                .has_classes = true};
    return cm_status_of(dataset->loader);
}

cm_status read_dataset(const cm_model_info *info, cm_module *net, int64_t batch_size,
                       struct dataset *dataset) {
    int scored = scored_output(info);
    TRY(cm_scope_status());
    output_name = info->outputs[scored].name;
    if (input_folder()) {
        read_folder(info, net, batch_size, dataset);
    } else {
        cm_tensor **tensors = read_rows(info);
        if (!cm_scope_status()) pair_up(info, net, tensors, batch_size, dataset);
        free(tensors);
    }
    dataset->output = output_name;
    dataset->output_place = scored;
    dataset->class_axis = class_axis;
    return cm_scope_status();
}
