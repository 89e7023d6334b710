"""Noticing that Triton's kernels run, which PyTorch's dispatcher does not see."""

from __future__ import annotations

import sys
from typing import Any

from .journal import Journal


def watch_triton(journal: Journal) -> None:
    """It does nothing until the program has imported Triton."""
    kernels: Any = getattr(sys.modules.get("triton.runtime.jit"), "KernelInterface", None)
    if kernels is None or hasattr(kernels.__getitem__, "watched"):
        return
    on_grid = kernels.__getitem__

    def watched(kernel: Any, grid: Any) -> Any:
        journal.unseen["Triton's kernels"] = None
        return on_grid(kernel, grid)

    vars(watched)["watched"] = True
    kernels.__getitem__ = watched
