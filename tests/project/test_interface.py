"""The headers, the shared library and the README, as a program outside the project meets them."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import compilers
import onnxruntime
import tap
from compilers import LIBRARY, LINK, ROOT

import onnx

HEADERS = sorted((ROOT / "include/cameo").glob("*.h"))

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
C = [*compilers.C, *STRICT]
CXX = [*compilers.CXX, *STRICT]

SHAPES = """
#include <cameo/cameo.h>
int main(void) {
    char text[64];
    const char *name = "width";
    size_t count = 3;
    cm_scope scope = cm_scope_begin();
    cm_tensor *x = cm_ones(CM_SHAPE(2, count, 0 + 4L));
    cm_shape mixed = CM_SHAPE("batch", cm_dim_of(x, 1), 0, name);
    puts(cm_shape_format(mixed, text, sizeof text));
    puts(cm_shape_format(CM_SCALAR_SHAPE, text, sizeof text));
    x = cm_slice(cm_permute(x, CM_AXES(2, 0, 1)), 0, 1, CM_END);
    puts(cm_shape_format(cm_shape_of(x), text, sizeof text));
    return cm_scope_end(scope);
}
"""


class Interface(unittest.TestCase):
    def output_of(self, *command, source=None):
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def run_program(self, compiler, source):
        self.output_of(*compiler, "-", "-o", "program", *LINK, source=source)
        return self.output_of("./program")

    def exported(self):
        table = self.output_of("nm", "--dynamic", "--defined-only", LIBRARY)
        return {line.split()[-1] for line in table.splitlines()}

    def check_each_header(self, compiler):
        self.assertGreater(len(HEADERS), 1)
        for header in HEADERS:
            with self.subTest(header.name):
                twice = f"#include <cameo/{header.name}>\n" * 2
                self.output_of(*compiler, "-fsyntax-only", "-", source=twice)

    def test_each_header_compiles_alone_as_c(self):
        self.check_each_header(C)

    def test_each_header_compiles_alone_as_cxx(self):
        self.check_each_header(CXX)

    def test_cameo_h_includes_all_the_others(self):
        included = re.findall(
            r"#include <cameo/(.*)>", (ROOT / "include/cameo/cameo.h").read_text()
        )
        self.assertCountEqual([*included, "cameo.h", "mpi.h"], [header.name for header in HEADERS])

    def test_the_shape_macros_work_in_c_and_cxx(self):
        for compiler in (C, CXX):
            printed = self.run_program(compiler, SHAPES)
            self.assertEqual(printed, "[batch, 3, 0, width]\n[]\n[3, 2, 3]\n")

    def test_an_option_without_its_name_does_not_pass_in_silence(self):
        for call, is_right in [
            ("cm_sum(0, 1)", False),
            ("cm_nn_conv2d(3, 16, 3, 2)", False),
            ("cm_nn_upsample(2)", False),
            ("cm_nn_conv2d(3, 16, 3, .stride = 2)", True),
        ]:
            source = f"#include <cameo/cameo.h>\nint main(void) {{ return !{call}; }}\n"
            command = [*compilers.C, "-Werror", "-fsyntax-only", "-"]
            done = subprocess.run(command, input=source, capture_output=True, text=True)
            self.assertEqual(done.returncode == 0, is_right, call + done.stderr)

    def test_only_cm_symbols_are_exported(self):
        self.assertEqual({name for name in self.exported() if not name.startswith("cm_")}, set())

    def test_the_exports_are_exactly_what_the_headers_declare(self):
        text = self.output_of(*C, "-E", "-P", ROOT / "include/cameo/cameo.h")
        statements = re.split(r"[;{}]", text)
        declared = {
            match[1]
            for statement in statements
            if not re.match(r"\s*(typedef|static|return)\b", statement)
            and (match := re.search(r"\b(cm_\w+)\s*\((?!\*)", statement))
        }
        self.assertIn("cm_version", declared)
        self.assertEqual(declared, self.exported())

    def test_the_version_is_the_build_s(self):
        source = "#include <cameo/cameo.h>\nint main(void) { return puts(cm_version()) < 0; }\n"
        self.assertEqual(self.run_program(C, source).strip(), os.environ["VERSION"])

    def test_the_readme_s_first_program_writes_a_valid_model(self):
        readme = (ROOT / "README.md").read_text()
        self.run_program(C, re.search(r"^```c\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[1])
        [model] = Path().glob("*.onnx")
        onnx.checker.check_model(model, full_check=True)
        self.assertTrue(onnxruntime.InferenceSession(model).get_outputs())


if __name__ == "__main__":
    tap.main()
