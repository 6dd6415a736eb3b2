/* GPT-2, with the published weights of distilgpt2.
 *
 *     gpt2 model.safetensors gpt2.onnx [tokens.npy [logits.npy]]
 *
 * It exports the model with a dynamic batch, sequence and cache. Given I64 tokens (batch, length),
 * it prints the likeliest tokens to follow each row, and can keep the logits of those given. */
#include "gpt2_model.h"

#include <stdio.h>

enum { NEW_TOKENS = 12 };

static void generate(cm_module *net, cm_tensor *prompt, const char *logits_path) {
    cm_no_grad();
    cm_tensor *inputs[GPT2_INPUTS + 1];
    if (logits_path)
        cm_write_npy(logits_path, cm_at(cm_forward_list(net, gpt2_start(prompt, inputs)), 0));
    const int64_t *tokens = cm_data(continue_gpt2(net, prompt, NEW_TOKENS));
    for (int64_t i = 0; tokens && i < cm_size(prompt, 0) * NEW_TOKENS; i++)
        printf("%lld%c", (long long)tokens[i], (i + 1) % NEW_TOKENS ? ' ' : '\n');
}

int main(int count, char **arguments) {
    if (count < 3 || count > 5) {
        fputs("usage: gpt2 WEIGHTS.safetensors MODEL.onnx [TOKENS.npy [LOGITS.npy]]\n"
              "The weights are model.safetensors from huggingface.co/distilbert/distilgpt2.\n",
              stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    cm_module *net = load_gpt2(arguments[1]);
    if (!cm_scope_status()) {
        export_gpt2(net, arguments[2]);
        if (count > 3) generate(net, cm_read_npy(arguments[3]), arguments[4]);
    }
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "gpt2: %s\n", cm_last_error());
    return 1;
}
