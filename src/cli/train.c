/* cameo train */
#include "dataset.h"
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *output, *method_name = "adamw", *schedule_name = "constant", *provider;
static const char *checkpoint_path, *log_path, *plot_path;
static double rate = 1e-3, momentum = NAN, weight_decay = NAN, clip_norm, held_out, lora_alpha;
static int epochs = 1, batch_size = 32, accumulate = 1, warmup_steps, decay_steps, patience;
static int lora_rank, checkpoint_steps, seed, threads;
static struct words frozen, thawed, adapted, recomputed, plugins;
static bool resume, mixed;
static cm_import_options import_options = {CM_OPTIONS_SIZE(cm_import_options)};

static const struct flag flags[] = {
    {"output", "FILE", "the model to write, which may be MODEL", .text = &output, .letter = 'o'},
    {"epochs", "N", "passes over the rows (1)", .count = &epochs},
    {"batch-size", "N", "rows at a time (32)", .count = &batch_size},
    {"accumulate", "N", "batches to a step (1)", .count = &accumulate},
    {"validation", "SHARE", "hold out this share of the rows, as in 0.1", .real = &held_out,
     .may_be_zero = true},
    {"patience", "N", "stop after N epochs without gain; keep the best", .count = &patience},

    {"optimizer", "NAME", "adamw, adam, sgd or nesterov (adamw)", .text = &method_name},
    {"learning-rate", "X", "before any schedule (0.001)", .real = &rate},
    {"momentum", "X", "of sgd (0) or nesterov (0.9)", .real = &momentum, .may_be_zero = true},
    {"weight-decay", "X", "(0.01 for adamw, else 0)", .real = &weight_decay, .may_be_zero = true},
    {"clip-norm", "X", "hold the gradients' norm within this", .real = &clip_norm},
    {"schedule", "NAME", "constant, linear, cosine or step (constant)", .text = &schedule_name},
    {"warmup-steps", "N", "raise the rate from 0 over these (0)", .count = &warmup_steps,
     .may_be_zero = true},
    {"decay-steps", "N", "of the schedule (all that follow; a third for step)",
     .count = &decay_steps},

    {"trainable", "PATTERN", "train only the parameters that match, as in 'fc.*'",
     .repeated = &thawed},
    {"freeze", "PATTERN", "leave those that match as they are", .repeated = &frozen},
    {"lora", "PATTERN", "train adapters on the matrices that match", .repeated = &adapted},
    {"lora-rank", "N", "(8)", .count = &lora_rank},
    {"lora-alpha", "X", "(twice the rank)", .real = &lora_alpha},
    {"recompute", "PATTERN", "save memory by running these blocks twice", .repeated = &recomputed},
    {"train-batch-norm", NULL, "use each batch's statistics, and update the model's",
     .on = &import_options.train_batch_norm},
    {"train-dropout", NULL, "apply the model's Dropout nodes", .on = &import_options.train_dropout},
    {"untie", NULL, "separate equal parameters that an exporter merged",
     .on = &import_options.untie},

    {"checkpoint", "FILE", "keep it here (OUT.checkpoint, removed at the end)",
     .text = &checkpoint_path},
    {"checkpoint-steps", "N", "save every N steps, as well as every epoch",
     .count = &checkpoint_steps},
    {"resume", NULL, "go on from the checkpoint", .on = &resume},
    {"history", "FILE", "write a row of CSV for each epoch", .text = &log_path},
    {"plot", "FILE", "draw the loss as SVG", .text = &plot_path},
    {"seed", "N", "for shuffling, dropout and adapters (0)", .count = &seed, .may_be_zero = true},

    {"provider", "NAME", "cpu or vulkan[:N] (a GPU, else the CPU)", .text = &provider},
    {"mixed", NULL, "compute in F16, which is faster on a GPU", .on = &mixed},
    {"threads", "N", "CPU threads (all cores)", .count = &threads},
    {"plugin", "FILE", "load providers or operators from a shared library", .repeated = &plugins},
    {0},
};

