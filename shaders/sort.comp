#version 450
#extension GL_GOOGLE_include_directive : require
/* One pass of a stable sort of dense lines. Elements become unsigned keys in the order wanted, and
 * each finds its new place by searching the sorted runs that its own is merged with.
 *
 *   TILES  sorts stretches of up to TILE in workgroup memory; short lines share a workgroup
 *   MERGE  merges runs of `width`, four at a time
 *   COUNT  for a line in pieces: adds to each key's place those that precede it in the piece x
 *   PLACE  then writes the positions whose places, in x, fall in the window that is bound */
#include "common.glsl"
#include "element.glsl"
#include "failure.glsl"

const uint TILES = 0, MERGE = 1, COUNT = 2, PLACE = 3;
const uint EACH = 8, TILE = EACH * GROUP_SIZE;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint PASS = TILES;
layout(constant_id = 1) const uint TYPE = F32; /* of x */
layout(constant_id = 2) const uint KEY_TYPE = U32;
layout(constant_id = 3) const bool CHECKS = false; /* x is indices into an axis of `axis_size` */

const uint DESCENDING = 1, WRITES_KEYS = 2, WRITES_I64 = 4, X_IS_EARLIER = 8, STARTS = 16;

/* The results have `kept` items in a line. In TILES, `width` is a line's room in a tile. */
layout(push_constant) uniform parameters {
    int x_at, keys_at, positions_at, new_keys_at, new_positions_at;
    uint lines, size, kept, width, flags, first_position, first_place, task;
    int axis_size;
};

INPUT(1, x)
INPUT(2, keys)
INPUT(3, positions)
OUTPUT(4, new_keys)
OUTPUT(5, new_positions)

const bool IS_WIDE = KEY_TYPE == U64;

/* NaN is the greatest, and the two zeros are equal. */
uvec2 key_of(uvec2 value) {
    if (CHECKS) return uvec2(checked_position(value, axis_size, true, task), 0);
    if (TYPE == F32 || TYPE == F16 || TYPE == BF16) {
        uint bits = value.x << 32 - bits_of(TYPE), magnitude = bits & 0x7fffffffu;
        value.x = magnitude > (TYPE == F16 ? 0x7c000000u : 0x7f800000u) ? ~0u
                  : bits > 0x80000000u                                  ? ~bits
                                                                        : bits | 0x80000000u;
    } else if (is_signed(TYPE)) {
        value ^= IS_WIDE ? uvec2(0, 0x80000000u) : uvec2(0x80000000u, 0);
    }
    return (flags & DESCENDING) != 0 ? ~value : value;
}

bool precedes(uvec2 other, uvec2 key, bool other_is_earlier) {
    if (IS_WIDE && other.y != key.y) return other.y < key.y;
    return other_is_earlier ? other.x <= key.x : other.x < key.x;
}

void put(uint line, uint place, uvec2 key, uint position) {
    if (place >= kept) return;
    int at = int(line * kept + place);
    if ((flags & WRITES_KEYS) != 0) store_new_keys(KEY_TYPE, new_keys_at + at, key);
    if ((flags & WRITES_I64) != 0)
        store_new_positions(I64, new_positions_at + at, uvec2(position, 0));
    else
        store_new_positions(U32, new_positions_at + at, uvec2(position, 0));
}

shared uint low_words[TILE], high_words[IS_WIDE ? TILE : 1];

uvec2 tile_key(uint at) {
    return uvec2(low_words[at], IS_WIDE ? high_words[at] : 0);
}

/* An invocation keeps its items throughout, and only learns where they go. The room that a line
 * does not fill holds the greatest key, and stays at its end. */
void sort_tile() {
    uint tiles = (size + TILE - 1) / TILE, shift = findMSB(width);
    uint first_line = group_index() / tiles * (TILE >> shift);
    uint first_item = group_index() % tiles * TILE;
    uvec2 own[EACH];
    uint places[EACH];
    [[unroll]] for (uint i = 0; i < EACH; i++) {
        places[i] = i * GROUP_SIZE + gl_LocalInvocationIndex;
        uint line = first_line + (places[i] >> shift), item = first_item + (places[i] & width - 1);
        own[i] = ~ZERO;
        if (line < lines && item < size)
            own[i] = key_of(load_x(TYPE, x_at + int(line * size + item)));
    }
    for (uint run = 1; run < width; run *= 2) {
        uint counts[EACH];
        [[unroll]] for (uint i = 0; i < EACH; i++) {
            low_words[places[i]] = own[i].x;
            if (IS_WIDE) high_words[places[i]] = own[i].y;
            counts[i] = 0;
        }
        barrier();
        /* The steps are run / 2, ..., 2, 1 and 1 again, which together reach the whole run. */
        for (uint twice = run; twice != 0; twice /= 2) {
            uint step = max(twice / 2, 1);
            [[unroll]] for (uint i = 0; i < EACH; i++) {
                uvec2 other = tile_key((places[i] & ~(run - 1) ^ run) + counts[i] + step - 1);
                counts[i] += precedes(other, own[i], (places[i] & run) != 0) ? step : 0;
            }
        }
        [[unroll]] for (uint i = 0; i < EACH; i++) places[i] = (places[i] & ~run) + counts[i];
        barrier();
    }
    [[unroll]] for (uint i = 0; i < EACH; i++) {
        uint line = first_line + (places[i] >> shift);
        uint item = first_item + (i * GROUP_SIZE + gl_LocalInvocationIndex & width - 1);
        if (line < lines && item < size)
            put(line, first_item + (places[i] & width - 1), own[i], first_position + item);
    }
}

/* The three searches go together, so that their loads overlap. */
void merge(uint index) {
    uint line = index / size, item = index - line * size, shift = findMSB(width);
    uint own_run = item >> shift & 3, start = (item >> shift & ~3u) << shift;
    int line_at = keys_at + int(line * size);
    uvec2 key = load_keys(KEY_TYPE, line_at + int(item));
    uvec3 counts = uvec3(0);
    for (uint step = width; step != 0; step /= 2) {
        [[unroll]] for (uint i = 0; i < 3; i++) {
            uint run = own_run + 1 + i & 3, last = counts[i] + step - 1;
            uint probe = start + run * width + last;
            uvec2 other = load_keys(KEY_TYPE, line_at + int(min(probe, size - 1)));
            if (last < width && probe < size && precedes(other, key, run < own_run))
                counts[i] += step;
        }
    }
    put(line, start + (item & width - 1) + counts.x + counts.y + counts.z, key,
        load_positions(U32, positions_at + int(index)).x);
}

/* The other piece has `width` keys. */
void count_before(int index) {
    uvec2 key = load_keys(KEY_TYPE, keys_at + index);
    uint count = 0;
    for (uint step = 1u << findMSB(width); step != 0; step /= 2) {
        uvec2 other = load_x(KEY_TYPE, x_at + int(min(count + step, width)) - 1);
        if (count + step <= width && precedes(other, key, (flags & X_IS_EARLIER) != 0))
            count += step;
    }
    count += (flags & STARTS) != 0 ? index : load_new_positions(U32, new_positions_at + index).x;
    store_new_positions(U32, new_positions_at + index, uvec2(count, 0));
}

void main() {
    int index = int(invocation_index());
    if (PASS == TILES)
        sort_tile();
    else if (invocation_index() >= lines * size)
        return;
    else if (PASS == MERGE)
        merge(index);
    else if (PASS == COUNT)
        count_before(index);
    else
        put(0, load_x(U32, x_at + index).x - first_place, ZERO,
            load_positions(U32, positions_at + index).x);
}
