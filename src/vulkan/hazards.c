#include "vulkan/hazards.h"

static cm_vk_access access_of(cm_vk_range range, bool writes, uint32_t wave) {
    size_t start = range.buffer->offset + range.offset;
    return (cm_vk_access){range.buffer->handle, start, start + range.size, wave, writes};
}

static bool conflict(const cm_vk_access *a, const cm_vk_access *b) {
    return a->start < b->end && b->start < a->end && (a->writes || b->writes) &&
           a->buffer == b->buffer;
}

uint32_t cm_vk_place_command(cm_vk_hazards *hazards, const cm_vk_range ranges[], size_t count,
                             uint32_t writes) {
    size_t room = CM_COUNT(hazards->latest), kept = CM_MIN(hazards->count, room);
    uint32_t wave = hazards->floor;
    for (size_t i = 0; i < count; i++) {
        if (!ranges[i].size) continue;
        cm_vk_access access = access_of(ranges[i], writes >> i & 1, 0);
        for (const cm_vk_access *other = hazards->latest; other < hazards->latest + kept; other++)
            if (other->wave >= wave && conflict(&access, other)) wave = other->wave + 1;
    }
    for (size_t i = 0; i < count; i++) {
        if (!ranges[i].size) continue;
        cm_vk_access *oldest = &hazards->latest[hazards->count % room];
        if (hazards->count++ >= room) hazards->floor = CM_MAX(hazards->floor, oldest->wave + 1);
        *oldest = access_of(ranges[i], writes >> i & 1, wave);
    }
    return wave;
}
