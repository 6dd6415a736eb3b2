#include "vulkan/device.h"

#include <stdlib.h>

enum { BLOCK_BYTES = 64 << 20 };

struct cm_vk_block {
    VkDeviceMemory memory;
    struct cm_vk_pool *pool;
};

static VkResult create_buffer(cm_vk_device *device, size_t bytes, VkBuffer *buffer,
                              VkMemoryRequirements *needs) {
    VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkResult result = device->vk.CreateBuffer(device->handle, &info, NULL, buffer);
    if (result)
        *buffer = VK_NULL_HANDLE;
    else
        device->vk.GetBufferMemoryRequirements(device->handle, *buffer, needs);
    return result;
}

/* ---- Memory types ---- */

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* Drivers list the plainest and fastest first. */
static bool find_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                      uint32_t flags, uint32_t *type) {
    for (*type = 0; *type < memory->memoryTypeCount; ++*type)
        if (allowed >> *type & 1 && (memory->memoryTypes[*type].propertyFlags & flags) == flags)
            return true;
    return false;
}

static size_t heap_bytes(const VkPhysicalDeviceMemoryProperties *memory,
                         const struct cm_vk_pool *pool) {
    VkDeviceSize size = memory->memoryHeaps[memory->memoryTypes[pool->type].heapIndex].size;
    return (size_t)CM_MIN(size, SIZE_MAX / 2);
}

cm_status cm_vk_memory_start(cm_vk_device *device) {
    VkBuffer sample;
    VkMemoryRequirements needs = {0};
    CM_TRY(cm_vk_check(create_buffer(device, CM_VK_ALIGNMENT, &sample, &needs), "make a buffer"));
    device->vk.DestroyBuffer(device->handle, sample, NULL);
    VkPhysicalDeviceMemoryProperties memory;
    device->instance->vk.GetPhysicalDeviceMemoryProperties(device->adapter->handle, &memory);

    struct cm_vk_pool *local = &device->memory.pools[CM_VK_ON_DEVICE];
    struct cm_vk_pool *host = &device->memory.pools[CM_VK_ON_HOST];
    struct cm_vk_pool *window = &device->memory.pools[CM_VK_IN_WINDOW];
    uint32_t allowed = needs.memoryTypeBits;
    if (!find_type(&memory, allowed, LOCAL, &local->type) ||
        !(find_type(&memory, allowed, CACHED, &host->type) ||
          find_type(&memory, allowed, VISIBLE, &host->type)))
        return cm_raise(CM_ERROR_DEVICE, "the Vulkan device has no memory for storage buffers");
    /* The host reads memory that it does not cache far more slowly than the device copies it. */
    bool staged = device->switches.staging;
    local->mapped = !staged && (memory.memoryTypes[local->type].propertyFlags & CACHED) == CACHED;
    local->most_bytes = cm_vk_lowered(SIZE_MAX, device->switches.most_memory);
    device->limits.memory = CM_MIN(heap_bytes(&memory, local), local->most_bytes);
    host->mapped = window->mapped = true;
    host->most_bytes = SIZE_MAX;
    /* The window is often only 256 MiB, which drivers and other programs use too. */
    if (!staged && find_type(&memory, allowed, LOCAL | VISIBLE, &window->type))
        window->most_bytes = CM_MIN(heap_bytes(&memory, window) / 2, (size_t)2 * BLOCK_BYTES);
    size_t size = CM_MIN(device->limits.allocation, device->limits.memory / 4);
    device->memory.block_size = cm_round_up(CM_MIN(size, (size_t)BLOCK_BYTES), CM_VK_ALIGNMENT);
    return CM_OK;
}

/* ---- Blocks ---- */

static void enlist(cm_vk_buffer **list, cm_vk_buffer *buffer) {
    buffer->next = *list;
    buffer->link = list;
    if (*list) (*list)->link = &buffer->next;
    *list = buffer;
}

