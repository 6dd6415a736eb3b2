/* Cameo's side of tokenizing.py: tokenize TOKENIZER TEXTS, where each text ends in the byte 0xff.
 * It prints the seconds to load, the least seconds to encode them all, and the sum of the ids. */
#include <cameo/cameo.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 3, MOST_BYTES = 1 << 26 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int64_t sum_of_ids(cm_tokenizer *tokenizer, const char *texts, const char *end) {
    int64_t sum = 0;
    for (const char *stop; (stop = memchr(texts, 0xff, (size_t)(end - texts))); texts = stop + 1) {
        cm_scope scope = cm_scope_begin();
        const cm_encoding *encoding =
            cm_encode(tokenizer, texts, .lengths = &(size_t){(size_t)(stop - texts)});
        for (int64_t i = 0; encoding && i < encoding->count; i++) sum += encoding->ids[i];
        if (cm_scope_end(scope)) return -1;
    }
    return sum;
}

int main(int argc, char **argv) {
    static char texts[MOST_BYTES];
    FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
    if (!file) return fputs("usage: tokenize TOKENIZER TEXTS\n", stderr), EXIT_FAILURE;
    size_t length = fread(texts, 1, sizeof texts, file);
    fclose(file);

    double start = now();
    cm_tokenizer *tokenizer = cm_tokenizer_open(argv[1]);
    double loading = now() - start, encoding = INFINITY;
    int64_t sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        start = now();
        if ((sum = sum_of_ids(tokenizer, texts, texts + length)) < 0)
            return fprintf(stderr, "%s\n", cm_last_error()), EXIT_FAILURE;
        encoding = fmin(encoding, now() - start);
    }
    printf("%g %g %" PRId64 "\n", loading, encoding, sum);
    return EXIT_SUCCESS;
}
