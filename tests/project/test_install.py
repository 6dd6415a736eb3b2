"""What `meson install` makes of BUILD, or what a package has put in the folder STAGED.

Either lies somewhere other than its prefix, so these also show that an installation can move.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import tap
from built import HAS_TEXT, HAS_VULKAN
from outside import ROOT, OutsideTest, recipe

HAS_MPI = os.environ["HAS_MPI"] == "true"
MOST_BYTES = 4_000_000

CLUSTER = """
#include <cameo/mpi.h>
int main(int count, char **words) { return count > 1 && words && cm_mpi_cluster(); }
"""

temporary = tempfile.TemporaryDirectory(prefix="cameo-test-")


@functools.cache
def stage():
    if "STAGED" in os.environ:
        return Path(os.environ["STAGED"])
    install = ["install", "-C", os.environ["BUILD"], "--no-rebuild", "--quiet"]
    # `ninja uninstall` needs the log of the user's own installation.
    log = Path(os.environ["BUILD"], "meson-logs/install-log.txt")
    earlier = log.read_bytes() if log.exists() else b""
    try:
        subprocess.run([os.environ["MESON"], *install, "--destdir", temporary.name], check=True)
    finally:
        log.write_bytes(earlier)
    return Path(temporary.name)


def installed(name):
    [path] = stage().rglob(name)
    return path


def loader():
    return {"LD_LIBRARY_PATH": str(installed("libcameo.so").parent)}


class Files(OutsideTest):
    def symbols(self, *arguments):
        table = self.output_of("nm", "--defined-only", *arguments)
        return set(re.findall(r"^\w+ [A-Za-z] (\S+)$", table, re.MULTILINE))

    def test_every_public_header_is_there(self):
        public = {path.name for path in (ROOT / "include/cameo").iterdir()}
        found = {path.name for path in installed("cameo.h").parent.iterdir()}
        self.assertEqual(found, public if HAS_MPI else public - {"mpi.h"})

    def test_the_manual_s_pages_lead_to_each_other_and_to_the_examples(self):
        for page in installed("README.md").parent.rglob("*.md"):
            for link in re.findall(r"\]\(([\w./-]+\.md|\.\./examples/[\w./-]+)", page.read_text()):
                self.assertTrue((page.parent / link).exists(), f"{page.name}: {link}")

    def test_every_global_symbol_starts_with_cm(self):
        for name in ["libcameo", "libcameo-mpi"] if HAS_MPI else ["libcameo"]:
            shared = self.symbols("--dynamic", installed(f"{name}.so"))
            static = self.symbols("--extern-only", installed(f"{name}.a"))
            self.assertTrue(shared and shared <= static)
            self.assertEqual({each for each in static if not each.startswith("cm_")}, set())

    def test_the_library_links_neither_vulkan_nor_mpi(self):
        needed = " ".join(self.needed_by(installed("libcameo.so.0")))
        self.assertIn("libc.so", needed)
        self.assertNotRegex(needed, "vulkan|mpi")

    @unittest.skipIf(os.environ.get("OPTIMIZATION", "2") != "2", "it is not the default build")
    def test_the_stripped_library_is_under_4_mb(self):
        self.output_of("strip", "-o", "stripped", installed("libcameo.so"))
        self.assertLess(Path("stripped").stat().st_size, MOST_BYTES)

    def test_the_command_loads_the_installed_library(self):
        search = self.output_of("objdump", "-p", installed("bin/cameo"))
        paths = re.findall(r"R(?:UN)?PATH +(\S+)", search)
        if installed("bin/cameo") == stage() / "usr/bin/cameo":
            self.assertEqual(paths, [])
        else:
            loaded = re.search(
                r"libcameo\S* => (\S+)", self.output_of("ldd", installed("bin/cameo"))
            )
            self.assertTrue(installed("libcameo.so").samefile(loaded[1]))

    def test_the_man_page_and_completion_are_what_the_command_prints(self):
        for path, arguments in {
            "man1/cameo.1*": ["--manual"],
            "bash-completion/completions/cameo": ["--completion", "bash"],
            "zsh/*/_cameo": ["--completion", "zsh"],
            "fish/vendor_completions.d/cameo.fish": ["--completion", "fish"],
        }.items():
            printed = self.output_of(installed("bin/cameo"), *arguments, **loader())
            self.assertEqual(self.output_of("zcat", "--force", installed(path)), printed)


class PkgConfig(OutsideTest):
    def shell(self, line):
        folder = str(installed("cameo.pc").parent)
        return self.output_of(
            "sh", "-c", line, PKG_CONFIG_PATH=folder, PKG_CONFIG_SYSROOT_DIR=str(stage())
        )

    def test_the_first_program(self):
        self.write_first_program()
        self.shell(recipe("sh", "--libs cameo"))
        self.assertIn("libcameo.so.0", self.needed_by("first"))
        self.check_first_program("./first", **loader())
        described = self.output_of(installed("bin/cameo"), "inspect", "circle.onnx", **loader())
        self.assertIn("point", described)

    def test_the_first_program_finds_a_library_outside_the_loader_s_path(self):
        self.write_first_program()
        self.shell(recipe("sh", "-rpath"))
        self.check_first_program("./first")

    def test_the_first_program_with_the_static_library(self):
        self.write_first_program()
        self.shell(recipe("sh", "--static"))
        self.assertNotIn("libcameo.so.0", self.needed_by("first"))
        self.check_first_program("./first")

    def test_the_version_and_the_options(self):
        version = self.output_of(installed("bin/cameo"), "--version", **loader())
        self.assertEqual("cameo " + self.shell("pkg-config --modversion cameo"), version)
        self.assertEqual("-DCM_NO_TEXT" in self.shell("pkg-config --cflags cameo"), not HAS_TEXT)

    @unittest.skipUnless(HAS_MPI, "the mpi option is off")
    def test_mpi(self):
        Path("rank.c").write_text(CLUSTER)
        self.shell("cc rank.c $(pkg-config --cflags --libs cameo-mpi) -o rank")
        self.assertIn("libcameo-mpi.so.0", self.needed_by("rank"))
        self.output_of("./rank", **loader())

    def test_a_model_from_cxx_runs_in_python(self):
        Path("square.cpp").write_text((ROOT / "examples/from_cxx.cpp").read_text())
        strict = "-std=c++17 -Wall -Wextra -Wpedantic -Werror"
        self.shell(f"c++ {strict} square.cpp $(pkg-config --cflags --libs cameo) -o square")
        pairs = re.findall(r"(\S+) squared is about (\S+)", self.output_of("./square", **loader()))
        self.assertEqual(len(pairs), 3)
        for x, y in pairs:
            self.assertAlmostEqual(float(y), float(x) ** 2, delta=0.02)

        script = [sys.executable, ROOT / "examples/from_python.py"]
        printed = self.output_of(*script, "square.onnx", pairs[1][0], **loader())
        self.assertAlmostEqual(float(printed), float(pairs[1][1]), delta=1e-5)
        failed = self.attempt(*script, "absent.onnx", "1", **loader())
        self.assertEqual(failed.returncode, 1)
        self.assertRegex(failed.stdout, r"\A.*absent.onnx.*No such file.*\n\Z")


class CMake(OutsideTest):
    def configure(self, text):
        Path("CMakeLists.txt").write_text(text)
        prefix = installed("bin/cameo").parents[1]
        return self.attempt("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")

    def build(self, text):
        self.write_first_program()
        done = self.configure(text)
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertNotIn("Warning", done.stdout)
        self.output_of("cmake", "--build", "build")
        self.check_first_program("build/first")
        return self.needed_by("build/first")

    def test_the_first_program(self):
        text = recipe("cmake")
        if HAS_MPI:
            Path("rank.c").write_text(CLUSTER)
            text += "add_executable(rank rank.c)\ntarget_link_libraries(rank cameo::mpi)\n"
        self.assertIn("libcameo.so.0", self.build(text))

    def test_the_first_program_with_the_static_library(self):
        text = recipe("cmake").replace("REQUIRED", "REQUIRED static")
        self.assertNotIn("libcameo.so.0", self.build(text.replace("::cameo", "::static")))

    def test_versions_and_components(self):
        expected = {
            "0.0.1": True,
            "999": False,
            "0.0.1...<0.1": False,
            "0.1...999": True,
            "COMPONENTS mpi": HAS_MPI,
            "COMPONENTS text": HAS_TEXT,
            "COMPONENTS vulkan": HAS_VULKAN,
            "COMPONENTS cuda": False,
            "OPTIONAL_COMPONENTS cuda": True,
        }
        text = "cmake_minimum_required(VERSION 3.19)\nproject(probe C)\n"
        for request in expected:
            text += f'find_package(cameo {request} QUIET)\nmessage("{request}=${{cameo_FOUND}}")\n'
        answers = re.findall(r"^(.*)=(\w*)$", self.configure(text).stdout, re.MULTILINE)
        self.assertEqual({request: found == "1" for request, found in answers}, expected)


if __name__ == "__main__":
    tap.main()