static const struct method {
    const char *name;
    cm_optimizer *(*make)(cm_module *module, double rate, const cm_optimizer_options *options);
    bool nesterov;
} methods[] = {
    {"adamw", cm_adamw_with},
    {"adam", cm_adam_with},
    {"sgd", cm_sgd_with},
    {"nesterov", cm_sgd_with, true},
};

/* ---- Flags ---- */

static const struct method *chosen_method(void) {
    for (size_t i = 0; i < COUNT(methods); i++)
        if (!strcmp(methods[i].name, method_name)) return &methods[i];
    wrong_usage("--optimizer takes adamw, adam, sgd or nesterov, not '%s'", method_name);
}

static cm_rate_schedule chosen_schedule(void) {
    static const char *const names[] = {
        [CM_CONSTANT_RATE] = "constant",
        [CM_LINEAR_DECAY] = "linear",
        [CM_COSINE_DECAY] = "cosine",
        [CM_STEP_DECAY] = "step",
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (!strcmp(names[i], schedule_name)) return (cm_rate_schedule)i;
    wrong_usage("--schedule takes constant, linear, cosine or step, not '%s'", schedule_name);
}

static void check_flags(void) {
    if (!output) wrong_usage("train needs -o FILE");
    check_dataset_flags();
    const struct method *method = chosen_method();
    if (!isnan(momentum) && method->make != cm_sgd_with)
        wrong_usage("--momentum is for sgd and nesterov");
    if (momentum == 0 && method->nesterov) wrong_usage("nesterov needs a --momentum above 0");
    if (!chosen_schedule() && decay_steps) wrong_usage("--decay-steps needs a --schedule");
    if (held_out >= 1) wrong_usage("--validation takes a share below 1, not %g", held_out);
    if (!adapted.count && (lora_rank || lora_alpha > 0))
        wrong_usage("--lora-rank and --lora-alpha need --lora");
    if (checkpoint_path && !strcmp(checkpoint_path, output))
        wrong_usage("--checkpoint and -o need a file each");
    if (isnan(momentum)) momentum = method->nesterov ? 0.9 : 0;
    if (!lora_rank) lora_rank = 8;
}

/* Better to learn this before training than after. */
static cm_status check_output(void) {
    char *copy = format_text("%s", output), *as_folder = format_text("%s/", output);
    int cause = access(dirname(copy), W_OK) ? errno : !access(as_folder, F_OK) ? EISDIR : 0;
    free(copy);
    free(as_folder);
    return cause ? FAIL(CM_ERROR_FILE, "cannot write '%s': %s", output, strerror(cause)) : CM_OK;
}

/* ---- What is trained ---- */

/* Ending in NULL, for the caller to free. */
static const char **as_list(struct words words) {
    const char **list = or_exit(calloc((size_t)words.count + 1, sizeof *list));
    for (int i = 0; i < words.count; i++) list[i] = words.items[i];
    return list;
}

struct probe {
    cm_module *net;
    int output;
    bool *is_reached; /* for each parameter */
};

/* It takes the model's inputs, and ends its own trace, since nothing needs computing. */
static cm_tensor *find_reached(void *context, cm_tensor *const inputs[]) {
    const struct probe *probe = context;
    cm_tensor *total = cm_sum(cm_at(cm_forward_list(probe->net, inputs), probe->output));
    if (cm_requires_grad(total)) cm_backward(total);
    const cm_named *parameters = cm_parameters(probe->net);
    for (size_t i = 0; parameters[i].name; i++)
        probe->is_reached[i] = cm_grad(parameters[i].tensor);
    return cm_scope_status() ? NULL : cm_fail(CM_ERROR_CANCELLED, "the trace was enough");
}

/* Such as those of another head, or behind a rounding, which would stay as they are anyway. Only a
 * trace sees every branch, so a model that has none keeps them all. */
static cm_status freeze_unreached(cm_module *net, const struct dataset *dataset) {
    cm_tensor *const *batch = cm_loader_next(dataset->loader);
    if (!batch) return cm_scope_status();
    const cm_named *parameters = cm_parameters(net);
    size_t count = 0, input_count = 0, unreached = 0;
    while (parameters[count].name) count++;
    while (batch[input_count + 1]) input_count++;
    cm_tensor **inputs = or_exit(calloc(input_count + 1, sizeof(cm_tensor *)));
    for (size_t i = 0; i < input_count; i++) inputs[i] = batch[i];
    struct probe probe = {net, dataset->output_place, or_exit(calloc(count + 1, sizeof(bool)))};
    cm_scope scope = cm_scope_begin();
    cm_call(cm_compile(find_reached, &probe), inputs);
    bool is_known = cm_scope_end(scope) == CM_ERROR_CANCELLED;
    for (size_t i = 0; is_known && i < count; i++) {
        if (probe.is_reached[i] || !cm_requires_grad(parameters[i].tensor)) continue;
        cm_set_trainable(parameters[i].tensor, false);
        unreached++;
    }
    free(probe.is_reached);
    free(inputs);
    if (unreached)
        print_message("no gradient of '%s' reaches %zu parameter%s, which will not change",
                      dataset->output, unreached, unreached == 1 ? "" : "s");
    return cm_loader_rewind(dataset->loader);
}

static cm_status choose_parameters(cm_module *net, const struct dataset *dataset) {
    const char **lora = as_list(adapted), **blocks = as_list(recomputed);
    if (adapted.count)
        cm_add_lora(net, lora, lora_rank, .alpha = lora_alpha);
    else if (thawed.count)
        cm_freeze(net, "*");
    if (recomputed.count) cm_recompute(net, blocks);
    free(lora);
    free(blocks);
    for (int i = 0; i < thawed.count; i++) cm_unfreeze(net, thawed.items[i]);
    for (int i = 0; i < frozen.count; i++) cm_freeze(net, frozen.items[i]);
    TRY(cm_scope_status());
    TRY(freeze_unreached(net, dataset));
    if (cm_flat_size(net, CM_TRAINABLE_PARAMETERS)) return CM_OK;
    if (!cm_parameter_count(net))
        return FAIL(CM_ERROR_ARGUMENT,
                    "the model has no parameters: they must be float initializers");
    return FAIL(CM_ERROR_ARGUMENT,
                "nothing is left to train: the model's parameters are frozen, "
                "get no gradient, or are stored as Q8, which only --lora can train");
}

static void list_parameters(cm_module *net) {
    print_line("training %zu of %zu values:", cm_flat_size(net, CM_TRAINABLE_PARAMETERS),
               cm_flat_size(net, CM_ALL_PARAMETERS));
    for (const cm_named *named = cm_parameters(net); named->name; named++)
        if (cm_requires_grad(named->tensor))
            print_line("  %s: %s", named->name, tensor_type(named->tensor).chars);
}

static cm_optimizer *make_optimizer(cm_module *net, int64_t steps) {
    cm_optimizer_options options = {
        CM_OPTIONS_SIZE(cm_optimizer_options),
        .weight_decay = isnan(weight_decay) ? 0 : weight_decay,
        .no_decay = weight_decay == 0,
        .momentum = momentum,
        .nesterov = chosen_method()->nesterov,
        .clip_norm = clip_norm,
        .warmup_steps = warmup_steps,
        .schedule = chosen_schedule(),
        .decay_steps = decay_steps,
        .loss_scaling = mixed,
    };
    int64_t left = steps > warmup_steps ? steps - warmup_steps : 1;
    if (options.schedule && !decay_steps)
        options.decay_steps = options.schedule == CM_STEP_DECAY ? (left + 2) / 3 : left;
    return chosen_method()->make(net, rate, &options);
}

/* ---- Stopping and going on ---- */

static const char settings_property[] = "cameo train";
static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
    (void)number;
    interrupted = 1;
}

