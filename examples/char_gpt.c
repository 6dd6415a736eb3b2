/* Trains a small GPT to continue a text, samples from it, and exports it as ONNX. Its tokens are
 * bytes, so any file will do, and the model needs no vocabulary beside it. */
#include <cameo/cameo.h>

#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

static const char usage[] =
    "usage: char_gpt [OPTION]... FILE\n"
    "Trains on FILE, apart from its last tenth, on which it measures the loss.\n"
    "  --provider NAME    cpu or vulkan[:N] (a GPU if there is one, else the CPU)\n"
    "  --mixed            compute in F16, with loss scaling; for GPUs\n"
    "  --steps N          of training (1000)\n"
    "  --report N         steps between reports and checkpoints (250)\n"
    "  --batch N          stretches of text in a step (32)\n"
    "  --rate X           the highest learning rate (0.002)\n"
    "  --dropout X        (0.1)\n"
    "  --context N        bytes that the model sees (128)\n"
    "  --layers N         (4)\n"
    "  --width N          a multiple of the heads (128)\n"
    "  --heads N          (4)\n"
    "  --load FILE        start from a checkpoint of the same sizes\n"
    "  --output NAME      write NAME.safetensors and NAME.onnx (char_gpt)\n"
    "  --prompt TEXT      what the sample starts with (a new line)\n"
    "  --sample N         bytes to generate (400)\n"
    "  --temperature X    lower is more predictable (0.8)\n"
    "  --seed N           (1)\n";

enum { VOCABULARY = 256, MOST_TEST_BATCHES = 8, STEPS_PER_READING = 10 };

struct settings {
    const char *path, *provider, *load, *output, *prompt;
    bool mixed;
    int steps, report, batch, context, layers, width, heads, sample, seed;
    double rate, dropout, temperature;
};

struct job {
    const struct settings *settings;
    cm_module *net;
    cm_optimizer *adamw;
};

/* ---- The model: I64 tokens (batch, length) to logits (batch, length, VOCABULARY) ---- */

static cm_tensor *gpt(cm_module *self, cm_tensor *const tokens[]) {
    cm_tensor *places = cm_to(cm_arange(cm_dim_of(tokens[0], 1)), cm_device_of(tokens[0]));
    cm_tensor *x = cm_add(cm_forward(cm_child(self, "tokens"), tokens[0]),
                          cm_forward(cm_child(self, "places"), places));
    /* The table of tokens is the output layer too. */
    return cm_linear(cm_forward(cm_child(self, "body"), x), cm_member(self, "tokens.weight"), NULL);
}

static cm_module *new_table(int count, int width) {
    cm_module *table = cm_nn_embedding(count, width);
    cm_tensor *weight = cm_member(table, "weight");
    cm_assign(weight, cm_mul(weight, cm_scalar(0.02)));
    return table;
}

static cm_module *new_gpt(const struct settings *s) {
    cm_module *self = cm_module_new("GPT", gpt, NULL, 0);
    cm_add_child(self, "tokens", new_table(VOCABULARY, s->width));
    cm_add_child(self, "places", new_table(s->context, s->width));
    cm_module *body = cm_add_child(self, "body", cm_nn_sequential(cm_nn_dropout(s->dropout)));
    for (int layer = 1; layer <= s->layers; layer++) {
        char name[16];
        snprintf(name, sizeof name, "%d", layer);
        cm_add_child(body, name,
                     cm_nn_transformer_block(s->width, s->heads, 4 * (int64_t)s->width,
                                             .causal = true, .norm_first = true,
                                             .activation = cm_gelu_tanh, .dropout = s->dropout));
    }
    cm_add_child(body, "norm", cm_nn_layer_norm(s->width));
    return self;
}

/* ---- The text ---- */

/* As U8 (size). It reads to the end, so a pipe will do. */
static cm_tensor *read_text(const char *path) {
    FILE *file = fopen(path, "rb");
    char *bytes = NULL;
    size_t size = 0;
    for (char *larger; file && !feof(file) && !ferror(file); bytes = larger) {
        if (!(larger = realloc(bytes, 2 * size + 4096))) break;
        size += fread(larger + size, 1, size + 4096, file);
    }
    cm_tensor *text = file && feof(file)
                          ? cm_tensor_new(CM_U8, CM_SHAPE(size), bytes)
                          : cm_fail(CM_ERROR_FILE, "cannot read '%s': %s", path, strerror(errno));
    free(bytes);
    if (file) fclose(file);
    return text;
}

