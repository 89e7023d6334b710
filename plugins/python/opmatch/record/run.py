"""The state of the recorded program: its step, and what has been learnt about it."""

from __future__ import annotations

import multiprocessing.util
import threading
import time
from typing import Any, Callable
from weakref import WeakSet

import torch
from torch import nn
from torch.utils.data import get_worker_info

from .census import Census
from .functions import Function, tensors_in
from .graph import Graph
from .journal import Journal, Moment
from .layers import Layers
from .nonfinite import Tracer
from .saving import Saver

SECONDS_BETWEEN_WRITES = 10
IS_COMPILING = getattr(torch.compiler, "is_compiling", lambda: False)  # from PyTorch 2.3


def is_tracing() -> bool:
    """Whether ops are being put in a graph, during which their values cannot be read."""
    if IS_COMPILING() or torch._C._get_tracing_state():
        return True
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


class Run:
    """A step ends once each optimizer has taken one, or one has taken two. In a program that has
    none, it ends with a backward pass, or when the first model is called again."""

    def __init__(self, journal: Journal, saver: Saver) -> None:
        self.journal, self.saver = journal, saver
        self.layers, self.graph, self.tracer = Layers(), Graph(journal), Tracer(journal)
        self.census = Census(journal, saver, self.tracer)
        self.thread = threading.current_thread()
        self.claimed = False  # this process runs a model, and is the one to be recorded
        self.excused = False  # another one is
        self.resting = False  # calls are passed by
        self.model: nn.Module | None = None
        self.optimizers: WeakSet[Any] = WeakSet()
        self.awaited: WeakSet[Any] = WeakSet()  # those that usually step
        self.stepped: WeakSet[Any] = WeakSet()
        self.on_backward: Callable[[], None] = lambda: None
        self.in_backward = self.has_trained = False
        self.order, self.step, self.step_is_over = 0, 0, True
        self.steps_over, self.written_at, self.findings_written = 0, 0.0, 0

    def starts_with(self, function: Function, args: Any) -> bool:
        """What comes before a model's first op, such as loading data, is of no interest."""
        learns = torch.is_grad_enabled() and any(it.requires_grad for it in tensors_in(args))
        return learns and not function.idle and self.claim()

    def claim(self) -> bool:
        self.claimed = get_worker_info() is None and self.journal.claim()
        self.excused = self.resting = not self.claimed
        if self.claimed:
            self.thread = threading.current_thread()
            self.saver.clear()
            # Unlike atexit, this runs in multiprocessing's children too.
            multiprocessing.util.Finalize(None, self.finish, exitpriority=0)
        return self.claimed

    def forked(self) -> None:
        if self.claimed:
            self.claimed, self.excused, self.resting = False, self.has_trained, self.has_trained

    def note_op(self, backward: bool) -> None:
        if backward and not self.in_backward:
            self.tracer.suspect = None
            self.note_training()
            self.on_backward()
        self.in_backward = backward
        if backward and not self.optimizers:
            self.end_step()
        elif self.step_is_over:
            self.tracer.settle()
            self.write(force=self.saver.sampled or not self.step)
            self.graph.age()
            self.step, self.step_is_over = self.step + 1, False
            self.saver.begin(self.step)

    def note_training(self) -> None:
        if not self.has_trained:
            self.has_trained = True
            self.journal.keep_claim()

    def note_optimizer_step(self, optimizer: Any) -> None:
        again = optimizer in self.stepped
        self.stepped.add(optimizer)
        self.awaited.add(optimizer)
        if again or self.awaited <= self.stepped:
            self.awaited, self.stepped = self.stepped, WeakSet()
            self.end_step()
        self.write(force=self.saver.sampled)

    def end_step(self) -> None:
        self.step_is_over, self.steps_over = True, self.step

    def now(self, layer: str, op: str) -> Moment:
        self.order += 1
        return Moment(self.order, self.step, layer, op)

    def note_trouble(self, name: str, error: Exception) -> None:
        words = str(error).partition("\n")[0][:100]
        self.journal.outside[
            f"{name}, which could not be read ({type(error).__name__}: {words})"
        ] += 1

    def write(self, force: bool = False, finished: bool = False) -> None:
        news = len(self.journal.findings) > self.findings_written
        if not (force or news or time.monotonic() > self.written_at + SECONDS_BETWEEN_WRITES):
            return
        self.written_at, self.findings_written = time.monotonic(), len(self.journal.findings)
        if self.journal.has_heir():
            self.journal.stand_aside()
            self.claimed, self.excused, self.resting = False, True, True
            return
        # In inference, the last step has no end of its own.
        steps = self.steps_over if self.has_trained else self.step
        self.journal.write(torch=torch.__version__, steps=max(steps, 1), finished=finished)

    def finish(self) -> None:
        self.resting = True
        self.tracer.finish()
        if self.has_trained and not self.steps_over:
            self.journal.caveats["No optimizer's step was seen, so all counts as one step"] = None
        self.write(force=True, finished=True)
