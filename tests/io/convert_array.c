/* usage: convert_array npy|idx FILE OUTPUT.npy
 * Puts the readers and the writer within reach of NumPy, which judges them. */
#include <cameo/cameo.h>

#include <string.h>

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    cm_scope scope = cm_scope_begin();
    cm_write_npy(argv[3],
                 strcmp(argv[1], "idx") == 0 ? cm_read_idx(argv[2]) : cm_read_npy(argv[2]));
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
