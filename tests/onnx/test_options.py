"""ONNX Runtime trains with an exported step, and reads external data and the test layout."""

import json
import os
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
import tap

import onnx


def named_tensors(folder, side):
    tensors = [onnx.load_tensor(path) for path in folder.glob(f"{side}_*.pb")]
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def runner(folder):
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(
        folder / "model.onnx", providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def read_floats(path):
    """The F32 tensors of a safetensors file."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], "f").reshape(
            entry["shape"]
        )
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


class Options(unittest.TestCase):
    def setUp(self):
        done = subprocess.run(os.environ["WRITE_OPTIONS"], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = [line.split() for line in done.stdout.splitlines()]
        self.losses = {name: [float(loss) for loss in losses] for name, *losses in rows}

    def test_training_follows_our_losses(self):
        moments = {"adamw": "exp_avg", "sgd": "momentum_buffer", "guarded": "exp_avg_sq"}
        for name, moment in moments.items():
            step, losses = runner(Path(name)), []
            inputs = named_tensors(Path(name, "test_data_set_0"), "input")
            self.assertLess({"0.weight", f"0.weight.{moment}", "1.running_mean"}, set(inputs))
            for _ in self.losses[name]:
                outputs = step(inputs)
                losses.append(outputs.pop("loss"))
                inputs |= {key.removesuffix(".next"): value for key, value in outputs.items()}
            self.assertLess(losses[-1], losses[0] / 2)
            np.testing.assert_allclose(losses, self.losses[name], rtol=1e-4)

    def test_a_trainers_step_goes_on_from_its_state(self):
        onnx.checker.check_model("tune.onnx", full_check=True)
        session, state = onnxruntime.InferenceSession("tune.onnx"), read_floats("tune.safetensors")
        inputs = [port.name for port in session.get_inputs()]
        outputs = [port.name.removesuffix(".next") for port in session.get_outputs()]
        self.assertEqual(inputs[:2] + outputs[:2], ["x", "labels", "loss", "accuracy"])
        self.assertLess({"4.weight.lora_B.exp_avg", "1.weight", "1.running_var"}, set(inputs))
        self.assertFalse({"4.weight", "1.bias"} & set(inputs))
        self.assertEqual(set(state), set(inputs[2:]))
        losses = []
        for step, _ in enumerate(self.losses["tune"]):
            batch = {name: np.load(f"{name}.npy")[step % 2 * 5 :] for name in inputs[:2]}
            results = dict(zip(outputs, session.run(None, batch | state), strict=True))
            state = {name: results[name] for name in state}
            losses.append(results["loss"])
        self.assertLess(losses[-1], losses[0] / 2)
        np.testing.assert_allclose(losses, self.losses["tune"], rtol=1e-3, atol=1e-6)

    def test_an_exported_step_skips_what_is_not_finite(self):
        inputs = named_tensors(Path("guarded/test_data_set_0"), "input")
        outputs = runner(Path("guarded"))(inputs | {"x": inputs["x"] * np.float32("nan")})
        self.assertEqual(outputs["optimizer.loss_scale.next"], 32768)
        for name in ["4.weight", "4.weight.exp_avg", "optimizer.steps", "optimizer.schedule_steps"]:
            np.testing.assert_array_equal(outputs[f"{name}.next"], inputs[name])

    def test_the_layout_checks_a_runtime_at_three_sizes(self):
        run, sizes = runner(Path("external")), set()
        for folder in Path("external").glob("test_data_set_*"):
            inputs = named_tensors(folder, "input")
            sizes.add(len(inputs["x"]))
            expected = named_tensors(folder, "output")["output"]
            np.testing.assert_allclose(run(inputs)["output"], expected, rtol=1e-4, atol=1e-5)
        self.assertEqual(len(sizes), 3)

    def test_external_data_is_aligned_and_the_description_is_read(self):
        model = onnx.load("external/model.onnx", load_external_data=False)
        places = {
            tensor.name: int(entry.value)
            for tensor in model.graph.initializer
            for entry in tensor.external_data
            if entry.key == "offset"
        }
        self.assertEqual(places, {"0.weight": 0, "4.weight": 4096})
        facts = model.producer_name, model.producer_version, model.domain, model.doc_string
        self.assertEqual(facts, ("lab", "2", "org.example", "Sorts things."))
        self.assertEqual(model.model_version, 3)
        self.assertEqual([(p.key, p.value) for p in model.metadata_props], [("license", "MIT")])


if __name__ == "__main__":
    tap.main()
