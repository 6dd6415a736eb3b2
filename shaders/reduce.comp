#version 450
#extension GL_GOOGLE_include_directive : require
/* One pass of a reduction. The items of each result are cut into slices, and `lanes` threads
 * combine a slice. The pass writes either results, or for a later one a state for each slice.
 *
 * A state is a value and its position; or, for moments, the mean, the sum of the squared distances
 * from it, and the count. */
#include "common.glsl"
#include "element.glsl"
#include "quads.glsl"
#include "lanes.glsl"

/* cm_reducer */
const uint SUM = 0, PRODUCT = 1, MAX = 2, MIN = 3, ARGMAX = 4, ARGMIN = 5, MEAN = 6, NORM = 7,
           MOMENTS = 8;
/* What one read of x gives. With quads, `items` or `results` counts those. */
const uint ELEMENT = 0, FOUR_ITEMS = 1, FOUR_RESULTS = 2, STATE = 3;

layout(constant_id = 1) const uint REDUCER = SUM;
layout(constant_id = 2) const uint X = F32;
layout(constant_id = 3) const uint Y = F32; /* zero for states */
layout(constant_id = 4) const uint READS = ELEMENT;
layout(constant_id = 5) const int KEPT_RANK = 1;
layout(constant_id = 6) const int REDUCED_RANK = 1;

/* Axes are listed from the innermost. A result's lanes are `gap` threads apart. */
layout(push_constant) uniform parameters {
    uvec4 kept_sizes, kept_strides, reduced_sizes, reduced_strides;
    uint results, items, slices, slice_items, lanes, gap, first_position;
    float count;
    int x_offset, y_offset, y_stride, variance_offset;
};

OUTPUT(0, y)
QUAD_OUTPUT(0, floats)
VIEW(0, writeonly, uvec4, y_states)
INPUT(1, x)
QUAD_INPUT(1, items)
VIEW(1, readonly, uvec4, x_states)
QUAD_OUTPUT(2, variance)

const uint TYPE = X == F16 ? F32 : X;
const bool ADDS = REDUCER == SUM || REDUCER == MEAN || REDUCER == NORM;
const bool FINDS_POSITION = REDUCER == ARGMAX || REDUCER == ARGMIN;
const bool FINDS_MAXIMUM = REDUCER == MAX || REDUCER == ARGMAX;
const bool READS_QUADS = READS == FOUR_ITEMS || READS == FOUR_RESULTS;
const int AHEAD = 4; /* reads in flight */

/* The components that are in use, when `all` are. */
#define FOR_COMPONENTS(c, all) [[unroll]] for (int c = 0; c < 4; c++) if (all || c == 0)

int locate(uint index, int rank, uvec4 sizes, uvec4 strides) {
    uint at = 0;
    [[unroll]] for (int axis = 0; axis < 3; axis++) {
        if (axis >= rank - 1) continue;
        uint outer = index / sizes[axis];
        at += (index - outer * sizes[axis]) * strides[axis];
        index = outer;
    }
    return int(at + index * strides[rank - 1]);
}

uvec3 empty_state() {
    if (ADDS || REDUCER == MOMENTS) return uvec3(0);
    if (REDUCER == PRODUCT) return uvec3(TYPE == F32 ? from_float(1) : ONE, 0);
    return uvec3(FINDS_MAXIMUM ? lowest(TYPE) : highest(TYPE), FINDS_POSITION ? ~0u : 0);
}

uvec3 state_of(uvec2 value, uint position) {
    if (REDUCER == MOMENTS) return uvec3(value.x, 0, floatBitsToUint(1));
    if (REDUCER == NORM) value = from_float(as_float(value) * as_float(value));
    return uvec3(value, FINDS_POSITION ? first_position + position : 0);
}

/* Chan, Golub and LeVeque's update, which a large mean costs no accuracy. */
vec3 pooled(vec3 a, vec3 b) {
    float together = a.z + b.z, distance = b.x - a.x, step = distance * (b.z / max(together, 1));
    return vec3(a.x + step, a.y + b.y + distance * (step * a.z), together);
}

