/* PNG, through libpng, which leaves by longjmp once the error is raised. Gamma and colour profiles
 * are not applied, as in Pillow. */
#include "io/image/picture.h"

#include <png.h>
#include <string.h>

struct decoder {
    const char *path;
    cm_bytes rest;
    png_structp png;
    png_infop info;
    bool lacked_memory;
};

/* libpng would call the image damaged, or pass over its EXIF data. */
static void *allocate(png_structp png, png_alloc_size_t size) {
    void *memory = cm_allocate_raw(size);
    if (!memory) ((struct decoder *)png_get_mem_ptr(png))->lacked_memory = true;
    return memory;
}

static void on_error(png_structp png, const char *message) {
    const struct decoder *decoder = png_get_error_ptr(png);
    if (!decoder->lacked_memory)
        cm_fail(CM_ERROR_FORMAT, "'%s' is a damaged PNG image: %s", decoder->path, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
    (void)png, (void)message;
}

static void read_bytes(png_structp png, uint8_t *bytes, size_t count) {
    struct decoder *decoder = png_get_io_ptr(png);
    if (count > decoder->rest.size) {
        cm_fail(CM_ERROR_FORMAT, "'%s' is cut off before the end of its image", decoder->path);
        png_longjmp(png, 1);
    }
    memcpy(bytes, decoder->rest.data, count);
    decoder->rest = (cm_bytes){decoder->rest.data + count, decoder->rest.size - count};
}

static cm_status decode(struct decoder *decoder, cm_picture *picture) {
    png_structp png = decoder->png;
    png_infop info = decoder->info;
    png_set_read_fn(png, decoder, read_bytes);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    picture->height = png_get_image_height(png, info);
    picture->width = png_get_image_width(png, info);
    picture->channels = png_get_channels(png, info);
    picture->is_wide = png_get_bit_depth(png, info) == 16;
    CM_TRY(cm_picture_allocate(decoder->path, picture));
    while (passes--)
        for (size_t y = 0; y < (size_t)picture->height; y++)
            png_read_row(png, picture->samples + y * cm_picture_row_bytes(picture), NULL);
    png_read_end(png, info);
    png_uint_32 size;
    uint8_t *exif;
    if (png_get_eXIf_1(png, info, &size, &exif))
        picture->orientation = cm_exif_orientation((cm_bytes){exif, size});
    return CM_OK;
}

static cm_status try_decoding(struct decoder *decoder, cm_picture *picture) {
    if (setjmp(png_jmpbuf(decoder->png))) return CM_ERROR_FORMAT;
    return decode(decoder, picture);
}

cm_status cm_decode_png(const char *path, cm_bytes file, cm_picture *picture) {
    struct decoder decoder = {path, file};
    decoder.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning,
                                           &decoder, allocate, NULL);
    decoder.info = png_create_info_struct(decoder.png);
    cm_status status =
        decoder.info ? try_decoding(&decoder, picture) : cm_status_of(cm_fail_memory());
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    return decoder.lacked_memory ? CM_ERROR_MEMORY : status;
}
