protobuf_c = dependency('libprotobuf-c')
protoc = find_program('protoc-c')

onnx_generated = custom_target('onnx_schema',
  input: 'onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

library_parts += static_library('cameo_onnx_schema', onnx_generated,
  dependencies: protobuf_c,
  c_args: cc.get_supported_arguments('-Wno-conversion'),
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
library_dependencies += declare_dependency(sources: onnx_generated[1], dependencies: protobuf_c)

library_sources += files(
  'arena.c',
  'captures.c',
  'export/builder.c',
  'export/control.c',
  'export/examples.c',
  'export/export.c',
  'export/graph.c',
  'export/layers.c',
  'export/lower.c',
  'export/rows.c',
  'export/sizes.c',
  'export/verify.c',
  'export/views.c',
  'export/windows.c',
  'external.c',
  'import/activations.c',
  'import/arithmetic.c',
  'import/attention.c',
  'import/constants.c',
  'import/control.c',
  'import/indexing.c',
  'import/layers.c',
  'import/module.c',
  'import/node.c',
  'import/operators.c',
  'import/program.c',
  'import/reductions.c',
  'import/resize.c',
  'import/shapes.c',
  'import/windows.c',
  'model.c',
  'names.c',
  'save.c',
  'tensor.c',
  'wire.c',
)
