/* The machine's limits, measured without the library. Each gives seconds, or NaN on failure. */
#ifndef BENCH_CPU_MACHINE_H
#define BENCH_CPU_MACHINE_H

/* On a clock that never goes back. */
double now(void);

/* Of one F32 operation, with nothing but multiply-adds of the widest vectors in registers. */
double seconds_per_operation(int threads);

/* Of one byte, in the fastest of several ways to read more than a cache holds. */
double seconds_per_byte(int threads);

#endif