static void delist(cm_vk_buffer *buffer) {
    *buffer->link = buffer->next;
    if (buffer->next) buffer->next->link = buffer->link;
}

static bool is_whole(const cm_vk_buffer *buffer) {
    return !buffer->before && !buffer->after;
}

static void destroy_block(cm_vk_device *device, struct cm_vk_pool *pool, cm_vk_buffer *whole) {
    device->vk.DestroyBuffer(device->handle, whole->handle, NULL);
    if (whole->block) device->vk.FreeMemory(device->handle, whole->block->memory, NULL);
    pool->bytes -= whole->size;
    free(whole->block);
    free(whole);
}

static VkResult fill_block(cm_vk_device *device, struct cm_vk_pool *pool, cm_vk_buffer *whole) {
    if (!(whole->block = calloc(1, sizeof *whole->block))) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkMemoryRequirements needs;
    VkResult result = create_buffer(device, whole->size, &whole->handle, &needs);
    if (result) return result;
    VkDeviceMemory memory;
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = needs.size, .memoryTypeIndex = pool->type};
    if ((result = device->vk.AllocateMemory(device->handle, &info, NULL, &memory))) return result;
    *whole->block = (struct cm_vk_block){memory, pool};
    result = device->vk.BindBufferMemory(device->handle, whole->handle, memory, 0);
    void *mapped = NULL;
    if (!result && pool->mapped)
        result = device->vk.MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0, &mapped);
    whole->mapped = mapped;
    return result;
}

static VkResult add_block(cm_vk_device *device, struct cm_vk_pool *pool, size_t bytes) {
    if (bytes > pool->most_bytes - pool->bytes) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    cm_vk_buffer *whole = calloc(1, sizeof *whole);
    if (!whole) return VK_ERROR_OUT_OF_HOST_MEMORY;
    *whole = (cm_vk_buffer){.size = bytes, .is_free = true};
    pool->bytes += bytes;
    VkResult result = fill_block(device, pool, whole);
    if (result)
        destroy_block(device, pool, whole);
    else
        enlist(&pool->free, whole);
    return result;
}

static void trim_pool(cm_vk_device *device, struct cm_vk_pool *pool) {
    cm_vk_buffer *buffer = pool->free, *next;
    for (pool->free = NULL; buffer; buffer = next) {
        next = buffer->next;
        if (is_whole(buffer))
            destroy_block(device, pool, buffer);
        else
            enlist(&pool->free, buffer);
    }
}

void cm_vk_memory_trim(cm_vk_device *device) {
    for (int place = 0; place < CM_VK_PLACES; place++)
        trim_pool(device, &device->memory.pools[place]);
}

/* ---- Buffers ---- */

/* A block made for one large buffer serves only others like it, so that a small one which lives
 * long cannot pin it. */
static cm_vk_buffer *best_fit(const struct cm_vk_pool *pool, size_t bytes, size_t block_size) {
    cm_vk_buffer *best = NULL;
    for (cm_vk_buffer *buffer = pool->free; buffer; buffer = buffer->next) {
        bool fits =
            buffer->size >= bytes && (buffer->size <= block_size || buffer->size / 2 < bytes);
        if (fits && (!best || buffer->size < best->size)) best = buffer;
    }
    return best;
}

/* Leaves `buffer` with `bytes`, and the rest free. If it cannot, the buffer is only larger. */
static void split(cm_vk_buffer *buffer, size_t bytes) {
    cm_vk_buffer *rest = malloc(sizeof *rest);
    if (!rest) return;
    *rest = *buffer;
    rest->offset += bytes;
    rest->size -= bytes;
    if (rest->mapped) rest->mapped += bytes;
    rest->before = buffer;
    if (rest->after) rest->after->before = rest;
    buffer->after = rest;
    buffer->size = bytes;
    enlist(&buffer->block->pool->free, rest);
}

