#include "vulkan/shaders.h"

#include "vulkan/shader_code.h"

/* From the SPIR-V specification. */
enum { HEADER_WORDS = 5 };
enum { TYPE_POINTER = 32, FUNCTION = 54, VARIABLE = 59, DECORATE = 71, MEMBER_DECORATE = 72 };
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
