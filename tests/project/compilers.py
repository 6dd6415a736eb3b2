"""Commands that compile a program from standard input against this build."""

import os
import shlex
from pathlib import Path

from built import HAS_TEXT

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ["LIBRARY"])

FLAGS = [f"-I{ROOT / 'include'}", *([] if HAS_TEXT else ["-DCM_NO_TEXT"])]
C = [*shlex.split(os.environ["CC"]), "-std=c11", *FLAGS, "-x", "c"]
CXX = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", *FLAGS, "-x", "c++"]
LINK = [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lcameo", "-lm"]
if os.environ["SANITIZE"] != "none":
    LINK.append(f"-fsanitize={os.environ['SANITIZE']}")
