#include "vulkan/shaders.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdlib.h>
#include <zlib.h>

/* ---- Unpacking: pack_shaders.py describes the form ---- */

enum { NEAR = 32 };

static uint64_t read_number(const uint8_t **at) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return number;
    }
}

/* `distinct` has room for `count` words. */
static void decode(const uint8_t *at, uint32_t *words, uint32_t *distinct, size_t count) {
    size_t seen = 0;
    uint32_t newest = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = read_number(&at);
        if (number) {
            words[i] = distinct[number < NEAR ? seen - number : number - NEAR];
        } else {
            number = read_number(&at);
            newest += (uint32_t)(number & 1 ? ~(number >> 1) : number >> 1);
            words[i] = distinct[seen++] = newest;
        }
    }
}

cm_vk_code cm_vk_unpack(const cm_vk_packed *packed) {
    size_t count = packed->code_size / sizeof(uint32_t);
    uLongf size = packed->encoded_size;
    uint8_t *encoded = cm_allocate_raw(size);
    uint32_t *distinct = encoded ? cm_allocate(count, sizeof *distinct) : NULL;
    uint32_t *words = distinct ? cm_allocate(count, sizeof *words) : NULL;
    if (words && uncompress(encoded, &size, packed->data, packed->size) != Z_OK) {
        cm_fail_memory();
        free(words);
        words = NULL;
    }
    if (words) decode(encoded, words, distinct, count);
    free(distinct);
    free(encoded);
    return (cm_vk_code){words, packed->code_size};
}

/* ---- What the code declares ---- */

/* From the SPIR-V specification. */
enum { HEADER_WORDS = 5 };
enum { CAPABILITY = 17, TYPE_POINTER = 32, FUNCTION = 54, VARIABLE = 59 };
enum { DECORATE = 71, MEMBER_DECORATE = 72 };
enum { FIRST_OF_SUBGROUPS = 61, LAST_OF_SUBGROUPS = 68 }; /* capabilities */
enum { NON_WRITABLE = 24, BINDING = 33, UNIFORM_CONSTANT = 0 };

/* The operands of the next instruction with this opcode, or NULL. Declarations end at the first
 * function. */
static const uint32_t *next(const cm_vk_code *code, const uint32_t *previous, uint32_t opcode) {
    const uint32_t *at =
        previous ? previous - 1 + (previous[-1] >> 16) : code->words + HEADER_WORDS;
    for (; (*at & 0xffff) != FUNCTION; at += *at >> 16)
        if ((*at & 0xffff) == opcode) return at + 1;
    return NULL;
}

#define EACH(operands, opcode) \
    for (const uint32_t *(operands) = NULL; ((operands) = next(code, operands, opcode));)

/* A block has one member, which is where `readonly` is noted. */
static bool points_to_readonly(const cm_vk_code *code, uint32_t type) {
    EACH(pointer, TYPE_POINTER) {
        if (pointer[0] != type) continue;
        EACH(note, MEMBER_DECORATE) {
            if (note[0] == pointer[2] && note[2] == NON_WRITABLE) return true;
        }
    }
    return false;
}

cm_vk_bindings cm_vk_bindings_of(const cm_vk_code *code) {
    cm_vk_bindings bindings = {0};
    EACH(note, DECORATE) {
        if (note[1] != BINDING) continue;
        uint32_t bit = 1u << note[2];
        bindings.used |= bit;
        EACH(variable, VARIABLE) {
            if (variable[1] != note[0]) continue;
            if (variable[2] == UNIFORM_CONSTANT)
                bindings.texels |= bit;
            else if (!points_to_readonly(code, variable[0]))
                bindings.writes |= bit;
        }
    }
    return bindings;
}

bool cm_vk_uses_subgroups(const cm_vk_code *code) {
    EACH(capability, CAPABILITY) {
        if (*capability >= FIRST_OF_SUBGROUPS && *capability <= LAST_OF_SUBGROUPS) return true;
    }
    return false;
}
