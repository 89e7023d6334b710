"""Watches each optimizer's step as a whole."""

from __future__ import annotations

import functools
from typing import Any, Callable, ContextManager

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from ..tensor import Unsupported
from .audit import clock
from .functions import tensors_in
from .graph import view_of
from .journal import Moment
from .nonfinite import kind_of
from .optimizers import after_step, before_step, recordings_of, skips_step
from .run import is_tracing
from .seen import Seen
from .watcher import Watcher


class Stepping:
    """Every `step` method is wrapped, inside PyTorch's hooks. Where one calls another, as a
    subclass's calls its parent's, the innermost is the one that is judged."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.run = watcher, watcher.run
        self.pending: list[tuple[Tensor, Seen | str | None]] | None = None
        self.started = 0.0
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
                with self.judging(name):
                    result = method(*args, **kwargs)
                self.watcher.guarded(name, self.end, optimizer, name)
            return result

        vars(step)["watched"] = True
        return step

    def judging(self, name: str) -> ContextManager[None]:
        """A step that has no formula here is judged call by call."""
        by_calls = self.run.sampled and self.is_unknown()
        if by_calls:
            self.run.journal.caveats[f"{name} was judged call by call, not by its formula"] = None
        return self.watcher.resting(not by_calls, name * by_calls)

    def is_unknown(self) -> bool:
        return any(isinstance(seen, str) for _, seen in self.pending or ())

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
        self.started = clock() if self.run.sampled else 0.0

    def read(self, optimizer: Any, group: dict[str, Any], p: Tensor) -> Seen | str | None:
        if p in self.sites and not self.run.sampled:
            return None
        try:
            if len(tensors_in([p, p.grad])) < 2:
                raise Unsupported("on unusual tensors")
            return before_step(optimizer, group, p, self.run.sampled)
        except Unsupported as reason:
            return str(reason)

    @torch.no_grad()
    def end(self, optimizer: Any, name: str) -> None:
        is_judged = self.run.sampled and not self.is_unknown()
        pending, self.pending = self.pending, None
        if pending is None:  # it was skipped, or an inner step has taken its place
            return
        seconds = clock() - self.started if is_judged else 0
        size = sum(p.numel() for p, _ in pending) or 1
        for p, seen in pending:
            moment = self.run.now(self.run.layers.names.get(p, ""), name)
            reason: str | None = "it could not be read"
            try:
                reason = self.note(optimizer, p, seen, moment, is_judged)
            except Exception as error:
                self.run.note_trouble(name, error)
            if is_judged:
                self.run.journal.spend(name, seconds * p.numel() / size, reason)
        self.run.note_optimizer_step(optimizer)

    def note(
        self, optimizer: Any, p: Tensor, seen: Seen | str | None, moment: Moment, is_judged: bool
    ) -> str | None:
        """Returns why there is no verdict, if one is wanted."""
        run = self.run
        for weight in tensors_in(p):
            run.graph.writers[view_of(weight)[0]] = moment
            if not run.tracer.done and kind_of(weight):
                origin = run.tracer.trace(weight, tensors_in([p.grad, p]), (), moment)
                run.tracer.harms(origin, f"the weight {moment.layer}".strip())
        if isinstance(seen, str):
            return seen
        if seen:
            try:
                after_step(seen, optimizer, p)
                if p not in self.sites:
                    self.sites[p] = run.journal.site(seen.line(), moment.layer, "")
            except Unsupported as reason:
                return f"it ran {reason}"
        run.census.count([self.sites[p]], moment.step, run.sampled)
        return run.audit.judge(recordings_of(seen), moment) if seen and is_judged else None
