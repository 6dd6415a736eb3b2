#include "support/files.h"

#include "base/folder.h"
#include "support/test.h"

void save_bytes(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
}

cm_bytes contents(const char *path) {
    cm_bytes bytes = {0};
    ck_assert(!cm_read_file(path, &bytes));
    return bytes;
}

bool file_holds(const char *path, cm_bytes expected) {
    cm_bytes bytes = contents(path);
    return bytes.size == expected.size && !memcmp(bytes.data, expected.data, bytes.size);
}

int entry_count(const char *folder, const char *text) {
    cm_scope scope = cm_scope_begin();
    int count = 0;
    for (const char *const *name = cm_list_folder(folder); *name; name++)
        count += strstr(*name, text) != NULL;
    ck_assert(!cm_scope_end(scope));
    return count;
}