static VkResult cut(cm_vk_device *device, struct cm_vk_pool *pool, size_t bytes,
                    cm_vk_buffer **buffer) {
    size_t block_size = device->memory.block_size;
    cm_vk_buffer *found = best_fit(pool, bytes, block_size);
    if (!found) {
        VkResult result = add_block(device, pool, CM_MAX(bytes, block_size));
        /* The window is only a shortcut, and not worth a block for each upload. */
        if (result && pool != &device->memory.pools[CM_VK_IN_WINDOW]) {
            trim_pool(device, pool);
            result = add_block(device, pool, bytes);
        }
        if (result) return result;
        found = pool->free;
    }
    delist(found);
    if (bytes < found->size && found->size <= block_size) split(found, bytes);
    found->is_free = false;
    found->last_use = 0;
    *buffer = found;
    return VK_SUCCESS;
}

VkResult cm_vk_buffer_new(cm_vk_device *device, cm_vk_place place, size_t bytes,
                          cm_vk_buffer **buffer) {
    if (bytes > device->limits.memory) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    struct cm_vk_pool *pool = &device->memory.pools[place];
    size_t size = cm_round_up(CM_MAX(bytes, 1), CM_VK_ALIGNMENT), each = device->limits.allocation;
    if (size <= each) return cut(device, pool, size, buffer);

    cm_vk_buffer *joined = calloc(1, sizeof *joined + (size / each + 2) * sizeof(cm_vk_buffer *));
    if (!joined) return VK_ERROR_OUT_OF_HOST_MEMORY;
    *joined = (cm_vk_buffer){.size = size, .pieces = (cm_vk_buffer **)(joined + 1)};
    VkResult result = VK_SUCCESS;
    for (size_t i = 0; !result && i * each < size; i++)
        result = cut(device, pool, CM_MIN(each, size - i * each), &joined->pieces[i]);
    if (result)
        cm_vk_buffer_free(device, joined);
    else
        *buffer = joined;
    return result;
}

/* `buffer` takes over the one after it. */
static void absorb(cm_vk_buffer *buffer) {
    cm_vk_buffer *after = buffer->after;
    buffer->size += after->size;
    buffer->after = after->after;
    if (buffer->after) buffer->after->before = buffer;
    free(after);
}

static void release(cm_vk_device *device, cm_vk_buffer *buffer) {
    if (buffer->after && buffer->after->is_free) {
        delist(buffer->after);
        absorb(buffer);
    }
    if (buffer->before && buffer->before->is_free) {
        buffer = buffer->before;
        delist(buffer);
        absorb(buffer);
    }
    /* A pool keeps one empty block, the latest. */
    if (is_whole(buffer)) trim_pool(device, buffer->block->pool);
    buffer->is_free = true;
    enlist(&buffer->block->pool->free, buffer);
}

static void free_piece(cm_vk_device *device, cm_vk_buffer *buffer) {
    if (cm_vk_is_done(&device->queue, buffer->last_use)) {
        release(device, buffer);
        return;
    }
    enlist(&device->memory.deferred, buffer);
    device->memory.deferred_bytes += buffer->size;
}

void cm_vk_buffer_free(cm_vk_device *device, cm_vk_buffer *buffer) {
    if (buffer && !buffer->pieces) {
        free_piece(device, buffer);
        return;
    }
    for (size_t i = 0; buffer && buffer->pieces[i]; i++) {
        buffer->pieces[i]->last_use = CM_MAX(buffer->pieces[i]->last_use, buffer->last_use);
        free_piece(device, buffer->pieces[i]);
    }
    free(buffer);
}

void cm_vk_memory_collect(cm_vk_device *device) {
    for (cm_vk_buffer *buffer = device->memory.deferred, *next; buffer; buffer = next) {
        next = buffer->next;
        if (!cm_vk_is_done(&device->queue, buffer->last_use)) continue;
        delist(buffer);
        device->memory.deferred_bytes -= buffer->size;
        release(device, buffer);
    }
}
