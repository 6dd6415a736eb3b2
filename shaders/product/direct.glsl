/* Each invocation reads its own operands, for OWN_ROWS by OWN_COLUMNS results. That is fastest where
 * workgroup memory is just more memory, and for sums too short to be worth sharing. */

const int VECTORS = OWN_COLUMNS / 4;

void multiply() {
    const uint ACROSS = GROUP_COLUMNS / OWN_COLUMNS;
    ivec2 own = ivec2(SELF / ACROSS * OWN_ROWS, SELF % ACROSS * OWN_COLUMNS);
    ivec4 rows[OWN_ROWS], columns[OWN_COLUMNS];
    EACH(i, OWN_ROWS) rows[i] = a_own_line(own.x + i);
    EACH(j, OWN_COLUMNS) columns[j] = b_own_line(own.y + j);
    vec4 sums[OWN_ROWS * VECTORS];
    EACH(i, OWN_ROWS * VECTORS) sums[i] = vec4(0);

    ivec4 step = step_at(depth_begin);
    for (int k = depth_begin; k < depth_end; k++, advance(step)) {
        ivec4 a_part = a_step(step), b_part = b_step(step);
        vec4 from_b[VECTORS];
        EACH(j, OWN_COLUMNS) from_b[j / 4][j % 4] = b_expand(b_fetch(b_place(columns[j] + b_part))).x;
        EACH(i, OWN_ROWS) {
            float from_a = a_expand(a_fetch(a_place(rows[i] + a_part))).x;
            EACH(j, VECTORS) sums[i * VECTORS + j] += from_a * from_b[j];
        }
    }

    /* Sums leave from the front, so that this is one row's code and no index varies. */
    [[dont_unroll]] for (int i = 0; i < OWN_ROWS && corner.x + own.x + i < end.y; i++) {
        EACH(j, VECTORS) deliver(own + ivec2(i, 4 * j), sums[j]);
        EACH(next, (OWN_ROWS - 1) * VECTORS) sums[next] = sums[next + VECTORS];
    }
}
