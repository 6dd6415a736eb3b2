#include "base/file.h"
#include "base/folder.h"
#include "base/system.h"
#include "vulkan/device.h"

/* A file that has grown past the first, with other releases' shaders, is started afresh. */
enum { MOST_BYTES = 128 << 20, SECONDS_BETWEEN_SAVES = 10 };

/* NULL on failure. */
static const char *path_of(const cm_vk_device *device) {
    const VkPhysicalDeviceProperties *facts = &device->adapter->properties;
    uint64_t driver = cm_hash_bytes(facts->driverVersion, facts->pipelineCacheUUID, VK_UUID_SIZE);
    const char *folder = cm_cache_folder();
    return folder ? cm_format("%svulkan-%04x-%04x-%016llx.pipelines", folder, facts->vendorID,
                              facts->deviceID, (unsigned long long)driver)
                  : NULL;
}

/* The file is a hash of the driver's data, and then the data: drivers crash on damaged ones. */
static cm_bytes read_data(const cm_vk_device *device) {
    const char *path = path_of(device);
    uint64_t size = 0, hash;
    cm_reader *reader = path ? cm_reader_open(path, &size) : NULL;
    if (!reader || size <= sizeof hash || size > MOST_BYTES) return (cm_bytes){0};
    size -= sizeof hash;
    uint8_t *data = cm_temporary(size, 1);
    bool sound = data && !cm_read_at(reader, 0, &hash, sizeof hash) &&
                 !cm_read_at(reader, sizeof hash, data, size) &&
                 hash == cm_hash_bytes(0, data, size);
    return sound ? (cm_bytes){data, size} : (cm_bytes){0};
}

/* Null on failure. */
static VkPipelineCache load(const cm_vk_device *device) {
    cm_bytes data = read_data(device);
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = data.size, .pInitialData = data.data};
    VkPipelineCache handle;
    return device->vk.CreatePipelineCache(device->handle, &info, NULL, &handle) ? VK_NULL_HANDLE
                                                                                : handle;
}

static size_t bytes_in(const cm_vk_device *device) {
    size_t bytes = 0;
    return device->vk.GetPipelineCacheData(device->handle, device->cache.handle, &bytes, NULL)
               ? 0
               : bytes;
}

static void open_cache(void *context) {
    cm_vk_device *device = context;
    device->cache = (cm_vk_cache){load(device), .opened = true, .time = cm_seconds()};
    if (device->cache.handle) device->cache.bytes = bytes_in(device);
}

static void save(void *context) {
    cm_vk_device *device = context;
    cm_vk_cache *cache = &device->cache;
    cache->used = false;
    cache->time = cm_seconds();
    const char *path = bytes_in(device) > cache->bytes ? path_of(device) : NULL;
    if (!path || cm_make_folder(cm_folder_of(path))) return;

    /* Another process may have saved its own since. */
    VkPipelineCache theirs = load(device);
    if (theirs) device->vk.MergePipelineCaches(device->handle, cache->handle, 1, &theirs);
    device->vk.DestroyPipelineCache(device->handle, theirs, NULL);

    size_t size = cache->bytes = bytes_in(device);
    void *data = cm_temporary(size, 1);
    if (!data || device->vk.GetPipelineCacheData(device->handle, cache->handle, &size, data))
        return;
    cm_writer *writer = cm_writer_open(path);
    if (!writer) return;
    uint64_t hash = cm_hash_bytes(0, data, size);
    cm_write(writer, &hash, sizeof hash);
    cm_write(writer, data, size);
    cm_writer_commit(writer);
}

VkPipelineCache cm_vk_cache_for_adding(cm_vk_device *device) {
    if (!device->cache.opened && !device->switches.no_cache) cm_try_quietly(open_cache, device);
    device->cache.used = device->cache.handle != VK_NULL_HANDLE;
    return device->cache.handle;
}

void cm_vk_cache_tend(cm_vk_device *device) {
    if (device->cache.used && cm_seconds() > device->cache.time + (double)SECONDS_BETWEEN_SAVES)
        cm_try_quietly(save, device);
}

void cm_vk_cache_close(cm_vk_device *device) {
    if (device->cache.used && !device->queue.is_lost) cm_try_quietly(save, device);
    device->vk.DestroyPipelineCache(device->handle, device->cache.handle, NULL);
    device->cache = (cm_vk_cache){.opened = true};
}
