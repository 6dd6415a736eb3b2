#version 450
#extension GL_GOOGLE_include_directive : require
/* Fills a window of the output from several parts, each of which has a box in it. Where boxes
 * overlap, the last wins. */
#include "common.glsl"
#include "element.glsl"

layout(local_size_x = GROUP_SIZE) in;
layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint PARTS = 1;
layout(constant_id = 2) const uint TYPE = U32;
layout(constant_id = 3) const bool IN_VECTORS = false; /* elements are 16 bytes instead */
layout(constant_id = 4) const uint BOUNDED = 0;        /* the axes that some box does not span */

/* Axes are listed from the innermost. After the window's sizes, the output has its offset and
 * strides. So has each part, with its box's start and size after the stride of a bounded axis. */
layout(push_constant) uniform parameters {
    uint count;
    uint words[31];
};

#define EACH_PART(X) X(0, 1, a) X(1, 2, b) X(2, 3, c) X(3, 4, d) X(4, 5, e) X(5, 6, f)
#define X(i, slot, name) \
    INPUT(slot, name)    \
    layout(binding = slot) readonly buffer name##_vector_block { uvec4 name##_vectors[]; };
EACH_PART(X)
#undef X
OUTPUT(0, y)
layout(binding = 0) writeonly buffer y_vector_block { uvec4 y_vectors[]; };

void main() {
    uint rest = invocation_index(), digits[8], word = RANK;
    if (rest >= count) return;
    uint target = words[word++];
    [[unroll]] for (uint axis = 0; axis < RANK; axis++) {
        uint outer = axis + 1 < RANK ? rest / words[axis] : 0;
        digits[axis] = rest - outer * words[axis];
        target += digits[axis] * words[word++];
        rest = outer;
    }
    uint winner = PARTS, source = 0;
    [[unroll]] for (uint part = 0; part < PARTS; part++) {
        uint at = words[word++];
        bool inside = true;
        [[unroll]] for (uint axis = 0; axis < RANK; axis++) {
            uint stride = words[word++], digit = digits[axis];
            if ((BOUNDED >> axis & 1) != 0) {
                digit -= words[word];
                inside = inside && digit < words[word + 1];
                word += 2;
            }
            at += digit * stride;
        }
        winner = inside ? part : winner;
        source = inside ? at : source;
    }
    if (winner == PARTS) return;
    uvec4 value = uvec4(0);
#define X(i, slot, name)          \
    if (i < PARTS && winner == i) \
        value = IN_VECTORS ? name##_vectors[source] : load_##name(TYPE, int(source)).xyxy;
    EACH_PART(X)
    if (IN_VECTORS) y_vectors[target] = value;
    else store_y(TYPE, int(target), value.xy);
}
