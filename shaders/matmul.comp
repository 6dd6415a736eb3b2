#version 450
#extension GL_GOOGLE_include_directive : require
/* Products of strided matrices, with up to two broadcast leading axes. */
#include "product/head.glsl"
#define OWN_PARAMETERS                                       \
    int rows, columns, inner_matrices;                       \
    int a_row_stride, a_depth_stride, b_column_stride, b_depth_stride; \
    int a_inner_stride, a_outer_stride, b_inner_stride, b_outer_stride;
#include "product/frame.glsl"

ivec4 step_at(int k) {
    return ivec4(k, 0, 0, 0);
}

void advance(inout ivec4 step) {
    step.x++;
}

int matrix_offset(int which, int inner_stride, int outer_stride) {
    int outer = int(uint(which) / uint(inner_matrices));
    return outer * outer_stride + (which - outer * inner_matrices) * inner_stride;
}

ivec4 a_line(int which, int row) {
    int offset = a_offset + matrix_offset(which, a_inner_stride, a_outer_stride);
    return ivec4(offset + row * a_row_stride, 0, 0, 0);
}

ivec4 a_step(ivec4 step) {
    return ivec4(step.x * a_depth_stride, 0, 0, 0);
}

ivec3 a_place(ivec4 sum) {
    return ivec3(sum.xy, 1);
}

/* A Q8 b is a dense matrix with its blocks along the axis whose stride is 1. */
ivec4 b_part(int index, int stride, bool has_blocks) {
    uint blocks = (uint(stride) + BLOCK - 1) / BLOCK;
    return ivec4(index * stride, has_blocks ? uint(index) / BLOCK : index * blocks, 0, 0);
}

const bool BLOCKS_RUN_DEEP = (B_FORM >> 16) != 0;

ivec4 b_line(int which, int column) {
    int offset = b_offset + matrix_offset(which, b_inner_stride, b_outer_stride);
    return ivec4(offset, 0, 0, 0) + b_part(column, b_column_stride, !BLOCKS_RUN_DEEP);
}

ivec4 b_step(ivec4 step) {
    return b_part(step.x, b_depth_stride, BLOCKS_RUN_DEEP);
}

ivec3 b_place(ivec4 sum) {
    return ivec3(sum.xy, 1);
}

ivec2 c_row(int which, int row) {
    return ivec2((which * rows + row) * columns, 0);
}

ivec2 c_column(int column) {
    return ivec2(column);
}
