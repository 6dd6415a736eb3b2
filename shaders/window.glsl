/* cm_vk_window: position p of y meets tap k at p * strides + k * dilations - before of x. */

struct Window {
    int x_sizes[3], y_sizes[3], kernels[3], strides[3], dilations[3], before[3];
};

/* A field of the parameter `window` as an ivec3. Unless the shader is VOLUMETRIC, the first axis is
 * a constant, and the work for it folds away. */
#define AXES(field, neutral) \
    ivec3(VOLUMETRIC ? window.field[0] : neutral, window.field[1], window.field[2])

#define X_SIZES AXES(x_sizes, 1)
#define Y_SIZES AXES(y_sizes, 1)
#define KERNELS AXES(kernels, 1)
#define STRIDES AXES(strides, 1)
#define DILATIONS AXES(dilations, 1)
#define BEFORE AXES(before, 0)

int volume(ivec3 sizes) {
    return sizes.x * sizes.y * sizes.z;
}
