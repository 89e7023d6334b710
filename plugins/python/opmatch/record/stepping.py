"""Watches each optimizer's step as a whole."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..tensor import Unsupported
from .functions import tensors_in
from .graph import view_of
from .nonfinite import kind_of
from .optimizers import after_step, before_step
from .seen import Seen
from .watcher import Watcher, is_capturing


class Stepping:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.run = watcher, watcher.run
        self.depth = 0  # a subclass's step may call its parent's, and a wrapper's another's
        self.stepping: Any = None
        self.pending: list[tuple[Tensor, Seen | str | None]] = []
        # By parameter. Its first step stands for all, whose rates differ and whose work does not.
        self.sites: Any = WeakIdKeyDictionary()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except Exception as error:
            self.run.note_trouble(f"{type(self.stepping).__name__}.step", error)

    def enter(self, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not self.run.claimed and not self.run.excused:
            self.run.claim()
        if not self.run.claimed or is_capturing():
            return None
        if self.stepping is optimizer:
            self.depth += 1
            return None
        self.stepping, self.depth = optimizer, 1
        self.begin()
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": self.watched(kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self.watched(args[1]), *args[2:]), kwargs
        return None

    def watched(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """It runs the model from within the step."""

        def call() -> Any:
            self.watcher.rest(False)
            self.run.note_op(False)
            loss = closure()
            self.begin()
            return loss

        return call

    def begin(self) -> None:
        run = self.run
        self.watcher.rest(True)
        run.has_optimizer, self.pending = True, []
        with self.guarded():
            if not run.step:
                run.note_op(False)
            for group in self.stepping.param_groups:
                for p in group["params"]:
                    if p.grad is not None:
                        self.pending.append((p, self.read(group, p)))

    def read(self, group: dict[str, Any], p: Tensor) -> Seen | str | None:
        if p in self.sites and not self.run.sampled:
            return None
        try:
            if len(tensors_in([p, p.grad])) < 2:
                raise Unsupported("on unusual tensors")
            return before_step(self.stepping, group, p, self.run.sampled)
        except Unsupported as reason:
            return str(reason)

    def leave(self, optimizer: Any, *_: Any) -> None:
        if self.stepping is not optimizer:
            return
        self.depth -= 1
        if self.depth:
            return
        for p, seen in self.pending:
            with self.guarded():
                self.note(p, seen)
        self.stepping, self.pending = None, []
        self.watcher.rest(False)
        self.run.end_step()

    def note(self, p: Tensor, seen: Seen | str | None) -> None:
        run, name = self.run, f"{type(self.stepping).__name__}.step"
        moment = run.now(run.layers.names.get(p, ""), name)
        for weight in tensors_in(p):
            run.graph.writers[view_of(weight)[0]] = moment
            if not run.tracer.done and kind_of(weight):
                origin = run.tracer.trace(weight, tensors_in([p.grad, p]), (), moment)
                run.tracer.harms(origin, f"the weight {moment.layer}".strip())
        try:
            if isinstance(seen, str):
                raise Unsupported(seen)
            if seen:
                after_step(seen, self.stepping, p)
                case = self.sites[p].case if self.sites.get(p) else seen.line()
                self.sites[p] = run.note_case(seen, case, moment, {})
            run.count([self.sites[p]])
        except Unsupported as reason:
            run.journal.outside[f"{name} {reason}".strip()] += 1
