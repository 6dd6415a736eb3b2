/* What a product's shader starts with. */
#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "../common.glsl"
#include "../element.glsl"
#include "../convert.glsl"
