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

from .audit import Audit
from .census import Census, storages_of
from .functions import Function, tensors_in
from .graph import Graph
from .journal import Journal, Moment
from .layers import Layers
from .nonfinite import Tracer
from .references import References
from .saving import Saver
from .tape import Tape
from .triton import watch_triton

SECONDS_BETWEEN_WRITES = 10
MOST_CAVEATS = 100
MOST_SKIPPED = 20  # steps in a row, over which a GradScaler lowers its scale a million times
IS_COMPILING = getattr(torch.compiler, "is_compiling", lambda: False)  # from PyTorch 2.3


def is_tracing() -> bool:
    """Whether ops are being put in a graph, during which their values cannot be read."""
    if IS_COMPILING() or torch._C._get_tracing_state():
        return True
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


class Run:
    """A step ends once each optimizer has taken one, or one has taken two. In a program that has
    none, it ends with a backward pass, or when the first model is called again."""

    def __init__(
        self, journal: Journal, saver: Saver, steps: list[int], references: References
    ) -> None:
        """`steps` are those to sample. With none, they are 1, 3, 10, 30 and so on."""
        self.steps, self.references = steps, references
        self.journal, self.saver, self.layers = journal, saver, Layers()
        self.thread = threading.current_thread()
        self.claimed = False  # this process runs a model, and is the one to be recorded
        self.provisional = False  # but only until a model with weights runs
        self.excused = False  # another one is
        self.resting = False  # calls are passed by
        self.only_judging = ""  # the optimizer's step whose calls are judged, and no more
        self.optimizers: WeakSet[Any] = WeakSet()
        self.awaited: WeakSet[Any] = WeakSet()  # those that usually step
        self.stepped: WeakSet[Any] = WeakSet()
        self.on_backward: Callable[[], None] = lambda: None
        self.has_optimizer = self.has_trained = False
        self.finalizer: multiprocessing.util.Finalize[Any] | None = None
        self.start_over()

    def start_over(self) -> None:
        self.journal.clear()
        self.graph, self.tracer = Graph(self.journal), Tracer(self.journal)
        self.census = Census(self.journal)
        self.audit = Audit(self.journal, self.saver, self.tracer, self.references)
        self.sampled = False  # the present step
        self.tapes: list[Tape] = []  # that are running
        self.model: nn.Module | None = None
        self.model_ran_in = 0  # the step of its last call
        self.in_backward = self.has_stepped = False
        self.skipped = 0  # the last steps in a row, by a GradScaler
        self.order, self.step, self.step_is_over = 0, 0, True
        self.steps_over, self.written_at, self.findings_written = 0, 0.0, 0

    def watches(self, function: Function, args: Any) -> bool:
        """Until the claim is settled. What comes before a model's first op, such as loading data,
        is of no interest."""
        learns = torch.is_grad_enabled() and any(it.requires_grad for it in tensors_in(args))
        if learns and not function.idle:
            return self.claim()
        return self.provisional and bool(self.layers.stack)

    def claim(self) -> bool:
        if self.claimed and not self.provisional:
            return True
        if self.provisional:
            self.start_over()
        self.claimed, self.provisional = get_worker_info() is None and self.journal.claim(), False
        self.excused = self.resting = not self.claimed
        if self.claimed:
            self.begin_recording()
        return self.claimed

    def claim_provisionally(self) -> bool:
        """For a module with no weights. It may be the model, or only a transform of the data."""
        is_main = threading.current_thread() is threading.main_thread() and not get_worker_info()
        if is_main and not self.claimed and self.journal.claim_provisionally():
            self.claimed = self.provisional = True
            self.begin_recording()
        return is_main and self.provisional

    def begin_recording(self) -> None:
        self.thread = threading.current_thread()
        self.saver.clear()
        if self.finalizer:
            self.finalizer.cancel()
        # Unlike atexit, this runs in multiprocessing's children too.
        self.finalizer = multiprocessing.util.Finalize(None, self.finish, exitpriority=0)

    def forked(self) -> None:
        if self.provisional:
            self.start_over()
        if self.claimed:
            self.claimed, self.excused, self.resting = False, self.has_trained, self.has_trained
            self.provisional = False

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
            self.write(force=self.sampled or not self.step)
            self.graph.age()
            self.tapes.clear()  # a backward pass that raised an error leaves one
            self.step, self.step_is_over = self.step + 1, False
            self.begin_step()

    def begin_step(self) -> None:
        usual = str(self.step).rstrip("0") in ("1", "3")
        self.sampled = self.step in self.steps if self.steps else usual
        watch_triton(self.journal)

    def constants_among(self, inputs: list[torch.Tensor]) -> frozenset[int]:
        """The storages of those that are weights of a module in inference, or views of them."""
        module = self.layers.stack[-1][0] if self.layers.stack else None
        if module is None or (module.training and (self.has_optimizer or self.has_trained)):
            return frozenset()
        learns = torch.is_grad_enabled()
        weights = [it for it in module.parameters() if not (learns and it.requires_grad)]
        return frozenset(storages_of(weights) & storages_of(inputs))

    def note_training(self) -> None:
        if not self.has_trained:
            self.has_trained = True
            self.journal.keep_claim()

    def note_optimizer_step(self, optimizer: Any) -> None:
        self.has_stepped = True
        self.tracer.in_gradient = None
        again = optimizer in self.stepped
        self.stepped.add(optimizer)
        self.awaited.add(optimizer)
        if again or self.awaited <= self.stepped:
            self.awaited, self.stepped = self.stepped, WeakSet()
            self.end_step()
        self.write(force=self.sampled)

    def end_step(self) -> None:
        self.step_is_over, self.steps_over = True, self.step

    def now(self, layer: str, op: str) -> Moment:
        self.order += 1
        return Moment(self.order, self.step, layer, op)

    def note_trouble(self, name: str, error: Exception) -> None:
        words = str(error).partition("\n")[0][:100]
        sentence = f"{name} could not be read ({type(error).__name__}: {words})"
        if len(self.journal.caveats) < MOST_CAVEATS:
            self.journal.caveats[sentence] = None

    def write(self, force: bool = False, finished: bool = False) -> None:
        news = len(self.journal.findings) > self.findings_written
        if not (force or news or time.monotonic() > self.written_at + SECONDS_BETWEEN_WRITES):
            return
        self.written_at, self.findings_written = time.monotonic(), len(self.journal.findings)
        if not self.claimed:
            return
        if self.provisional and self.journal.is_claimed():
            self.claimed = self.provisional = False
            return
        if self.journal.has_heir():
            self.journal.stand_aside()
            self.claimed, self.excused, self.resting = False, True, True
            return
        # In inference, the last step has no end of its own.
        steps = self.steps_over if self.has_trained else self.step
        self.journal.write(
            torch=torch.__version__,
            steps=max(steps, 1),
            finished=finished,
            misuse=self.references.misuse(),
        )

    def note_stall(self) -> None:
        if self.has_optimizer and not self.has_stepped:
            skips = f", and the GradScaler skipped all {self.skipped}" * bool(self.skipped)
            self.tracer.blame_for_stall("no step was taken", f"That reached a gradient{skips}")
        elif self.skipped >= MOST_SKIPPED:
            what = f"the last {self.skipped} steps were skipped"
            self.tracer.blame_for_stall(what, "That reached a gradient, at every scale")

    def finish(self) -> None:
        self.resting = True
        self.tracer.settle()
        self.note_stall()
        self.tracer.finish()
        if self.has_trained and not self.steps_over:
            self.journal.caveats["No optimizer's step was seen, so all counts as one step"] = None
        self.write(force=True, finished=True)
