#include "text/files.h"

#include "base/folder.h"

#include <string.h>

#define INNER "onnx/"

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

cm_status cm_open_folder(const char *path, cm_model_folder *folder) {
    if (!cm_exists(path)) return cm_raise(CM_ERROR_FILE, "there is no folder or file '%s'", path);
    const char *named = cm_format("%s%s", path, *cm_base_name(path) ? "/" : "");
    bool is_one_file = named && !cm_exists(named);
    if (is_one_file) named = cm_folder_of(path);
    if (!named) return CM_ERROR_MEMORY;
    bool is_inner = !strcmp(named, INNER) || ends_with(named, "/" INNER);
    const char *other = is_inner ? cm_format("%.*s", (int)(strlen(named) - strlen(INNER)), named)
                                 : cm_format("%s" INNER, named);
    if (other && !*other) other = "./";
    *folder = (cm_model_folder){{named, other}, is_inner ? other : named, is_one_file};
    return other ? CM_OK : CM_ERROR_MEMORY;
}

const char *cm_find_in(const cm_model_folder *folder, const char *name) {
    for (size_t i = 0; i < CM_COUNT(folder->places); i++) {
        const char *path = cm_format("%s%s", folder->places[i], name);
        if (!path || cm_refuse_special_file(path)) return NULL;
        if (cm_exists(path)) return path;
    }
    return NULL;
}

/* ---- What is missing ---- */

/* The first in the order of names, or NULL. */
static const char *any_onnx_file(const cm_model_folder *folder) {
    const char *first = NULL;
    for (size_t i = 0; i < CM_COUNT(folder->places); i++)
        for (const char *const *name = cm_list_folder(folder->places[i]); name && *name; name++)
            if (ends_with(*name, ".onnx") && (!first || strcmp(*name, first) < 0)) first = *name;
    return first ? cm_find_in(folder, first) : NULL;
}

cm_status cm_raise_missing(const cm_model_folder *folder, const char *name) {
    static const char weights[] = ", only PyTorch's weights: export them with optimum-cli";
    static const char vocabulary[] = ", only an older kind of vocabulary: optimum-cli's export, or "
                                     "save_pretrained in transformers, makes one of that";
    static const struct {
        const char *missing /* NULL for any */, *found, *advice;
    } hints[] = {
        {NULL, "snapshots", "; it is a Hugging Face cache, so name a folder in its snapshots/"},
        {"model.onnx", "model.safetensors", weights},
        {"model.onnx", "model.safetensors.index.json", weights},
        {"model.onnx", "pytorch_model.bin", weights},
        {"tokenizer.json", "vocab.txt", vocabulary},
        {"tokenizer.json", "merges.txt", vocabulary},
        {"tokenizer.json", "tokenizer.model", vocabulary},
        {"tokenizer.json", "spiece.model", vocabulary},
    };
    const char *other = ends_with(name, ".onnx") ? any_onnx_file(folder) : NULL;
    const char *advice = other ? cm_format("; name the file to use, such as '%s'", other) : NULL;
    for (size_t i = 0; !advice && i < CM_COUNT(hints); i++)
        if ((!hints[i].missing || !strcmp(hints[i].missing, name)) &&
            cm_find_in(folder, hints[i].found))
            advice = hints[i].advice;
    return cm_raise(CM_ERROR_FILE, "the folder '%s' has no %s%s", folder->root, name,
                    advice ? advice : "");
}
