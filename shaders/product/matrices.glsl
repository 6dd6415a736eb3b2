/* F16 through cooperative matrices. Slabs keep their operand's own orientation, and each subgroup
 * has OWN_ROWS by OWN_COLUMNS sums. */

#define HALVES(use) coopmat<float16_t, gl_ScopeSubgroup, MATRIX, MATRIX, use>
#define SUMS coopmat<float, gl_ScopeSubgroup, MATRIX, MATRIX, gl_MatrixUseAccumulator>

/* A slab is in vectors or in halves, as it is read. The padding spreads its rows over the banks. */
#define DECLARE_SLABS(X, LINES)                                                  \
    const int X##PITCH = (X##RUNS_DEEP ? SLAB : LINES) + 8;                      \
    const int X##SLAB = (X##RUNS_DEEP ? LINES : SLAB) * X##PITCH;                \
    shared uvec4 X##vectors[X##WIDTH == 8 ? BUFFERS * X##SLAB / 8 : 1];          \
    shared float16_t X##halves[X##WIDTH == 8 ? 8 : BUFFERS * X##SLAB];           \
    uint X##at(int buffer_number, int line, int depth) {                         \
        ivec2 at = X##RUNS_DEEP ? ivec2(line, depth) : ivec2(depth, line);       \
        return buffer_number * X##SLAB + at.x * X##PITCH + at.y;                 \
    }                                                                            \
    void X##store_slab(int buffer_number) {                                      \
        uint first_at = X##at(buffer_number, X##first_line, X##depth);           \
        EACH(i, X##READS) if (X##has_read(i)) {                                  \
            uvec4 raw = X##fetched[i];                                           \
            uint apart = X##at(0, i * X##APART, 0);                              \
            if (X##WIDTH == 8)                                                   \
                X##vectors[first_at / 8 + apart / 8] = raw;                      \
            else                                                                 \
                X##halves[first_at + apart] = unpackFloat2x16(raw.x >> raw.z).x; \
        }                                                                        \
    }

DECLARE_SLABS(a_, GROUP_ROWS)
DECLARE_SLABS(b_, GROUP_COLUMNS)

#define LOAD_AS(X, to, from, apart, order)                                   \
    if (X##WIDTH == 8)                                                       \
        coopMatLoad(to, X##vectors, (from) / 8 + (apart) / 8, X##PITCH / 8, order); \
    else                                                                     \
        coopMatLoad(to, X##halves, (from) + (apart), X##PITCH, order);

#define LOAD(X, to, from, apart, by_rows)                             \
    if (by_rows) {                                                    \
        LOAD_AS(X, to, from, apart, gl_CooperativeMatrixLayoutRowMajor)    \
    } else {                                                          \
        LOAD_AS(X, to, from, apart, gl_CooperativeMatrixLayoutColumnMajor) \
    }

const int DOWN = OWN_ROWS / MATRIX, ACROSS = OWN_COLUMNS / MATRIX; /* matrices */
const int SUBGROUPS_ACROSS = GROUP_COLUMNS / OWN_COLUMNS;
const int SUBGROUPS = GROUP_ROWS / OWN_ROWS * SUBGROUPS_ACROSS, LANES = THREADS / SUBGROUPS;

/* Only a store tells which invocation has which of a matrix's sums. */
const int STAGED = MATRIX * MATRIX / 4;
shared vec4 staged[SUBGROUPS * STAGED];

const int TAKES_EACH = (STAGED + LANES - 1) / LANES, TAKES = DOWN * ACROSS * TAKES_EACH;
SUMS sums[DOWN * ACROSS];

ivec2 own_corner() {
    return ivec2(gl_SubgroupID / SUBGROUPS_ACROSS * OWN_ROWS,
                 gl_SubgroupID % SUBGROUPS_ACROSS * OWN_COLUMNS);
}

void multiply() {
    ivec2 own = own_corner();
    EACH(i, DOWN * ACROSS) sums[i] = SUMS(0);
    a_start();
    b_start();
    a_fetch_slab(depth_begin);
    b_fetch_slab(depth_begin);

    int buffer_number = 0;
    [[dont_unroll]] for (int k = depth_begin; k < depth_end; k += SLAB) {
        a_store_slab(buffer_number);
        b_store_slab(buffer_number);
        barrier();
        a_fetch_slab(k + SLAB);
        b_fetch_slab(k + SLAB);
        uint in_a = a_at(buffer_number, own.x, 0), in_b = b_at(buffer_number, own.y, 0);
        EACH(d, SLAB / MATRIX) {
            HALVES(gl_MatrixUseB) from_b[ACROSS];
            EACH(j, ACROSS) {
                LOAD(b_, from_b[j], in_b, b_at(0, j * MATRIX, d * MATRIX), !b_RUNS_DEEP)
            }
            EACH(i, DOWN) {
                HALVES(gl_MatrixUseA) from_a;
                LOAD(a_, from_a, in_a, a_at(0, i * MATRIX, d * MATRIX), a_RUNS_DEEP)
                EACH(j, ACROSS)
                    sums[i * ACROSS + j] = coopMatMulAdd(from_a, from_b[j], sums[i * ACROSS + j]);
            }
        }
        if (BUFFERS == 1) barrier();
        buffer_number = BUFFERS - 1 - buffer_number;
    }
}

vec4 take(int turn, out ivec2 own) {
    uint which = uint(turn) / TAKES_EACH, part = uint(turn) % TAKES_EACH;
    uint stage = gl_SubgroupID * STAGED, vector = part * LANES + gl_SubgroupInvocationID;
    if (part == 0) {
        subgroupBarrier();
        EACH(i, DOWN * ACROSS) if (i == which)
            coopMatStore(sums[i], staged, stage, MATRIX / 4, gl_CooperativeMatrixLayoutRowMajor);
        subgroupMemoryBarrierShared();
        subgroupBarrier();
    }
    own = own_corner() + ivec2(which / ACROSS, which % ACROSS) * MATRIX +
          ivec2(vector * 4 / MATRIX, vector * 4 % MATRIX);
    if (vector >= STAGED) own.x = GROUP_ROWS;
    return staged[stage + vector % STAGED];
}
