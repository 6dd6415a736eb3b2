/* Rounding to F16, to the nearest and ties to even. Vulkan leaves the rounding of packHalf2x16 to
 * the device, and AMD's goes toward zero, so that it never overflows either. */
#ifndef HALVES_GLSL
#define HALVES_GLSL

/* The device is known to pack to the nearest. */
layout(constant_id = 26) const bool PACKS_TO_NEAREST = false;

/* Adding a number whose last place is a half's does the rounding, and scaling up and down again
 * overflows where a half would. */
float nearest_f16(float x) {
    /* NVIDIA's compiler drops the round trip, unless it has a zero that it cannot see. */
    if (PACKS_TO_NEAREST)
        return unpackHalf2x16(packHalf2x16(vec2(x, 0)) ^ (gl_NumWorkGroups.z - 1)).x;
    uint scale = clamp(floatBitsToUint(x) & 0x7f800000u, 113u << 23, 143u << 23);
    float shift = uintBitsToFloat(scale + (13u << 23));
    precise float size = abs(x) + shift - shift;
    precise float finite_or_not = size * exp2(112.0) * exp2(-112.0);
    return uintBitsToFloat(floatBitsToUint(finite_or_not) | floatBitsToUint(x) & 0x80000000u);
}

uint pack_halves(vec2 pair) {
    return packHalf2x16(PACKS_TO_NEAREST ? pair : vec2(nearest_f16(pair.x), nearest_f16(pair.y)));
}

#endif
