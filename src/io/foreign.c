#include "io/foreign.h"

#include <string.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    const char *kind;
} signatures[] = {
    {0, MAGIC("version https://git-lfs"), "a Git LFS pointer; fetch the file with 'git lfs pull'"},
    {0, MAGIC("\x93NUMPY"), "a NumPy .npy file"},
    {30, MAGIC("[Content_Types].xml"), "an Office file, such as an .xlsx workbook"},
    {0, MAGIC("PK\3\4"), "a zip archive, such as a NumPy .npz or a PyTorch checkpoint"},
    {0, MAGIC("\x1f\x8b"), "compressed with gzip"},
    {0, MAGIC("\x89PNG"), "a PNG image"},
    {0, MAGIC("\xff\xd8\xff"), "a JPEG image"},
    {0, MAGIC("GIF8"), "a GIF image"},
    {8, MAGIC("WEBP"), "a WebP image"},
    {4, MAGIC("ftyphei"), "a HEIC image"},
    {4, MAGIC("ftypavif"), "an AVIF image"},
    {0, MAGIC("II*\0"), "a TIFF image"},
    {0, MAGIC("MM\0*"), "a TIFF image"},
    {0, MAGIC("\xd0\xcf\x11\xe0"), "an Office file, such as an .xls workbook"},
    {0, MAGIC("\x89HDF"), "an HDF5 file"},
    {0, MAGIC("GGUF"), "a GGUF file"},
    {8, MAGIC("{\""), "a safetensors file"},
    {257, MAGIC("ustar"), "a tar archive"},
    {0, MAGIC("\x80\2"), "a Python pickle"},
    {0, MAGIC("\x80\3"), "a Python pickle"},
    {0, MAGIC("\x80\4"), "a Python pickle"},
    {0, MAGIC("\x80\5"), "a Python pickle"},
};

/* By its start, which holds no control character but white space. */
static const char *recognize_text(cm_bytes contents) {
    char start[256] = "";
    size_t length = CM_MIN(contents.size, sizeof start - 1);
    memcpy(start, contents.data, length);
    for (size_t i = 0; i < length; i++)
        if (contents.data[i] < ' ' && (start[i] < '\t' || start[i] > '\r')) return NULL;
    bool is_page = strcasestr(start, "<!doctype html") || strcasestr(start, "<html");
    return is_page ? "an HTML page, as a failed download leaves" : "text";
}

const char *cm_recognize_file(cm_bytes contents) {
    if (!contents.size) return "empty";
    const char *text = recognize_text(contents);
    for (size_t i = 0; i < CM_COUNT(signatures); i++) {
        const struct signature *signature = &signatures[i];
        /* Text can hold anything past its start. */
        if (text && signature->offset) continue;
        if (contents.size >= signature->offset + signature->length &&
            !memcmp(contents.data + signature->offset, signature->magic, signature->length))
            return signature->kind;
    }
    return text;
}

cm_status cm_refuse_foreign(const char *path, cm_bytes contents, const char *wanted) {
    const char *kind = cm_recognize_file(contents);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is not %s%s%s", path, wanted, kind ? ": it is " : "",
                    kind ? kind : "");
}
