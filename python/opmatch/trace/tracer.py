"""Watching a function's calls of ATen, and finding the formula of each."""

from __future__ import annotations

import contextlib
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..nested import leaves_of, mapped
from ..pytorch.calls import CALLS_OF, aten, unmet
from ..pytorch.files import DTYPES, FLOAT8, is_plain
from ..result import Untraceable
from . import indexing, layers, reductions  # noqa: F401
from .draft import Draft, Value, shape_of
from .elementwise import promote
from .memory import Memory, View, Whole, storage_of, value_of, whole_of
from .step import OF_FUNCTIONS, OF_OPS, Formula, Step, require

# These hand a tensor's values to code that ATen does not see.
ESCAPES = {"numpy", "tolist", "data_ptr", "__array__", "__dlpack__"}
# Batch norm writes into these, and its schema does not say so.
QUIETLY_WRITTEN = ("running_mean", "running_var")
# These give floats of eight bits with no more than one rounding, which a definition can state.
GIVE_FLOAT8 = set("_to_copy copy clone cat index index_select gather embedding where flip".split())
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
LIBRARIES = [Path(torch.__file__).parent, Path(__file__).parent.parent]


def tensors_in(it: Any) -> list[Tensor]:
    return [leaf for leaf in leaves_of(it) if isinstance(leaf, Tensor)]


def place_in_source() -> str:
    for frame, line in traceback.walk_stack(None):
        path = Path(frame.f_code.co_filename)
        if not any(library in path.parents for library in LIBRARIES):
            return f", at {path.name}:{line}"
    return ""


