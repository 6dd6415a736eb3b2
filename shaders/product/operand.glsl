/* Reading one operand. This is included for each, with X(name) giving its own names.
 *
 * A read is of WIDTH neighbours in memory, which lie along the depth if the operand RUNS_DEEP, and
 * across its lines if not. It comes in two halves, so that arithmetic can hide the wait between. */

const uint X(TYPE) = FORM & 0xff; /* I8 is Q8 */
const int X(WIDTH) = int(FORM >> 8 & 0xff) > 0 ? int(FORM >> 8 & 0xff) : 1;
const bool X(RUNS_DEEP) = (FORM >> 16) != 0;
const int X(SIZE) = X(TYPE) == F32 ? 4 : X(TYPE) == I8 ? 1 : 2;

/* lavapipe fetches texels for all lanes at once, but reads a storage buffer lane by lane. */
#ifdef TEXELS
layout(binding = SLOT) uniform utextureBuffer X(texels);
#else
layout(binding = SLOT) readonly buffer X(words_block) { uint X(words)[]; };
layout(binding = SLOT) readonly buffer X(pairs_block) { uvec2 X(pairs)[]; };
layout(binding = SLOT) readonly buffer X(quads_block) { uvec4 X(quads)[]; };
#endif

/* Part of a word comes with its shift in z, and Q8 with its scale in w. Padding is zeros. */
uvec4 X(fetch)(ivec3 place) {
    const int BYTES = X(WIDTH) * X(SIZE);
    uvec4 raw = uvec4(0);
    uint at = uint(place.x);
#ifdef TEXELS
    /* Reading something regardless keeps branches out of the inner loop. */
    raw.x = texelFetch(X(texels), place.z != 0 ? int(at / (4 / X(SIZE))) : 0).x;
    raw.x = place.z != 0 ? raw.x : 0;
#else
    if (place.z != 0) {
        if (BYTES == 16) raw = X(quads)[at / X(WIDTH)];
        if (BYTES == 8) raw.xy = X(pairs)[at / X(WIDTH)];
        if (BYTES <= 4) raw.x = X(words)[at / (4 / X(SIZE))];
    }
#endif
    if (BYTES < 4) raw.z = at * X(SIZE) * 8 & 31;
    if (X(TYPE) == I8 && place.z != 0)
        raw.w = floatBitsToUint(scales[int(small_offsets >> 16) + place.y]);
    return raw;
}

/* The first WIDTH components are the elements. */
vec4 X(expand)(uvec4 raw) {
    if (X(TYPE) == F32) return uintBitsToFloat(raw);
    uint low = X(WIDTH) == 1 ? raw.x >> raw.z : raw.x;
    if (X(TYPE) == F16) return vec4(unpackHalf2x16(low), unpackHalf2x16(raw.y));
    if (X(TYPE) == BF16)
        return uintBitsToFloat(uvec4(low << 16, low, raw.y << 16, raw.y) & 0xffff0000u);
    return vec4(ivec4(low) << ivec4(24, 16, 8, 0) >> 24) * uintBitsToFloat(raw.w);
}

/* Lines past the edge repeat the last ones, and their results are not stored. */
ivec4 X(own_line)(int line) {
    const int ACROSS = X(RUNS_DEEP) ? 1 : X(WIDTH);
    return X(line)(matrix, min(corner[SIDE] + line, end[SIDE + 1] - ACROSS));
}

#if defined(TILES) || defined(MATRICES) || defined(THIN)
/* A workgroup reads a slab, LINES by SLAB, together. An invocation keeps to one depth in it, and
 * makes up to READS reads, of lines that are APART. */
const int X(DEPTHS) = X(RUNS_DEEP) ? SLAB / X(WIDTH) : SLAB;
const int X(READERS) = THREADS / X(DEPTHS) > 0 ? THREADS / X(DEPTHS) : 1; /* at each depth */
const int X(APART) = X(RUNS_DEEP) ? X(READERS) : X(READERS) * X(WIDTH);
const int X(READS) = (LINES + X(APART) - 1) / X(APART);

int X(first_line), X(depth);
ivec4 X(lines)[X(READS)];
uvec4 X(fetched)[X(READS)];

bool X(has_read)(int i) {
    const bool EVEN = LINES % X(APART) == 0;
    return EVEN || X(first_line) + i * X(APART) < LINES;
}

void X(start)() {
    uint self = gl_LocalInvocationIndex;
    X(first_line) = int(X(RUNS_DEEP) ? self / X(DEPTHS) : self % X(READERS) * X(WIDTH));
    X(depth) = int(X(RUNS_DEEP) ? self % X(DEPTHS) * X(WIDTH) : self / X(READERS));
    EACH(i, X(READS)) X(lines)[i] = X(own_line)(X(first_line) + i * X(APART));
}

void X(fetch_slab)(int k) {
    k += X(depth);
    ivec4 part = X(step)(step_at(k));
    EACH(i, X(READS)) X(fetched)[i] = uvec4(0);
    if (k >= depth_end) return;
    EACH(i, X(READS)) if (X(has_read)(i)) X(fetched)[i] = X(fetch)(X(place)(X(lines)[i] + part));
}
#endif

#undef X
#undef SLOT
#undef FORM
#undef LINES
#undef SIDE
