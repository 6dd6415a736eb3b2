"""Reading external data, which has to stay within the model's folder."""

import os
from pathlib import Path

import numpy as np
import tap
from command import FLOAT, CommandTest, save_model

import onnx
from onnx import TensorProto, helper

WEIGHTS = np.arange(4, dtype=np.float32)


def external_model(path="folder/model.onnx", **entries):
    nodes = [helper.make_node("Neg", ["w"], ["y"])]
    model = onnx.load(save_model(path, nodes, [], [("y", FLOAT, [4])], {"w": WEIGHTS}))
    [tensor] = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    Path(path).write_bytes(model.SerializeToString())
    return path


def write_data(path, before=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(bytes(before) + WEIGHTS.tobytes())


class External(CommandTest):
    def assert_runs(self, model):
        self.cameo("run", model, "--output-dir", "out", "--provider", "cpu")
        np.testing.assert_array_equal(np.load("out/output_0.npy"), -WEIGHTS)

    def assert_refused(self, model, cause):
        self.assert_fails(["run", model, "--provider", "cpu"], "the external data of 'w'", cause)
        self.assertIn("parameters: 4", self.cameo("inspect", model).stdout)

    def test_as_the_onnx_package_writes_it(self):
        nodes = [
            helper.make_node(
                "Constant", [], ["c"], value=onnx.numpy_helper.from_array(WEIGHTS, "c")
            ),
            helper.make_node("Sub", ["c", "w"], ["y"]),
        ]
        model = onnx.load(save_model("m.onnx", nodes, [], [("y", FLOAT, [4])], {"w": 2 * WEIGHTS}))
        onnx.save(
            model,
            "m.onnx",
            save_as_external_data=True,
            location="m.bin",
            size_threshold=0,
            convert_attribute=True,
        )
        self.assertEqual(Path("m.bin").stat().st_size, 32)
        self.assert_runs("m.onnx")

    def test_an_odd_offset_a_subfolder_and_a_link_within(self):
        write_data("folder/deep/w..bin", before=3)
        self.assert_runs(external_model(location="deep/w..bin", offset=3))
        os.symlink("deep/w..bin", "folder/link")
        self.assert_runs(external_model(location="link", offset=3, length=16))

    def test_a_cache_of_links_into_one_store(self):
        external_model("cache/blobs/aa", location="model.onnx_data")
        write_data("cache/blobs/bb")
        os.makedirs("cache/snapshots/1/onnx")
        os.symlink("../../../blobs/aa", "cache/snapshots/1/onnx/model.onnx")
        os.symlink("../../../blobs/bb", "cache/snapshots/1/onnx/model.onnx_data")
        self.assert_runs("cache/snapshots/1/onnx/model.onnx")

        write_data("cache/other")
        os.remove("cache/snapshots/1/onnx/model.onnx_data")
        os.symlink("../../../other", "cache/snapshots/1/onnx/model.onnx_data")
        self.assert_refused("cache/snapshots/1/onnx/model.onnx", "leads out of the folder")

    def test_nothing_outside_the_folder_is_read(self):
        write_data("outside.bin")
        write_data("folder2/w.bin")
        write_data("folder/deep/w.bin")
        for location in [
            "../outside.bin",
            "deep/../../outside.bin",
            Path("outside.bin").resolve(),
            "",
        ]:
            self.assert_refused(external_model(location=location), "not a path within the folder")
        os.symlink("../outside.bin", "folder/file")
        os.symlink("../folder2", "folder/door")
        for location in ["file", "door/w.bin"]:
            self.assert_refused(external_model(location=location), "leads out of the folder")

    def test_offsets_and_lengths_are_checked(self):
        write_data("folder/w.bin")
        os.mkfifo("folder/pipe")
        for entries, cause in [
            ({"offset": 1}, "has 16 bytes, too few for 16 at offset 1"),
            ({"offset": 2**64 - 1}, "too few"),
            ({"offset": 2**64}, "is not a number of bytes"),
            ({"offset": -1}, "is not a number of bytes"),
            ({"length": "16 "}, "is not a number of bytes"),
            ({"length": 12}, "its length is 12, but its shape needs 16"),
            ({"length": 2**62}, "but its shape needs 16"),
            ({"location": "absent"}, "No such file"),
            ({"location": "pipe"}, "not a regular file"),
            ({"location": "."}, "leads out of the folder"),
        ]:
            self.assert_refused(external_model(**{"location": "w.bin"} | entries), cause)


if __name__ == "__main__":
    tap.main()
