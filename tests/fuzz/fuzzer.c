/* libFuzzer's entry points, for the target that FUZZ_TARGET names. Each input goes through the file
 * FUZZ_FILE, which should be alone in its folder, since a model may name files beside it. */
#include "fuzz/mutate.h"
#include "fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>

int start_fuzzing(int *count, char ***arguments) __asm__("LLVMFuzzerInitialize");
int try_input(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");
size_t mutate(uint8_t *data, size_t size, size_t capacity,
              unsigned seed) __asm__("LLVMFuzzerCustomMutator");
size_t mutate_bytes(uint8_t *data, size_t size, size_t capacity) __asm__("LLVMFuzzerMutate");

static const fuzz_target *target;
static const char *path;

int start_fuzzing(int *count, char ***arguments) {
    (void)count, (void)arguments;
    target = find_target(getenv("FUZZ_TARGET"));
    path = getenv("FUZZ_FILE");
    if (target && path) return 0;
    fputs("FUZZ_TARGET must name a target and FUZZ_FILE a scratch file: see ./dev fuzz\n", stderr);
    exit(EXIT_FAILURE);
}

int try_input(const uint8_t *data, size_t size) {
    remove(path);
    FILE *file = fopen(path, "wb");
    if (!file || (size && fwrite(data, 1, size, file) != size) || fclose(file)) abort();
    try_file(target, path);
    return 0;
}

/* Most changes of bytes leave no model that parses, so most changes to a model are of its fields.
 */
size_t mutate(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    size_t changed =
        target->takes_models && seed % 8 ? mutate_model(data, size, capacity, seed) : 0;
    return changed ? changed : mutate_bytes(data, size, capacity);
}
