/* Combining a value across the invocations of a workgroup, whose size is constant 0: a power of two
 * that is at least GROUP_SIZE, and so a whole number of subgroups. */

layout(local_size_x_id = 0) in;
const uint THREADS = gl_WorkGroupSize.x;

/* Neighbours in this order share a subgroup, which gl_LocalInvocationIndex does not promise. */
uint thread_index() {
#ifdef FULL
    return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
#else
    return gl_LocalInvocationIndex;
#endif
}

#ifdef FULL
#define ACROSS_SUBGROUP(combine)                     \
    for (; gap < min(end, gl_SubgroupSize); gap *= 2) \
        value = combine(value, subgroupShuffleXor(value, gap));
#else
#define ACROSS_SUBGROUP(combine)
#endif

/* Declares NAME(value, gap, end), which the whole workgroup must call. It combines, in a fixed
 * order, the values of threads that are a multiple of `gap` apart in a block of `end`. Both are
 * powers of two. */
#define DEFINE_ACROSS(name, type, combine) \
    shared type name##_values[THREADS];    \
    DEFINE_ACROSS_BESIDE(name, name, type, combine)

/* Another, which uses the workgroup memory of an earlier one. */
#define DEFINE_ACROSS_BESIDE(name, earlier, type, combine)                         \
    type name(type value, uint gap, uint end) {                                    \
        ACROSS_SUBGROUP(combine)                                                   \
        for (; gap < end; gap *= 8) {                                              \
            earlier##_values[thread_index()] = value;                              \
            barrier();                                                             \
            uint span = min(8 * gap, end), first = thread_index() & ~(span - gap); \
            value = earlier##_values[first];                                       \
            for (uint other = gap; other < span; other += gap)                     \
                value = combine(value, earlier##_values[first + other]);           \
            barrier();                                                             \
        }                                                                          \
        return value;                                                              \
    }

#define PLUS(a, b) ((a) + (b))
