/* 64-bit integers as (low word, high word). Arithmetic wraps. */
#ifndef INTEGER_GLSL
#define INTEGER_GLSL

const uvec2 ZERO = uvec2(0), ONE = uvec2(1, 0);

bool is_negative(uvec2 a) {
    return int(a.y) < 0;
}

uvec2 add64(uvec2 a, uvec2 b) {
    uint low = a.x + b.x;
    return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 negate64(uvec2 a) {
    return add64(~a, ONE);
}

uvec2 negate64_if(bool condition, uvec2 a) {
    return condition ? negate64(a) : a;
}

uvec2 full_product(uint a, uint b) {
    uvec2 product;
    umulExtended(a, b, product.y, product.x);
    return product;
}

uvec2 multiply64(uvec2 a, uvec2 b) {
    return full_product(a.x, b.x) + uvec2(0, a.x * b.y + a.y * b.x);
}

/* By 0 to 63 places. */
uvec2 shift_left64(uvec2 a, int places) {
    if (places >= 32) return uvec2(0, a.x << (places - 32));
    return uvec2(a.x << places, a.y << places | a.x >> 1 >> (31 - places));
}

uvec2 shift_right64(uvec2 a, int places) {
    if (places >= 32) return uvec2(a.y >> (places - 32), 0);
    return uvec2(a.x >> places | a.y << 1 << (31 - places), a.y >> places);
}

bool less64(uvec2 a, uvec2 b, bool signed) {
    if (a.y == b.y) return a.x < b.x;
    return signed ? int(a.y) < int(b.y) : a.y < b.y;
}

/* Unsigned, by a divisor that is not zero. */
uvec2 divide64(uvec2 a, uvec2 b) {
    if ((a.y | b.y) == 0) return uvec2(a.x / b.x, 0);
    /* The quotient's bits enter `a` as the dividend's leave it. */
    uvec2 rest = ZERO;
    for (int bit = 0; bit < 64; bit++) {
        bool overflows = is_negative(rest);
        rest = shift_left64(rest, 1) | uvec2(a.y >> 31, 0);
        a = shift_left64(a, 1);
        if (overflows || !less64(rest, b, false)) {
            rest = add64(rest, negate64(b));
            a.x |= 1;
        }
    }
    return a;
}

#endif
