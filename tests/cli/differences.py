"""Judges a file of gradients: ONNX Runtime runs it, and differences of the first model."""

import numpy as np
import onnxruntime

import onnx
from onnx import numpy_helper

random = np.random.default_rng(1)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def with_inputs_for(model, names):
    """The same model, taking those of its initializers as inputs; and their values."""
    model, values = onnx.ModelProto.FromString(model.SerializeToString()), {}
    inputs = {port.name for port in model.graph.input}
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in names]:
        values[tensor.name] = numpy_helper.to_array(tensor)
        if tensor.name not in inputs:
            port = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            model.graph.input.append(port)
        model.graph.initializer.remove(tensor)
    return model, values


class Judge:
    def __init__(self, model, gradients):
        onnx.checker.check_model(gradients, full_check=True)
        assert not any(node.domain for node in gradients.graph.node), "it is not standard"
        self.names = [port.name.removesuffix(".grad") for port in gradients.graph.output]
        model, self.weights = with_inputs_for(model, self.names)
        self.forward, self.backward = session_of(model), session_of(gradients)

    def slope(self, feeds, seeds, name, direction, step):
        ends = [
            self.forward.run(list(seeds), feeds | {name: np.asarray(moved, feeds[name].dtype)})
            for moved in (feeds[name] + step * direction, feeds[name] - step * direction)
        ]
        terms = zip(*ends, seeds.values(), strict=True)
        return sum(np.sum((np.float64(a) - b) * seed) for a, b, seed in terms) / (2 * step)

    def check(self, inputs):
        """Along each gradient and across it. Rounding and kinks leave few steps that are good."""
        feeds = inputs | self.weights
        outputs = zip(self.forward.get_outputs(), self.forward.run(None, feeds), strict=True)
        seeds = {
            port.name: np.asarray(random.standard_normal(y.shape), y.dtype)
            for port, y in outputs
            if y.dtype.kind == "f"
        }
        given = inputs | {f"{name}.grad": seed for name, seed in seeds.items()}
        for name, gradient in zip(self.names, self.backward.run(None, given), strict=True):
            assert gradient.shape == feeds[name].shape, f"{name}: the shape {gradient.shape}"
            assert gradient.dtype == feeds[name].dtype, f"{name}: the type {gradient.dtype}"
            assert np.isfinite(gradient).all(), f"{name}: not finite"
            along = gradient / max(np.abs(gradient).max(initial=0), 1e-30)
            for direction in (along, random.uniform(-1, 1, gradient.shape)):
                claimed = np.sum(gradient * direction)
                allowed = 5e-3 * np.linalg.norm(np.ravel(gradient * direction)) + 1e-3
                slopes = []
                for step in (3e-3, 3e-2, 3e-4):
                    slopes.append(self.slope(feeds, seeds, name, direction, step))
                    if abs(slopes[-1] - claimed) <= allowed:
                        break
                else:
                    raise AssertionError(f"{name}: a slope of {claimed}, but differences {slopes}")
