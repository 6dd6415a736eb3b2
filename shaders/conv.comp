#version 450
#extension GL_GOOGLE_include_directive : require
/* The convolution and its gradients as products, one for each group, whose b is read through the
 * window and never laid out:
 *
 *               c   a   b   rows         columns                  depth
 *   FORWARD     y   w   x   y channels   (image, y position)      (x channel, tap)
 *   TRANSPOSE   x   w   y   x channels   (image, x position)      (y channel, tap)
 *   WEIGHT      w   y   x   y channels   (x channel, tap)         (image, y position)
 *
 * Position p of y meets tap k at p * STRIDES + k * DILATIONS - BEFORE of x. A part of b is (the
 * offset of a plane, a point in it). */
#include "product/head.glsl"
#define OWN_PARAMETERS                       \
    int x_sizes[3], y_sizes[3], before[2];   \
    int groups, x_channels, y_channels; /* in each group */
#include "product/frame.glsl"

/* cm_conv_variant */
const uint FORWARD = 0, TRANSPOSE = 1, WEIGHT = 2;

layout(constant_id = 12) const uint VARIANT = FORWARD;
layout(constant_id = 13) const bool VOLUMETRIC = false;
/* As constants, these turn the divisions that find a tap into multiplications. */
#define CONSTANT_AXES(name, first, second, third)          \
    layout(constant_id = first) const int name##_0 = 1;    \
    layout(constant_id = second) const int name##_1 = 1;   \
    layout(constant_id = third) const int name##_2 = 1;    \
    const ivec3 name = ivec3(name##_0, name##_1, name##_2);
CONSTANT_AXES(KERNELS, 14, 15, 16)
CONSTANT_AXES(STRIDES, 17, 18, 19)
CONSTANT_AXES(DILATIONS, 20, 21, 22)
layout(constant_id = 23) const int BEFORE_0 = 0; /* the parameters have no room for it */

/* Some points of x then fall between those of y. */
#define SKIPS (VARIANT == TRANSPOSE && any(greaterThan(STRIDES, ivec3(1))))

/* Unless the shader is VOLUMETRIC, the first axis is a constant, and the work for it folds away. */
#define AXES(field, neutral) ivec3(VOLUMETRIC ? field[0] : neutral, field[1], field[2])
#define X_SIZES AXES(x_sizes, 1)
#define Y_SIZES AXES(y_sizes, 1)
#define BEFORE ivec3(BEFORE_0, before[0], before[1])

#define COLUMN_SIZES (VARIANT == FORWARD ? Y_SIZES : VARIANT == TRANSPOSE ? X_SIZES : KERNELS)
#define STEP_SIZES (VARIANT == WEIGHT ? Y_SIZES : KERNELS)
#define B_SIZES (VARIANT == TRANSPOSE ? Y_SIZES : X_SIZES)
#define B_CHANNELS (VARIANT == TRANSPOSE ? y_channels : x_channels)

int size_of(ivec3 box) {
    return box.x * box.y * box.z;
}

ivec4 step_at(int k) {
    return digits_of(k, STEP_SIZES);
}

void advance(inout ivec4 step) {
    count_up(step, STEP_SIZES);
}

/* Only FORWARD has Q8 weights. */
ivec4 a_line(int group, int row) {
    int taps = size_of(KERNELS), channel = group * y_channels;
    if (VARIANT == TRANSPOSE) return ivec4(a_offset + (channel * x_channels + row) * taps, 0, 0, 0);
    uint length = VARIANT == FORWARD ? x_channels * taps : size_of(Y_SIZES);
    uint blocks = (length + BLOCK - 1) / BLOCK;
    return ivec4(a_offset, 0, 0, 0) + (channel + row) * ivec4(length, blocks, 0, 0);
}

ivec4 a_step(ivec4 step) {
    int blocks = VARIANT == FORWARD ? 1 : VARIANT == TRANSPOSE ? x_channels : groups * y_channels;
    uint at = step.x * blocks * size_of(STEP_SIZES) + place_in(step.yzw, STEP_SIZES);
    return ivec4(at, at / BLOCK, 0, 0);
}

ivec3 a_place(ivec4 sum) {
    return ivec3(sum.xy, 1);
}

ivec4 image_part(ivec4 digits) {
    return ivec4(digits.x * groups * B_CHANNELS * size_of(B_SIZES),
                 VARIANT == TRANSPOSE ? digits.yzw + BEFORE : digits.yzw * STRIDES - BEFORE);
}

ivec4 channel_part(ivec4 digits) {
    return ivec4(digits.x * size_of(B_SIZES),
                 digits.yzw * (VARIANT == TRANSPOSE ? -DILATIONS : DILATIONS));
}

/* Where it can be, the point's own offset is added beforehand. */
ivec4 located(ivec4 part) {
    return ivec4(part.x + (SKIPS ? 0 : place_in(part.yzw, B_SIZES)), VOLUMETRIC ? part.y : 0,
                 part.zw);
}

ivec4 b_line(int group, int column) {
    ivec4 digits = digits_of(column, COLUMN_SIZES);
    ivec4 part = located(VARIANT == WEIGHT ? channel_part(digits) : image_part(digits));
    part.x += b_offset + group * B_CHANNELS * size_of(B_SIZES);
    return part;
}

ivec4 b_step(ivec4 step) {
    return located(VARIANT == WEIGHT ? image_part(step) : channel_part(step));
}

ivec3 b_place(ivec4 sum) {
    if (!SKIPS) return ivec3(sum.x, 0, is_inside(sum.yzw, B_SIZES));
    ivec3 point = ivec3(uvec3(sum.yzw) / uvec3(STRIDES));
    int present = int(is_inside(point, B_SIZES)) & int(point * STRIDES == sum.yzw) &
                  int((sum.y | sum.z | sum.w) >= 0);
    return ivec3(sum.x + place_in(point, B_SIZES), 0, present);
}

ivec2 c_row(int group, int row) {
    int channel = group * (VARIANT == TRANSPOSE ? x_channels : y_channels) + row;
    return ivec2(channel * (VARIANT == WEIGHT ? x_channels : 1) * size_of(COLUMN_SIZES), channel);
}

ivec2 c_column(int column) {
    if (VARIANT == WEIGHT) return ivec2(column, 0);
    int plane = size_of(COLUMN_SIZES), image = int(uint(column) / uint(plane));
    int channels = groups * (VARIANT == TRANSPOSE ? x_channels : y_channels);
    return ivec2(column + image * (channels - 1) * plane, 0);
}
