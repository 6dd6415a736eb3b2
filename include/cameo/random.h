/* Random numbers, from one counter-based generator (Philox 4x32-10) for the whole process. A seed
 * gives the same uniform numbers on every provider, at any thread count, eagerly or compiled; a
 * compiled function draws new ones at each call. Normal numbers agree to rounding. */
#ifndef CAMEO_RANDOM_H
#define CAMEO_RANDOM_H

#include <cameo/tensor.h>

/* Restarts the generator. Without a call, the seed is 0. */
CM_API void cm_seed(uint64_t seed);

/* F32, uniform in [0, 1) or standard normal, on the host. */
CM_API cm_tensor *cm_rand(cm_shape shape);
CM_API cm_tensor *cm_randn(cm_shape shape);

/* F32, uniform in [0, 1), with the shape and on the device of `x`. */
CM_API cm_tensor *cm_rand_like(cm_tensor *x);

/* Standard normal, with the shape and on the device of `x`, and of its type if that is a float. */
CM_API cm_tensor *cm_randn_like(cm_tensor *x);

/* 1 with each element's probability, else 0, in the same float type and on the same device. */
CM_API cm_tensor *cm_bernoulli(cm_tensor *probabilities);

/* I64 on the host: uniform from `low` to high - 1, and 0 to count - 1 in a random order. */
CM_API cm_tensor *cm_randint(int64_t low, int64_t high, cm_shape shape);
#define cm_randperm(count) cm_randperm_dim(CM_DIM(count))
CM_API cm_tensor *cm_randperm_dim(cm_dim count);

#endif
