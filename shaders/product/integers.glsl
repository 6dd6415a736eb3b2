/* Integers, with a result for each invocation. Sums wrap, and so are exact in any order: each slice
 * is a dispatch of its own that adds to c. */

INPUT(0, a)
INPUT(1, b)
INPUT(2, bias)
OUTPUT(6, c)

void main() {
    if (!find_share()) return;
    ivec2 at = corner + ivec2(uint(SELF) / GROUP_COLUMNS, uint(SELF) % GROUP_COLUMNS);
    if (any(greaterThanEqual(at, end.yz))) return;
    ivec2 place = c_row(matrix, at.x) + c_column(at.y);
    uvec2 sum = depth_begin > 0 ? load_c(C_TYPE, c_offset + place.x)
                : HAS_BIAS      ? load_bias(C_TYPE, int(small_offsets & 0xffff) + place.y)
                                : ZERO;
    ivec4 row = a_line(matrix, at.x), column = b_line(matrix, at.y), step = step_at(depth_begin);
    for (int k = depth_begin; k < depth_end; k++, advance(step)) {
        ivec3 in_b = b_place(column + b_step(step));
        if (in_b.z == 0) continue;
        uvec2 from_a = load_a(C_TYPE, a_place(row + a_step(step)).x);
        uvec2 from_b = load_b(C_TYPE, in_b.x);
        sum = add64(sum, multiply64(from_a, from_b));
    }
    store_c(C_TYPE, c_offset + place.x, sum);
}
