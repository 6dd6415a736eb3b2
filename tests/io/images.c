/* Folders, options and damage. Pillow judges the pixels, in cli/test_images.py. */
#include "io/pictures.h"
#include "support/files.h"
#include "support/test.h"

#include "base/file.h"
#include "base/folder.h"

#include <cameo/image.h>

#include <string.h>
#include <unistd.h>

static void make_folder(void) {
    save_png("set/dog/2.PNG", 4, 40);
    save_png("set/dog/10.png", 4, 30);
    save_png("set/dog/0 old/a.png", 8, 50);
    save_png("set/cat é/z.jpg", 4, 20);
    save_png("set/Zebra/a.png", 4, 10);
    save_png("set/.thumbnails/a.png", 4, 0);
    save_png("set/__MACOSX/a.png", 4, 0);
    save_png("set/cover.png", 4, 0);
    save_bytes("set/dog/._2.png", "x", 1);
    save_bytes("set/dog/Thumbs.db", "x", 1);
}

TEST(a_folder_gives_images_and_labels_in_sorted_order) {
    make_folder();
    cm_loader *loader = cm_image_loader(
        "set/", CM_IMAGE_OPTIONS(.height = 1, .width = 2, .channels = 1, .deviation = {1. / 255}),
        9);
    const char *const *classes = cm_loader_classes(loader);
    ck_assert(!strcmp(classes[0], "Zebra") && !strcmp(classes[1], "cat é") &&
              !strcmp(classes[2], "dog") && !classes[3]);
    cm_tensor *const *batch = cm_loader_next(loader);
    assert_type(batch[0], "F32 [5, 1, 1, 2]");
    assert_close(cm_reshape(batch[0], CM_SHAPE(10)), FLOATS(10, 10, 20, 20, 30, 30, 40, 40, 50, 50),
                 1e-6);
    assert_equal(batch[1], INTEGERS(0, 1, 2, 2, 2));
    ck_assert_ptr_eq(cm_loader_classes(cm_loader_split(cm_image_loader("set", NULL, 1), 0.5))[3],
                     NULL);
    ck_assert_ptr_null(cm_loader_classes(cm_loader_new(CM_TENSORS(batch[1]), 1))[0]);
}

TEST(a_folder_s_faults_are_named) {
    assert_fails(cm_image_loader("set", NULL, 2), CM_ERROR_FILE, "no such folder");
    make_folder();
    assert_fails(cm_image_loader("set/cover.png", NULL, 2), CM_ERROR_FILE, "not a folder");
    assert_fails(cm_image_loader("set/Zebra", NULL, 2), CM_ERROR_FILE, "for each class");
    assert_fails(cm_loader_next(cm_image_loader("set", NULL, 9)), CM_ERROR_SHAPE,
                 "0 old/a.png' differ in size");
    save_bytes("set/Zebra/b.png", "<html>", 6);
    assert_fails(cm_loader_next(cm_image_loader("set", NULL, 2)), CM_ERROR_FORMAT,
                 "b.png' is not a PNG or JPEG image: it is an HTML page");
    save_bytes("set/dog/3.webp", "x", 1);
    assert_fails(cm_image_loader("set", NULL, 2), CM_ERROR_UNSUPPORTED, "3.webp");
    cm_make_folder("set/ant");
    assert_fails(cm_image_loader("set", NULL, 2), CM_ERROR_FILE, "'set/ant' has no PNG");
    ck_assert(!symlink(".", "set/ant/again"));
    assert_fails(cm_image_loader("set", NULL, 2), CM_ERROR_FILE, "loop");
}

TEST(image_options_are_checked) {
    save_png("a.png", 4, 0);
    assert_type(cm_read_image("a.png", CM_IMAGENET), "F32 [3, 224, 224]");
    assert_fails(cm_read_image("a.png", .channels = 2), CM_ERROR_ARGUMENT, "1 or 3");
    assert_fails(cm_read_image("a.png", .height = 2), CM_ERROR_ARGUMENT, "both");
    assert_fails(cm_read_image("a.png", .shorter_side = -1), CM_ERROR_ARGUMENT, "side");
    assert_fails(cm_read_image("a.png", .deviation = {0.5}), CM_ERROR_ARGUMENT, "channel 1");
    assert_fails(cm_read_image("a.png", .height = 3, .width = 3, .shorter_side = 2), CM_ERROR_SHAPE,
                 "too small");
}

TEST(the_orientation_can_be_ignored) {
    save_jpeg("a.jpg");
    cm_tensor *stored = cm_read_image("a.jpg", .ignore_orientation = true);
    assert_equal(
        cm_read_image("a.jpg"),
        cm_transpose(cm_index_select(stored, 1, cm_sub(cm_scalar(SIDE - 1), cm_arange(SIDE))), 1,
                     2));
}

TEST_EACH(a_cut_image_is_refused_and_a_changed_one_does_no_harm, 2) {
    _i ? save_jpeg("whole") : save_png("whole", SIDE, 7);
    cm_bytes file;
    ck_assert(!cm_read_file("whole", &file));
    uint8_t *changed = (uint8_t *)file.data;
    for (size_t at = 4; at < file.size; at++) {
        save_bytes("cut", file.data, at);
        assert_fails(cm_read_image("cut"), CM_ERROR_FORMAT, "'cut' is cut off");
        changed[at] ^= 0x84;
        save_bytes("changed", changed, file.size);
        changed[at] ^= 0x84;
        cm_scope scope = cm_scope_begin();
        cm_tensor *x = cm_read_image("changed", .height = 2, .width = 2);
        ck_assert(cm_status_of(x) ? strstr(cm_error_of(x), "'changed'") != NULL : cm_rank(x) == 3);
        cm_scope_end(scope);
    }
}
