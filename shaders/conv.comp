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
 * A part of b is (the offset of a plane, a point in it). */
#include "common.glsl"
#include "window.glsl"
#define OWN_PARAMETERS Window window; int x_channels, y_channels; /* in each group */
#include "product.glsl"

/* cm_conv_variant */
const uint FORWARD = 0, TRANSPOSE = 1, WEIGHT = 2;

layout(constant_id = 8) const uint VARIANT = FORWARD;
layout(constant_id = 9) const bool VOLUMETRIC = false;
/* For TRANSPOSE: some points of x then fall between those of y. */
layout(constant_id = 10) const bool STRIDED = false;

#define COLUMN_SIZES (VARIANT == FORWARD ? Y_SIZES : VARIANT == TRANSPOSE ? X_SIZES : KERNELS)
#define STEP_SIZES (VARIANT == WEIGHT ? Y_SIZES : KERNELS)
#define B_SIZES (VARIANT == TRANSPOSE ? Y_SIZES : X_SIZES)
#define B_CHANNELS (VARIANT == TRANSPOSE ? y_channels : x_channels)

ivec4 step_at(int k) {
    return digits_of(k, STEP_SIZES);
}

void advance(inout ivec4 step) {
    count_up(step, STEP_SIZES);
}

int a_row(int group, int row) {
    if (VARIANT == TRANSPOSE)
        return a_offset + (group * y_channels * x_channels + row) * volume(KERNELS);
    return a_offset + (group * rows + row) * (VARIANT == FORWARD ? depth : volume(Y_SIZES));
}

int a_step(ivec4 step) {
    int blocks = VARIANT == FORWARD ? 1 : VARIANT == TRANSPOSE ? x_channels : matrices * y_channels;
    return step.x * blocks * volume(STEP_SIZES) + place_in(step.yzw, STEP_SIZES);
}

ivec4 image_part(ivec4 digits) {
    return ivec4(digits.x * matrices * B_CHANNELS * volume(B_SIZES),
                 VARIANT == TRANSPOSE ? digits.yzw + BEFORE : digits.yzw * STRIDES - BEFORE);
}

ivec4 channel_part(ivec4 digits) {
    return ivec4(digits.x * volume(B_SIZES),
                 digits.yzw * (VARIANT == TRANSPOSE ? -DILATIONS : DILATIONS));
}

/* Where it can be, the point's own offset is added beforehand. */
ivec4 located(ivec4 part) {
    return ivec4(part.x + (STRIDED ? 0 : place_in(part.yzw, B_SIZES)), VOLUMETRIC ? part.y : 0,
                 part.zw);
}

ivec4 b_column(int group, int column) {
    ivec4 digits = digits_of(column, COLUMN_SIZES);
    ivec4 part = located(VARIANT == WEIGHT ? channel_part(digits) : image_part(digits));
    part.x += b_offset + group * B_CHANNELS * volume(B_SIZES);
    return part;
}

ivec4 b_step(ivec4 step) {
    return located(VARIANT == WEIGHT ? image_part(step) : channel_part(step));
}

float b_element(ivec4 sum) {
    ivec3 point = STRIDED ? ivec3(uvec3(sum.yzw) / uvec3(STRIDES)) : sum.yzw;
    bool present = is_inside(point, B_SIZES);
    if (STRIDED) {
        present = present && point * STRIDES == sum.yzw && all(greaterThanEqual(sum.yzw, ivec3(0)));
        sum.x += place_in(point, B_SIZES);
    }
    /* Reading something regardless keeps branches out of the inner loop. */
    float value = READ(b, present ? sum.x : 0);
    return present ? value : 0;
}

ivec2 c_row(int group, int row) {
    int channel = group * rows + row;
    return ivec2(channel * (VARIANT == WEIGHT ? columns : volume(COLUMN_SIZES)), channel);
}

ivec2 c_column(int column) {
    if (VARIANT == WEIGHT) return ivec2(column, 0);
    int plane = volume(COLUMN_SIZES), image = column / plane;
    return ivec2(column + image * (matrices * rows - 1) * plane, 0);
}
