"""Trainings under Open MPI, whose ranks talk over the loopback interface alone."""

import gzip
import os
import struct
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from built import needs_vulkan

RANK = os.environ["RANK"]
# For root, in a container, on fewer free cores than ranks, with no search for network hardware.
SETTINGS = {
    "CAMEO_PROVIDER": "cpu",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_plm_rsh_agent": "",
    "OMPI_MCA_pml": "ob1",
}


def launch(ranks, *command, **settings):
    """No ranks means no mpirun."""
    mpirun = [os.environ["MPIRUN"], "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    return subprocess.run(
        [*(mpirun if ranks else []), *command],
        env=os.environ | SETTINGS | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )


def scores(name):
    table = np.genfromtxt(f"{name}.0.csv", delimiter=",", names=True)
    return np.array([table["loss"], table["val_loss"]])


class Ranks(unittest.TestCase):
    def train(self, ranks, *runs, **settings):
        done = launch(ranks, RANK, *runs, **settings)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def assert_ends(self, run, *causes):
        done = launch(2, RANK, run)
        self.assertNotEqual(done.returncode, 0)
        for cause in causes:
            self.assertRegex(done.stderr, cause)

    def variables(self, name, ranks):
        """Those of every rank, which must be the same to the bit."""
        for rank in range(1, ranks):
            self.assertEqual(
                Path(f"{name}.{rank}.npy").read_bytes(), Path(f"{name}.0.npy").read_bytes()
            )
        return np.load(f"{name}.0.npy")

    def test_ranks_match_one_process_at_their_whole_batch(self):
        """Each takes 10 steps."""
        self.train(0, "one,batch=8", "start,batch=8,stop=1")
        self.train(2, "two,batch=4", "eager,batch=4,eager=1", "parts,batch=2,accumulate=2")
        self.train(4, "four,batch=2", "mixed,batch=2,mixed=1")
        expected = self.variables("one", 1)
        self.assertGreater(np.abs(expected - self.variables("start", 1)).max(), 0.01)
        for name, ranks in [("two", 2), ("eager", 2), ("parts", 2), ("four", 4)]:
            with self.subTest(name):
                np.testing.assert_allclose(self.variables(name, ranks), expected, rtol=0, atol=1e-5)
                np.testing.assert_allclose(scores(name), scores("one"), rtol=0, atol=1e-5)
        np.testing.assert_allclose(self.variables("mixed", 4), expected, rtol=0, atol=2e-3)
        written = sorted(path.name for path in Path().glob("two.*") if path.suffix != ".npy")
        self.assertEqual(written, ["two.0.checkpoint", "two.0.csv"])

    def test_ranks_stay_identical_and_resume_exactly_though_their_masks_differ(self):
        """The last batch of an epoch does not divide among three."""
        self.train(3, "whole,dropout=1", "broken,dropout=1,stop=3", "broken,dropout=1")
        np.testing.assert_array_equal(self.variables("broken", 3), self.variables("whole", 3))
        masks = {np.load(f"whole.{rank}.mask.npy").tobytes() for rank in range(3)}
        self.assertEqual(len(masks), 3)

    def test_a_killed_rank_ends_the_job_and_leaves_the_checkpoint_whole(self):
        self.assert_ends("killed,dropout=1,every=1,die=7", "signal 9")
        self.assertEqual([*Path().glob("*.npy")], [])
        self.assertTrue(Path("killed.0.checkpoint").exists())
        self.train(2, "killed,dropout=1", "whole,dropout=1")
        np.testing.assert_array_equal(self.variables("killed", 2), self.variables("whole", 2))

    def test_one_rank_s_failure_reaches_the_other(self):
        self.assert_ends("a,fail=2", "rank 1: the disk is on fire", "rank 0: .*rank 1 has left")
        self.assert_ends("b,wider=1", "rank 0: 4.weight: the ranks are out of step")
        self.assert_ends(
            "c,nan=1", "rank 1: step 1: .*not finite", "rank 0: step 1: .*another rank"
        )

    @needs_vulkan
    def test_ranks_on_vulkan_match_one_process(self):
        self.train(0, "one,batch=8")
        self.train(2, "two,batch=4", CAMEO_PROVIDER="vulkan")
        np.testing.assert_allclose(
            self.variables("two", 2), self.variables("one", 1), rtol=0, atol=1e-5
        )

    def test_the_example_learns(self):
        for part, count in [("train", 512), ("t10k", 64)]:
            labels = np.arange(count, dtype=np.uint8) % 10
            images = np.repeat(np.arange(28) // 2 == labels[:, None], 28, 1).astype(np.uint8) * 255
            for name, array in [
                ("images-idx3", images.reshape(-1, 28, 28)),
                ("labels-idx1", labels),
            ]:
                header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
                Path(f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
        done = launch(2, os.environ["EXAMPLE"], ".")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stdout.count("wrote"), 1)
        session = onnxruntime.InferenceSession("data_parallel.onnx")
        [logits] = session.run(None, {"image": images.reshape(-1, 1, 28, 28) / np.float32(255)})
        self.assertGreater((logits.argmax(1) == labels).mean(), 0.9)

    def test_libcameo_does_not_link_mpi(self):
        linked = subprocess.check_output(["ldd", os.environ["LIBRARY"]], text=True)
        self.assertIn("libpng", linked)
        self.assertNotIn("libmpi", linked)


if __name__ == "__main__":
    tap.main()
