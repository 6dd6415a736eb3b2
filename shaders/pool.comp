#version 450
#extension GL_GOOGLE_include_directive : require
/* Pools and their gradients. An invocation makes one element of the result from the taps of its
 * window. For a gradient it makes a cell of padded x, whose elements are taps of the same windows. */
#include "common.glsl"

/* cm_pool_variant */
const uint MAX = 0, INDICES = 1, GRADIENT = 2, AVERAGE = 3, AVERAGE_GRADIENT = 4;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint VARIANT = MAX;
layout(constant_id = 1) const uint TYPE = 1;
layout(constant_id = 2) const uint INTEGER_RESULT = 0; /* its type, unless it is a float */
layout(constant_id = 3) const bool VOLUMETRIC = false;
layout(constant_id = 4) const bool HAS_WINNERS = false; /* x is their I32 places instead */
#define AXES(name, a, b, c)                            \
    layout(constant_id = a) const int name##_0 = 1;    \
    layout(constant_id = b) const int name##_1 = 1;    \
    layout(constant_id = c) const int name##_2 = 1;    \
    const ivec3 name = ivec3(name##_0, name##_1, name##_2);
AXES(KERNELS, 5, 6, 7)
AXES(STRIDES, 8, 9, 10)
AXES(DILATIONS, 11, 12, 13)
AXES(SHARERS, 14, 15, 16) /* how many windows may have one element as a tap */
AXES(CELL, 17, 18, 19)    /* the strides, or ones */

/* An average counts the taps from `counted_from` up to `counted_to`. */
layout(push_constant) uniform parameters {
    int x_sizes[3], y_sizes[3], before[3], counted_from[3], counted_to[3];
    int count, result_offset, x_offset, upstream_offset;
    uint chain_words[8];
};

#include "epilogue.glsl"

OUTPUT(0, result)
INPUT(1, x)
INPUT(2, upstream)

#define VECTOR(field, neutral) ivec3(VOLUMETRIC ? field[0] : neutral, field[1], field[2])
#define X_SIZES VECTOR(x_sizes, 1)
#define Y_SIZES VECTOR(y_sizes, 1)
#define BEFORE VECTOR(before, 0)

int volume(ivec3 sizes) {
    return sizes.x * sizes.y * sizes.z;
}

uvec2 widened(uvec2 value) {
    if (TYPE == F16) return from_float(unpackHalf2x16(value.x).x);
    return TYPE == BF16 ? uvec2(value.x << 16, 0) : value;
}

/* Of the taps that are not padding: the winner and its place in the plane, or -1; and their sum. */
void scan_window(int plane, ivec3 window, out uvec2 best, out int winner, out float sum) {
    best = lowest(held_type(TYPE));
    winner = -1;
    sum = 0;
    ivec3 corner = window * STRIDES - BEFORE;
    for (int tap = 0; tap < volume(KERNELS); tap++) {
        ivec3 point = corner + digits_of(tap, KERNELS).yzw * DILATIONS;
        bool inside = is_inside(point, X_SIZES);
        int place = inside ? place_in(point, X_SIZES) : 0;
        uvec2 value = widened(load_x(TYPE, x_offset + plane * volume(X_SIZES) + place));
        bool is_better = beats(held_type(TYPE), true, value, best);
        bool wins = inside && (winner < 0 || is_better);
        best = wins ? value : best;
        winner = wins ? place : winner;
        sum += inside ? as_float(value) : 0;
    }
}

float counted_taps(ivec3 window) {
    ivec3 corner = window * STRIDES - BEFORE;
    ivec3 first = (max(VECTOR(counted_from, 0) - corner, 0) + DILATIONS - 1) / DILATIONS;
    ivec3 end = (max(VECTOR(counted_to, 1) - corner, 0) + DILATIONS - 1) / DILATIONS;
    return float(volume(min(end, KERNELS) - first));
}

/* The windows are taken in row-major order. Without dilation they are the few that start at the
 * cell or before it; with it, each tap is tried. */
void pull_back(int plane, ivec3 corner) {
    float totals[16];
    EACH_OF(i, volume(CELL)) totals[i] = 0;
    const bvec3 is_solid = equal(DILATIONS, ivec3(1));
    for (int sharer = volume(SHARERS) - 1; sharer >= 0; sharer--) {
        ivec3 back = digits_of(sharer, SHARERS).yzw;
        ivec3 window =
            mix(max(corner - back * DILATIONS, 0) / STRIDES, corner / STRIDES - back, is_solid);
        if (!is_inside(window, Y_SIZES)) continue;
        int at = plane * volume(Y_SIZES) + place_in(window, Y_SIZES), winner;
        float term = as_float(widened(load_upstream(TYPE, upstream_offset + at))), sum;
        uvec2 best;
        if (VARIANT == AVERAGE_GRADIENT) term /= counted_taps(window);
        else if (HAS_WINNERS) winner = int(load_x(I32, x_offset + at).x);
        else scan_window(plane, window, best, winner, sum);
        EACH_OF(i, volume(CELL)) {
            ivec3 padded = corner + digits_of(i, CELL).yzw, distance = padded - window * STRIDES;
            ivec3 tap = mix(back, distance, is_solid);
            bool is_tap = is_inside(tap, KERNELS) && tap * DILATIONS == distance;
            bool wins = winner == place_in(padded - BEFORE, X_SIZES);
            bool shares = VARIANT == AVERAGE_GRADIENT ? is_tap : is_tap && wins;
            totals[i] += shares ? term : 0;
        }
    }
    EACH_OF(i, volume(CELL)) {
        ivec3 point = corner + digits_of(i, CELL).yzw - BEFORE;
        if (is_inside(point, X_SIZES))
            finish(uint(result_offset + plane * volume(X_SIZES) + place_in(point, X_SIZES)), totals[i]);
    }
}

void main() {
    int index = int(invocation_index()), winner;
    if (index >= count) return;
#ifdef GRADIENTS
    ivec4 digits = digits_of(index, (X_SIZES + BEFORE + CELL - 1) / CELL);
    pull_back(digits.x, digits.yzw * CELL);
#else
    ivec4 digits = digits_of(index, Y_SIZES);
    uvec2 value;
    float sum;
    scan_window(digits.x, digits.yzw, value, winner, sum);
    if (VARIANT == AVERAGE) value = from_float(sum / counted_taps(digits.yzw));
    if (VARIANT == INDICES) value = uvec2(INTEGER_RESULT == I64 ? max(winner, 0) : winner, 0);
    if (INTEGER_RESULT != 0) store_result(INTEGER_RESULT, result_offset + index, value);
    else finish(uint(result_offset + index), as_float(value));
#endif
}