/* (count, context + 1): the stretches of text at `starts`. Each byte is the label of the one
 * before.
 */
static cm_tensor *stretches(cm_tensor *text, cm_tensor *starts, int context) {
    return cm_index_select(text, 0, cm_add(cm_unsqueeze(starts, 1), cm_arange(context + 1)));
}

/* ---- Training ---- */

static cm_tensor *loss_of(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    if (job->settings->mixed) cm_autocast(CM_F16);
    cm_tensor *tokens = cm_cast(batch[0], CM_I64);
    cm_tensor *logits = cm_forward(job->net, cm_slice(tokens, 1, 0, -1));
    return cm_cross_entropy(logits, cm_slice(tokens, 1, 1, CM_END));
}

static cm_tensor *train_step(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    cm_tensor *loss = loss_of(context, batch);
    cm_minimize(job->adamw, loss);
    return loss;
}

/* The mean over stretches that are spread evenly through the text. */
static double held_out_loss(const struct job *job, cm_function *loss, cm_tensor *text) {
    const struct settings *s = job->settings;
    int64_t room = cm_size(text, 0) - s->context, count = (room + s->context - 1) / s->context;
    int64_t batches = (count + s->batch - 1) / s->batch;
    if (batches > MOST_TEST_BATCHES) batches = MOST_TEST_BATCHES;
    cm_scope scope = cm_scope_begin();
    cm_tensor *starts = cm_cast(cm_mul(cm_cast(cm_arange(batches * s->batch), CM_F64),
                                       cm_scalar((double)room / (double)(batches * s->batch))),
                                CM_I64);
    cm_set_training(job->net, false);
    double total = 0;
    for (int64_t i = 0; i < batches; i++) {
        cm_tensor *some = cm_slice(starts, 0, i * s->batch, (i + 1) * s->batch);
        total += cm_item(cm_call(loss, CM_TENSORS(stretches(text, some, s->context))));
    }
    cm_set_training(job->net, true);
    cm_scope_return(scope, NULL);
    return total / (double)batches;
}

/* Only the batch goes to the device, and the host waits only for the losses that it shows. */
static cm_status take_steps(const struct job *job, cm_function *step, cm_tensor *text, int first,
                            int end) {
    const struct settings *s = job->settings;
    cm_progress *bar = cm_progress_new(stderr, end - first, "steps %d to %d", first + 1, end);
    double loss = NAN;
    for (int i = first; i < end; i++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *starts = cm_randint(0, cm_size(text, 0) - s->context, CM_SHAPE(s->batch));
        cm_tensor *result = cm_call(step, CM_TENSORS(stretches(text, starts, s->context)));
        if ((i - first) % STEPS_PER_READING == 0) loss = cm_item(result);
        cm_progress_step(bar, "loss %.3f", loss);
        if (cm_status_of(cm_scope_return(scope, NULL))) break;
    }
    return cm_scope_status();
}

static cm_status train(struct job *job, cm_tensor *text, cm_tensor *held_out,
                       const char *checkpoint) {
    const struct settings *s = job->settings;
    int warmup = s->steps / 20;
    job->adamw =
        cm_adamw(job->net, s->rate, .beta2 = 0.99, .weight_decay = 0.1, .clip_norm = 1,
                 .warmup_steps = warmup, .schedule = CM_COSINE_DECAY,
                 .decay_steps = s->steps - warmup, .decay_factor = 0.1, .loss_scaling = s->mixed);
    cm_function *step = cm_compile(train_step, job, .no_fallback = true);
    cm_function *test = cm_compile(loss_of, job, .no_fallback = true);
    for (int done = 0, end; done < s->steps && !cm_scope_status(); done = end) {
        end = s->steps - done > s->report ? done + s->report : s->steps;
        if (take_steps(job, step, text, done, end)) break;
        double loss = held_out_loss(job, test, held_out);
        if (cm_scope_status()) break;
        if (!isfinite(loss))
            return cm_status_of(
                cm_fail(CM_ERROR_RANGE, "the loss is not finite; try a lower --rate"));
        printf("step %d: held-out loss %.4f, gradient norm %.3g, rate %.2g", end, loss,
               cm_gradient_norm(job->adamw), cm_scheduled_rate(job->adamw));
        if (s->mixed) printf(", loss scale %g", cm_loss_scale(job->adamw));
        putchar('\n');
        fflush(stdout);
        cm_save_state(job->net, checkpoint);
    }
    return cm_scope_status();
}

