fashion_mnist = executable('fashion_mnist', 'fashion_mnist.c', dependencies: cameo_dep)
resnet = executable('resnet', 'resnet.c', dependencies: cameo_dep)
gpt2 = executable('gpt2', 'gpt2.c', dependencies: cameo_dep)
export_gallery = executable('export_gallery',
  'export_gallery.c', 'gallery/functions.c', 'gallery/images.c', 'gallery/sequences.c',
  dependencies: cameo_dep,
)