def by_name(function: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = function._schema.arguments
    given = {**{it.name: value for it, value in zip(parameters, args)}, **kwargs}
    return {it.name: given.get(it.name, it.default_value) for it in parameters}


def formula_for(name: str, step: Step) -> Formula | None:
    """For a call that is an op of the catalogue, this adds our names to its arguments."""
    calls = CALLS_OF.get(name, [])
    call = next((it for it in calls if not unmet(it, step.real)), None)
    if calls and calls[0].op == "attention.fwd":  # its formula says why it takes no dropout
        call = calls[0]
    if call is None or call.op not in OF_OPS or name == "cat":
        return OF_FUNCTIONS.get(name)
    ours = {ours: step.arguments.get(theirs) for theirs, ours in call.arguments.items()}
    step.arguments.update(ours, op=call.op, planes=call.planes, **call.keys)
    return OF_OPS[call.op]


class Tracer(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """A step that cannot be traced is an error once an output or a decision depends on it."""

    def __init__(
        self,
        draft: Draft,
        names: dict[int, str],
        differentiated: set[int],
        follows_autograd: bool = True,
    ) -> None:
        """`names` and `differentiated` go by the ids of tensors that the function may hold. Unless
        it follows autograd, a gradient goes through all that the function does."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.draft, self.memory = draft, Memory(draft)
        self.names, self.differentiated = names, differentiated
        self.follows_autograd = follows_autograd
        self.captured: dict[Whole, Tensor] = {}
        self.originals: dict[Whole, Tensor] = {}  # of those that have been written
        self.within: list[Any] = []  # the functions that are being taken apart

    def place_of(self, tensor: Tensor) -> View | Whole:
        if not is_plain(tensor) or tensor.is_complex():
            if made := is_plain(tensor) and self.memory.find(tensor):
                self.draft.needed_lines([], [value_of(made)])  # which names what made it
            kind = tensor.dtype if tensor.is_complex() else type(tensor).__name__
            self.refuse(f"uses a {kind} that is no plain tensor of real numbers")
        return self.memory.find(tensor) or self.capture(tensor)

    def capture(self, tensor: Tensor) -> Whole:
        name = self.names.get(id(tensor), "constant")
        if not tensor.numel():
            value = self.draft.let("", tensor.shape, tensor.dtype, "an empty tensor")
        elif id(tensor) in self.differentiated:
            value = self.draft.add_input(name, tensor, False, True)
        else:
            value = self.draft.constant(tensor, name)
        whole = self.memory.add(tensor, value)
        self.captured[whole] = tensor
        return whole

    def restore(self) -> None:
        """Undoes the function's writes into the tensors that it holds."""
        with torch.no_grad():
            for whole, original in self.originals.items():
                self.captured[whole].data.copy_(original)

    def refuse(self, deed: str) -> None:
        raise Untraceable(f"cannot trace the reference: it {deed}{place_in_source()}")

    def read(self, it: Any) -> Any:
        if not isinstance(it, Tensor):
            return it
        value = value_of(self.place_of(it))
        is_detached = self.follows_autograd and not (self.within or it.requires_grad)
        if not (is_detached and self.draft.has_gradient(value)):
            return value
        return replace(value, text=f"detach({value.text})")

    def forbid_looking(self, name: str, arguments: Any) -> None:
        values = [self.read(it) for it in tensors_in(arguments)]
        if any(self.draft.varies(value) for value in values):
            self.draft.needed_lines([], values)
            self.refuse(f"uses {name} on values that the probes redraw (see opmatch.pin)")

    @contextlib.contextmanager
    def inside(self, function: Any) -> Iterator[None]:
        self.within.append(function)
        try:
            with self:
                yield
        finally:
            self.within.pop()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE):
            with self.inside(func):
                return func._op_dk(COMPOSITE, *args, **kwargs)
        real = by_name(func, args, kwargs)
        written = [
            it.name for it in func._schema.arguments if it.alias_info and it.alias_info.is_write
        ]
        for tensor in tensors_in([real.get(name) for name in (*written, *QUIETLY_WRITTEN)]):
            whole = whole_of(self.place_of(tensor))
            if whole in self.captured and whole not in self.originals:
                self.originals[whole] = self.captured[whole].detach().clone()
        if written:
            return self.update(func, args, kwargs, tensors_in([real[name] for name in written]))
        return self.compute(func, args, kwargs, real)

    def unknown(self, func: Any, like: Tensor, manner: str = "") -> Value:
        func = self.within[0] if self.within else func
        random = torch.Tag.nondeterministic_seeded in func.tags and not manner
        words = [func._schema.name.replace("::", "."), manner]
        fault = " ".join(filter(None, words)) + ", which is random" * random + place_in_source()
        return self.draft.let("", like.shape, like.dtype, fault)

    def update(self, func: Any, args: Any, kwargs: dict[str, Any], targets: list[Tensor]) -> Any:
        """A function that works in place, or has out=, is traced as its plain form."""
        name = func.overloadpacket.__name__
        outs = {it.name for it in func._schema.arguments if it.is_out}
        plain = (
            getattr(aten, name if outs else name[:-1], None) if func.namespace == "aten" else None
        )
        values = []
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if plain and not is_random and (outs or name.endswith("_")) and name != "resize_":
            kept = {key: it for key, it in kwargs.items() if key not in outs}
            with self:
                results = plain(*args, **kept)
            with self.inside(func):
                results = [it.to(to.dtype) for it, to in zip(tensors_in(results), targets)]
            values = [value_of(self.place_of(it)) for it in results]
        result = func(*args, **kwargs)
        if torch.Tag.inplace_view in func.tags and name != "resize_":
            return result
        for target, value in zip(targets, values or [self.unknown(func, it) for it in targets]):
            place = self.memory.find(target)
            if not place:  # it was resized
                self.memory.add(target, value)
            elif target.numel():
                self.memory.write(place, value)
        return result

    def compute(self, func: Any, args: Any, kwargs: dict[str, Any], real: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        arguments = mapped(self.read, real)
        result = func(*args, **kwargs)
        results, operands = tensors_in(result), tensors_in(real)
        spelt = func.namespace == "aten" and (name in OF_FUNCTIONS or name in CALLS_OF)
        if not spelt and (not results or torch.Tag.dynamic_output_shape in func.tags):
            if result is not None:
                self.forbid_looking(".item()" if name == "_local_scalar_dense" else name, real)
        if not results:
            return result
        if operands and operands[0].numel() and storage_of(results[0]) == storage_of(operands[0]):
            for view in results:
                self.memory.add_view(name, real, operands[0], view)
            return result
        step = Step(self.draft, {**arguments, "function": name}, real, results[0])
        for tensor, value in zip(results, self.values_of(func, step, args, kwargs, results)):
            self.memory.add(tensor, value)
        for key, value in step.updates.items():
            self.memory.write(self.place_of(real[key]), value)
        return result

    def values_of(
        self, func: Any, step: Step, args: Any, kwargs: dict[str, Any], results: list[Tensor]
    ) -> list[Value]:
        if not step.result.numel():
            return [self.unknown(func, it, "on an empty tensor") for it in results]
        manner = ""
        try:
            values = self.by_formula(func, step, results)
            if values:
                return values
        except Untraceable as reason:
            manner = str(reason)
        operands = [it for it in leaves_of(step.arguments) if isinstance(it, Value)]
        is_fixed = not any(map(self.draft.varies, operands))
        if torch.Tag.nondeterministic_seeded not in func.tags:
            if is_fixed and not any(it.is_floating_point() or it.is_complex() for it in results):
                return [self.draft.constant(it.clone()) for it in results]
            if not manner.startswith("in torch.") and (
                values := self.by_parts(func, step, args, kwargs, results)
            ):
                return values
        return [self.unknown(func, it, manner) for it in results]

    def by_formula(self, func: Any, step: Step, results: list[Tensor]) -> list[Value]:
        promote(step.function, step)
        formula = formula_for(step.function, step) if func.namespace == "aten" else None
        if not formula:
            return []
        dtype = step.result.dtype
        is_known = dtype in DTYPES or (dtype in FLOAT8 and step.function in GIVE_FLOAT8)
        require(is_known or not (dtype.is_floating_point or dtype.is_complex), f"in {dtype}")
        if dtype in FLOAT8:  # autograd would round the gradient to it too
            operands = [it for it in leaves_of(step.arguments) if isinstance(it, Value)]
            require(not any(map(self.draft.has_gradient, operands)), f"in {dtype}, with a gradient")
        spelt = formula(step)
        spellings = [spelt] if isinstance(spelt, (str, Value)) else list(spelt or [])
        return [
            it
            if isinstance(it, Value)
            else self.draft.let(it, tensor.shape, tensor.dtype)
            if it
            else self.unknown(func, tensor, "for more than its first result")
            for it, tensor in zip(spellings + [None] * len(results), results)
        ]

    def by_parts(
        self, func: Any, step: Step, args: Any, kwargs: dict[str, Any], results: list[Tensor]
    ) -> list[Value]:
        """PyTorch can write most of its functions in simpler ones."""
        simpler = decomposition_table.get(func) or getattr(func, "impl_aten", None)
        if not simpler or func in self.within:
            return []

        def stand_in(it: Any) -> Any:
            """It keeps the value that was read, detached or not."""
            if not isinstance(it, Tensor):
                return it
            copy = it.detach().clone()
            self.memory.add(copy, self.read(it))
            return copy

        args, kwargs = mapped(stand_in, (args, kwargs))
        with self.inside(func):
            parts = tensors_in(simpler(*args, **kwargs))
        if [(shape_of(it), it.dtype) for it in parts[:1]] != [
            (shape_of(step.result), step.result.dtype)
        ]:
            return []
        values = [value_of(self.place_of(it)) for it in parts]
        return values + [self.unknown(func, it) for it in results[len(parts) :]]


class Escapes(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__name__", "") in ESCAPES:
            self.tracer.forbid_looking(f".{func.__name__}()", args[0])
        return func(*args, **(kwargs or {}))
