/* Sorting commands into waves. Those of one wave touch nothing that another of it writes, so only
 * the waves need barriers between them. Each command joins the earliest wave that it can, whatever
 * came between, so there are no more waves than the longest chain of hazards has links. */
#ifndef CM_VULKAN_HAZARDS_H
#define CM_VULKAN_HAZARDS_H

#include "vulkan/memory.h"

typedef struct cm_vk_access {
    VkBuffer buffer;
    size_t start, end;
    uint32_t wave;
    bool writes;
} cm_vk_access;

/* Only the latest accesses are kept, which bounds the time that a command takes to place. With
 * `count` and `floor` at zero it is empty. */
typedef struct cm_vk_hazards {
    size_t count;
    uint32_t floor; /* the first wave after all accesses that have been forgotten */
    cm_vk_access latest[1024];
} cm_vk_hazards;

/* The wave, from 0, of the next command. `writes` has a bit for each range. Empty ones are skipped,
 * and none may be of a buffer in pieces. */
uint32_t cm_vk_place_command(cm_vk_hazards *hazards, const cm_vk_range ranges[], size_t count,
                             uint32_t writes);

#endif