/* A second signal ends the command at once. */
static void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool is_interrupted(void *context, const cm_fit_state *state) {
    (void)context, (void)state;
    return interrupted;
}

static void add_patterns(char **text, const char *flag, struct words patterns) {
    for (int i = 0; i < patterns.count; i++) join_text(text, flag, patterns.items[i]);
}

/* The flags that a checkpoint's state depends on, or overrides. For the caller to free. */
static char *describe_settings(const struct dataset *dataset) {
    char *text =
        format_text("--loss %s --loss-output %s --optimizer %s --learning-rate %g --schedule %s "
                    "--warmup-steps %d",
                    dataset->loss, dataset->output, method_name, rate, schedule_name, warmup_steps);
    add_patterns(&text, " --trainable ", thawed);
    add_patterns(&text, " --freeze ", frozen);
    add_patterns(&text, " --lora ", adapted);
    char lora[64] = "";
    if (adapted.count)
        snprintf(lora, sizeof lora, " --lora-rank %d --lora-alpha %g", lora_rank,
                 lora_alpha > 0 ? lora_alpha : 2.0 * lora_rank);
    /* A name may hold any bytes, and a checkpoint only UTF-8. */
    json_t *escaped = json_name(text);
    char *whole = format_text("%s%s", json_string_value(escaped), lora);
    json_decref(escaped);
    free(text);
    return whole;
}

