"""Puts the recorder in place, once the program has imported PyTorch."""

from __future__ import annotations

import json
import os
from pathlib import Path

from . import codes, elementwise, losses, norms, pooling, products  # noqa: F401
from .derivatives import watch_functions
from .detours import keep_ctc_on_its_path, run_eagerly
from .journal import Journal
from .models import Models
from .references import References
from .run import Run
from .saving import Saver
from .stepping import Stepping
from .watcher import Watcher


def start() -> None:
    scratch, folder, disk, steps, references = (
        os.environ[f"OPMATCH_RECORD_{name}"]
        for name in ("SCRATCH", "FOLDER", "DISK", "STEPS", "REFERENCES")
    )
    journal = Journal(Path(scratch))
    sampled = [int(step) for step in steps.split(",") if step]
    saver = Saver(Path(folder), int(disk), journal)
    run = Run(journal, saver, sampled, References(json.loads(references)))
    watcher = Watcher(run)
    Stepping(watcher)
    Models(watcher)
    watch_functions(watcher)
    run_eagerly(journal)
    keep_ctc_on_its_path()
    os.register_at_fork(after_in_child=run.forked)
    watcher.__enter__()  # type: ignore[no-untyped-call]
