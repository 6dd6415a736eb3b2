/* Exports small models of many kinds, which are in gallery/. Each export proves itself, and leaves
 * inputs and eager results beside its file, so that any other runtime can be checked too. */
#include "gallery/gallery.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: export_gallery [--opset N] DIR [MODEL]...\n"
    "Writes each model, or those that are named, to DIR/MODEL in the ONNX test layout.\n"
    "  --opset N  from 13 to 26 (17)\n";

static const struct entry {
    const char *name;
    struct exhibit (*make)(void);
    cm_dtype storage;
} entries[] = {
    {"mlp", mlp, CM_F32},
    {"residual_cnn", residual_cnn, CM_F32},
    {"depthwise_cnn", depthwise_cnn, CM_F32},
    {"unet", unet, CM_F32},
    {"vision_transformer", vision_transformer, CM_F32},
    {"bert", bert, CM_F32},
    {"gpt", gpt, CM_F32},
    {"llama", llama, CM_F32},
    {"lstm", lstm, CM_F32},
    {"gru", gru, CM_F32},
    {"loop", fixed_point, CM_F32},
    {"gradient", forces, CM_F32},
    {"residual_cnn_f16", residual_cnn, CM_F16},
    {"residual_cnn_q8", residual_cnn, CM_Q8},
    {"gpt_f16", gpt, CM_F16},
    {"gpt_q8", gpt, CM_Q8},
    {"llama_f16", llama, CM_F16},
    {"llama_q8", llama, CM_Q8},
    {"lstm_f16", lstm, CM_F16},
    {"lstm_q8", lstm, CM_Q8},
    {0},
};

static bool export_entry(const struct entry *entry, const char *folder, int opset) {
    char path[4096];
    if (snprintf(path, sizeof path, "%s/%s", folder, entry->name) >= (int)sizeof path) {
        fprintf(stderr, "export_gallery: the folder's name is too long\n");
        return false;
    }
    cm_scope scope = cm_scope_begin();
    cm_seed(1);
    struct exhibit exhibit = entry->make();
    cm_convert_weights(exhibit.model, entry->storage);

    cm_verification proof;
    cm_export(exhibit.model, path, exhibit.inputs, .outputs = exhibit.outputs, .opset = opset,
              .doc = exhibit.doc, .verify = &proof, .test_layout = true,
              .sizes = exhibit.sizes[0].axis ? exhibit.sizes : NULL,
              .examples = exhibit.examples[0] ? exhibit.examples : NULL);
    if (cm_scope_end(scope)) {
        fprintf(stderr, "export_gallery: %s: %s\n", entry->name, cm_last_error());
        return false;
    }
    printf("%s: %s\n", path, proof.summary);
    return true;
}

static _Noreturn void show_usage(FILE *stream, int status) {
    fprintf(stream, "%sThe models are:\n", usage);
    for (const struct entry *entry = entries; entry->name; entry++)
        fprintf(stream, "  %s\n", entry->name);
    exit(status);
}

static const struct entry *find_entry(const char *name) {
    for (const struct entry *entry = entries; entry->name; entry++)
        if (!strcmp(entry->name, name)) return entry;
    fprintf(stderr, "export_gallery: there is no model '%s'\n", name);
    show_usage(stderr, 2);
}

static int parse_opset(const char *text) {
    char *end;
    long opset = strtol(text, &end, 10);
    if (!*end && opset > 0 && opset < 1000) return (int)opset;
    fprintf(stderr, "export_gallery: '%s' is not an opset\n", text);
    show_usage(stderr, 2);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"opset", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'}, {0}};
    int opset = 0;
    for (int flag; (flag = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (flag == 'o') opset = parse_opset(optarg);
        if (flag == 'h') show_usage(stdout, 0);
        if (flag == '?') show_usage(stderr, 2);
    }
    if (optind == argc || !*argv[optind]) show_usage(stderr, 2);
    const char *folder = argv[optind++];

    for (int i = optind; i < argc; i++)
        if (!export_entry(find_entry(argv[i]), folder, opset)) return 1;
    for (const struct entry *entry = entries; optind == argc && entry->name; entry++)
        if (!export_entry(entry, folder, opset)) return 1;
    return 0;
}
