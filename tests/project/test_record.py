"""The headers keep the recorded interface, and a break of any kind would be seen."""

import shutil
import sys
import unittest
from pathlib import Path

import tap

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "scripts"))

from check_interface import changes  # noqa: E402

BREAKS = {
    "a function goes": ("base.h", "CM_API int cm_threads(void);", ""),
    "a macro goes": ("arrange.h", "#define CM_END INT64_MAX", ""),
    "an argument widens": ("base.h", "cm_set_threads(int count)", "cm_set_threads(long count)"),
    "a field comes first": ("reduce.h", "    bool smallest;", "    int new;\n    bool smallest;"),
    "an enumerator moves": ("error.h", "    CM_OK = 0,", "    CM_OK = 0,\n    CM_ERROR_NEW,"),
    "a limit changes": ("shape.h", "#define CM_MAX_RANK 8", "#define CM_MAX_RANK 9"),
}
ADDITIONS = {
    "a function": (
        "base.h",
        "CM_API int cm_threads",
        "CM_API int cm_new(void);\nCM_API int cm_threads",
    ),
    "an enumerator": ("error.h", "} cm_status;", "    CM_ERROR_NEW,\n} cm_status;"),
}


def changes_after(header, old, new):
    shutil.copytree(ROOT / "include", "include", dirs_exist_ok=True)
    path = Path("include/cameo", header)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return changes(Path("include").resolve())


class Record(unittest.TestCase):
    def test_the_headers_keep_it(self):
        self.assertEqual(changes(ROOT / "include"), "")

    def test_breaks_are_seen(self):
        for name, edit in BREAKS.items():
            with self.subTest(name):
                self.assertRegex(changes_after(*edit), "cm_|CM_")

    def test_additions_pass(self):
        for name, edit in ADDITIONS.items():
            with self.subTest(name):
                self.assertEqual(changes_after(*edit), "")


if __name__ == "__main__":
    tap.main()
