"""Where the rest of opmatch is, and the `opmatch` command of a wheel."""

import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel has a whole install within the package. An install has the package within it.
PREFIX = PACKAGE / "prefix" if (PACKAGE / "prefix").is_dir() else PACKAGE.parents[3]
PROGRAM = PREFIX / "bin" / "opmatch"
HOME = PREFIX / "lib" / "opmatch" / "python"


def main() -> None:
    """Python backends then run in the environment that has the wheel."""
    os.environ.setdefault("OPMATCH_PYTHON", sys.executable)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python has it ignored
    os.execv(PROGRAM, ["opmatch", *sys.argv[1:]])
