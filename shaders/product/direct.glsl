/* Each invocation reads its own operands, for OWN_ROWS by OWN_COLUMNS results. That is fastest
 * where workgroup memory is just more memory, and for sums too short to be worth sharing. */

const int VECTORS = OWN_COLUMNS / 4, TAKES = OWN_ROWS * VECTORS;
vec4 sums[TAKES];
/* Many sums are taken by way of memory, since registers have no index. */
shared vec4 finished[TAKES > 1 ? TAKES * THREADS : 1];

ivec2 own_corner() {
    const uint ACROSS = GROUP_COLUMNS / OWN_COLUMNS;
    return ivec2(SELF / ACROSS * OWN_ROWS, SELF % ACROSS * OWN_COLUMNS);
}

void multiply() {
    ivec2 own = own_corner();
    ivec4 rows[OWN_ROWS], columns[OWN_COLUMNS];
    EACH(i, OWN_ROWS) rows[i] = a_own_line(own.x + i);
    EACH(j, OWN_COLUMNS) columns[j] = b_own_line(own.y + j);
    EACH(i, TAKES) sums[i] = vec4(0);

    ivec4 step = step_at(depth_begin);
    for (int k = depth_begin; k < depth_end; k++, advance(step)) {
        ivec4 a_part = a_step(step), b_part = b_step(step);
        vec4 from_b[VECTORS];
        EACH(j, OWN_COLUMNS)
            from_b[j / 4][j % 4] = b_expand(b_fetch(b_place(columns[j] + b_part))).x;
        EACH(i, OWN_ROWS) {
            float from_a = a_expand(a_fetch(a_place(rows[i] + a_part))).x;
            EACH(j, VECTORS) sums[i * VECTORS + j] += from_a * from_b[j];
        }
    }
    if (TAKES > 1) EACH(i, TAKES) finished[i * THREADS + SELF] = sums[i];
}

vec4 take(int turn, out ivec2 own) {
    own = own_corner() + ivec2(uint(turn) / VECTORS, uint(turn) % VECTORS * 4);
    return TAKES > 1 ? finished[turn * THREADS + SELF] : sums[0];
}
