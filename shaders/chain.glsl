/* Loads, computes and stores a chain (src/ops/chain.h) that constants 24 to 81 describe, four
 * elements at a time. Its operands are at bindings 6 to 15, and it reads the push constants
 * `uint chain_words[]`. src/vulkan/kernels/encode.c fills all of these in.
 *
 * Every loop here has a bound that is known once the shader is specialized, so the driver unrolls
 * it, and what is left is the chain's own arithmetic. */
#include "scalars.glsl"

#define CONSTANT(id) layout(constant_id = id) const uint CHAIN_##id = 0;
#define CONSTANTS(a, b, c, d, e, f) \
    CONSTANT(a) CONSTANT(b) CONSTANT(c) CONSTANT(d) CONSTANT(e) CONSTANT(f)
CONSTANTS(28, 29, 30, 31, 32, 33) CONSTANTS(34, 35, 36, 37, 38, 39) CONSTANTS(40, 41, 42, 43, 44, 45)
CONSTANTS(46, 47, 48, 49, 50, 51) CONSTANTS(52, 53, 54, 55, 56, 57) CONSTANTS(58, 59, 60, 61, 62, 63)
CONSTANTS(64, 65, 66, 67, 68, 69) CONSTANTS(70, 71, 72, 73, 74, 75) CONSTANTS(76, 77, 78, 79, 80, 81)
#undef CONSTANTS
#undef CONSTANT

layout(constant_id = 27) const bool CHAIN_HAS_64_BITS = false;

#define FIELD(word, first, bits) ((word) >> (first) & (1u << (bits)) - 1)
#define EACH_OF(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

const uint CHAIN_INPUTS = FIELD(CHAIN_28, 0, 8), CHAIN_OUTPUTS = FIELD(CHAIN_28, 8, 8);
const uint CHAIN_STEPS = FIELD(CHAIN_28, 16, 8), CHAIN_HEAD_TYPE = FIELD(CHAIN_28, 24, 8);
const uint CHAIN_SOURCES = CHAIN_29; /* a byte for each output: its value */
/* Of the shape that all operands share. Its sizes, from the innermost and without the outermost,
 * are the first words. If CHAIN_STARTS_LATE, the next is the place in it of index 0. */
const uint CHAIN_RANK = CHAIN_30;
const bool CHAIN_STARTS_LATE = CHAIN_31 != 0;

const uint CHAIN_FIRST_OUTPUT = 7;                                            /* among operands */
const uint CHAIN_HEAD = 7, CHAIN_FIRST_CONSTANT = 8, CHAIN_FIRST_STEP = 16; /* among values */

/* Four elements, in the two words that element.glsl gives each. */
struct Quad {
    uvec4 low, high;
};

/* ---- Operands ---- */

/* How four neighbours lie. */
const uint CHAIN_APART = 0, CHAIN_ALIGNED = 1, CHAIN_REPEATED = 2;

struct ChainOperand {
    uint type, access;
    bool is_dense, has_offset;
    uint word;    /* the first of its own: the offset, and then the strides that need one */
    uint strides; /* two bits an axis: 0, 1, or 2 for the next word */
};

ChainOperand chain_operand(uint i) {
    uint code = uint[](CHAIN_32, CHAIN_33, CHAIN_34, CHAIN_35, CHAIN_36, CHAIN_37, CHAIN_38,
                       CHAIN_39, CHAIN_40, CHAIN_41)[i];
    return ChainOperand(FIELD(code, 0, 6), FIELD(code, 6, 2), FIELD(code, 8, 1) != 0,
                        FIELD(code, 9, 1) != 0, FIELD(code, 10, 6), code >> 16);
}

#define EACH_INPUT(X) X(0, 6) X(1, 7) X(2, 8) X(3, 9) X(4, 10) X(5, 11) X(6, 12)
#define EACH_OUTPUT(X) X(7, 13) X(8, 14) X(9, 15)
#define CHAIN_VIEW(access, slot, type, name) \
    layout(binding = slot) access buffer chain_##name##slot##_block { type chain_##name##slot[]; };
#define CHAIN_VIEWS(access, slot) \
    CHAIN_VIEW(access, slot, uint, word) CHAIN_VIEW(access, slot, uvec2, pair) CHAIN_VIEW(access, slot, uvec4, quad)

#define X(i, slot) CHAIN_VIEWS(CHAIN_INPUT_ACCESS, slot)
EACH_INPUT(X)
#undef X
#ifdef FULL
#define X(i, slot) \
    CHAIN_VIEWS(writeonly, slot) CHAIN_VIEW(writeonly, slot, uint16_t, half) CHAIN_VIEW(writeonly, slot, uint8_t, byte)
#else
#define X(i, slot) CHAIN_VIEWS(, slot)
#endif
EACH_OUTPUT(X)
#undef X

