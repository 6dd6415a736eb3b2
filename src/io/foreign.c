#include "io/foreign.h"

#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const char pointer[] = "a Git LFS pointer; fetch the file with 'git lfs pull'";
static const char page[] = "an HTML page, as a failed download leaves";
static const char pytorch[] =
    "a PyTorch pickle, which only Python can read; export it as ONNX or as safetensors";
static const char utf16[] = "UTF-16; save it as UTF-8";

/* The first that fits counts. */
static const struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    const char *kind;
} signatures[] = {
    {0, MAGIC("version https://git-lfs"), pointer},
    {0, MAGIC("\x80\2\x8a\x0a\x6c\xfc\x9c\x46"), pytorch},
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
    {4, MAGIC("TFL3"), "a TensorFlow Lite model"},
    {4, MAGIC("ORTM"), "a model in ONNX Runtime's own .ort format"},
    {0, MAGIC("PAR1"), "a Parquet file"},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "compressed with Zstandard"},
    {0,
     MAGIC("\xfd"
           "7zXZ"),
     "compressed with xz"},
    {8, MAGIC("{\""), "a safetensors file"},
    {257, MAGIC("ustar"), "a tar archive"},
    {0, MAGIC("\x80\2"), "a Python pickle"},
    {0, MAGIC("\x80\3"), "a Python pickle"},
    {0, MAGIC("\x80\4"), "a Python pickle"},
    {0, MAGIC("\x80\5"), "a Python pickle"},
    {0, MAGIC("\xff\xfe"), utf16},
    {0, MAGIC("\xfe\xff"), utf16},
};

static bool has_at(cm_bytes contents, size_t offset, const char *magic, size_t length) {
    return contents.size >= offset + length && !memcmp(contents.data + offset, magic, length);
}

cm_bytes cm_skip_order_mark(cm_bytes text) {
    return has_at(text, 0, MAGIC("\xef\xbb\xbf")) ? (cm_bytes){text.data + 3, text.size - 3} : text;
}

static bool is_space(uint8_t byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* NUL if there is none. */
static uint8_t first_mark(cm_bytes text) {
    text = cm_skip_order_mark(text);
    for (size_t i = 0; i < text.size; i++)
        if (!is_space(text.data[i])) return text.data[i];
    return '\0';
}

/* By its start, which holds no control character but white space. */
static const char *recognize_text(cm_bytes contents) {
    contents.size = CM_MIN(contents.size, CM_TELLING_BYTES / 2);
    for (size_t i = 0; i < contents.size; i++)
        if (contents.data[i] < ' ' && !is_space(contents.data[i])) return NULL;
    if (first_mark(contents) != '<') return "text";
    static const char *const tags[] = {"<!doctype html", "<html", "<head", "<body"};
    for (size_t at = 0; at < contents.size; at++)
        for (size_t i = 0; i < CM_COUNT(tags); i++)
            if (strlen(tags[i]) <= contents.size - at &&
                !cm_compare_caseless((const char *)contents.data + at, tags[i], strlen(tags[i])))
                return page;
    return has_at(contents, 0, MAGIC("<?xml")) ? "XML, such as a server's error" : "text";
}

/* torch.save's archives start with NAME/data.pkl. */
static bool is_pytorch_archive(cm_bytes contents) {
    return has_at(contents, 0, MAGIC("PK\3\4")) &&
           memmem(contents.data, CM_MIN(contents.size, CM_TELLING_BYTES), MAGIC("/data.pkl"));
}

static bool is_blank(cm_bytes contents) {
    static const char zeros[CM_TELLING_BYTES];
    return has_at(contents, 0, zeros, sizeof zeros);
}

const char *cm_recognize_file(cm_bytes contents) {
    if (!contents.size) return "empty";
    if (is_pytorch_archive(contents)) return pytorch;
    const char *text = recognize_text(contents);
    for (size_t i = 0; i < CM_COUNT(signatures); i++) {
        const struct signature *signature = &signatures[i];
        /* Text can hold anything past its start. */
        if (text && signature->offset) continue;
        if (has_at(contents, signature->offset, signature->magic, signature->length))
            return signature->kind;
    }
    return is_blank(contents) ? "blank at its start, as an unfinished download may be" : text;
}

bool cm_is_stand_in(cm_bytes contents) {
    const char *kind = cm_recognize_file(contents);
    return kind == pointer || kind == page;
}

cm_status cm_refuse_foreign(const char *path, cm_bytes contents, const char *wanted) {
    const char *kind = cm_recognize_file(contents);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is not %s%s%s", path, wanted, kind ? ": it is " : "",
                    kind ? kind : "");
}

cm_status cm_refuse_cut_off(const char *path, const char *format, ...) {
    cm_text sign;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sign.chars, sizeof sign.chars, format, arguments);
    va_end(arguments);
    return cm_raise(CM_ERROR_FORMAT, "'%s' is cut off: %s; if it was downloaded, fetch it again",
                    path, sign.chars);
}

cm_status cm_read_file_as(const char *path, const char *wanted, bool (*is_it)(cm_bytes start),
                          size_t most, cm_bytes *contents) {
    enum { SMALL = 1 << 20 };
    bool is_whole = false, can_read_twice = cm_is_regular_file(path);
    CM_TRY(cm_read_file_within(path, can_read_twice ? SMALL : most, contents, &is_whole));
    if (!is_whole && can_read_twice && is_it(*contents))
        CM_TRY(cm_read_file_within(path, most, contents, &is_whole));
    if (!is_it(*contents)) return cm_refuse_foreign(path, *contents, wanted);
    if (is_whole) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' passes the limit of %zu MiB", path, most >> 20);
}

static bool is_json(cm_bytes start) {
    uint8_t first = first_mark(start);
    return first == '{' || first == '[';
}

cm_status cm_read_json_text(const char *path, const char *wanted, cm_bytes *text) {
    CM_TRY(cm_read_file_as(path, wanted, is_json, 1 << 30, text));
    *text = cm_skip_order_mark(*text);
    return CM_OK;
}
