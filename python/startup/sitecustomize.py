"""`opmatch record` puts this folder on PYTHONPATH, so that any Python which it leads to runs this.

Nothing happens until the program imports PyTorch, since it may first set variables for it.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def start(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (2, 1):
        print(f"opmatch: record needs PyTorch 2.1 or later, not {version}", file=sys.stderr)
        return
    sys.path.insert(0, os.path.dirname(HERE))
    try:
        importlib.import_module("opmatch.record.start").start()
    finally:
        sys.path.remove(os.path.dirname(HERE))


class AfterTorch:
    """A finder that leaves the finding to the others. Programs also ask it without importing."""

    busy = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name != "torch" or self.busy:
            return None
        self.busy = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.busy = False
        if spec and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_start(module: Any) -> None:
                execute(module)
                sys.meta_path.remove(self)
                start(module.__version__)

            spec.loader.exec_module = execute_and_start
        return spec


if "OPMATCH_RECORD_FOLDER" in os.environ:
    sys.meta_path.insert(0, AfterTorch())

# The interpreter's own file of this name, which this one has hidden, runs too.
sys.path[:] = [folder for folder in sys.path if folder != HERE]
this = sys.modules.pop(__name__)
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
else:
    sys.modules[__name__] = this
