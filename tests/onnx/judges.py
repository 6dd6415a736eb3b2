"""Running a folder of the ONNX test layout in ONNX Runtime."""

import onnxruntime

import onnx


def tensors(folder, role):
    paths = [folder / f"{role}_{i}.pb" for i, _ in enumerate(folder.glob(f"{role}_*.pb"))]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def results(path):
    """ONNX Runtime's outputs beside Cameo's eager ones, for each data set."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    for folder in sorted(path.parent.glob("test_data_set_*")):
        outputs = session.run(None, dict(zip(names, tensors(folder, "input"), strict=True)))
        yield from zip(outputs, tensors(folder, "output"), strict=True)
