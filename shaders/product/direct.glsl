/* Each invocation reads its own operands, for OWN_ROWS by OWN_COLUMNS results. That is fastest where
 * workgroup memory is just more memory, and for sums too short to be worth sharing. */

const int VECTORS = OWN_COLUMNS / 4, COUNT = OWN_ROWS * VECTORS;
shared vec4 finished[COUNT > 1 ? COUNT * THREADS : 1];

void multiply() {
    const uint ACROSS = GROUP_COLUMNS / OWN_COLUMNS;
    ivec2 own = ivec2(SELF / ACROSS * OWN_ROWS, SELF % ACROSS * OWN_COLUMNS);
    ivec4 rows[OWN_ROWS], columns[OWN_COLUMNS];
    EACH(i, OWN_ROWS) rows[i] = a_own_line(own.x + i);
    EACH(j, OWN_COLUMNS) columns[j] = b_own_line(own.y + j);
    vec4 sums[COUNT];
    EACH(i, COUNT) sums[i] = vec4(0);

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

    if (COUNT == 1) {
        deliver(own, sums[0]);
        return;
    }
    /* By way of memory, so that one copy of the code serves them all. */
    EACH(i, COUNT) finished[i * THREADS + SELF] = sums[i];
    int count = min(OWN_ROWS, end.y - corner.x - own.x) * VECTORS;
    for (int i = 0; i < count; i++)
        deliver(own + ivec2(uint(i) / VECTORS, uint(i) % VECTORS * 4), finished[i * THREADS + SELF]);
}
