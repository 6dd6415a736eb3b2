/* The product that matmul and the convolutions share: for each of a batch of matrices,
 * c (rows, columns) = a (rows, depth) times b (depth, columns), plus a bias.
 *
 * The including shader defines OWN_PARAMETERS first, and afterwards the functions declared here,
 * which say where the elements are. A macro from the build picks the engine, the file that
 * does the arithmetic.
 * A workgroup has one tile of c, and one slice of the depth. */

layout(local_size_x_id = 0) in;
/* cm_vk_tiling */
layout(constant_id = 1) const int GROUP_ROWS = 32;
layout(constant_id = 2) const int GROUP_COLUMNS = 32;
layout(constant_id = 3) const int SLAB = 16;
layout(constant_id = 4) const int OWN_ROWS = 4;
layout(constant_id = 5) const int OWN_COLUMNS = 4;
layout(constant_id = 6) const int MATRIX = 16; /* the size of a cooperative one */
layout(constant_id = 7) const uint FLAGS = 0;
layout(constant_id = 8) const uint C_TYPE = F32;
layout(constant_id = 9) const uint A_FORM = 0;
layout(constant_id = 10) const uint B_FORM = 0;
layout(constant_id = 11) const int BLOCK = 1; /* of a Q8 operand */

const bool HAS_BIAS = (FLAGS & 1) != 0, IS_SLICED = (FLAGS & 2) != 0;
/* Four columns from a multiple of four are one aligned vector of c. */
const bool C_HAS_VECTORS = (FLAGS & 4) != 0;
const int BUFFERS = (FLAGS & 8) != 0 ? 2 : 1; /* slabs in workgroup memory */
/* A software driver takes too long to compile a whole slab unrolled. */
const bool UNROLLS = (FLAGS & 16) != 0;
const int THREADS = int(gl_WorkGroupSize.x);

/* A dispatch does a box of the whole product, and binds only the memory under that. Offsets may
 * therefore wrap around, but their sums do not. */
layout(push_constant) uniform parameters {
    ivec4 first, end; /* (matrix, row, column, depth) */
    int a_offset, b_offset, c_offset;
    uint slicing;       /* 16 bits each: a slice's depth, and the number of slices */
    uint small_offsets; /* likewise: the bias's, and the scales' */
    uint chain_words[8];
    OWN_PARAMETERS
};

#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); i++)
#define SELF int(gl_LocalInvocationIndex)

/* A step is a position along the depth, as digits. */
ivec4 step_at(int k);
void advance(inout ivec4 step);
/* An operand's lines are a's rows or b's columns. An element is found from the sum of two parts,
 * its line's and its step's. Its place is (element, scale, whether it is there and not padding). */
ivec4 a_line(int matrix, int row);
ivec4 a_step(ivec4 step);
ivec3 a_place(ivec4 sum);
ivec4 b_line(int matrix, int column);
ivec4 b_step(ivec4 step);
ivec3 b_place(ivec4 sum);
/* Likewise (the index in c, the index in the bias). */
ivec2 c_row(int matrix, int row);
ivec2 c_column(int column);

/* This workgroup's share. */
int tile, slice, matrix, depth_begin, depth_end;
ivec2 corner;

/* False for a spare workgroup. Tiles go down a band of rows before they go across, so that those
 * which run together share their operands in the cache. */
bool find_share() {
    const uint BAND = 8;
    uvec2 size = uvec2(GROUP_ROWS, GROUP_COLUMNS);
    uvec2 tiles = (uvec2(end.yz - first.yz) + size - 1) / size;
    uint in_matrix = tiles.x * tiles.y, in_slice = in_matrix * uint(end.x - first.x);
    uint later = group_index() / in_slice, slice_depth = slicing & 0xffff;
    tile = int(group_index() - later * in_slice);
    slice = IS_SLICED ? int(uint(first.w) / slice_depth + later) : 0;
    depth_begin = first.w + int(later * slice_depth);
    depth_end = min(end.w, depth_begin + int(slice_depth));

    uint which = uint(tile) / in_matrix, place = uint(tile) - which * in_matrix;
    uint band = place / (BAND * tiles.y), height = min(BAND, tiles.x - band * BAND);
    place -= band * BAND * tiles.y;
    matrix = first.x + int(which);
    corner = first.yz + ivec2(uvec2(band * BAND + place % height, place / height) * size);
    return later == 0 || depth_begin < end.w;
}

#ifdef INTEGERS
#include "integers.glsl"
#else
layout(binding = 3) readonly buffer scales_block { float scales[]; };

#define X(name) a_##name
#define SLOT 0
#define FORM A_FORM
#define LINES GROUP_ROWS
#define SIDE 0
#include "operand.glsl"

#define X(name) b_##name
#define SLOT 1
#define FORM B_FORM
#define LINES GROUP_COLUMNS
#define SIDE 1
#include "operand.glsl"

/* An engine defines multiply(), and take(turn, own), which gives an invocation four of the sums,
 * and their (row, column) in the tile. */
#if defined(TILES)
#include "tiles.glsl"
#elif defined(MATRICES)
#include "matrices.glsl"
#elif defined(THIN)
#include "thin.glsl"
#else
#include "direct.glsl"
#endif

#include "deliver.glsl"

void main() {
    if (!find_share()) return;
    multiply();
    deliver();
}
#endif
