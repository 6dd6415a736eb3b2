/* What every shader starts with. Only with FULL may it use optional features of Vulkan, which
 * src/vulkan/features.h lists.
 *
 * An invocation must stay under 65,535 loop iterations in all, past which lavapipe silently stops
 * its loops. The code in src/vulkan/kernels splits the work accordingly. */
#extension GL_EXT_control_flow_attributes : require
#ifdef FULL
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#endif

/* The largest workgroup that every device has. */
const uint GROUP_SIZE = 128;

/* Workgroups are folded into two axes, so there may be a few more than were asked for. */
uint group_index() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint invocation_index() {
    return group_index() * GROUP_SIZE + gl_LocalInvocationIndex;
}

/* Runs a statement for this invocation's share of the parameter `count`, of which a workgroup has
 * CM_VK_RUN. */
const uint RUN = 4 * GROUP_SIZE;
#define FOR_EACH_ELEMENT(index)                                      \
    for (uint index = group_index() * RUN + gl_LocalInvocationIndex, \
              end = min(count, group_index() * RUN + RUN);           \
         index < end; index += GROUP_SIZE)

#define FLOAT_INPUT(slot, name) \
    layout(binding = slot) readonly buffer name##_block { float name[]; }
#define FLOAT_OUTPUT(slot, name) \
    layout(binding = slot) writeonly buffer name##_block { float name[]; }

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

/* By bits, since a driver may assume that floats are finite. */
bool is_nan(float x) {
    return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u;
}

bool is_finite(float x) {
    return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u;
}

bool has_sign(float x) {
    return floatBitsToInt(x) < 0;
}

float with_sign(float magnitude, bool negative) {
    return uintBitsToFloat(floatBitsToUint(magnitude) ^ (negative ? 0x80000000u : 0u));
}

/* `index` as four digits, the last of which changes fastest. The first has no bound. */
ivec4 digits_of(uint index, ivec3 radices) {
    uvec3 r = uvec3(radices);
    uint third = index / r.z, second = third / r.y, first = second / r.x;
    return ivec4(first, second - first * r.x, third - second * r.y, index - third * r.z);
}

/* Adds one to such digits. */
void count_up(inout ivec4 digits, ivec3 radices) {
    [[unroll]] for (int i = 3, carry = 1; i >= 0; i--) {
        digits[i] += carry;
        carry = int(i > 0 && digits[i] == radices[max(i - 1, 0)]);
        digits[i] = carry != 0 ? 0 : digits[i];
    }
}

/* The row-major place of a point in a box. */
int place_in(ivec3 point, ivec3 sizes) {
    return (point.x * sizes.y + point.y) * sizes.z + point.z;
}

bool is_inside(ivec3 point, ivec3 sizes) {
    return all(lessThan(uvec3(point), uvec3(sizes)));
}
