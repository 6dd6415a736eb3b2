/* The messages that the build generates from onnx.proto, under the project's kind of names. */
#ifndef CM_ONNX_SCHEMA_H
#define CM_ONNX_SCHEMA_H

#include "onnx/onnx.pb-c.h"

enum { CM_NEWEST_OPSET = 26 };

typedef CmOnnx__ModelProto cm_model_proto;
typedef CmOnnx__OperatorSetIdProto cm_opset_proto;
typedef CmOnnx__StringStringEntryProto cm_entry_proto;
typedef CmOnnx__FunctionProto cm_function_proto;
typedef CmOnnx__GraphProto cm_graph_proto;
typedef CmOnnx__NodeProto cm_node_proto;
typedef CmOnnx__AttributeProto cm_attribute_proto;
typedef CmOnnx__AttributeProto__AttributeType cm_attribute_type;
typedef CmOnnx__TensorProto cm_tensor_proto;
typedef CmOnnx__SparseTensorProto cm_sparse_proto;
typedef CmOnnx__SequenceProto cm_sequence_proto;
typedef CmOnnx__MapProto cm_map_proto;
typedef CmOnnx__OptionalProto cm_optional_proto;
typedef CmOnnx__ValueInfoProto cm_value_proto;
typedef CmOnnx__TypeProto cm_type_proto;
typedef CmOnnx__TypeProto__Tensor cm_tensor_type_proto;
typedef CmOnnx__TensorShapeProto cm_shape_proto;
typedef CmOnnx__TensorShapeProto__Dimension cm_dim_proto;

#define CM_ATTRIBUTE_TYPE(name) CM_ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

#endif
