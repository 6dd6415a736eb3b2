/* The fuzz targets without libFuzzer.
 *
 *     replay TARGET FILE...     prints a line for each file: "ok", or its error
 *     replay --list             prints the targets' names
 *     replay --checkpoint FILE  writes a seed for that target */
#include "fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char *arguments[]) {
    if (count == 2 && !strcmp(arguments[1], "--list")) {
        for (const fuzz_target *target = fuzz_targets; target->name; target++) puts(target->name);
        return EXIT_SUCCESS;
    }
    if (count == 3 && !strcmp(arguments[1], "--checkpoint"))
        return write_checkpoint_seed(arguments[2]) ? EXIT_FAILURE : EXIT_SUCCESS;
    const fuzz_target *target = find_target(arguments[1]);
    if (!target) {
        fputs("usage: replay TARGET FILE... | --list | --checkpoint FILE\n", stderr);
        return 2;
    }
    for (int i = 2; i < count; i++) {
        puts(try_file(target, arguments[i]) ? cm_last_error() : "ok");
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
