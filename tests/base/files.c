#include "base/file.h"
#include "support/test.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static cm_status replace(const char *path, const char *text) {
    cm_writer *writer = cm_writer_open(path);
    if (!writer) return cm_last_status();
    cm_write(writer, text, strlen(text));
    return cm_writer_commit(writer);
}

static void assert_holds(const char *path, const char *text) {
    cm_bytes contents;
    ck_assert(!cm_read_file(path, &contents));
    ck_assert_uint_eq(contents.size, strlen(text));
    ck_assert_mem_eq(contents.data, text, contents.size);
    glob_t drafts;
    ck_assert_int_eq(glob(".cameo*", 0, NULL, &drafts), GLOB_NOMATCH);
}

TEST(a_write_that_is_abandoned_leaves_the_old_file) {
    ck_assert(!replace("file", "old"));
    cm_scope scope = cm_scope_begin();
    cm_write(cm_writer_open("file"), "new", 3);
    cm_scope_end(scope);
    assert_holds("file", "old");
}

TEST(a_write_that_fails_leaves_the_old_file) {
    ck_assert(!replace("file", "old"));
    static char text[1 << 21];
    memset(text, 'x', sizeof text - 1);
    ck_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
    assert_fails(replace("file", text), CM_ERROR_FILE, "cannot write 'file': File too large");
    assert_holds("file", "old");
}

TEST(replacing_keeps_links_and_permissions) {
    ck_assert(!replace("file", "old") && !chmod("file", 0640) && !symlink("file", "link"));
    ck_assert(!replace("link", "new"));
    assert_holds("file", "new");
    struct stat facts;
    ck_assert(!stat("file", &facts));
    ck_assert_uint_eq(facts.st_mode & 0777, 0640);
}

TEST(a_link_to_a_file_that_is_not_there_yet_is_written_through) {
    ck_assert(!mkdir("a", 0777) && !symlink("../file", "a/next") && !symlink("a/next", "link"));
    ck_assert(!replace("link", "new"));
    assert_holds("file", "new");
    ck_assert(!symlink("loop", "loop"));
    assert_fails(replace("loop", ""), CM_ERROR_FILE, "symbolic links");
}

TEST(file_errors_name_the_path_and_the_cause) {
    cm_bytes contents;
    assert_fails(cm_read_file("missing", &contents), CM_ERROR_FILE, "'missing': No such file");
    assert_fails(cm_read_file(".", &contents), CM_ERROR_FILE, "Is a directory");
    assert_fails(replace("no/folder", ""), CM_ERROR_FILE, "'no/folder': No such file");
    assert_fails(replace(".", ""), CM_ERROR_FILE, "not a regular file");
}
