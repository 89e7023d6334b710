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
from .audit import Sampled, clock
from .census import WEIGHTS
from .functions import Function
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
            self.node = run.graph.grow(self.moment, run.sampled)
            run.graph.touch(self.inputs)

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
                    self.node.keep(f"its {name.replace('self', 'input')}", tensor, run.sampled)
            for output, it in zip(outputs, totals):
                self.node.keep("its output", output, run.sampled, it)
        if self.node and function.written and outputs[0]._is_view():
            run.graph.wrap(self.node)
        if function.stem in CALLS_OF:
            node = self.gradient.name() if self.gradient else ""
            multiplies = CALLS_OF[function.stem][0].op in WEIGHTS
            constants = run.constants_among(self.inputs) if multiplies else frozenset()
            sites = run.census.sites_of(
                function, self.arguments, self.named, result, node, self.moment.layer, constants
            )
            run.census.count(sites, self.moment.step, run.sampled)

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
                run.journal.unseen["compiled code"] = None
            return func(*args, **kwargs)
        function = self.functions.get(func) or self.functions.setdefault(func, Function(func))
        if function.composite and all(it is Tensor for it in types):
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        if not run.tapes:
            if function.idle and not run.graph.is_concerned():
                return func(*args, **kwargs)
            return self.watch(function, args, kwargs)
        entries = [(tape, tape.begin(function, args, kwargs)) for tape in run.tapes]
        result = self.watch(function, args, kwargs)
        for tape, entry in entries:
            if entry:
                self.guarded(function.name, tape.end, entry, result)
        return result

    def watch(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        run, func = self.run, function.overload
        if run.only_judging and function.idle:
            return func(*args, **kwargs)
        if run.only_judging:
            return self.sample(function, args, kwargs, run.now(run.only_judging, function.name))
        call = None
        is_settled = run.claimed and not run.provisional
        if is_settled or self.guarded(function.name, run.watches, function, args):
            call = self.guarded(function.name, Watched, run, function, function.bind(args, kwargs))
        if call is None:
            return func(*args, **kwargs)
        try:
            if run.sampled and not function.idle:
                result = self.sample(function, args, kwargs, call.moment)
            else:
                result = func(*args, **kwargs)
        except Exception:
            self.guarded(function.name, call.failed)
            raise
        self.guarded(function.name, call.finished, result)
        self.guarded(function.name, run.write)
        return result

    def sample(self, function: Function, args: Any, kwargs: dict[str, Any], moment: Moment) -> Any:
        """Makes the call, and has it judged."""
        gradient = torch._C._current_autograd_node()
        before = self.guarded(function.name, function.copies, function.bind(args, kwargs))
        started = clock()
        result = function.overload(*args, **kwargs)
        seconds = clock() - started
        node = gradient.name() if gradient else ""
        call = Sampled(function, args, kwargs, moment, node, before, result, seconds)
        if before is None or not self.guarded(function.name, self.run.audit.note_call, call):
            self.run.journal.spend(function.name, seconds, "it could not be read")
        return result

    def attend(self) -> None:
        """Makes sure that it watches this thread."""
        if self not in _get_current_dispatch_mode_stack():
            _push_mode(self)

    @contextlib.contextmanager
    def resting(self, resting: bool, only_judging: str = "") -> Iterator[None]:
        """It steps aside altogether if it can, since even passing calls on takes time."""
        before, self.run.resting = self.run.resting, resting
        judged_before, self.run.only_judging = self.run.only_judging, only_judging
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
            self.run.only_judging = judged_before
            if leaves:
                _push_mode(self)
            elif returns:
                _pop_mode()
