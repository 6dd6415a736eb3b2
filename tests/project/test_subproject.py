"""The working tree as a meson subproject, cloned from a repository that is made of it.

It is built unoptimized and with its options off, which is quickest, and shows that those compile.
"""

import json
import os
import re
from pathlib import Path

import tap
from outside import ROOT, OutsideTest, recipe

OPTIONS = [
    "--force-fallback-for=cameo",
    "-Ddebug=false",
    "-Dwarning_level=2",
    "-Dwerror=true",
    "-Dcameo:vulkan=false",
    "-Dcameo:text=false",
]

WITHOUT_VULKAN = """
#include <cameo/cameo.h>
int main(void) { return puts(cm_error_of(cm_device_open("vulkan"))) < 0; }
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
        probe = "executable('probe', 'probe.c', dependencies: dependency('cameo'))\n"
        Path("meson.build").write_text(recipe("meson") + probe)
        Path("probe.c").write_text(WITHOUT_VULKAN)
        self.write_first_program()

        printed = self.output_of(meson, "setup", "build", *OPTIONS)
        printed += self.output_of(meson, "compile", "-C", "build")
        self.assertNotRegex(printed, r"(?i)(warning|deprecation|notice):")
        self.check_first_program("build/first")
        self.assertIn("without its vulkan option", self.output_of("build/probe"))

        targets = self.introspect("targets")
        programs = {target["name"] for target in targets if target["type"] == "executable"}
        self.assertEqual(programs, {"first", "probe"})
        self.assertEqual(self.introspect("tests"), [])
        for path in self.introspect("installed").values():
            self.assertRegex(path, r"/libcameo\.so")

        options = {option["name"]: option["value"] for option in self.introspect("buildoptions")}
        self.assertEqual((options["c_std"], options["optimization"]), ("none", "0"))
        [first] = [target for target in targets if target["name"] == "first"]
        flags = first["target_sources"][0]["parameters"]
        self.assertIn("-DCM_NO_TEXT", flags)
        self.assertEqual({"-w", "-Wpedantic", "-D_GNU_SOURCE", "-std=c11"} & {*flags}, set())
        self.assertEqual([flag for flag in flags if flag.endswith("cameo/src")], [])


if __name__ == "__main__":
    tap.main()
