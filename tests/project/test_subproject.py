"""The working tree as a meson subproject, cloned from a repository that is made of it.

It is built unoptimized and with its options off, which is quickest, and shows that those compile.
With WHOLE in the environment, as in ./dev package, they are on and the library is static.
"""

import json
import os
import re
from pathlib import Path

import tap
from outside import ROOT, OutsideTest, recipe

IS_WHOLE = "WHOLE" in os.environ
OPTIONS = ["--force-fallback-for=cameo", "-Ddebug=false", "-Dwarning_level=2", "-Dwerror=true"]
if IS_WHOLE:
    OPTIONS += ["-Ddefault_library=static", "-Dcameo:mpi=enabled"]
else:
    OPTIONS += ["-Dcameo:vulkan=false", "-Dcameo:text=false"]

PROBE = """
#include <cameo/cameo.h>
int main(void) { return puts(cm_error_of(cm_device_open("vulkan:99"))) < 0; }
"""


class Subproject(OutsideTest):
    def make_repository(self):
        repository = Path("cameo.git").resolve()
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-C", ROOT]
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        self.output_of("git", "init", "--bare", repository, **alone)
        self.output_of(*git, "add", "--all", **alone)
        self.output_of(*git, *author, "commit", "--message", "Test", **alone)
        return repository.as_uri()

    def introspect(self, what):
        return json.loads(Path(f"build/meson-info/intro-{what}.json").read_text())

    def test_the_first_program(self):
        meson = os.environ["MESON"]
        Path("subprojects").mkdir()
        wrap = re.sub(r"file://\S+", self.make_repository(), recipe("ini"))
        Path("subprojects/cameo.wrap").write_text(wrap)
        library = "cameo-mpi" if IS_WHOLE else "cameo"
        probe = f"executable('probe', 'probe.c', dependencies: dependency('{library}'))\n"
        Path("meson.build").write_text(recipe("meson") + probe)
        Path("probe.c").write_text(PROBE)
        self.write_first_program()

        printed = self.output_of(meson, "setup", "build", *OPTIONS)
        printed += self.output_of(meson, "compile", "-C", "build")
        self.assertNotRegex(printed, r"(?i)(warning|deprecation|notice):")
        self.check_first_program("build/first")
        self.assertEqual("its vulkan option" in self.output_of("build/probe"), not IS_WHOLE)
        self.assertEqual("libcameo.so.0" in self.needed_by("build/first"), not IS_WHOLE)

        targets = self.introspect("targets")
        programs = {target["name"] for target in targets if target["type"] == "executable"}
        self.assertEqual(programs, {"first", "probe"})
        self.assertEqual(self.introspect("tests"), [])
        kinds = {Path(path).suffixes[0] for path in self.introspect("installed").values()}
        self.assertEqual(kinds, set() if IS_WHOLE else {".so"})

        options = {option["name"]: option["value"] for option in self.introspect("buildoptions")}
        self.assertEqual((options["c_std"], options["optimization"]), ("none", "0"))
        [first] = [target for target in targets if target["name"] == "first"]
        flags = first["target_sources"][0]["parameters"]
        self.assertEqual("-DCM_NO_TEXT" in flags, not IS_WHOLE)
        self.assertEqual({"-w", "-Wpedantic", "-D_GNU_SOURCE", "-std=c11"} & {*flags}, set())
        self.assertEqual([flag for flag in flags if flag.endswith("cameo/src")], [])


if __name__ == "__main__":
    tap.main()
