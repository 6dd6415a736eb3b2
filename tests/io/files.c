/* Damaged and foreign files. Whole ones are judged by test_numpy.py. */
#include "support/test.h"

#include <string.h>
#include <zlib.h>

static void save(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
}

static size_t load(const char *path, uint8_t *bytes, size_t capacity) {
    FILE *file = fopen(path, "rb");
    ck_assert(file);
    size_t size = fread(bytes, 1, capacity, file);
    ck_assert(!fclose(file) && size && size < capacity);
    return size;
}

static void add_gzip_member(const char *path, const void *bytes, unsigned size) {
    gzFile file = gzopen(path, "ab");
    ck_assert(file && gzwrite(file, bytes, size) == (int)size && gzclose(file) == Z_OK);
}

/* I16 [3]: 1, -2, 258 */
static const uint8_t idx[] = {0, 0, 0x0b, 1, 0, 0, 0, 3, 0, 1, 0xff, 0xfe, 1, 2};

TEST(idx_reads_every_member_of_a_gzip_file) {
    add_gzip_member("a.gz", idx, 5);
    add_gzip_member("a.gz", idx + 5, sizeof idx - 5);
    assert_equal(cm_read_idx("a.gz"), cm_tensor_new(CM_I16, CM_SHAPE(3), (int16_t[]){1, -2, 258}));
}

static void check_every_cut(cm_tensor *(*reader)(const char *), const char *path, size_t shortest) {
    uint8_t bytes[256];
    size_t size = load(path, bytes, sizeof bytes);
    ck_assert(!cm_status_of(reader(path)));
    for (size_t cut = shortest; cut < size; cut++) {
        save("cut", bytes, cut);
        assert_fails(reader("cut"), CM_ERROR_FORMAT, "'cut' is cut off");
    }
}

TEST(a_file_cut_anywhere_is_called_cut_off) {
    save("a.idx", idx, sizeof idx);
    check_every_cut(cm_read_idx, "a.idx", 1);
    add_gzip_member("a.gz", idx, sizeof idx);
    check_every_cut(cm_read_idx, "a.gz", 2);
    cm_write_npy("a.npy", FLOATS(1, 2, 3));
    check_every_cut(cm_read_npy, "a.npy", 1);
}

TEST(idx_notices_a_wrong_checksum) {
    uint8_t bytes[256];
    add_gzip_member("a.gz", idx, sizeof idx);
    size_t size = load("a.gz", bytes, sizeof bytes);
    bytes[size - 8] ^= 1;
    save("a.gz", bytes, size);
    assert_fails(cm_read_idx("a.gz"), CM_ERROR_FORMAT, "is damaged");
}

TEST(idx_sizes_do_not_overflow) {
    uint8_t bytes[4 + 4 * 9] = {0, 0, 0x08, 4};
    for (size_t i = 0; i < 4; i++) bytes[5 + 4 * i] = 1; /* 65536 to the fourth wraps to 0 */
    save("a", bytes, 20);
    assert_fails(cm_read_idx("a"), CM_ERROR_FORMAT, "too large");
    bytes[3] = 9;
    save("a", bytes, sizeof bytes);
    assert_fails(cm_read_idx("a"), CM_ERROR_UNSUPPORTED, "more than 8 axes");
}

static const struct {
    const char *header, *cause;
} bad_headers[] = {
    {"'shape': (4294967296, 4294967296)}", "too large"},
    {"'shape': (0, 4294967296, 4294967296)}", "too large"},
    {"'shape': (1000000000000,)}", "cut off"},
    {"'shape': (18446744073709551616,)}", "valid sizes"},
    {"'shape': (-1,)}", "valid sizes"},
    {"'shape': (1 1)}", "valid sizes"},
    {"'shape': (0,)", "closing brace"},
    {"'shape", "a key"},
    {"'scale': 2}", "unknown key 'scale'"},
    {"}", "lacks shape"},
};

TEST_EACH(npy_refuses_a_bad_header, COUNT(bad_headers)) {
    char bytes[128] = "\x93NUMPY\1";
    int length = snprintf(bytes + 10, sizeof bytes - 10,
                          "{'descr': '<f4', 'fortran_order': False, %s", bad_headers[_i].header);
    bytes[8] = (char)length;
    save("a.npy", bytes, 10 + (size_t)length);
    assert_fails(cm_read_npy("a.npy"), CM_ERROR_FORMAT, bad_headers[_i].cause);
}

TEST(npy_refuses_a_later_version) {
    save("a.npy", "\x93NUMPY\4\0\0\0\0\0", 12);
    assert_fails(cm_read_npy("a.npy"), CM_ERROR_UNSUPPORTED, "version 4.0");
}

static const struct {
    const char *contents, *kind;
} foreign[] = {
    {"", "it is empty"},
    {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
    {"\n<!DOCTYPE html>\n<title>404</title>", "HTML page"},
    {"PK\3\4", "zip archive"},
    {"\x89PNG\r\n\x1a\n", "PNG image"},
    {"[1, 2], {\"a\": 1}", "it is text"},
    {"\1\2\3\4", "'a' is not a"},
};

TEST_EACH(a_foreign_file_is_named_for_what_it_is, COUNT(foreign)) {
    save("a", foreign[_i].contents, strlen(foreign[_i].contents));
    assert_fails(cm_read_npy("a"), CM_ERROR_FORMAT, foreign[_i].kind);
    assert_fails(cm_read_idx("a"), CM_ERROR_FORMAT, foreign[_i].kind);
}

TEST(a_missing_file_is_named) {
    assert_fails(cm_read_npy("absent"), CM_ERROR_FILE, "'absent': No such file");
    assert_fails(cm_read_idx("absent"), CM_ERROR_FILE, "'absent': No such file");
    assert_fails(cm_write_npy("absent/a", FLOATS(1)), CM_ERROR_FILE, "'absent/a': No such file");
}

TEST(npy_writes_views_and_variables) {
    cm_tensor *x = cm_reshape(FLOATS(1, 2, 3, 4, 5, 6), CM_SHAPE(2, 3));
    cm_tensor *values[] = {cm_transpose(x, 0, 1), cm_slice(x, 0, 1, 2), cm_ones(CM_SHAPE(4, 5)),
                           cm_variable(x)};
    for (size_t i = 0; i < COUNT(values); i++) {
        cm_write_npy("a.npy", values[i]);
        assert_equal(cm_read_npy("a.npy"), values[i]);
    }
}

TEST(a_failed_write_leaves_the_old_file) {
    cm_write_npy("a.npy", FLOATS(1, 2));
    assert_fails(cm_write_npy("a.npy", cm_cast(FLOATS(3), CM_BF16)), CM_ERROR_UNSUPPORTED, "BF16");
    assert_fails(cm_write_npy("a.npy", cm_fail(CM_ERROR_RANGE, "earlier")), CM_ERROR_RANGE,
                 "earlier");
    assert_equal(cm_read_npy("a.npy"), FLOATS(1, 2));
}
