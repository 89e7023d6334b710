"""Puts the recorder in place, once the program has imported PyTorch."""

from __future__ import annotations

import functools
import importlib
import os
import warnings
from pathlib import Path
from typing import Any

import torch

from ..pytorch.common import VERSION
from . import elementwise, losses, norms, pooling, products  # noqa: F401
from .journal import Journal
from .models import Models
from .run import Run
from .saving import Saver
from .stepping import Stepping
from .watcher import Watcher


def run_eagerly(journal: Journal) -> None:
    """Compiled code hides its ops, and PyTorch will not compile under a watcher in any case."""
    compile_anyway = torch.compile

    @functools.wraps(compile_anyway)
    def compile_nothing(*args: Any, **kwargs: Any) -> Any:
        journal.caveats["torch.compile was switched off, so its kernels were not judged"] = None
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
        if VERSION >= (2, 6):
            torch.compiler.set_stance("force_eager")
        else:
            importlib.import_module("torch._dynamo").config.disable = True
        return compile_anyway(*args, **kwargs)

    torch.compile = compile_nothing


def start() -> None:
    scratch, folder, disk, steps = (
        os.environ[f"OPMATCH_RECORD_{name}"] for name in ("SCRATCH", "FOLDER", "DISK", "STEPS")
    )
    journal = Journal(Path(scratch))
    sampled = [int(step) for step in steps.split(",") if step]
    run = Run(journal, Saver(Path(folder), int(disk), sampled, journal))
    watcher = Watcher(run)
    Stepping(watcher)
    Models(watcher)
    run_eagerly(journal)
    os.register_at_fork(after_in_child=run.forked)
    watcher.__enter__()  # type: ignore[no-untyped-call]
