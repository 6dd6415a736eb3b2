/* JPEG, through libjpeg, which leaves by longjmp once the error is raised. */
#include "io/image/picture.h"

#include <setjmp.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive file is a pass over the image, and may take only a few bytes. */
enum { MOST_SCANS = 500 };

struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    const char *path;
    jmp_buf escape;
};

static void on_error(j_common_ptr jpeg) {
    struct decoder *decoder = (struct decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        cm_fail_memory();
    else if (jpeg->err->msg_code == JWRN_JPEG_EOF)
        cm_fail(CM_ERROR_FORMAT, "'%s' is cut off before the end of its image", decoder->path);
    else
        cm_fail(CM_ERROR_FORMAT, "'%s' is a damaged or unusual JPEG image: %s", decoder->path,
                message);
    longjmp(decoder->escape, 1);
}

/* After these warnings, libjpeg would make up the pixels that it lacks. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void count_scans(j_common_ptr jpeg) {
    struct decoder *decoder = (struct decoder *)jpeg;
    if (decoder->jpeg.input_scan_number <= MOST_SCANS) return;
    cm_fail(CM_ERROR_UNSUPPORTED, "'%s' has more than %d scans", decoder->path, MOST_SCANS);
    longjmp(decoder->escape, 1);
}

static int orientation_of(const struct jpeg_decompress_struct *jpeg) {
    static const char start[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length > sizeof start && !memcmp(marker->data, start, sizeof start))
            return cm_exif_orientation(
                (cm_bytes){marker->data + sizeof start, marker->data_length - sizeof start});
    return 1;
}

static cm_status decode(struct decoder *decoder, cm_bytes file, cm_picture *picture) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return cm_raise(CM_ERROR_UNSUPPORTED, "'%s' has %d channels, of no known colours",
                        decoder->path, jpeg->num_components);
    *picture = (cm_picture){jpeg->image_height, jpeg->image_width, jpeg->num_components,
                            .orientation = orientation_of(jpeg)};
    CM_TRY(cm_picture_allocate(decoder->path, picture));
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = picture->samples + jpeg->output_scanline * cm_picture_row_bytes(picture);
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    return CM_OK;
}

static cm_status try_decoding(struct decoder *decoder, cm_bytes file, cm_picture *picture) {
    if (setjmp(decoder->escape)) return cm_last_status();
    return decode(decoder, file, picture);
}

cm_status cm_decode_jpeg(const char *path, cm_bytes file, cm_picture *picture) {
    struct decoder decoder = {.path = path, .progress = {count_scans}};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    cm_status status = try_decoding(&decoder, file, picture);
    jpeg_destroy_decompress(&decoder.jpeg);
    return status;
}
