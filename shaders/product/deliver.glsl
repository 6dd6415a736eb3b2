/* What becomes of an engine's sums. An invocation takes four columns at a time, in TAKES turns.
 *
 * With several slices, each leaves its sums in `partial`, and takes a ticket. The workgroup that
 * gets a tile's last one adds them all up, in their own order, and hands the tickets back. */
#include "../epilogue.glsl"

INPUT(2, bias)
layout(binding = 4) coherent buffer partial_block { vec4 partial[]; };
layout(binding = 5) coherent buffer tickets_block { uint tickets[]; };

const int TILE_VECTORS = GROUP_ROWS * GROUP_COLUMNS / 4;

bool is_wanted(ivec2 own) {
    return own.x < GROUP_ROWS && all(lessThan(corner + own, end.yz));
}

int partial_at(int which, ivec2 own) {
    int in_tile = own.x * GROUP_COLUMNS + own.y >> 2;
    return (tile * int(slicing >> 16) + which) * TILE_VECTORS + in_tile;
}

shared bool is_last;

/* Whether this workgroup is to add up the slices. */
bool hand_on() {
    [[dont_unroll]] for (int turn = 0; turn < TAKES; turn++) {
        ivec2 own;
        vec4 taken = take(turn, own);
        if (is_wanted(own)) partial[partial_at(slice, own)] = taken;
    }
    memoryBarrierBuffer();
    barrier();
    if (SELF == 0) {
        is_last = atomicAdd(tickets[tile], 1) == (slicing >> 16) - 1;
        if (is_last) tickets[tile] = 0;
    }
    barrier();
    memoryBarrierBuffer();
    return is_last;
}

/* Eight reads are in flight at a time. */
vec4 add_slices(int turn, out ivec2 own) {
    uint element = (turn * THREADS + SELF) * 4;
    own = ivec2(element / GROUP_COLUMNS, element % GROUP_COLUMNS);
    int slices = is_wanted(own) ? int(slicing >> 16) : 0;
    vec4 total = vec4(0);
    [[dont_unroll]] for (int from = 0; from < slices; from += 8) {
        vec4 parts[8];
        EACH(i, 8) parts[i] = partial[partial_at(min(from + i, slices - 1), own)];
        EACH(i, 8) total += from + i < slices ? parts[i] : vec4(0);
    }
    return total;
}

float bias_at(int index) {
    return as_float(convert(C_TYPE, F32, load_bias(C_TYPE, int(small_offsets & 0xffff) + index)));
}

void deliver() {
    if (IS_SLICED && !hand_on()) return;
    const int TURNS = IS_SLICED ? (TILE_VECTORS + THREADS - 1) / THREADS : TAKES;
    const int WIDTH = C_HAS_VECTORS ? 4 : 1;
    [[dont_unroll]] for (int turn = 0; turn < TURNS; turn++) {
        ivec2 own;
        vec4 taken = IS_SLICED ? add_slices(turn, own) : take(turn, own);
        ivec2 row = c_row(matrix, corner.x + own.x);
        EACH(part, 4 / WIDTH) {
            if (!is_wanted(own + ivec2(0, part))) continue;
            ivec2 place = row + c_column(corner.y + own.y + part);
            vec4 results = C_HAS_VECTORS ? taken : vec4(taken[part]);
            if (HAS_BIAS) EACH(j, WIDTH) results[j] += bias_at(place.y + j * c_column(1).y);
            finish_lanes(c_offset + place.x, results, WIDTH);
        }
    }
}
