/* All of Cameo. Start with scope.h and error.h: their two rules hold for every other call. */
#ifndef CAMEO_CAMEO_H
#define CAMEO_CAMEO_H

#include <cameo/arrange.h>
#include <cameo/autograd.h>
#include <cameo/base.h>
#include <cameo/checkpoint.h>
#include <cameo/cluster.h>
#include <cameo/control.h>
#include <cameo/create.h>
#include <cameo/csv.h>
#include <cameo/custom.h>
#include <cameo/data.h>
#include <cameo/device.h>
#include <cameo/elementwise.h>
#include <cameo/error.h>
#include <cameo/finetune.h>
#include <cameo/function.h>
#include <cameo/functional.h>
#include <cameo/image.h>
#include <cameo/manager.h>
#include <cameo/measure.h>
#include <cameo/memory.h>
#include <cameo/module.h>
#include <cameo/nn.h>
#include <cameo/onnx.h>
#include <cameo/operator.h>
#include <cameo/ops.h>
#include <cameo/optimizer.h>
#include <cameo/parameters.h>
#include <cameo/partition.h>
#include <cameo/precision.h>
#include <cameo/print.h>
#include <cameo/profile.h>
#include <cameo/progress.h>
#include <cameo/provider.h>
#include <cameo/random.h>
#include <cameo/recurrent.h>
#include <cameo/reduce.h>
#include <cameo/registry.h>
#include <cameo/scope.h>
#include <cameo/session.h>
#include <cameo/session_options.h>
#include <cameo/shape.h>
#include <cameo/state_dict.h>
#include <cameo/storage.h>
#include <cameo/tensor.h>
#include <cameo/trainer.h>
#include <cameo/values.h>

/* A library that was built without its text option defines CM_NO_TEXT for its users, and has no
 * pipelines and no tokenizers. */
#ifndef CM_NO_TEXT
#include <cameo/pipeline.h>
#include <cameo/tokenizer.h>
#endif

#endif
