"""Puts the recorder in place, once the program has imported PyTorch."""

from __future__ import annotations

import os
from pathlib import Path

from . import elementwise, losses, norms, pooling, products  # noqa: F401
from .detours import keep_ctc_on_its_path, run_eagerly
from .journal import Journal
from .models import Models
from .run import Run
from .saving import Saver
from .stepping import Stepping
from .watcher import Watcher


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
    keep_ctc_on_its_path()
    os.register_at_fork(after_in_child=run.forked)
    watcher.__enter__()  # type: ignore[no-untyped-call]
