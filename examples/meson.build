fashion_mnist = executable('fashion_mnist', 'fashion_mnist.c', dependencies: cameo_dep)
char_gpt = executable('char_gpt', 'char_gpt.c',
  dependencies: [cameo_dep, cc.find_library('m', required: false)],
)
autoencoder = executable('autoencoder', 'autoencoder.c', dependencies: cameo_dep)
gan = executable('gan', 'gan.c', dependencies: cameo_dep)
resnet = executable('resnet', 'resnet.c', dependencies: cameo_dep)
finetune_resnet = executable('finetune_resnet', 'finetune_resnet.c', dependencies: cameo_dep)
gpt2 = executable('gpt2', 'gpt2.c', 'gpt2_model.c', dependencies: cameo_dep)
if get_option('text')
  executable('lora_gpt2', 'lora_gpt2.c', 'gpt2_model.c', dependencies: cameo_dep)
endif
export_gallery = executable('export_gallery',
  'export_gallery.c', 'gallery/functions.c', 'gallery/images.c', 'gallery/sequences.c',
  dependencies: cameo_dep,
)
if get_option('text')
  executable('semantic_search', 'semantic_search.c', dependencies: cameo_dep)
  embedding_service = executable('embedding_service', 'embedding_service.c',
    dependencies: [cameo_dep, threads],
  )
endif

# Plug-ins. One is found by itself if it is named cameo-*.so, in a folder on CAMEO_PLUGIN_PATH.
provider_plugin = shared_module('cameo-example', 'provider_plugin.c',
  name_prefix: '', dependencies: cameo_dep,
)
custom_operator = shared_module('cameo-example-operators', 'custom_operator.c',
  name_prefix: '', dependencies: cameo_dep,
)

if mpi.found()
  data_parallel = executable('data_parallel', 'data_parallel.c', dependencies: cameo_mpi_dep)
endif