uvec3 combine(uvec3 a, uvec3 b) {
    if (ADDS) return uvec3(add(TYPE, a.xy, b.xy), 0);
    if (REDUCER == MOMENTS) return floatBitsToUint(pooled(uintBitsToFloat(a), uintBitsToFloat(b)));
    if (REDUCER == PRODUCT)
        return uvec3(
            TYPE == F32 ? from_float(as_float(a.xy) * as_float(b.xy)) : multiply64(a.xy, b.xy), 0);
    if (beats(TYPE, FINDS_MAXIMUM, b.xy, a.xy)) return b;
    return FINDS_POSITION && b.z < a.z && !beats(TYPE, FINDS_MAXIMUM, a.xy, b.xy) ? b : a;
}

DEFINE_ACROSS(combine_across, uvec3, combine)

uvec4 read(int at) {
    if (READS == STATE) return x_states[at >> 2];
    if (READS_QUADS) return floatBitsToUint(read_quad_items(X, at, 0, 4));
    return TYPE == F32 ? uvec4(floatBitsToUint(read_items(X, at)), 0, 0, 0)
                       : uvec4(load_x(TYPE, at), 0, 0);
}

uvec3 states[4];

void take(uvec4 bits, uint item) {
    FOR_COMPONENTS(c, READS_QUADS) {
        uvec3 state = READS == STATE     ? bits.xyz
                      : READS == ELEMENT ? state_of(bits.xy, item)
                                         : state_of(uvec2(bits[c], 0),
                                                    READS == FOUR_ITEMS ? 4 * item + c : item);
        states[c] = combine(states[c], state);
    }
}

void write(int result, int slice) {
    const bool FOUR = READS == FOUR_RESULTS;
    vec4 values = vec4(0), variances = vec4(0);
    FOR_COMPONENTS(c, FOUR) {
        if (Y == 0)
            y_states[(y_offset + (result + c) * y_stride >> 2) + slice] = uvec4(states[c], 0);
        else if (FINDS_POSITION)
            store_y(I64, y_offset + result + c, uvec2(states[c].z, 0));
        else if (TYPE != F32)
            store_y(TYPE, y_offset + result, states[c].xy);
        values[c] = uintBitsToFloat(states[c].x);
        variances[c] = uintBitsToFloat(states[c].y) / count;
    }
    if (Y == 0 || FINDS_POSITION || TYPE != F32) return;
    if (REDUCER == MEAN) values /= count;
    if (REDUCER == NORM) values = sqrt(values);
    if ((REDUCER == MEAN || REDUCER == MOMENTS) && count == 0) values = variances = vec4(NAN);
    write_quad_floats(Y, y_offset + result, 0, FOUR ? 4 : 1, values);
    if (REDUCER == MOMENTS)
        write_quad_variance(Y | SCATTERED, variance_offset + result, 0, FOUR ? 4 : 1, variances);
}

void main() {
    uint thread = thread_index(), columns = THREADS >> findLSB(lanes);
    uint lane = thread >> findLSB(gap) & lanes - 1;
    uint column = gap == 1 ? thread >> findLSB(lanes) : thread & gap - 1;
    /* A place is a slice of a result. Threads past the last stay for the barriers. */
    uint place = group_index() * columns + column, slice = place / results;
    uint result = place - slice * results;
    int start = x_offset + locate(result, KEPT_RANK, kept_sizes, kept_strides);
    uint end = slice < slices ? min(items, (slice + 1) * slice_items) : 0;

    FOR_COMPONENTS(c, true) states[c] = empty_state();
    for (uint item = slice * slice_items + lane; item < end; item += AHEAD * lanes) {
        uvec4 bits[AHEAD];
        [[unroll]] for (int i = 0; i < AHEAD; i++) {
            uint within = min(item + i * lanes, end - 1);
            bits[i] = read(start + locate(within, REDUCED_RANK, reduced_sizes, reduced_strides));
        }
        [[unroll]] for (int i = 0; i < AHEAD; i++)
            if (item + i * lanes < end) take(bits[i], item + i * lanes);
    }
    if (READS == FOUR_ITEMS)
        states[0] = combine(combine(states[0], states[1]), combine(states[2], states[3]));
    FOR_COMPONENTS(c, READS == FOUR_RESULTS)
        states[c] = combine_across(states[c], gap, gap * lanes);
    if (slice < slices && lane == 0)
        write(int(READS == FOUR_RESULTS ? 4 * result : result), int(slice));
}
