fashion_mnist = executable('fashion_mnist', 'fashion_mnist.c', dependencies: cameo_dep)
resnet = executable('resnet', 'resnet.c', dependencies: cameo_dep)
gpt2 = executable('gpt2', 'gpt2.c', dependencies: cameo_dep)
