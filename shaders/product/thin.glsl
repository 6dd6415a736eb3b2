/* For a few rows, where the time goes in reading b. Each invocation multiplies what it reads, in
 * its registers, and the sums from the slab's depths are added up at the end. */

const int ALONG = b_RUNS_DEEP ? b_WIDTH : 1, BESIDE = b_RUNS_DEEP ? 1 : b_WIDTH;
const int PITCH = GROUP_COLUMNS + 1;
shared float by_depth[b_DEPTHS * PITCH];

const int TAKES = 1;
vec4 totals = vec4(0);

vec4 take(int turn, out ivec2 own) {
    own = ivec2(uint(SELF) * 4 / GROUP_COLUMNS, uint(SELF) * 4 % GROUP_COLUMNS);
    return totals;
}

void multiply() {
    float sums[GROUP_ROWS][b_READS * BESIDE];
    ivec4 rows[GROUP_ROWS];
    EACH(r, GROUP_ROWS) {
        rows[r] = a_own_line(r);
        EACH(i, b_READS * BESIDE) sums[r][i] = 0;
    }
    b_start();
    [[dont_unroll]] for (int k = depth_begin; k < depth_end; k += SLAB) {
        b_fetch_slab(k);
        EACH(d, ALONG) {
            ivec4 part = a_step(step_at(k + b_depth + d));
            EACH(r, GROUP_ROWS) {
                ivec3 place = a_place(rows[r] + part);
                place.z &= int(k + b_depth < depth_end);
                float from_a = a_expand(a_fetch(place)).x;
                EACH(i, b_READS) EACH(j, BESIDE)
                    sums[r][i * BESIDE + j] += from_a * b_expand(b_fetched[i])[d + j];
            }
        }
    }

    ivec2 own;
    take(0, own);
    EACH(r, GROUP_ROWS) {
        EACH(i, b_READS) EACH(j, BESIDE) if (b_has_read(i))
            by_depth[b_depth / ALONG * PITCH + b_first_line + i * b_APART + j] =
                sums[r][i * BESIDE + j];
        barrier();
        /* By halves, since the depths are a power of two. */
        for (int rest = b_DEPTHS / 2; rest >= 16; rest /= 2) {
            for (int i = SELF; i < rest * PITCH; i += THREADS)
                by_depth[i] += by_depth[i + rest * PITCH];
            barrier();
        }
        if (own.x == r)
            EACH(d, b_DEPTHS < 16 ? b_DEPTHS : 16) EACH(j, 4)
                totals[j] += by_depth[d * PITCH + own.y + j];
        barrier();
    }
}
