#include "fuzz/targets.h"

#include "base/budget.h"
#include "base/system.h"
#include "base/text.h"
#include "io/safetensors.h"
#include "train/checkpoint.h"

#include <cameo/csv.h>
#include <cameo/image.h>

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 1 << 19, MOST_STEPS = 100, MOST_ELEMENTS = 2048 };
static const double most_seconds = 2;

/* Reads every element, so that a sanitizer sees a tensor that is larger than its storage. */
static void look_at(cm_tensor *value) {
    for (int i = 0; !cm_scope_status() && i < cm_tuple_size(value); i++) {
        cm_tensor *x = cm_at(value, i);
        char text[64];
        cm_value_format(x, text, sizeof text);
        if (cm_kind_of(x) == CM_VALUE_TENSOR && cm_dtype_of(x) != CM_STRING)
            cm_data(cm_cast(x, CM_F64));
    }
}

/* A way of reading whose failure does not count. */
#define ALSO(statement)                        \
    do {                                       \
        cm_scope attempt_ = cm_scope_begin();  \
        statement;                             \
        check_message(cm_scope_end(attempt_)); \
    } while (0)

static cm_status check_message(cm_status status) {
    const char *message = cm_last_error();
    if (status && (!*message || cm_make_printable(NULL, 0, message) != strlen(message))) abort();
    return status;
}

/* ---- Models ---- */

static void open_model(const char *path) {
    cm_model *model = cm_model_open(path);
    cm_model_dot(model);
    cm_model_session(model, .provider = "cpu");
}

/* Dynamic axes have size 2, and the elements are 0, 1, 2, 0 and so on. */
static cm_tensor *make_up(const cm_port *port, const cm_container *container) {
    cm_shape shape = port->shape.rank < 0 ? CM_SHAPE(2) : port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis].expression) shape.dims[axis] = cm_dim_fixed(2);
    if (container) {
        cm_tensor *item = make_up(port, container->inner);
        if (container->kind == CM_VALUE_OPTIONAL) return cm_optional(item);
        if (container->kind == CM_VALUE_SEQUENCE) return cm_sequence(item, item);
        return cm_map_from(cm_arange(1), cm_flatten(item, 0));
    }
    int64_t count = cm_element_count(cm_full(CM_U8, shape, 0));
    if (count > MOST_ELEMENTS) return cm_fail(CM_ERROR_UNSUPPORTED, "it would be slow");
    cm_tensor *counts = cm_arange(count);
    cm_tensor *x = cm_reshape(cm_remainder(counts, cm_scalar(3)), shape);
    if (port->dtype != CM_STRING || cm_status_of(x)) return cm_cast(x, port->dtype);
    const char **words = cm_temporary((size_t)cm_element_count(x), sizeof *words);
    for (int64_t i = 0; words && i < cm_element_count(x); i++) words[i] = i % 2 ? "a B" : "1.5";
    return cm_tensor_new(CM_STRING, shape, words);
}

static void run_as_module(cm_model *model, cm_tensor *inputs[]) {
    cm_module *module = cm_model_module(model);
    if (cm_scope_status()) return;
    cm_tensor *x = inputs[0];
    bool has_slope = x && cm_kind_of(x) == CM_VALUE_TENSOR && cm_dtype_is_float(cm_dtype_of(x));
    if (has_slope) inputs[0] = cm_watch(x);
    cm_tensor *outputs = cm_forward_list(module, inputs);
    look_at(outputs);
    if (has_slope && !cm_scope_status()) look_at(cm_gradient(cm_sum(cm_at(outputs, 0)), inputs[0]));
}

static void run_model(const char *path) {
    cm_model *model = cm_model_open(path);
    const cm_model_info *info = cm_model_describe(model);
    size_t count = 0;
    while (info && info->inputs[count].name) count++;
    cm_tensor **inputs = info ? cm_temporary(count + 1, sizeof(cm_tensor *)) : NULL;
    for (size_t i = 0; inputs && i < count && !cm_scope_status(); i++)
        inputs[i] = make_up(&info->inputs[i], info->inputs[i].container);
    if (!inputs || cm_scope_status()) return;
    cm_session *session = cm_model_session(model, .provider = "cpu");
    if (cm_status_of(session)) return;
    cm_scope scope = cm_scope_begin();
    look_at(cm_session_run(session, inputs));
    cm_status status = check_message(cm_scope_end(scope));
    void *error = status ? cm_retain(cm_failure()) : NULL;
    ALSO(run_as_module(model, inputs));
    cm_pass(error);
    cm_release(error);
}

/* ---- Tensors ---- */

static void read_proto(const char *path) {
    ALSO(look_at(cm_read_value_proto(path, CM_VALUE_SEQUENCE)));
    ALSO(look_at(cm_read_value_proto(path, CM_VALUE_OPTIONAL)));
    ALSO(look_at(cm_read_value_proto(path, CM_VALUE_MAP)));
    look_at(cm_read_tensor_proto(path));
}

static void read_npy(const char *path) {
    look_at(cm_read_npy(path));
}

static void read_idx(const char *path) {
    look_at(cm_read_idx(path));
}

static void read_safetensors(const char *path) {
    for (const cm_named *named = cm_read_safetensors(path); named->name; named++)
        look_at(named->tensor);
}

/* ---- Checkpoints ---- */

struct job {
    cm_module *net;
    cm_checkpoint_options options;
};

