#version 450
#extension GL_GOOGLE_include_directive : require
/* One pass of a sort or of running totals, over the lines of (outer, size, inner).
 *
 * A sort's pass merges sorted runs of `width` positions in pairs: each finds its new place by a
 * search of the other run. A pass of totals adds up RADIX items that lie `width` apart. */
#include "common.glsl"
#include "element.glsl"

const uint RADIX = 16;

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const bool SORTS = true;
layout(constant_id = 1) const uint TYPE = F32;
layout(constant_id = 2) const uint RESULT_TYPE = F32;
layout(constant_id = 3) const bool DESCENDING = false;

/* y has `kept` items in a line. */
layout(push_constant) uniform parameters {
    uint count, size, kept, inner, width;
    int y_offset, x_offset, earlier_offset;
};

OUTPUT(0, y)
INPUT(1, x)
INPUT(2, earlier)

/* `line` is the place of a line's first item. */
uvec2 value_at(uint line, uint item) {
    return load_x(TYPE, x_offset + int(line + item * inner));
}

uint position_at(uint line, uint item) {
    return width == 1 ? item : load_earlier(U32, earlier_offset + int(line + item * inner)).x;
}

bool goes_before(uvec2 a, uvec2 b) {
    return DESCENDING ? beats(TYPE, true, a, b) : beats(TYPE, true, b, a);
}

/* Of equal values, those of the first run go first. */
uint merged_place(uint line, uint item, uvec2 value) {
    uint start = item / (2 * width) * (2 * width), middle = min(start + width, size);
    bool in_first = item < middle;
    uint low = in_first ? middle : start, high = in_first ? min(middle + width, size) : middle;
    while (low < high) {
        uint probe = low + (high - low) / 2;
        uvec2 other = value_at(line, position_at(line, probe));
        if (in_first ? goes_before(other, value) : !goes_before(value, other))
            low = probe + 1;
        else
            high = probe;
    }
    return item + low - middle;
}

uvec2 total(uint line, uint item) {
    uvec2 sum = value_at(line, item);
    for (uint back = 1; back < RADIX && back <= item / width; back++)
        sum = add(TYPE, sum, value_at(line, item - back * width));
    return sum;
}

void main() {
    FOR_EACH_ELEMENT(index) {
        uint outer = index / inner / size, item = index / inner % size, across = index % inner;
        uint line = index - item * inner;
        if (!SORTS) {
            store_y(TYPE, y_offset + int(index), total(line, item));
            continue;
        }
        uint position = position_at(line, item);
        uint place = merged_place(line, item, value_at(line, position));
        if (place < kept)
            store_y(RESULT_TYPE, y_offset + int((outer * kept + place) * inner + across),
                    uvec2(position, 0));
    }
}
