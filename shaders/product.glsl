/* The tiled product that matmul and the convolutions share: for each of a batch of matrices,
 * c (rows, columns) = a (rows, depth) times b (depth, columns), plus a bias.
 *
 * An invocation keeps TILE_ROWS by TILE_COLUMNS sums in registers. The depth is cut into slices,
 * each of which writes a whole c of its own. The including shader defines OWN_PARAMETERS first, and
 * afterwards the functions declared below, which say where the elements are. */

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int THREADS_ACROSS = 8; /* of the workgroup, along the columns */
layout(constant_id = 2) const int TILE_ROWS = 4;
layout(constant_id = 3) const int TILE_COLUMNS = 4;
/* How much depth a workgroup brings into shared memory at a time. With 0, each invocation reads its
 * own operands, which is faster where shared memory is just more memory. */
layout(constant_id = 4) const int SLAB = 0;
/* Whether an operand's neighbours in memory lie along the depth. */
layout(constant_id = 5) const bool A_RUNS_DEEP = true;
layout(constant_id = 6) const bool B_RUNS_DEEP = false;
layout(constant_id = 7) const bool HAS_BIAS = false;

layout(push_constant) uniform parameters {
    int matrices, rows, columns, depth, slice_depth;
    int c_offset, a_offset, b_offset, bias_offset;
    OWN_PARAMETERS
};

FLOAT_OUTPUT(0, c);
FLOAT_INPUT(3, bias);

/* lavapipe fetches texels for all lanes at once, but reads a storage buffer lane by lane. */
#ifdef TEXELS
layout(binding = 1) uniform textureBuffer a;
layout(binding = 2) uniform textureBuffer b;
#define READ(operand, at) texelFetch(operand, at).x
#else
FLOAT_INPUT(1, a);
FLOAT_INPUT(2, b);
#define READ(operand, at) operand[at]
#endif

/* A step is a position along the depth, as digits. */
ivec4 step_at(int k);
void advance(inout ivec4 step);
/* An element of a is at the sum of two offsets. One of b is read from the sum of two ivec4s. */
int a_row(int matrix, int row);
int a_step(ivec4 step);
ivec4 b_column(int matrix, int column);
ivec4 b_step(ivec4 step);
float b_element(ivec4 sum);
/* The same for c and the bias, as (c, bias). */
ivec2 c_row(int matrix, int row);
ivec2 c_column(int column);

const int THREADS = int(gl_WorkGroupSize.x), THREADS_DOWN = THREADS / THREADS_ACROSS;
const int GROUP_ROWS = THREADS_DOWN * TILE_ROWS, GROUP_COLUMNS = THREADS_ACROSS * TILE_COLUMNS;

/* An invocation's rows are THREADS_DOWN apart, and its columns THREADS_ACROSS. Those past the edge
 * repeat the last one, and are not stored. */
float sums[TILE_ROWS * TILE_COLUMNS], from_a[TILE_ROWS], from_b[TILE_COLUMNS];

#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); i++)

void accumulate() {
    EACH(i, TILE_ROWS) EACH(j, TILE_COLUMNS) sums[i * TILE_COLUMNS + j] += from_a[i] * from_b[j];
}

void multiply_directly(int matrix, ivec2 first, int begin, int end) {
    int a_rows[TILE_ROWS];
    ivec4 b_columns[TILE_COLUMNS];
    EACH(i, TILE_ROWS) a_rows[i] = a_row(matrix, min(first.x + i * THREADS_DOWN, rows - 1));
    EACH(j, TILE_COLUMNS)
        b_columns[j] = b_column(matrix, min(first.y + j * THREADS_ACROSS, columns - 1));
    ivec4 step = step_at(begin);
    for (int k = begin; k < end; k++, advance(step)) {
        int a_part = a_step(step);
        ivec4 b_part = b_step(step);
        EACH(i, TILE_ROWS) from_a[i] = READ(a, a_rows[i] + a_part);
        EACH(j, TILE_COLUMNS) from_b[j] = b_element(b_columns[j] + b_part);
        accumulate();
    }
}

/* While filling a slab, an invocation keeps to one depth, and loads lines that are LOADERS apart.
 * The slabs' odd pitch spreads a depth's worth of stores over the banks. */
