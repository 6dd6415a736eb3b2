#include "machine.h"

#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_THREADS = 256, SUMS = 12, TURNS = 1 << 22, HUGE_PAGE = 2 << 20, MOST_STREAMS = 8 };

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* One thread's work. */
struct part {
    const void *memory;
    size_t bytes, streams;
    float kept; /* so that the work is not optimized away */
};

/* `multiply` keeps enough sums going to hide the latency. `read` walks its streams together. */
#define DEFINE_PROBES(name, lanes, attributes)                                         \
    typedef float name##_vector __attribute__((vector_size((lanes) * sizeof(float)))); \
                                                                                       \
    attributes static void *multiply_##name(void *context) {                           \
        struct part *part = context;                                                   \
        name##_vector sums[SUMS], half = (name##_vector){0} + part->kept;              \
        for (int i = 0; i < SUMS; i++) sums[i] = half * (float)i;                      \
        for (int turn = 0; turn < TURNS; turn++) {                                     \
            _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++) sums[i] =          \
                sums[i] * half + half;                                                 \
        }                                                                              \
        for (int i = 0; i < SUMS; i++) half += sums[i];                                \
        for (int lane = 0; lane < (lanes); lane++) part->kept += half[lane];           \
        return NULL;                                                                   \
    }                                                                                  \
                                                                                       \
    attributes static void *read_##name(void *context) {                               \
        struct part *part = context;                                                   \
        const name##_vector *x = part->memory;                                         \
        size_t length = part->bytes / part->streams / sizeof *x;                       \
        name##_vector sum = {0};                                                       \
        for (size_t at = 0; at < length; at += 4)                                      \
            for (size_t i = at; i < part->streams * length; i += length)               \
                sum += (x[i] + x[i + 1]) + (x[i + 2] + x[i + 3]);                      \
        for (int lane = 0; lane < (lanes); lane++) part->kept += sum[lane];            \
        return NULL;                                                                   \
    }

DEFINE_PROBES(portable, 4, )
#ifdef __x86_64__
DEFINE_PROBES(avx2, 8, __attribute__((target("avx2,fma"))))
DEFINE_PROBES(avx512, 16, __attribute__((target("avx512f"))))
#endif

typedef void *probe(void *context);

struct probes {
    probe *multiply, *read;
    int lanes;
};

static struct probes widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return (struct probes){multiply_avx512, read_avx512, 16};
    if (__builtin_cpu_supports("avx2")) return (struct probes){multiply_avx2, read_avx2, 8};
#endif
    return (struct probes){multiply_portable, read_portable, 4};
}

/* Each thread takes the next `part.bytes` of the memory. */
static double time_threads(probe *work, int threads, struct part part) {
    pthread_t ids[MOST_THREADS];
    struct part parts[MOST_THREADS];
    if (threads > MOST_THREADS) return NAN;
    int started = 1;
    double start = now();
    for (; started < threads; started++) {
        parts[started] = part;
        if (part.memory)
            parts[started].memory = (const char *)part.memory + (size_t)started * part.bytes;
        if (pthread_create(&ids[started], NULL, work, &parts[started])) break;
    }
    work(&part);
    for (int i = 1; i < started; i++) pthread_join(ids[i], NULL);
    return started == threads ? now() - start : NAN;
}

double seconds_per_operation(int threads) {
    double least = NAN;
    for (int i = 0; i < 3; i++)
        least = fmin(least, time_threads(widest().multiply, threads, (struct part){.kept = 0.5F}));
    return least / (2.0 * (double)(TURNS * SUMS) * widest().lanes * threads);
}

double seconds_per_byte(int threads) {
    static char *memory;
    size_t each = (size_t)(threads < 8 ? 256 / threads : 32) * HUGE_PAGE;
    size_t bytes = each * (size_t)threads;
    if (!memory) {
        if (!(memory = aligned_alloc(HUGE_PAGE, bytes))) return NAN;
        madvise(memory, bytes, MADV_HUGEPAGE);
        memset(memory, 0x3c, bytes);
    }
    double least = NAN;
    for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2)
        least =
            fmin(least, time_threads(widest().read, threads, (struct part){memory, each, streams}));
    return least / (double)bytes;
}
