"""Watches each optimizer's step as a whole."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from ..tensor import Unsupported
from .functions import tensors_in
from .graph import view_of
from .nonfinite import kind_of
from .optimizers import after_step, before_step, skips_step
from .run import is_tracing
from .seen import Seen
from .watcher import Watcher


class Stepping:
    """Every `step` method is wrapped, inside PyTorch's hooks. Where one calls another, as a
    subclass's calls its parent's, the innermost is the one that is judged."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.run = watcher, watcher.run
        self.pending: list[tuple[Tensor, Seen | str | None]] | None = None
        # By parameter. Its first step stands for all, whose rates differ and whose work does not.
        self.sites: Any = WeakIdKeyDictionary()
        add_hooks = Optimizer._patch_step_function

        def adopt(optimizer: Optimizer) -> None:
            self.run.optimizers.add(optimizer)
            self.run.has_optimizer = True
            self.run.awaited.add(optimizer)
            self.wrap_all()
            add_hooks(optimizer)

        Optimizer._patch_step_function = adopt  # type: ignore[assignment]
        self.run.on_backward = self.wrap_all  # since a program may replace the method later

    def wrap_all(self) -> None:
        for optimizer in self.run.optimizers:
            for owner in (optimizer, *type(optimizer).__mro__):
                method = vars(owner).get("step")
                if callable(method) and owner is not Optimizer and not hasattr(method, "watched"):
                    owner.step = self.wrapped(method, optimizer if owner is optimizer else None)

    def wrapped(self, method: Callable[..., Any], bound_to: Any) -> Any:
        @functools.wraps(method)
        def step(*args: Any, **kwargs: Any) -> Any:
            run, optimizer = self.run, args[0] if bound_to is None else bound_to
            if is_tracing() or run.excused or not run.claim():
                return method(*args, **kwargs)
            closure = kwargs.get("closure") or (args[-1] if args else None)
            if callable(closure):
                watched = functools.partial(self.evaluate, optimizer, closure)
                args = tuple(watched if it is closure else it for it in args)
                kwargs = {key: watched if it is closure else it for key, it in kwargs.items()}
            name = f"{type(optimizer).__name__}.step"
            with self.watcher.resting(True):
                self.watcher.guarded(name, self.begin, optimizer)
                result = method(*args, **kwargs)
                self.watcher.guarded(name, self.end, optimizer, name)
            return result

        vars(step)["watched"] = True
        return step

    def evaluate(
        self, optimizer: Any, closure: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        """A closure runs the model from within the step."""
        with self.watcher.resting(False):
            loss = closure(*args, **kwargs)
        with self.watcher.resting(True):
            self.watcher.guarded("a closure", self.begin, optimizer)
        return loss

    @torch.no_grad()
    def begin(self, optimizer: Any) -> None:
        self.run.note_training()
        self.run.note_op(False)
        self.pending = None  # in case this fails
        if skips_step(optimizer):
            return
        self.pending = [
            (p, self.read(optimizer, group, p))
            for group in optimizer.param_groups
            for p in group["params"]
            if p.grad is not None
        ]

    def read(self, optimizer: Any, group: dict[str, Any], p: Tensor) -> Seen | str | None:
        if p in self.sites and not self.run.saver.sampled:
            return None
        try:
            if len(tensors_in([p, p.grad])) < 2:
                raise Unsupported("on unusual tensors")
            return before_step(optimizer, group, p, self.run.saver.sampled)
        except Unsupported as reason:
            return str(reason)

    @torch.no_grad()
    def end(self, optimizer: Any, name: str) -> None:
        pending, self.pending = self.pending, None
        if pending is None:  # it was skipped, or an inner step has taken its place
            return
        for p, seen in pending:
            self.watcher.guarded(name, self.note, optimizer, name, p, seen)
        self.run.note_optimizer_step(optimizer)

    def note(self, optimizer: Any, name: str, p: Tensor, seen: Seen | str | None) -> None:
        run = self.run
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
                after_step(seen, optimizer, p)
                case = self.sites[p].case if self.sites.get(p) else seen.line()
                self.sites[p] = run.census.note_case(seen, case, moment, {})
            run.census.count([self.sites[p]], moment)
        except Unsupported as reason:
            run.journal.outside[f"{name} {reason}".strip()] += 1