/* ---- Sampling ---- */

/* Draws the byte that follows place x[1] of the tokens x[0], whose later places make no difference.
 * The greatest of the logits plus Gumbel noise is a sample of their softmax. */
static cm_tensor *next_byte(void *context, cm_tensor *const x[]) {
    const struct job *job = context;
    cm_tensor *logits = cm_index_select(cm_forward(job->net, cm_cast(x[0], CM_I64)), 1, x[1]);
    cm_tensor *noise = cm_neg(cm_log(cm_neg(cm_log(cm_rand_like(logits)))));
    return cm_argmax(cm_add(logits, cm_mul(noise, cm_scalar(job->settings->temperature))), -1);
}

/* What is no printable character in the user's locale shows as a question mark. */
static void print_text(const char *text, size_t size) {
    for (size_t at = 0, length; at < size; at += length) {
        wchar_t character;
        length = mbrtowc(&character, text + at, size - at, &(mbstate_t){0});
        bool is_whole = length > 0 && length <= size - at;
        if (!is_whole) length = 1;
        if (is_whole && (iswprint((wint_t)character) || character == '\n' || character == '\t'))
            fwrite(text + at, 1, length, stdout);
        else if (text[at] != '\r')
            putchar('?');
    }
    putchar('\n');
}

static cm_status sample(struct job *job) {
    const struct settings *s = job->settings;
    size_t length = strlen(s->prompt), end = length + (size_t)s->sample,
           context = (size_t)s->context;
    char *text = calloc(end + context, 1);
    if (!text) return cm_status_of(cm_fail(CM_ERROR_MEMORY, "there is no memory for the sample"));
    memcpy(text, s->prompt, length);
    cm_function *next = cm_compile(next_byte, job, .no_fallback = true);
    for (; length < end && !cm_scope_status(); length++) {
        cm_scope scope = cm_scope_begin();
        size_t first = length > context ? length - context : 0;
        cm_tensor *window = cm_tensor_new(CM_U8, CM_SHAPE(1, context), text + first);
        cm_tensor *last = cm_full(CM_I64, CM_SHAPE(1), (double)(length - first - 1));
        double byte = cm_item(cm_call(next, CM_TENSORS(window, last)));
        if (!cm_status_of(cm_scope_return(scope, NULL))) text[length] = (char)(unsigned char)byte;
    }
    if (!cm_scope_status()) print_text(text, end);
    free(text);
    return cm_scope_status();
}

/* ---- The program ---- */

/* Better to learn these before training than after. */
static cm_status check(const struct settings *s, int64_t size) {
    char folder[4096];
    int length = snprintf(folder, sizeof folder, "%s.safetensors", s->output);
    if (!size) return cm_status_of(cm_fail(CM_ERROR_FILE, "'%s' is empty", s->path));
    if (size / 2 <= s->context)
        cm_fail(CM_ERROR_FILE,
                "'%s' has %lld bytes, and a context of %d needs %d; give more text or a smaller "
                "--context",
                s->path, (long long)size, s->context, 2 * (s->context + 1));
    else if (length >= (int)sizeof folder)
        cm_fail(CM_ERROR_FILE, "the name given to --output is too long");
    else if (access(dirname(folder), W_OK))
        cm_fail(CM_ERROR_FILE, "cannot write '%s.onnx': %s; name another --output", s->output,
                strerror(errno));
    return cm_scope_status();
}

static cm_status run(const struct settings *s) {
    cm_tensor *text = read_text(s->path);
    if (cm_scope_status() || check(s, cm_size(text, 0))) return cm_last_status();
    int64_t tenth = cm_size(text, 0) / 10, held = tenth > s->context ? tenth : s->context + 1;
    char checkpoint[4096], model[4096];
    snprintf(checkpoint, sizeof checkpoint, "%s.safetensors", s->output);
    snprintf(model, sizeof model, "%s.onnx", s->output);

    cm_seed((uint64_t)s->seed);
    cm_device *device = cm_device_open(s->provider);
    struct job job = {s, cm_module_to(new_gpt(s), device)};
    if (s->load) cm_load_state(job.net, s->load);
    if (cm_scope_status()) return cm_last_status();
    fprintf(stderr, "%lld parameters on %s\n", (long long)cm_parameter_count(job.net),
            cm_device_description(device));
    if (s->steps &&
        train(&job, cm_slice(text, 0, 0, -held), cm_slice(text, 0, -held, CM_END), checkpoint))
        return cm_last_status();

    if (cm_export(job.net, model,
                  CM_INPUTS(CM_INPUT("tokens", CM_I64, CM_SHAPE("batch", "length"))),
                  .outputs = CM_NAMES("logits")))
        return cm_last_status();
    if (s->steps) printf("wrote %s\n", checkpoint);
    printf("wrote %s\n", model);
    cm_set_training(job.net, false);
    return s->sample ? sample(&job) : CM_OK;
}

