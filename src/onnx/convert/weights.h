/* Writing a loaded file again, node for node, with the values that its module has now. */
#ifndef CM_ONNX_CONVERT_WEIGHTS_H
#define CM_ONNX_CONVERT_WEIGHTS_H

#include <cameo/module.h>

/* Not if it is a part of a file, if a function brought nodes of another opset, or if a weight is no
 * longer stored as the file has it. */
bool cm_can_keep_nodes(cm_module *module);

/* Adapters are merged, and nodes that followed the module's mode are written for inference.
 * `outputs` are among the file's own. */
cm_status cm_save_with_weights(cm_module *module, const char *path, const char *const outputs[],
                               bool external_data);

#endif