/* The piece of `bits`, 32 to 128, that is `at`-th in an input. */
uvec4 chain_read(uint operand, int bits, uint at) {
    uvec4 piece = uvec4(0);
#define X(i, slot)                                            \
    if (i < CHAIN_INPUTS && operand == i) {                   \
        if (bits == 32) piece.x = chain_word##slot[at];       \
        else if (bits == 64) piece.xy = chain_pair##slot[at]; \
        else piece = chain_quad##slot[at];                    \
    }
    EACH_INPUT(X)
#undef X
    return piece;
}

#ifdef FULL
#define WRITE_NARROW(slot)                                     \
    if (bits == 16) chain_half##slot[at] = uint16_t(piece.x);  \
    else chain_byte##slot[at] = uint8_t(piece.x);
#else
/* Other invocations write the rest of the word. */
#define WRITE_NARROW(slot)                                               \
    uint shift = at * bits & 31, mask = ((1u << bits) - 1) << shift;     \
    atomicAnd(chain_word##slot[at / (32 / bits)], ~mask);                \
    atomicOr(chain_word##slot[at / (32 / bits)], piece.x << shift & mask);
#endif

/* Likewise, of 8 to 128 bits. */
void chain_write(uint operand, int bits, uint at, uvec4 piece) {
#define X(i, slot)                                                  \
    if (i < CHAIN_FIRST_OUTPUT + CHAIN_OUTPUTS && operand == i) {   \
        if (bits == 32) chain_word##slot[at] = piece.x;             \
        else if (bits == 64) chain_pair##slot[at] = piece.xy;       \
        else if (bits == 128) chain_quad##slot[at] = piece;         \
        else { WRITE_NARROW(slot) }                                 \
    }
    EACH_OUTPUT(X)
#undef X
}

/* Four neighbours: where the first is, how many exist, and each one's position on every axis. */
struct ChainPlace {
    uint index, count;
    uvec4 digits[8];
};

/* Only the first is divided. The others count on from it. */
ChainPlace chain_place(uint index, uint count) {
    ChainPlace place;
    place.index = index;
    place.count = count;
    uint rest = index + (CHAIN_STARTS_LATE ? chain_words[CHAIN_RANK - 1] : 0);
    uvec3 carry = uvec3(1, 2, 3);
    EACH_OF(axis, CHAIN_RANK - 1) {
        uint size = chain_words[axis], outer = rest / size, digit = rest - outer * size;
        uvec3 next = digit + carry;
        carry = uvec3(greaterThanEqual(next, uvec3(size))) +
                uvec3(greaterThanEqual(next, uvec3(2 * size)));
        place.digits[axis] = uvec4(digit, next - carry * size);
        rest = outer;
    }
    place.digits[CHAIN_RANK - 1] = uvec4(rest, rest + carry);
    return place;
}

uvec4 chain_locate(ChainOperand operand, ChainPlace place) {
    uint word = operand.word;
    uvec4 at = uvec4(operand.has_offset ? chain_words[word++] : 0);
    if (operand.is_dense) return at + place.index + uvec4(0, 1, 2, 3);
    EACH_OF(axis, CHAIN_RANK) {
        uint stride = FIELD(operand.strides, 2 * axis, 2);
        at += place.digits[axis] * (stride == 2 ? chain_words[word] : stride);
        word += stride / 2;
    }
    return at;
}

/* `lanes`, here and below, is 4, or 1 if only the first element matters. */
Quad chain_load(uint i, ChainPlace place, uint lanes) {
    ChainOperand operand = chain_operand(i);
    uvec4 at = chain_locate(operand, place);
    int bits = bits_of(operand.type);
    Quad x = Quad(uvec4(0), uvec4(0));
    /* A binding ends on 16 bytes, so even a short last run can mostly be loaded whole. */
    if (operand.access == CHAIN_ALIGNED && lanes == 4 && (bits < 64 || place.count == 4)) {
        uvec4 piece = chain_read(i, min(4 * bits, 128), at.x / (bits == 64 ? 2 : 4));
        x.low = bits == 8    ? piece.xxxx >> uvec4(0, 8, 16, 24)
                : bits == 16 ? piece.xxyy >> uvec4(0, 16, 0, 16)
                             : piece;
        if (CHAIN_HAS_64_BITS && bits == 64) {
            uvec4 next = chain_read(i, 128, at.x / 2 + 1);
            x = Quad(uvec4(piece.xz, next.xz), uvec4(piece.yw, next.yw));
        }
    } else {
        EACH_OF(lane, lanes) {
            uint own = operand.access != CHAIN_REPEATED && lane < place.count ? at[lane] : at.x;
            uvec4 piece = chain_read(i, max(bits, 32), own / max(32 / bits, 1));
            x.low[lane] = piece.x >> (own * bits & 31);
            x.high[lane] = piece.y;
        }
    }
    EACH_OF(lane, lanes) {
        uvec2 value = uvec2(x.low[lane], x.high[lane]);
        if (operand.type == F16) value = from_float(unpackHalf2x16(value.x).x);
        else if (operand.type == BF16) value.x <<= 16;
        else if (bits < 64) value = extract(operand.type, value.x, 0);
        x.low[lane] = value.x;
        x.high[lane] = value.y;
    }
    return x;
}

void chain_store(uint i, ChainPlace place, uint lanes, Quad y) {
    ChainOperand operand = chain_operand(i);
    uvec4 at = chain_locate(operand, place), low = operand.type == BF16 ? y.low >> 16 : y.low;
    int bits = bits_of(operand.type);
    uvec2 halves = low.xz & 0xffff | low.yw << 16;
    if (operand.type == F16)
        halves = uvec2(packHalf2x16(uintBitsToFloat(low.xy)), packHalf2x16(uintBitsToFloat(low.zw)));
    if (operand.access == CHAIN_ALIGNED && place.count == 4) {
        uvec4 bytes = (low & 0xff) << uvec4(0, 8, 16, 24);
        uvec4 piece = bits == 8    ? uvec4(bytes.x | bytes.y | bytes.z | bytes.w)
                      : bits == 16 ? halves.xyxy
                      : bits == 32 ? low
                                   : uvec4(low.x, y.high.x, low.y, y.high.y);
        chain_write(i, min(4 * bits, 128), at.x / (bits == 64 ? 2 : 4), piece);
        if (CHAIN_HAS_64_BITS && bits == 64)
            chain_write(i, 128, at.x / 2 + 1, uvec4(low.z, y.high.z, low.w, y.high.w));
    } else {
        if (bits == 16) low = halves.xxyy >> uvec4(0, 16, 0, 16);
        EACH_OF(lane, lanes) {
            if (lane < place.count) chain_write(i, bits, at[lane], uvec4(low[lane], y.high[lane], 0, 0));
        }
    }
}

/* ---- The program ---- */

/* Computes the steps from the inputs and the head, which are the first eight, and stores. */
void chain_run(Quad given[8], ChainPlace place, uint lanes) {
    const uint constants[8] = {CHAIN_42, CHAIN_43, CHAIN_44, CHAIN_45,
                               CHAIN_46, CHAIN_47, CHAIN_48, CHAIN_49};
    const uint steps[32] = {
        CHAIN_50, CHAIN_51, CHAIN_52, CHAIN_53, CHAIN_54, CHAIN_55, CHAIN_56, CHAIN_57,
        CHAIN_58, CHAIN_59, CHAIN_60, CHAIN_61, CHAIN_62, CHAIN_63, CHAIN_64, CHAIN_65,
        CHAIN_66, CHAIN_67, CHAIN_68, CHAIN_69, CHAIN_70, CHAIN_71, CHAIN_72, CHAIN_73,
        CHAIN_74, CHAIN_75, CHAIN_76, CHAIN_77, CHAIN_78, CHAIN_79, CHAIN_80, CHAIN_81};
    Quad results[3];
    EACH_OF(lane, lanes) {
        uvec2 values[48];
        EACH_OF(i, 8) {
            values[i] = uvec2(given[i].low[lane], given[i].high[lane]);
            values[CHAIN_FIRST_CONSTANT + i] = uvec2(constants[i], int(constants[i]) >> 31);
        }
        EACH_OF(i, CHAIN_STEPS) {
            /* A cast has its result's type in place of a second operand. */
            uint step = steps[i], function = FIELD(step, 0, 7), type = FIELD(step, 7, 6);
            uint second = FIELD(step, 19, 6);
            bool casts = function == CM_CHAIN_CAST, compares = FIELD(step, 31, 1) != 0;
            values[CHAIN_FIRST_STEP + i] =
                apply_step(function, type, casts ? second : compares ? BOOL : type,
                           values[FIELD(step, 13, 6)], values[casts ? 0 : second],
                           values[FIELD(step, 25, 6)]);
        }
        EACH_OF(i, CHAIN_OUTPUTS) {
            uvec2 value = values[FIELD(CHAIN_SOURCES, 8 * i, 8)];
            results[i].low[lane] = value.x;
            results[i].high[lane] = value.y;
        }
    }
    EACH_OF(i, CHAIN_OUTPUTS) chain_store(CHAIN_FIRST_OUTPUT + i, place, lanes, results[i]);
}

#undef WRITE_NARROW
#undef CHAIN_VIEWS
#undef CHAIN_VIEW
#undef EACH_OUTPUT
#undef EACH_INPUT
#undef FIELD