static struct job new_job(void) {
    cm_module *net = cm_nn_linear(2, 1);
    cm_loader *loader = cm_loader_new(CM_TENSORS(cm_ones(CM_SHAPE(5, 2))), 2, .shuffle = true);
    return (struct job){net,
                        {CM_OPTIONS_SIZE(cm_checkpoint_options), cm_adamw(net, 0.1), loader, true}};
}

static void take_step(const struct job *job) {
    cm_tensor *const *batch = cm_loader_next(job->options.loader);
    if (batch) cm_minimize(job->options.optimizer, cm_sum(cm_forward(job->net, batch[0])));
}

cm_status write_checkpoint_seed(const char *path) {
    cm_scope scope = cm_scope_begin();
    struct job job = new_job();
    take_step(&job);
    cm_checkpoint *checkpoint = cm_checkpoint_new_with(job.net, &job.options);
    cm_set_int_property(checkpoint, "epoch", 3);
    cm_set_float_property(checkpoint, "loss", 0.25);
    cm_set_string_property(checkpoint, "note", "seed");
    cm_checkpoint_save(checkpoint, path);
    return cm_scope_end(scope);
}

/* A stranger can set the checksum right, and a fuzzer cannot. */
static cm_checkpoint *open_without_checksum(const char *path) {
    cm_checkpoint *checkpoint = cm_checkpoint_empty();
    const cm_named *list;
    if (cm_status_of(checkpoint) || cm_read_annotated(path, &list, checkpoint->metadata))
        return cm_failure();
    for (; list->name; list++) cm_checkpoint_add(checkpoint, "", list->name, list->tensor);
    return checkpoint;
}

static void read_checkpoint(const char *path) {
    ALSO(cm_checkpoint_open(path));
    cm_checkpoint *checkpoint = open_without_checksum(path);
    if (cm_scope_status()) return;
    for (const char *const *name = cm_property_names(checkpoint); *name; name++) {
        ALSO(cm_int_property(checkpoint, *name));
        ALSO(cm_float_property(checkpoint, *name));
        ALSO(cm_string_property(checkpoint, *name));
    }
    struct job job = new_job();
    if (!cm_checkpoint_restore_with(checkpoint, job.net, &job.options)) take_step(&job);
}

/* ---- Data sets ---- */

static void read_csv(const char *path) {
    ALSO(look_at(cm_read_csv(path, .column = "-1", .dtype = CM_I64,
                             .classes = cm_csv_classes(path, .column = "-1"))));
    ALSO(look_at(cm_read_csv(path, .exclude = CM_NAMES("label"), .dtype = CM_I32)));
    look_at(cm_read_csv(path));
}

static void read_image(const char *path) {
    ALSO(look_at(cm_read_image(path, .channels = 1, .shorter_side = 5, .bicubic = true)));
    look_at(cm_read_image(path));
}

/* ---- JSON ---- */

#ifndef CM_NO_TEXT
static void read_tokenizer(const char *path) {
    static const char text[] =
        " The café's  aaaa, 12.5\t<s>ab\n\x01 \xe4\xb8\xad\xf0\x9f\x98\x80 e\xcc\x81";
    cm_tokenizer *tokenizer = cm_tokenizer_open(path);
    if (cm_status_of(tokenizer)) return;
    ALSO(cm_encode_pair(tokenizer, text, "a b", .max_length = 9, .pad_to = 9,
                        .truncate = CM_TRUNCATE_LONGEST));
    ALSO(cm_decode(tokenizer, ((int64_t[]){0, 1, 2, 3, 4, 5, 6, 7}), 8));
    const cm_encoding *encoding = cm_encode(tokenizer, text);
    if (!encoding) return;
    cm_decode(tokenizer, encoding->ids, encoding->count);
    cm_text_stream *stream = cm_text_stream_new(tokenizer);
    for (int64_t i = 0; i < CM_MIN(encoding->count, 64); i++)
        cm_text_stream_add(stream, encoding->ids + i, 1);
    cm_text_stream_flush(stream);
}
#endif

static void read_options(const char *path) {
    cm_session_options *options = CM_SESSION_OPTIONS();
    if (cm_session_options_load(options, path)) return;
    const char *text = cm_session_options_to_json(options);
    if (text && cm_session_options_from_json(CM_SESSION_OPTIONS(), text)) abort();
}

const fuzz_target fuzz_targets[] = {
    {"onnx", open_model, .takes_models = true},
    {"run", run_model, .takes_models = true},
    {"pb", read_proto},
    {"npy", read_npy},
    {"idx", read_idx},
    {"safetensors", read_safetensors},
    {"checkpoint", read_checkpoint},
    {"csv", read_csv},
    {"image", read_image},
#ifndef CM_NO_TEXT
    {"tokenizer", read_tokenizer},
#endif
    {"options", read_options},
    {0},
};

const fuzz_target *find_target(const char *name) {
    for (const fuzz_target *target = fuzz_targets; name && target->name; target++)
        if (!strcmp(target->name, name)) return target;
    return NULL;
}

/* The budget is what a session's settings make, here around readers and modules too. */
cm_status try_file(const fuzz_target *target, const char *path) {
    cm_set_threads(1);
    cm_seed(1);
    cm_scope scope = cm_scope_begin();
    cm_budget budget = {MOST_BYTES, MOST_STEPS, {.deadline = cm_seconds() + most_seconds}};
    cm_budget *outer = cm_budget_switch(&budget);
    target->read(path);
    cm_budget_switch(outer);
    return check_message(cm_scope_end(scope));
}
