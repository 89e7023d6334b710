"""Having each call of a sampled step judged, and keeping the score."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..nested import leaves_of
from ..pytorch.calls import CALLS_OF
from ..pytorch.files import is_plain
from ..tensor import Unsupported
from .formula import reason_of
from .functions import Function
from .journal import Journal, Moment
from .judge import Answer, ask
from .nonfinite import Tracer
from .reading import read
from .recording import Recording
from .references import References
from .saving import Saver
from .traced import Piece, as_before, pieces_of, recording_of


def clock() -> float:
    """Once a GPU has finished its work."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    return time.perf_counter()


@dataclass
class Sampled:
    """A call at a sampled step. `before` has, by id, copies of the inputs that it may change."""

    function: Function
    args: Any
    kwargs: dict[str, Any]
    moment: Moment
    node: str  # the gradient that autograd is computing, if any
    before: dict[int, Tensor]
    result: Any
    seconds: float


class Audit:
    def __init__(
        self, journal: Journal, saver: Saver, tracer: Tracer, references: References
    ) -> None:
        self.journal, self.saver, self.tracer, self.references = journal, saver, tracer, references
        self.failures: set[tuple[str, str, str]] = set()

    def ask(self, recording: Recording, moment: Moment) -> Answer:
        # Kernels differ in how far they spread these, as after a GradScaler's overflow.
        origin = self.tracer.worst_among(recording.inputs.values(), moment)
        if origin and origin.is_fault():
            return Answer("none", "an input held NaN or had overflowed")
        recording.place(moment.layer, moment.step)
        return ask(self.journal.path.parent, recording)

    def enter(self, recording: Recording, moment: Moment, answer: Answer) -> str | None:
        """Returns why there is no verdict, if there is none."""
        if answer.verdict == "none":
            return answer.reason
        self.journal.verdicts[recording.op][answer.verdict] += 1
        self.journal.declared |= answer.declared
        failure = recording.op, recording.kind, moment.layer
        if answer.verdict == "right":
            self.saver.keep_sample(recording)
        elif failure not in self.failures:
            self.failures.add(failure)
            detail = f"{answer.case}: {answer.reason}"
            finding = self.journal.find(moment._replace(op=recording.op), "wrong", detail)
            finding["case"] = answer.case
            self.saver.keep_failure(recording, finding)
        return None

    def judge(self, recordings: list[Recording], moment: Moment) -> str | None:
        reasons = [self.enter(it, moment, self.ask(it, moment)) for it in recordings]
        return next(filter(None, reasons), None)

    def note_call(self, call: Sampled) -> bool:
        """Returns True, for a caller that catches its errors."""
        function = call.function
        arguments = function.bind(call.args, call.kwargs)
        made = [arguments[it] for it in function.written] if call.result is None else call.result
        tensors = [it for it in leaves_of(made) if isinstance(it, Tensor)]
        if not any(it.numel() for it in tensors):
            return True
        given = [it for it in leaves_of([call.args, call.kwargs]) if isinstance(it, Tensor)]
        if not all(map(is_plain, tensors + given)):
            self.journal.spend(function.name, call.seconds, "it takes unusual tensors")
        elif recordings := self.as_cases(call, arguments):
            self.journal.spend(function.name, call.seconds, self.judge(recordings, call.moment))
        else:
            self.trace(call, function.outputs(arguments, call.result))
        return True

    def as_cases(self, call: Sampled, arguments: dict[str, Any]) -> list[Recording]:
        """None at all, if the catalogue cannot say what it does."""
        if call.function.stem not in CALLS_OF or call.function.name in self.references:
            return []
        try:
            parts = read(call.function.stem, arguments, call.result, call.node)
            return [(it.judged() if it.judged else it).recording(call.before) for it in parts]
        except Unsupported:
            return []

    def trace(self, call: Sampled, results: list[Tensor]) -> None:
        name = call.function.name
        args, kwargs = as_before((call.args, call.kwargs), call.before)
        try:
            pieces = pieces_of(call.function, args, kwargs, results, self.references)
        except Exception as error:
            self.spend(name, call.seconds, f"it {reason_of(error)}")
            return
        total = sum(it.weight() for it in pieces)
        for piece in pieces:
            if any(it.numel() for it in piece.results):
                self.spend(name, call.seconds * piece.weight() / total, self.hear(call, piece))

    def hear(self, call: Sampled, piece: Piece) -> str | None:
        try:
            recording, is_whole = recording_of(call.function, piece)
        except Exception as error:
            return f"it {reason_of(error)}".replace(
                f"uses aten.{call.function.name}", "has no formula"
            )
        reason = self.judge([recording], call.moment)
        return reason or (None if is_whole else "only some of its results can be traced")

    def spend(self, name: str, seconds: float, reason: str | None) -> None:
        self.references.note(name, reason)
        self.journal.spend(name, seconds, reason)
