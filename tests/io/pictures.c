#include "io/pictures.h"

#include "base/folder.h"
#include "support/test.h"

#include <jpeglib.h>
#include <png.h>
#include <string.h>

void save_png(const char *path, int side, int shade) {
    uint8_t pixels[SIDE * SIDE];
    memset(pixels, shade, sizeof pixels);
    png_image image = {NULL, PNG_IMAGE_VERSION, (unsigned)side, (unsigned)side, PNG_FORMAT_GRAY};
    ck_assert(!cm_make_folder(cm_folder_of(path)));
    ck_assert(png_image_write_to_file(&image, path, 0, pixels, 0, NULL));
}

void save_jpeg(const char *path) {
    static const uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\b\0\1\1\x12\0\3\0\0\0\1\0\6\0";
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {jpeg_std_error(&errors)};
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = jpeg.image_width = SIDE;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg.optimize_coding = TRUE;
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < SIDE; y++) {
        uint8_t *row = (uint8_t *)cm_data(cm_cast(cm_randint(0, 256, CM_SHAPE(3 * SIDE)), CM_U8));
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}
