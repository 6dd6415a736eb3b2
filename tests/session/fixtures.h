/* What the tests of sessions share: a small network, and providers that count what they do. */
#ifndef TESTS_SESSION_FIXTURES_H
#define TESTS_SESSION_FIXTURES_H

#include "nn/module.h"
#include "support/test.h"

#include <stdatomic.h>

/* Linear(8, 16), Tanh, Linear(16, 3), the same at each call. Its weights take NET_BYTES. */
enum { NET_PARAMETERS = 8 * 16 + 16 + 16 * 3 + 3, NET_BYTES = 4 * NET_PARAMETERS };
cm_module *new_net(void);
/* Exports it as net.onnx, from "x" to "y", and returns that path. */
const char *net_file(void);
cm_tensor *rows(int64_t count);
#define ROWS CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 8)))

/* Runs Gemm, MatMul, Add, Mul and Tanh of F32 in plain C, for those of them that `operators` lists.
 * It lasts as long as the process. With its own memory, it also compiles and has a clock. */
cm_provider *new_provider(const char *name, const char *const operators[], bool own_memory);

/* Of all such providers. */
extern struct counts {
    atomic_int described, opened, closed, shut_down, ran, launched, allocations, uploads, downloads;
} counts;

/* "Gemm:near:0 Tanh:cpu", until the next call. */
const char *placement_text(const cm_placement *const nodes[]);

/* The calls of an op in a profile, and of all for NULL. */
int64_t calls_of(cm_profile *profile, const char *op);

/* Runs `work` on that many threads, each in a scope, and fails the test if any scope fails. */
void on_threads(int count, void (*work)(void *context, int number), void *context);

/* Fails the current scope unless the two are close. Unlike an assertion, any thread may call it. */
void expect_close(cm_tensor *actual, cm_tensor *expected);

#endif
