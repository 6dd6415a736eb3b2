"""What the library under test was built with, as meson.build tells every script."""

import os
import unittest

HAS_TEXT = os.environ.get("HAS_TEXT") != "false"
HAS_VULKAN = os.environ.get("HAS_VULKAN") != "false"

PROVIDERS = ("cpu", "vulkan") if HAS_VULKAN else ("cpu",)

needs_vulkan = unittest.skipUnless(HAS_VULKAN, "the vulkan option is off")
