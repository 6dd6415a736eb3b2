/* What the two attention shaders share. A workgroup owns a tile of one head's rows, and streams
 * tiles of the other side's past them. Each side has two operands:
 *
 *   pass       own    streamed   results
 *   FORWARD    q      k, v       mixed = y
 *   QUERIES    q, g   k, v       pulled = the gradient of q, and each query's statistics
 *   KEYS       k, v   q, g       mixed = that of v, pulled = that of k
 *
 *   scores = scale (own first) (streamed first)'    weights = softmax(scores) over the keys
 *   slopes = weights ((own second) (streamed second)' - g . y)
 *   mixed = weights (streamed second)               pulled = scale slopes (streamed first)
 *
 * The first two passes keep a running maximum of each query's scores, and rescale their sums when
 * it rises. A query's statistics are that maximum, the sum of exp(score - maximum), and g . y. */
#include "quads.glsl"
#include "lanes.glsl"

const uint FORWARD = 0, QUERIES = 1, KEYS = 2;
layout(constant_id = 1) const uint PASS = FORWARD;
layout(constant_id = 2) const uint INPUTS = F32;  /* formats */
layout(constant_id = 3) const uint RESULTS = F32;
layout(constant_id = 4) const uint MASK_TYPE = 0; /* zero for none */
layout(constant_id = 5) const int FIRST_WIDTH = 4;
layout(constant_id = 6) const int SECOND_WIDTH = 4;
layout(constant_id = 7) const int SHARING = 1; /* query heads for each key head */
layout(constant_id = 8) const bool KEEPS_STATISTICS = false;
const bool PULLS = PASS != FORWARD, MIXES = PASS != QUERIES;

/* Operands, and their bindings. In the QUERIES pass, y is where MIXED would be. */
const int OWN_FIRST = 0, OWN_SECOND = 1, FIRST = 2, SECOND = 3, MIXED = 4, PULLED = 5, MASK = 6,
          STATISTICS = 7;

/* A query sees the keys up to its own position plus `past`. The statistics' rows are dense, and the
 * last stride is the mask's from key to key. */
layout(push_constant) uniform parameters {
    int strides[24];  /* by batch, head and row */
    uint offsets[2];  /* a byte each */
    int batches, own_heads, own_rows, other_rows, past;
    float scale;
};

QUAD_INPUT(0, own_first)
QUAD_INPUT(1, own_second)
QUAD_INPUT(2, first)
QUAD_INPUT(3, second)
QUAD_OUTPUT(4, mixed)
QUAD_OUTPUT(5, pulled)
INPUT(6, mask)
layout(binding = 7) restrict buffer statistics_block { vec4 statistics[]; };
QUAD_INPUT(8, y)

const float LOWEST = -3.40282347e38;

int batch, own_head, own_start;
int stream_start, stream_tiles, steps;

int start_of(int operand, int head, int row) {
    int offset = int(offsets[operand / 4] >> operand % 4 * 8 & 0xff);
    return offset + batch * strides[3 * operand] + head * strides[3 * operand + 1] +
           row * (operand == STATISTICS ? 4 : strides[3 * operand + 2]);
}

/* The first of the other side's rows that an own row meets, and how many it does. */
ivec2 met_by(int own) {
    if (own >= own_rows) return ivec2(0);
    if (PASS != KEYS) return ivec2(0, clamp(own + past + 1, 0, other_rows));
    int from = clamp(own - past, 0, other_rows);
    return ivec2(from, other_rows - from);
}

/* False for a surplus workgroup. Under a causal rule, those with the most steps start first. */
bool find_tile(int own_tile, int other_tile) {
    int tiles = (own_rows + own_tile - 1) / own_tile, planes = batches * own_heads;
    int tile = int(group_index()) / planes, plane = int(group_index()) - tile * planes;
    if (tile >= tiles) return false;
    batch = plane / own_heads;
    own_head = plane - batch * own_heads;
    own_start = (PASS == KEYS ? tile : tiles - 1 - tile) * own_tile;
    ivec2 met = met_by(PASS == KEYS ? own_start : min(own_start + own_tile, own_rows) - 1);
    stream_start = met.x;
    stream_tiles = (met.y + other_tile - 1) / other_tile;
    steps = stream_tiles * (PASS == KEYS ? SHARING : 1);
    return true;
}

/* The head and the first row of what is streamed at a step. */
ivec2 streamed_at(int step, int other_tile) {
    if (PASS != KEYS) return ivec2(own_head / SHARING, step * other_tile);
    int member = SHARING > 1 ? step / stream_tiles : 0;
    return ivec2(own_head * SHARING + member,
                 stream_start + (step - member * stream_tiles) * other_tile);
}

/* The scores of an own row with four others, from their products. */
vec4 scores_of(vec4 products, int own, ivec2 met, int other_head, ivec4 others) {
    vec4 scores = products * scale;
    bvec4 seen = lessThan(uvec4(others - met.x), uvec4(met.y));
    if (MASK_TYPE != 0) {
        ivec4 owns = ivec4(min(own, own_rows - 1));
        others = min(others, other_rows - 1);
        ivec4 at = start_of(MASK, PASS == KEYS ? other_head : own_head, 0) +
                   (PASS == KEYS ? others : owns) * strides[3 * MASK + 2] +
                   (PASS == KEYS ? owns : others) * strides[23];
        [[unroll]] for (int i = 0; i < 4; i++) {
            uint bits = load_mask(MASK_TYPE, at[i]).x;
            if (MASK_TYPE == BOOL)
                seen[i] = seen[i] && bits != 0;
            else
                scores[i] += MASK_TYPE == F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits);
        }
    }
    return mix(vec4(-INFINITY), scores, seen);
}

float largest_of(vec4 quad) {
    return max(max(quad.x, quad.y), max(quad.z, quad.w));
}

/* A query that sees nothing has a total of zero, and gives zeros. */
float share_of(float total) {
    return total == 0 ? 0 : 1 / total;
}

/* A streamed query's statistics, with the share in place of the total. */
vec4 statistics_of(ivec2 streamed, int row) {
    int query = min(streamed.y + row, other_rows - 1);
    vec4 kept = statistics[start_of(STATISTICS, streamed.x, query) >> 2];
    return vec4(kept.x, share_of(kept.y), kept.z, 0);
}

void keep_statistics(int own, float top, float total, float expected) {
    if (KEEPS_STATISTICS && own < own_rows)
        statistics[start_of(STATISTICS, own_head, own) >> 2] = vec4(top, total, expected, 0);
}

/* One of `parts` of an own query's g . y. */
float expected_part(int own, int part, int parts) {
    own = min(own, own_rows - 1);
    int g_start = start_of(OWN_SECOND, own_head, own), y_start = start_of(MIXED, own_head, own);
    float sum = 0;
    for (int done = 0; done < SECOND_WIDTH; done += 4 * parts) {
        int column = done + 4 * part;
        vec4 products = read_quad_own_second(INPUTS, g_start, column, SECOND_WIDTH) *
                        read_quad_y(INPUTS, y_start, column, SECOND_WIDTH);
        sum += sum_of(inside_or(products, column, SECOND_WIDTH, 0));
    }
    return sum;
}

void write_result(int operand, int own, int column, vec4 quad) {
    if (own >= own_rows) return;
    int start = start_of(operand, own_head, own);
    if (operand == MIXED)
        write_quad_mixed(RESULTS, start, column, SECOND_WIDTH, quad);
    else
        write_quad_pulled(RESULTS, start, column, FIRST_WIDTH, quad * scale);
}
