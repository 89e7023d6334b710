"""Sees each of ATen's calls as the program makes it, and passes it on unchanged."""

from __future__ import annotations

import contextlib
import math
import re
import threading
from typing import Any, Callable, Iterator

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode,
    _get_current_dispatch_mode_stack,
    _pop_mode,
    _push_mode,
)

from ..pytorch.calls import CALLS_OF
from .functions import Function, tensors_in
from .graph import FORGETFUL, Node, unread, view_of
from .journal import Moment
from .nonfinite import is_real, kind_of, total
from .run import Run, is_tracing

LOSS = re.compile("loss|cross_entropy")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Watched:
    """One call."""

    def __init__(self, run: Run, function: Function, arguments: dict[str, Any]) -> None:
        self.run, self.function, self.arguments = run, function, arguments
        self.named = function.inputs(arguments)
        self.inputs = [tensor for _, tensor in self.named]
        self.gradient = torch._C._current_autograd_node()
        self.node: Node | None = None
        self.copies: dict[int, Tensor] = {}
        if not function.idle:
            run.note_op(self.gradient is not None)
        if function.name == "ones_like" and run.tracer.suspect:
            self.start_backward()
        if function.stem == "_amp_update_scale":
            run.skipped = run.skipped + 1 if arguments["found_inf"] else 0
        cause = self.gradient and run.graph.node(self.gradient._sequence_nr())
        layer = cause.moment.layer if cause and not run.layers.stack else run.layers.current()
        self.moment: Moment = run.now(layer, function.name)
        if cause:
            run.graph.check(cause, function, arguments, self.named)
        if threading.current_thread() is run.thread:  # each numbers its own nodes
            self.node = run.graph.grow(self.moment, run.saver.sampled)
            run.graph.touch(self.inputs)
        if run.saver.sampled and function.stem in CALLS_OF and not function.idle:
            changed = [*function.written, "running_mean", "running_var"]
            for tensor in tensors_in([arguments.get(name) for name in changed]):
                self.copies[id(tensor)] = tensor.clone()

    def start_backward(self) -> None:
        """Autograd makes the loss's own gradient so."""
        for loss in self.inputs:
            if loss.requires_grad and loss.numel() == 1 and kind_of(loss):
                self.run.tracer.settle()

    def failed(self) -> None:
        tracer = self.run.tracer
        origin = tracer.worst_among(self.inputs, self.moment)
        tracer.harms(origin, f"{self.moment}, which raised an error")

    def finished(self, result: Any) -> None:
        run, function = self.run, self.function
        if function.idle and not run.graph.open:
            return
        outputs = function.outputs(self.arguments, result)
        run.graph.touch(outputs)
        if function.idle or not outputs:
            return
        totals = [total(it) if is_real(it) else None for it in outputs]
        for output, it in zip(outputs, totals):
            if function.written:
                run.graph.writers[view_of(output)[0]] = self.moment
            if it is None or math.isfinite(it):
                run.tracer.clear(output)
            elif not run.tracer.done:
                self.trace(output)
        if self.node and function.stem not in FORGETFUL:
            skipped = {*function.written, *unread(function, self.arguments)}
            for name, tensor in self.named:
                if name not in skipped:
                    self.node.keep(
                        f"its {name.replace('self', 'input')}", tensor, run.saver.sampled
                    )
            for output, it in zip(outputs, totals):
                self.node.keep("its output", output, run.saver.sampled, it)
        if self.node and function.written and outputs[0]._is_view():
            run.graph.wrap(self.node)
        if not function.fills:
            node = self.gradient.name() if self.gradient else ""
            run.census.note_call(
                function, self.arguments, self.named, result, node, self.moment, self.copies
            )

    def trace(self, output: Tensor) -> None:
        tracer = self.run.tracer
        origin = tracer.trace(output, self.inputs, self.arguments.values(), self.moment)
        weights = [it for it in self.inputs if isinstance(it, nn.Parameter)]
        tracer.harms(tracer.worst_among(weights, self.moment), "a weight")
        if self.gradient and origin and origin.is_fault():
            tracer.in_gradient = tracer.in_gradient or origin
        if self.node and not output.dim() and origin and origin.is_fault():
            tracer.suspect = origin
        elif not output.dim() and not self.gradient and LOSS.search(self.function.name):
            tracer.harms(origin, "a loss")


class Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.run = run
        self.functions: dict[Any, Function] = {}

    def guarded(self, name: str, action: Callable[..., Any], *arguments: Any) -> Any:
        """A fault of the recorder's must not become the program's."""
        try:
            return action(*arguments)
        except Exception as error:
            self.run.note_trouble(name, error)
            return None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, kwargs = self.run, kwargs or {}
        if run.resting:
            return func(*args, **kwargs)
        # Any mode that is left beneath this one is a tracer's.
        if not hasattr(func, "_schema") or is_tracing() or torch._C._len_torch_dispatch_stack():
            if run.claimed:
                run.journal.outside[f"{func.name()} within a graph"] += 1
            return func(*args, **kwargs)
        function = self.functions.get(func) or self.functions.setdefault(func, Function(func))
        if function.composite and all(it is Tensor for it in types):
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        if function.idle and not run.graph.is_concerned():
            return func(*args, **kwargs)
        call = None
        if self.guarded(function.name, run.watches, function, args):
            call = self.guarded(function.name, Watched, run, function, function.bind(args, kwargs))
        if call is None:
            return func(*args, **kwargs)
        try:
            result = func(*args, **kwargs)
        except Exception:
            self.guarded(function.name, call.failed)
            raise
        self.guarded(function.name, call.finished, result)
        self.guarded(function.name, run.write)
        return result

    def attend(self) -> None:
        """Makes sure that it watches this thread."""
        if self not in _get_current_dispatch_mode_stack():
            _push_mode(self)

    @contextlib.contextmanager
    def resting(self, resting: bool) -> Iterator[None]:
        """It steps aside altogether if it can, since even passing calls on takes time."""
        before, self.run.resting = self.run.resting, resting
        leaves = resting and _get_current_dispatch_mode() is self
        returns = not resting and not _get_current_dispatch_mode_stack()
        if leaves:
            _pop_mode()
        elif returns:
            _push_mode(self)
        try:
            yield
        finally:
            self.run.resting = before or self.run.excused
            if leaves:
                _push_mode(self)
            elif returns:
                _pop_mode()