const int DEPTHS = SLAB > 0 ? SLAB : 1, LOADERS = THREADS / DEPTHS;
const int A_LOADS = SLAB > 0 ? GROUP_ROWS / LOADERS : 1, A_PITCH = GROUP_ROWS + 1;
const int B_LOADS = SLAB > 0 ? GROUP_COLUMNS / LOADERS : 1, B_PITCH = GROUP_COLUMNS + 1;
shared float a_slab[DEPTHS * A_PITCH], b_slab[DEPTHS * B_PITCH];

/* (first line, depth), so that neighbouring invocations read neighbouring elements. */
ivec2 loading_place(bool runs_deep) {
    int self = int(gl_LocalInvocationIndex);
    return runs_deep ? ivec2(self / DEPTHS, self % DEPTHS) : ivec2(self % LOADERS, self / LOADERS);
}

void multiply_by_slabs(int matrix, ivec2 corner, ivec2 own, int begin, int end) {
    ivec2 in_a = loading_place(A_RUNS_DEEP), in_b = loading_place(B_RUNS_DEEP);
    int a_rows[A_LOADS];
    ivec4 b_columns[B_LOADS];
    EACH(i, A_LOADS) a_rows[i] = a_row(matrix, min(corner.x + in_a.x + i * LOADERS, rows - 1));
    EACH(j, B_LOADS)
        b_columns[j] = b_column(matrix, min(corner.y + in_b.x + j * LOADERS, columns - 1));
    for (int k = begin; k < end; k += DEPTHS) {
        int a_part = a_step(step_at(k + in_a.y));
        ivec4 b_part = b_step(step_at(k + in_b.y));
        EACH(i, A_LOADS)
            a_slab[in_a.y * A_PITCH + in_a.x + i * LOADERS] =
                k + in_a.y < end ? READ(a, a_rows[i] + a_part) : 0;
        EACH(j, B_LOADS)
            b_slab[in_b.y * B_PITCH + in_b.x + j * LOADERS] =
                k + in_b.y < end ? b_element(b_columns[j] + b_part) : 0;
        barrier();
        for (int d = 0; d < DEPTHS; d++) {
            EACH(i, TILE_ROWS) from_a[i] = a_slab[d * A_PITCH + own.x + i * THREADS_DOWN];
            EACH(j, TILE_COLUMNS) from_b[j] = b_slab[d * B_PITCH + own.y + j * THREADS_ACROSS];
            accumulate();
        }
        barrier();
    }
}

void main() {
    /* (slice, matrix, down, across) */
    ivec4 group = digits_of(group_index(), ivec3(matrices, (rows + GROUP_ROWS - 1) / GROUP_ROWS,
                                                 (columns + GROUP_COLUMNS - 1) / GROUP_COLUMNS));
    int slice = group.x, matrix = group.y;
    if (slice > max(depth - 1, 0) / slice_depth) return;
    int begin = slice * slice_depth, end = min(depth, begin + slice_depth);
    ivec2 corner = group.zw * ivec2(GROUP_ROWS, GROUP_COLUMNS);
    ivec2 own = ivec2(gl_LocalInvocationIndex / uint(THREADS_ACROSS),
                      gl_LocalInvocationIndex % uint(THREADS_ACROSS));
    ivec2 first = corner + own;

    EACH(i, TILE_ROWS) EACH(j, TILE_COLUMNS) sums[i * TILE_COLUMNS + j] = 0;
    if (SLAB > 0)
        multiply_by_slabs(matrix, corner, own, begin, end);
    else
        multiply_directly(matrix, first, begin, end);

    ivec2 start = ivec2(c_offset + slice * matrices * rows * columns, bias_offset);
    ivec2 c_columns[TILE_COLUMNS];
    EACH(j, TILE_COLUMNS) c_columns[j] = start + c_column(first.y + j * THREADS_ACROSS);
    /* Rows leave from the front of `sums`, so that this is one row's code and no index varies. */
    [[dont_unroll]] for (int i = 0; i < TILE_ROWS && first.x + i * THREADS_DOWN < rows; i++) {
        ivec2 row = c_row(matrix, first.x + i * THREADS_DOWN);
        EACH(j, TILE_COLUMNS) {
            ivec2 at = row + c_columns[j];
            if (first.y + j * THREADS_ACROSS < columns)
                c[at.x] = HAS_BIAS && slice == 0 ? sums[j] + bias[at.y] : sums[j];
        }
        EACH(next, TILE_ROWS - 1) EACH(j, TILE_COLUMNS)
            sums[next * TILE_COLUMNS + j] = sums[(next + 1) * TILE_COLUMNS + j];
    }
}