static void note_settings(void *settings, cm_checkpoint *checkpoint) {
    cm_set_string_property(checkpoint, settings_property, settings);
}

static cm_status check_checkpoint(const char *path, const char *settings) {
    bool exists = !access(path, F_OK);
    if (exists && !resume)
        return FAIL(CM_ERROR_FILE, "'%s' exists: go on from it with --resume, or remove it", path);
    if (!exists && resume) print_message("there is no '%s' yet, so this run starts afresh", path);
    if (!exists) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_checkpoint *checkpoint = cm_checkpoint_open(path);
    bool is_ours = cm_property_type_of(checkpoint, settings_property);
    const char *saved = is_ours ? cm_string_property(checkpoint, settings_property) : "";
    if (!cm_scope_status() && !is_ours)
        cm_fail(CM_ERROR_ARGUMENT, "'%s' was not written by cameo train", path);
    if (!cm_scope_status() && strcmp(saved, settings) != 0)
        cm_fail(CM_ERROR_ARGUMENT, "'%s' is of a run with %s; this one has %s", path, saved,
                settings);
    if (!cm_scope_status())
        print_message("going on after step %" PRId64, cm_int_property(checkpoint, "steps"));
    return cm_status_of(cm_scope_return(scope, NULL));
}

/* ---- The run ---- */

struct job {
    cm_module *net;
    struct dataset dataset;
    cm_loader *validation;
    cm_trainer *trainer;
};

/* A model with a fixed batch takes a larger one in parts. */
static void fit_batch_size(const cm_model_info *info) {
    int64_t fixed = fixed_batch_size(info);
    if (!fixed || fixed == batch_size || fixed > INT32_MAX) return;
    int64_t parts = ((int64_t)batch_size * accumulate + fixed - 1) / fixed;
    accumulate = parts < INT32_MAX ? (int)parts : INT32_MAX;
    batch_size = (int)fixed;
    print_message("the model takes batches of %d, so each step gathers %d of them", batch_size,
                  accumulate);
}

/* PyTorch's exporter removes both kinds from a model in evaluation mode. */
static void note_absent(const cm_model_info *info, bool is_wanted, const char *operator) {
    const cm_tally *tally = info->operators;
    while (tally->name && strcmp(tally->name, operator) != 0) tally++;
    if (is_wanted && !tally->name) print_message("the model has no %s node to train", operator);
}

/* A model with a fixed batch cannot score a last, smaller one. */
static cm_loader *hold_out(const cm_model_info *info, cm_loader *loader) {
    double fixed = (double)fixed_batch_size(info), rows = (double)cm_loader_rows(loader);
    if (fixed < 2) return cm_loader_split(loader, held_out);
    return cm_loader_split(loader, fmax(round(held_out * rows / fixed), 1) * fixed / rows);
}

