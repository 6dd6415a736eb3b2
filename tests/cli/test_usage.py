import os
import re
from pathlib import Path

import tap
from built import HAS_TEXT, HAS_VULKAN
from command import CommandTest, identity_model, save_array

COMMANDS = ["run", "test", "inspect", "bench", "convert", "train", "grad", "diff", "providers"]
if HAS_TEXT:
    COMMANDS += ["tokenize", "classify", "embed", "generate"]


class Usage(CommandTest):
    def test_version(self):
        self.assertRegex(self.cameo("--version").stdout, r"^cameo \d+\.\d+\.\d+\n$")

    def test_help_lists_the_commands(self):
        done = self.cameo("--help")
        self.assertEqual(re.findall(r"^  (\w+) ", done.stdout, re.MULTILINE), COMMANDS)
        self.assertEqual(done.stderr, "")

    def test_the_manual_has_every_flag_that_help_has(self):
        manual = (Path(__file__).parents[2] / "docs/command.md").read_text()
        for command in COMMANDS:
            text = self.cameo(command, "--help").stdout
            self.assertTrue(text.startswith(f"usage: cameo {command} "))
            self.assertLessEqual(max(map(len, text.splitlines())), 80)
            for flag in re.findall(r"--[a-z-]+", text):
                self.assertIn(flag, manual)

    def test_wrong_usage_is_status_2_before_any_file_is_read(self):
        for line, cause in [
            ("", "usage: cameo"),
            ("fly", "no command 'fly'"),
            ("--fly", "no option '--fly'"),
            ("--version now", "nothing may follow"),
            ("run", "needs a MODEL"),
            ("test", "needs a DIR"),
            ("inspect a b", "takes one MODEL"),
            ("inspect a --threads 2", "no option '--threads'"),
            ("inspect a --js", "no option '--js'"),
            ("run a --thr=2", "no option '--thr=2'"),
            ("inspect a -x", "no option '-x'"),
            ("inspect a --json=yes", "--json takes no value"),
            ("run a --input", "--input needs a value"),
            ("run a --output-dir=", "--output-dir needs a value"),
            ("run a --format csv", "npy or pb"),
            ("run a --threads 0", "from 1"),
            ("run a --threads 2x", "not '2x'"),
            ("run a --threads 4294967297", "not '4294967297'"),
            ("run a --provider abacus", "there are: cpu"),
            ("run a --provider vulkan:", "a number or a name must follow"),
            ("test a --rtol -1", "0 or more"),
            ("test a --atol nan", "0 or more"),
            ("bench a --seconds 0", "above 0"),
            ("bench a --seconds 1 --runs 1", "exclude each other"),
            ("bench a --dim batch", "NAME=N"),
            ("bench a --dim batch=-1", "NAME=N"),
        ]:
            with self.subTest(line):
                self.assert_fails(line.split(), cause, status=2)

    def test_flags_may_come_first_and_two_dashes_end_them(self):
        identity_model(path="-m.onnx")
        self.assertTrue(self.cameo("inspect", "--json", "--", "-m.onnx").stdout.startswith("{"))

    def test_a_missing_or_foreign_model_is_status_1(self):
        Path("page.onnx").write_text("<html>Not found</html>")
        for command in ("run", "inspect", "bench"):
            self.assert_fails([command, "absent.onnx"], "absent.onnx", "No such file")
            self.assert_fails([command, "page.onnx"], "page.onnx", "not an ONNX model")

    def test_a_missing_device_is_status_1(self):
        cause = "99" if HAS_VULKAN else "built without its vulkan option"
        for command in ("run", "test", "bench"):
            self.assert_fails([command, identity_model(), "--provider", "vulkan:99"], cause)

    def test_a_failed_write_to_stdout_is_status_1(self):
        model, array = identity_model(), save_array("x.npy", [1])
        reader, closed_pipe = os.pipe()
        os.close(reader)
        for arguments in [
            ["--help"],
            ["--version"],
            ["run", "--help"],
            ["run", model, "--input", array],
            ["inspect", model],
            ["inspect", model, "--json"],
            ["bench", model, "--runs", "1"],
        ]:
            with self.subTest(arguments), open("/dev/full", "w") as full:
                for stdout, cause in [(full, "No space left"), (closed_pipe, "Broken pipe")]:
                    self.assertIn(cause, self.cameo(*arguments, stdout=stdout, status=1).stderr)
        os.close(closed_pipe)


if __name__ == "__main__":
    tap.main()
