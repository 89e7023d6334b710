"""Holding the backward pass of a custom autograd Function to the derivative of its forward pass."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterator, Sequence

import torch
from torch import Tensor

from ..result import Untraceable
from ..trace.draft import type_for
from ..trace.tracer import tensors_in
from .formula import Formula, reason_of
from .intent import purpose_of_backward, purpose_of_forward
from .run import is_tracing
from .tape import Leaks, Slot, Tape, filled, slot_of
from .watcher import Watcher

# Their Functions only pass tensors on, or run autograd itself on ops that are judged anyway.
PLUMBING = ("torch.utils.checkpoint", "torch.nn.", "torch.distributed.", "torch._functorch.")
CUSTOM_OP = re.compile("GeneratedBackwardFor_(.+?)_(.+)_[^_]+")  # as torch.library names it


def name_of(function: Any) -> str:
    """That of a custom op is the op's own, as far as it can be told."""
    made = CUSTOM_OP.fullmatch(function.__name__)
    return f"{made[1]}.{made[2]}" if made else str(function.__name__)


def learns(it: Any) -> bool:
    return isinstance(it, Tensor) and it.requires_grad and torch.is_grad_enabled()


class Application:
    """One use of a Function. It holds none of the program's tensors, only copies."""

    def __init__(self, watcher: Watcher, function: Any) -> None:
        self.watcher, self.run, self.name = watcher, watcher.run, name_of(function)
        self.moment = self.run.now(self.run.layers.current(), self.name)
        self.tape = Tape(self.run.references)
        self.is_given = function.__name__ in self.run.references
        self.leaves: dict[int, Tensor] = {}  # by position among the tensors that it was given
        self.arguments: Any = None
        self.reference: Any = None
        self.formula: Formula
        self.purpose: str | None = None
        self.positions: dict[int, int] = {}  # of the results, by their number in autograd's node
        self.upstream: list[Tensor | None] = []

    def excuse(self, reason: str) -> None:
        journal = self.run.journal
        journal.caveats[f"{self.name}.backward was not held to a derivative: {reason}"] = None
        journal.unseen["some custom backward passes"] = None
        self.run.references.note(self.name, reason)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Nothing in here may reach the program."""
        try:
            with self.watcher.resting(True), torch.no_grad(), torch._C._DisableAutocast():
                yield
        except Exception as error:
            self.excuse(f"its forward pass {reason_of(error)}")

    def apply(self, apply: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = [it for it in (*args, *kwargs.values()) if isinstance(it, Tensor)]
        wanted = [at for at, it in enumerate(tensors) if learns(it) and it.numel()]
        with self.aside():
            slots = [self.tape.take(it) for it in tensors]
            if any(slots.count(slots[at]) > 1 for at in wanted):
                raise Untraceable("is given one tensor twice")
            if len(tensors_in(kwargs)) > 1:  # whose gradients come in another order
                raise Untraceable("is given tensors by name")
            self.reference = self.run.references.find(self.name) if self.is_given else None
            self.leaves = {at: self.tape.sources[slots[at]] for at in wanted}
            self.arguments = self.tape.with_slots((args, kwargs))
        if self.arguments is None:
            return apply(*args, **kwargs)
        self.run.tapes.append(self.tape)
        try:
            with Leaks(self.tape):
                returned = apply(*args, **kwargs)
        finally:
            self.stop_tape()
        with self.aside():
            results = [it for it in tensors_in(returned) if it.is_floating_point()]
            if self.trace(results):
                self.await_backward(results)
        return returned

    def stop_tape(self) -> None:
        self.run.tapes[:] = [it for it in self.run.tapes if it is not self.tape]

    def compute(self, sources: list[Tensor], results: list[Slot]) -> list[Tensor]:
        if not self.is_given:
            return self.tape.play(sources, results)
        args, kwargs = filled(self.arguments, dict(zip(self.tape.sources, sources)))
        returned = self.reference(*args, **kwargs)
        return [it for it in tensors_in(returned) if it.is_floating_point()]

    def trace(self, results: list[Tensor]) -> bool:
        """Returns whether the definition gives what the forward pass really gave."""
        tape, leaves, slots = self.tape, list(self.leaves.values()), list(map(slot_of, results))
        if not self.is_given and (tape.fault or not tape.known.issuperset(slots)):
            raise Untraceable(tape.fault or "runs code that PyTorch does not see")
        self.formula = Formula(
            lambda sources: self.compute(sources, slots),
            list(tape.sources.values()),
            type_for(*leaves, *results),
            lambda tensor: not any(it is tensor for it in leaves) and not self.is_given,
            leaves,
        )
        audit, recording = self.run.audit, self.formula.forward(self.name, results)
        answer = audit.ask(recording, self.moment)
        if self.is_given:
            self.run.references.note(self.name, audit.enter(recording, self.moment, answer))
        elif answer.verdict == "wrong":
            raise Untraceable("does not give what its calls of PyTorch should")
        if answer.verdict == "none":
            raise Untraceable(f"was not judged ({answer.reason})")
        self.purpose = purpose_of_forward(self.formula, results)
        return answer.verdict == "right"

    def await_backward(self, results: list[Tensor]) -> None:
        live = {at: it for at, it in enumerate(results) if it.grad_fn}
        self.positions = {it.output_nr: at for at, it in live.items()}
        self.upstream = [None] * len(results)
        if live and self.leaves:
            node: Any = next(iter(live.values())).grad_fn
            if not isinstance(node, torch.autograd.function.BackwardCFunction):
                raise Untraceable("writes into a view")
            node.register_prehook(self.before_backward)
            node.register_hook(self.after_backward)

    def before_backward(self, upstream: Sequence[Tensor | None]) -> None:
        if not self.run.sampled or is_tracing():
            return
        with self.aside():
            for number, at in self.positions.items():
                dy = upstream[number]
                self.upstream[at] = None if dy is None else dy.detach().clone()
        self.run.tapes.append(self.tape)

    def after_backward(self, found: Sequence[Tensor | None], _: Any) -> None:
        if not any(it is self.tape for it in self.run.tapes):
            return
        self.stop_tape()
        with self.aside():
            gradients = {
                id(x): it for at, x in self.leaves.items() if (it := found[at]) is not None
            }
            if len(gradients) < len(self.leaves):
                self.remark("gives no gradient for an input that requires one")
            if gradients:
                self.judge(gradients)

    def remark(self, words: str) -> None:
        self.run.journal.caveats[f"{self.name}.backward {words}"] = None

    def judge(self, gradients: dict[int, Tensor]) -> None:
        audit, op = self.run.audit, f"{self.name}.backward"
        moment = self.run.now(self.moment.layer, op)
        recording = self.formula.backward(op, self.upstream, gradients)
        answer = audit.ask(recording, moment)
        purpose = self.purpose or purpose_of_backward(
            self.formula, self.upstream, gradients.values()
        )
        if answer.verdict != "right" and purpose:
            self.remark(f"is not the derivative, which is taken as deliberate, since {purpose}")
            return
        if answer.verdict == "wrong" and (exact := self.in_f64(gradients)):
            again = self.formula.backward(op, self.upstream, exact)
            if (second := audit.ask(again, moment)).verdict == "right":
                self.remark("has the right formula, but rounds more than the derivative need")
                recording, answer = again, second
        answer.reason += ". It is not the derivative of the forward pass" * (
            answer.verdict == "wrong"
        )
        if reason := audit.enter(recording, moment, answer):
            self.excuse(reason)

    def in_f64(self, gradients: dict[int, Tensor]) -> dict[int, Tensor] | None:
        """A right formula may lose more to rounding than the derived one does. Its calls have each
        been judged, so what is left to judge is the formula."""
        if self.tape.fault:
            return None
        try:
            exact = self.tape.play_in_f64([slot_of(it) for it in gradients.values()])
        except Exception:
            return None
        return {key: it.to(old.dtype) for (key, old), it in zip(gradients.items(), exact)}


def watch_functions(watcher: Watcher) -> None:
    run, unwatched = watcher.run, vars(torch.autograd.Function)["apply"]

    def is_sampled(function: Any, args: Any) -> bool:
        if run.resting or run.tapes or is_tracing() or torch._C._are_functorch_transforms_active():
            return False
        if function.__module__.startswith(PLUMBING) or not torch._C._len_torch_dispatch_stack():
            return False
        if not any(map(learns, args)):
            return run.sampled and function.__name__ in run.references
        if run.claim() and torch._C._current_autograd_node() is None:
            run.note_op(False)  # since it may be the first op of a step
        return run.claimed and run.sampled

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        plain = unwatched.__get__(None, function)
        if not watcher.guarded(function.__name__, is_sampled, function, args):
            return plain(*args, **kwargs)
        return Application(watcher, function).apply(plain, args, kwargs)

    torch.autograd.Function.apply = classmethod(apply)