static cm_status prepare(const char *path, struct job *job) {
    for (int i = 0; i < plugins.count; i++) TRY(cm_registry_load(NULL, plugins.items[i]));
    cm_set_threads(threads);
    cm_seed((uint64_t)seed);
    cm_device *device = cm_device_open(provider);
    cm_model *model = cm_model_open(path);
    job->net = cm_model_module_with(model, &import_options);
    TRY(cm_scope_status());
    const cm_model_info *info = cm_model_describe(model);
    note_absent(info, import_options.train_batch_norm, "BatchNormalization");
    note_absent(info, import_options.train_dropout, "Dropout");
    fit_batch_size(info);
    TRY(read_dataset(info, job->net, batch_size, &job->dataset));
    cm_loader *loader = job->dataset.loader;
    if (held_out > 0) job->validation = hold_out(info, loader);
    cm_module_to(job->net, device);
    TRY(choose_parameters(job->net, &job->dataset));

    int64_t steps = (cm_loader_batches(loader) + accumulate - 1) / accumulate * epochs;
    job->trainer =
        cm_trainer_new(job->net, make_optimizer(job->net, steps), .loss = {job->dataset.loss},
                       .metrics = job->dataset.has_classes ? CM_METRICS({"accuracy"}) : NULL,
                       .scored_output = job->dataset.output, .class_axis = job->dataset.class_axis,
                       .autocast = mixed ? CM_F16 : CM_NO_DTYPE);
    return cm_scope_status();
}

static cm_status fit(const struct job *job, const char *checkpoint, char *settings) {
    TRY(check_checkpoint(checkpoint, settings));
    list_parameters(job->net);
    print_line("%s on %" PRId64 " rows, with %" PRId64 " held out, on %s", job->dataset.loss,
               cm_loader_rows(job->dataset.loader),
               job->validation ? cm_loader_rows(job->validation) : 0,
               cm_device_description(cm_device_of(cm_parameters(job->net)->tensor)));
    fflush(stdout);
    catch_signals();
    const cm_fit_state *state =
        cm_fit(job->trainer, job->dataset.loader, .epochs = epochs, .accumulate = accumulate,
               .validation = job->validation, .patience = patience, .restore_best = patience,
               .progress = stderr, .history = log_path, .plot = plot_path, .checkpoint = checkpoint,
               .checkpoint_steps = checkpoint_steps, .resume = resume, .on_step = is_interrupted,
               .on_epoch = is_interrupted, .on_checkpoint = note_settings, .context = settings);
    if (!state) return cm_last_status();
    if (state->stopped)
        return FAIL(CM_ERROR_CANCELLED, "saved '%s' after step %" PRId64 "; add --resume to go on",
                    checkpoint, state->steps);
    if (patience)
        print_line("epoch %" PRId64 " of %" PRId64 " was the best", state->best_epoch,
                   state->epochs);
    TRY(cm_trainer_export(job->trainer, output));
    if (!checkpoint_path) remove(checkpoint);
    print_line("wrote %s", output);
    return CM_OK;
}

static cm_status train(struct words operands) {
    check_flags();
    TRY(check_output());
    struct job job = {0};
    TRY(prepare(operands.items[0], &job));
    char *beside = format_text("%s.checkpoint", output);
    char *settings = describe_settings(&job.dataset);
    cm_status status = fit(&job, checkpoint_path ? checkpoint_path : beside, settings);
    free(settings);
    free(beside);
    return status;
}

const struct command train_command = {
    .name = "train",
    .operand = "MODEL",
    .summary = "fine-tune a model on inputs and labels from files",
    .description =
        "Trains an ONNX model on rows of inputs and labels, and writes it to -o OUT with\n"
        "its names and dynamic axes. Ctrl-C saves a checkpoint, and --resume goes on.\n"
        "The loss compares an output with the labels:\n"
        "  classes    cross_entropy, or log_loss if the model ends in a softmax\n"
        "  yes or no  binary_cross_entropy, or binary_log_loss if it ends in a sigmoid\n"
        "  numbers    mse, l1 or huber",
    .flags = {input_flags, dataset_flags, flags, image_flags, table_flags},
    .run = train,
};
