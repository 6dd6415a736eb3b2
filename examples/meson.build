fashion_mnist = executable('fashion_mnist', 'fashion_mnist.c', dependencies: cameo_dep)
