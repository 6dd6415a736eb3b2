/* Teaches distilgpt2 the manner of a text, with its weights held in Q8 and only LoRA trained.
 *
 *     lora_gpt2 FOLDER TEXT tuned.onnx [STEPS]
 *
 * The folder has model.safetensors and tokenizer.json. The model is exported with its adapters
 * merged, and goes on from the text's first words before and after. */
#include "gpt2_model.h"

#include <cameo/tokenizer.h>

#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 2, LENGTH = 64, RANK = 8, PROMPT = 6, NEW_TOKENS = 24, MOST_BYTES = 1 << 24 };

/* The I64 tokens of a file, or of its first 16 MiB, up to the last whole line there. */
static cm_tensor *read_tokens(cm_tokenizer *tokenizer, const char *path) {
    static char text[MOST_BYTES];
    FILE *file = fopen(path, "rb");
    if (!file) return cm_fail(CM_ERROR_FILE, "cannot open '%s'", path);
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    if (length == sizeof text)
        while (length && text[length - 1] != '\n') length--;
    const cm_encoding *encoding = cm_encode(tokenizer, text, .lengths = &length);
    if (encoding && encoding->count > LENGTH)
        return cm_tensor_new(CM_I64, CM_SHAPE(encoding->count), encoding->ids);
    return cm_fail(CM_ERROR_ARGUMENT, "'%s' must have more than %d tokens", path, LENGTH);
}

/* (BATCH, LENGTH + 1), from anywhere in the text. */
static cm_tensor *draw_batch(cm_tensor *tokens) {
    cm_tensor *starts = cm_randint(0, cm_size(tokens, 0) - LENGTH, CM_SHAPE(BATCH, 1));
    return cm_index_select(tokens, 0, cm_add(starts, cm_arange(LENGTH + 1)));
}

struct job {
    cm_module *net;
    cm_optimizer *adamw;
};

static cm_tensor *train_step(void *context, cm_tensor *const batch[]) {
    const struct job *job = context;
    cm_tensor *inputs[GPT2_INPUTS + 1], *seen = cm_slice(batch[0], 1, 0, -1);
    cm_tensor *logits = cm_at(cm_forward_list(job->net, gpt2_start(seen, inputs)), 0);
    cm_tensor *loss = cm_cross_entropy(logits, cm_slice(batch[0], 1, 1, CM_END));
    cm_minimize(job->adamw, loss);
    return loss;
}

static void train(cm_module *net, cm_tensor *tokens, int steps) {
    struct job job = {net, cm_adamw(net, 2e-3, .clip_norm = 1)};
    cm_function *step = cm_compile(train_step, &job);
    cm_progress *bar = cm_progress_new(stderr, steps, "training");
    for (int i = 0; i < steps && !cm_scope_status(); i++) {
        cm_scope scope = cm_scope_begin();
        cm_progress_step(bar, "loss %.3f", cm_item(cm_call(step, CM_TENSORS(draw_batch(tokens)))));
        cm_scope_return(scope, NULL);
    }
}

static void show(const char *title, cm_module *net, cm_tokenizer *tokenizer, cm_tensor *tokens,
                 cm_device *device) {
    cm_tensor *prompt = cm_to(cm_unsqueeze(cm_slice(tokens, 0, 0, PROMPT), 0), device);
    const int64_t *ids =
        cm_data(cm_concat(CM_TENSORS(prompt, continue_gpt2(net, prompt, NEW_TOKENS)), 1));
    const char *text = ids ? cm_decode(tokenizer, ids, PROMPT + NEW_TOKENS) : NULL;
    if (text) printf("%s: %s\n", title, text);
}

static void show_sizes(cm_module *net) {
    long long trained = 0, bytes = 0;
    for (const cm_named *named = cm_parameters(net); named->name; named++) {
        if (cm_requires_grad(named->tensor)) trained += cm_element_count(named->tensor);
        bytes += cm_stored_bytes(named->tensor);
    }
    printf("training %lld of %lld parameters, which take %lld MB\n", trained,
           (long long)cm_parameter_count(net), bytes / 1000000);
}

static void run(const char *folder, const char *text, const char *output, int steps) {
    cm_tokenizer *tokenizer = cm_tokenizer_open(folder);
    cm_tensor *tokens = read_tokens(tokenizer, text);
    if (cm_scope_status()) return;

    char weights[4096];
    snprintf(weights, sizeof weights, "%s/model.safetensors", folder);
    /* The scope lets go of the F32 weights. */
    cm_scope loading = cm_scope_begin();
    cm_module *net = load_gpt2(weights);
    if (!cm_scope_status()) cm_convert_weights(net, CM_Q8);
    net = cm_scope_return(loading, net);
    if (cm_status_of(net)) return;

    cm_device *device = cm_device_open(NULL);
    cm_add_lora(cm_module_to(net, device), CM_NAMES("h.*.attn.*"), RANK, .transposed = true);
    cm_recompute(net, CM_NAMES("h.*"));
    show_sizes(net);
    show("before", net, tokenizer, tokens, device);
    train(net, tokens, steps);
    if (cm_scope_status()) return;
    show("after", net, tokenizer, tokens, device);
    export_gpt2(net, output);
}

int main(int count, char **arguments) {
    char *end = "";
    long steps = count == 5 ? strtol(arguments[4], &end, 10) : 200;
    if (count < 4 || count > 5 || *end || steps < 1 || steps > 1000000000) {
        fputs("usage: lora_gpt2 FOLDER TEXT MODEL.onnx [STEPS]\n"
              "The folder has model.safetensors and tokenizer.json, from\n"
              "huggingface.co/distilbert/distilgpt2.\n",
              stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    run(arguments[1], arguments[2], arguments[3], (int)steps);
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "lora_gpt2: %s\n", cm_last_error());
    return 1;
}
