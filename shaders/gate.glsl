/* For shaders that may write a variable: they do nothing once their run has failed. */

layout(constant_id = 1) const bool COMMITS = false;

layout(binding = 0) readonly buffer status {
    uint failed_task;
};

bool is_cancelled() {
    return COMMITS && failed_task != 0;
}
