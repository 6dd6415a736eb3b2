/* What becomes of an engine's sums, which it delivers four columns at a time.
 *
 * With several slices, each leaves its sums in `partial`, and takes a ticket. The workgroup that
 * gets a tile's last one adds them all up, in their own order, and hands the tickets back. */

INPUT(2, bias)
layout(binding = 4) coherent buffer partial_block { vec4 partial[]; };
layout(binding = 5) coherent buffer tickets_block { uint tickets[]; };

OUTPUT(6, c)
layout(binding = 6) writeonly buffer c_vectors_block { vec4 c_vectors[]; };
layout(binding = 6) writeonly buffer c_pairs_block { uvec2 c_pairs[]; };
#ifdef FULL
layout(binding = 6) writeonly buffer c_halves_block { uint16_t c_halves[]; };
#endif

void finish(int index, float value) {
    uvec2 bits = convert(F32, C_TYPE, from_float(value));
#ifdef FULL
    if (C_TYPE != F32) {
        c_halves[c_offset + index] = uint16_t(bits.x);
        return;
    }
#endif
    store_c(C_TYPE, c_offset + index, bits);
}

void finish(int index, vec4 v) {
    if (C_TYPE == F32)
        c_vectors[(c_offset + index) >> 2] = v;
    else
        c_pairs[(c_offset + index) >> 2] = uvec2(packHalf2x16(v.xy), packHalf2x16(v.zw));
}

float bias_at(int index) {
    return as_float(convert(C_TYPE, F32, load_bias(C_TYPE, int(small_offsets & 0xffff) + index)));
}

void complete(ivec2 at, vec4 sums) {
    ivec2 row = c_row(matrix, at.x);
    if (C_HAS_VECTORS) {
        ivec2 place = row + c_column(at.y);
        if (HAS_BIAS) EACH(j, 4) sums[j] += bias_at(place.y + j * c_column(1).y);
        finish(place.x, sums);
        return;
    }
    [[dont_unroll]] for (int column = at.y; column < min(at.y + 4, end.z); column++) {
        ivec2 place = row + c_column(column);
        finish(place.x, HAS_BIAS ? sums.x + bias_at(place.y) : sums.x);
        sums = sums.yzwx;
    }
}

const int TILE_VECTORS = GROUP_ROWS * GROUP_COLUMNS / 4;

/* `own` is (row, column) in the tile. */
void deliver(ivec2 own, vec4 sums) {
    if (any(greaterThanEqual(corner + own, end.yz))) return;
    if (IS_SLICED)
        partial[(tile * int(slicing >> 16) + slice) * TILE_VECTORS + (own.x * GROUP_COLUMNS + own.y) / 4] = sums;
    else
        complete(corner + own, sums);
}

shared bool is_last;

void add_slices() {
    int slices = int(slicing >> 16);
    memoryBarrierBuffer();
    barrier();
    if (SELF == 0) {
        is_last = atomicAdd(tickets[tile], 1) == slices - 1;
        if (is_last) tickets[tile] = 0;
    }
    barrier();
    if (!is_last) return;
    memoryBarrierBuffer();
    [[dont_unroll]] for (int i = SELF; i < TILE_VECTORS; i += THREADS) {
        ivec2 at = corner + ivec2(uint(i) * 4 / GROUP_COLUMNS, uint(i) * 4 % GROUP_COLUMNS);
        if (any(greaterThanEqual(at, end.yz))) continue;
        vec4 sums = vec4(0);
        /* Eight reads are in flight at a time. */
        [[dont_unroll]] for (int s = 0; s < slices; s += 8) {
            vec4 parts[8];
            EACH(j, 8) {
                parts[j] = vec4(0);
                if (s + j < slices) parts[j] = partial[(tile * slices + s + j) * TILE_VECTORS + i];
            }
            EACH(j, 8) sums += parts[j];
        }
        complete(at, sums);
    }
}
