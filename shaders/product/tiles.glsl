/* The workgroup brings slabs of both operands into its memory as F32, and each invocation keeps
 * OWN_ROWS by OWN_COLUMNS sums in registers, in blocks of four by four. */

/* A slab is (depth, line). The padding spreads a transposing store over the banks. */
const int A_PITCH = GROUP_ROWS + 4, B_PITCH = GROUP_COLUMNS + 4;
shared vec4 a_slabs[BUFFERS * SLAB * A_PITCH / 4], b_slabs[BUFFERS * SLAB * B_PITCH / 4];

#define STORE_SLAB(X, PITCH, base)                                                    \
    EACH(i, X##READS) if (X##has_read(i)) {                                           \
        vec4 elements = X##expand(X##fetched[i]);                                     \
        uint at = ((base) + X##depth) * PITCH + X##first_line + i * X##APART;         \
        if (X##WIDTH == 4 && !X##RUNS_DEEP)                                           \
            X##slabs[at / 4] = elements;                                              \
        else                                                                          \
            EACH(j, X##WIDTH) X##slabs[at / 4 + j * PITCH / 4][at % 4] = elements[j]; \
    }

const int DOWN = GROUP_ROWS / OWN_ROWS, ACROSS = GROUP_COLUMNS / OWN_COLUMNS; /* invocations */
const int VECTORS = OWN_COLUMNS / 4, TAKES = OWN_ROWS * VECTORS;
vec4 sums[TAKES];

/* Each 32 invocations are four down by eight across, which reads the fewest vectors. */
ivec2 own_corner() {
    uint lane = gl_LocalInvocationIndex % 32, team = gl_LocalInvocationIndex / 32;
    return ivec2(team / (ACROSS / 8) * 4 + lane / 8, team % (ACROSS / 8) * 8 + lane % 8) * 4;
}

void multiply() {
    ivec2 own = own_corner();
    EACH(i, TAKES) sums[i] = vec4(0);
    a_start();
    b_start();
    a_fetch_slab(depth_begin);
    b_fetch_slab(depth_begin);

    int base = 0;
    [[dont_unroll]] for (int k = depth_begin; k < depth_end; k += SLAB) {
        STORE_SLAB(a_, A_PITCH, base)
        STORE_SLAB(b_, B_PITCH, base)
        barrier();
        a_fetch_slab(k + SLAB);
        b_fetch_slab(k + SLAB);
        int in_a = base * A_PITCH + own.x >> 2, in_b = base * B_PITCH + own.y >> 2;
        const int STRETCH = UNROLLS ? SLAB : 1;
        [[dont_unroll]] for (int from = 0; from < SLAB; from += STRETCH) EACH(next, STRETCH) {
            int d = from + next;
            vec4 from_b[VECTORS];
            EACH(j, VECTORS) from_b[j] = b_slabs[in_b + d * (B_PITCH / 4) + j * ACROSS];
            EACH(block, OWN_ROWS / 4) {
                vec4 from_a = a_slabs[in_a + d * (A_PITCH / 4) + block * DOWN];
                EACH(i, 4) EACH(j, VECTORS)
                    sums[(block * 4 + i) * VECTORS + j] += from_a[i] * from_b[j];
            }
        }
        if (BUFFERS == 1) barrier();
        base = (BUFFERS - 1) * SLAB - base;
    }
}

vec4 take(int turn, out ivec2 own) {
    uint row = uint(turn) / VECTORS;
    own = own_corner() + ivec2(row / 4 * DOWN * 4 + row % 4, uint(turn) % VECTORS * ACROSS * 4);
    vec4 taken = sums[0];
    EACH(i, TAKES) taken = i == turn ? sums[i] : taken;
    return taken;
}
