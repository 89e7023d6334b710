"""Puts the recorder in place, once the program has imported PyTorch."""

from __future__ import annotations

import os
from pathlib import Path

from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from . import elementwise, losses, norms, pooling, products  # noqa: F401
from .journal import Journal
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
    stepping = Stepping(watcher)
    run.layers.follow(run.note_model)
    register_optimizer_step_pre_hook(stepping.enter)
    register_optimizer_step_post_hook(stepping.leave)
    os.register_at_fork(after_in_child=run.forked)
    watcher.__enter__()  # type: ignore[no-untyped-call]
