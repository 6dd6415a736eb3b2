/* For shaders that can meet a bad index. The block is cm_vk_status. */

layout(binding = 0) buffer status {
    uint failed_task;
    int failed_size;
    uvec2 failed_index;
};

/* An I64 index as a position from 0 to size - 1. Where it is none, this gives -1 and fails the run,
 * whose first failure is the one kept. */
int checked_position(uvec2 index, int size, bool counts_from_end, uint task) {
    uvec2 position = counts_from_end && is_negative(index) ? add64(index, uvec2(size, 0)) : index;
    if (position.y == 0 && position.x < uint(size)) return int(position.x);
    if (atomicCompSwap(failed_task, 0, task) == 0) {
        failed_size = size;
        failed_index = index;
    }
    return -1;
}
