/* What the files of layers share. */
#ifndef CM_NN_LAYERS_H
#define CM_NN_LAYERS_H

#include <cameo/tensor.h>

/* F32, uniform from -bound to bound. */
cm_tensor *cm_uniform_within(cm_shape shape, double bound);

#endif