static _Noreturn void refuse(const char *problem, const char *detail) {
    fprintf(stderr, "char_gpt: %s%s\n%s", problem, detail, usage);
    exit(2);
}

static double number(const char *option, double least, double most) {
    char *end;
    double value = strtod(optarg, &end);
    if (*end || end == optarg || !(value >= least && value <= most))
        refuse("that is no value for --", option);
    return value;
}

static int count(const char *option, int least) {
    double value = number(option, least, 1e7);
    if (value != floor(value)) refuse("a whole number is needed for --", option);
    return (int)value;
}

static struct settings parse(int argc, char **argv) {
    static const struct option options[] = {{"provider", required_argument, NULL, 'p'},
                                            {"mixed", no_argument, NULL, 'm'},
                                            {"steps", required_argument, NULL, 'n'},
                                            {"report", required_argument, NULL, 'e'},
                                            {"batch", required_argument, NULL, 'b'},
                                            {"rate", required_argument, NULL, 'r'},
                                            {"dropout", required_argument, NULL, 'd'},
                                            {"context", required_argument, NULL, 'c'},
                                            {"layers", required_argument, NULL, 'l'},
                                            {"width", required_argument, NULL, 'w'},
                                            {"heads", required_argument, NULL, 'a'},
                                            {"load", required_argument, NULL, 'i'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"prompt", required_argument, NULL, 'q'},
                                            {"sample", required_argument, NULL, 's'},
                                            {"temperature", required_argument, NULL, 't'},
                                            {"seed", required_argument, NULL, 'z'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct settings s = {.output = "char_gpt",
                         .prompt = "\n",
                         .steps = 1000,
                         .report = 250,
                         .batch = 32,
                         .context = 128,
                         .layers = 4,
                         .width = 128,
                         .heads = 4,
                         .sample = 400,
                         .seed = 1,
                         .rate = 2e-3,
                         .dropout = 0.1,
                         .temperature = 0.8};
    for (int flag, at = 0; (flag = getopt_long(argc, argv, "h", options, &at)) != -1;) {
        const char *name = options[at].name;
        if (flag == 'p') s.provider = optarg;
        if (flag == 'm') s.mixed = true;
        if (flag == 'n') s.steps = count(name, 0);
        if (flag == 'e') s.report = count(name, 1);
        if (flag == 'b') s.batch = count(name, 1);
        if (flag == 'r') s.rate = number(name, 0, 1e30);
        if (flag == 'd') s.dropout = number(name, 0, 1);
        if (flag == 'c') s.context = count(name, 1);
        if (flag == 'l') s.layers = count(name, 1);
        if (flag == 'w') s.width = count(name, 1);
        if (flag == 'a') s.heads = count(name, 1);
        if (flag == 'i') s.load = optarg;
        if (flag == 'o') s.output = optarg;
        if (flag == 'q' && *optarg) s.prompt = optarg;
        if (flag == 's') s.sample = count(name, 0);
        if (flag == 't') s.temperature = number(name, 0, 100);
        if (flag == 'z') s.seed = count(name, 0);
        if (flag == 'h' || flag == '?') {
            fputs(usage, flag == 'h' ? stdout : stderr);
            exit(flag == 'h' ? 0 : 2);
        }
    }
    if (optind != argc - 1) refuse("name one text file", "");
    s.path = argv[optind];
    return s;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "");
    struct settings settings = parse(argc, argv);
    cm_scope scope = cm_scope_begin();
    cm_status status = run(&settings);
    if (status) fprintf(stderr, "char_gpt: %s\n", cm_last_error());
    cm_scope_end(scope);
    return status ? 1 : 0;
}
