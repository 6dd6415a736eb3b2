#include "vulkan/shaders.h"

static const uint32_t adamw[] = {
#include "vulkan/adamw.spv.h"
};
static const uint32_t conv[] = {
#include "vulkan/conv.spv.h"
};
static const uint32_t conv_texels[] = {
#include "vulkan/conv_texels.spv.h"
};
static const uint32_t copy[] = {
#include "vulkan/copy.spv.h"
};
static const uint32_t elementwise[] = {
#include "vulkan/elementwise.spv.h"
};
static const uint32_t gather[] = {
#include "vulkan/gather.spv.h"
};
static const uint32_t lines[] = {
#include "vulkan/lines.spv.h"
};
static const uint32_t matmul[] = {
#include "vulkan/matmul.spv.h"
};
static const uint32_t matmul_texels[] = {
#include "vulkan/matmul_texels.spv.h"
};
static const uint32_t pool[] = {
#include "vulkan/pool.spv.h"
};
static const uint32_t reduce[] = {
#include "vulkan/reduce.spv.h"
};
static const uint32_t scatter_add[] = {
#include "vulkan/scatter_add.spv.h"
};
static const uint32_t softmax[] = {
#include "vulkan/softmax.spv.h"
};
static const uint32_t uniform[] = {
#include "vulkan/uniform.spv.h"
};

#define CODE(words) words, sizeof words
#define AT(binding) (1u << (binding))

const cm_vk_code cm_vk_shaders[CM_VK_SHADER_COUNT] = {
    [CM_VK_ADAMW] = {CODE(adamw), 10, AT(7) | AT(8) | AT(9)},
    [CM_VK_CONV] = {CODE(conv), 4, AT(0)},
    [CM_VK_CONV_TEXELS] = {CODE(conv_texels), 4, AT(0), AT(1) | AT(2)},
    [CM_VK_COPY] = {CODE(copy), 3, AT(1)},
    [CM_VK_ELEMENTWISE] = {CODE(elementwise), 5, AT(1)},
    [CM_VK_GATHER] = {CODE(gather), 4, AT(0) | AT(1)},
    [CM_VK_LINES] = {CODE(lines), 3, AT(0)},
    [CM_VK_MATMUL] = {CODE(matmul), 4, AT(0)},
    [CM_VK_MATMUL_TEXELS] = {CODE(matmul_texels), 4, AT(0), AT(1) | AT(2)},
    [CM_VK_POOL] = {CODE(pool), 3, AT(0)},
    [CM_VK_REDUCE] = {CODE(reduce), 3, AT(0)},
    [CM_VK_SCATTER_ADD] = {CODE(scatter_add), 4, AT(0) | AT(1)},
    [CM_VK_SOFTMAX] = {CODE(softmax), 5, AT(0) | AT(1)},
    [CM_VK_UNIFORM] = {CODE(uniform), 2, AT(0)},
};
