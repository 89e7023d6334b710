"""From a call that is no op of the catalogue to recordings of definitions."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass
from typing import Any, Callable, Iterator

import torch
from torch import Tensor

from ..nested import leaves_of, mapped
from ..pytorch.calls import aten
from ..result import Untraceable
from ..trace.draft import type_for
from ..trace.tracer import tensors_in
from .formula import Formula
from .functions import Function
from .recording import Recording
from .references import References

FOREACH = "_foreach_"
ARITHMETIC = re.compile(r"[*+@]|-[^>]|sum\(|add\(|power\(")
UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"

# What each of these does to one tensor, where that is not the function that its name ends with.
FOR_ONE: dict[str, Callable[..., Any]] = {
    "norm": lambda x, order=2, dtype=None: aten.linalg_vector_norm(x, order, dtype=dtype),
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "addcmul": lambda x, a, b, value=1: aten.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: aten.addcdiv(x, a, b, value=value),
}


@dataclass
class Piece:
    """A call, or its share for one tensor of a list. The arguments are as they were before it."""

    compute: Callable[..., Any]  # gives the tensors that `results` has
    args: Any
    kwargs: dict[str, Any]
    results: list[Tensor]

    def weight(self) -> int:
        return 1 + sum(it.numel() for it in tensors_in([self.args, self.results]))


def for_each(
    function: Function, args: Any, kwargs: dict[str, Any], results: Any
) -> Iterator[Piece]:
    stem = function.stem[len(FOREACH) :]
    one = FOR_ONE.get(stem) or getattr(aten, stem)

    def compute(like: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = one(*args, **kwargs)
        return result.to(like.dtype) if function.written else result

    for at, result in enumerate(results):
        own = [it[at] if isinstance(it, (list, tuple)) else it for it in args]
        yield Piece(functools.partial(compute, result), own, kwargs, [result])


def pieces_of(
    function: Function, args: Any, kwargs: dict[str, Any], results: list[Tensor], known: References
) -> list[Piece]:
    """Raises for a call that it would not be safe, or of any use, to make again."""
    if function.name == UNSCALE:
        return [Piece(torch.mul, (x, args[2].view(())), {}, [y]) for x, y in zip(args[0], results)]
    if function.name.startswith(FOREACH):
        return list(for_each(function, args, kwargs, results))
    if function.name == "stack":  # which may take more tensors than a definition can
        parts = zip(args[0], results[0].unbind(function.bind(args, kwargs)["dim"]))
        return [Piece(Tensor.to, (x, y.dtype), {}, [y]) for x, y in parts]
    if function.name == "native_dropout" and args[1] < 1 and args[2] is not False:
        kept = (args[0], results[1], 1 / (1 - args[1]))  # the mask that it drew is taken as given
        return [Piece(aten.native_dropout_backward, kept, {}, results[:1])]
    call = known.stand_in(function, function.bind(args, kwargs))

    def compute(*args: Any, **kwargs: Any) -> list[Tensor]:
        return function.outputs(function.bind(args, kwargs), call(*args, **kwargs))

    return [Piece(compute, args, kwargs, results)]


def is_integer(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.dtype != torch.bool


def require_exactness(piece: Piece, definition: str) -> None:
    """Whole numbers never wrap around in a definition, and are exact only up to 2^53."""
    given = leaves_of([piece.args, piece.kwargs])
    inputs = [it for it in given if isinstance(it, Tensor) and is_integer(it) and it.numel()]
    numbers = [it for it in given if type(it) in (int, float)]
    results = list(filter(is_integer, piece.results))
    if results and any(it % 1 for it in numbers):
        raise Untraceable("cuts a number down to an integer")
    limit: float = 2**53
    if results and ARITHMETIC.search(definition):
        most = min(limit, *(torch.iinfo(it.dtype).max for it in results))
        limit = math.sqrt(most) if most > 2**16 and "power(" not in definition else -1
    sizes = [float(it.double().abs().max()) for it in inputs] + numbers * bool(results)
    # A number that a tensor is compared with is first brought to that tensor's type.
    ranges = [torch.iinfo(it.dtype) for it in inputs if piece.results[0].dtype == torch.bool]
    is_outside = any(not ends.min <= it <= ends.max for ends in ranges for it in numbers)
    if is_outside or max(map(abs, sizes), default=0) >= limit:
        raise Untraceable("takes integers that may wrap around")


def by_definition(function: Function, piece: Piece) -> tuple[Recording, bool]:
    dtype = type_for(*piece.results, *tensors_in(piece.args))

    def traced(fixed: Callable[[Tensor], bool]) -> tuple[Recording, bool]:
        formula = Formula(
            lambda given: tensors_in(piece.compute(*given[0], **given[1])),
            (piece.args, piece.kwargs),
            dtype,
            fixed,
            in_part=True,
        )
        require_exactness(piece, formula.text)
        return formula.forward(function.name, piece.results), formula.is_whole

    try:
        return traced(lambda _: False)
    except Untraceable:
        # Integers that follow from fixed ones are taken from PyTorch, so they cannot be judged.
        if not all(it.is_floating_point() for it in piece.results):
            raise
    return traced(lambda it: not it.is_floating_point())


def by_derivative(function: Function, piece: Piece) -> Recording | None:
    """ATen gives a backward function its forward one's name and arguments, or its input's size."""
    given = function.bind(piece.args, piece.kwargs)
    dx, dy = piece.results[0], given.get("grad_output")
    forward = getattr(getattr(aten, function.stem[: -len("_backward")], None), "default", None)
    is_linear = "input_size" in given or "input_sizes" in given
    x = torch.zeros_like(dx) if is_linear else given.get("self")
    if forward is None or x is None or dy is None or len(piece.results) > 1:
        return None
    if "adaptive" in function.name:
        given["output_size"] = dy.shape[-3 if "3d" in function.name else -2 :]
    try:
        formula = Formula(
            lambda it: tensors_in(forward(it[0], **it[1]))[:1],
            (x, {it.name: given[it.name] for it in forward._schema.arguments[1:]}),
            type_for(dx),
            differentiated=[x],
        )
    except (Untraceable, KeyError):
        return None
    return formula.backward(function.name, [dy], {id(x): dx})


def recording_of(function: Function, piece: Piece) -> tuple[Recording, bool]:
    """Also whether it has all of the results."""
    if any(it.is_complex() for it in piece.results):
        raise Untraceable("gives complex numbers")
    is_gradient = function.is_aten and function.stem.endswith("_backward")
    # Where a gradient only adds up, PyTorch's own formula would hold it to one order of adding.
    if is_gradient and re.search("_pad|pool|upsample", function.name):
        if derived := by_derivative(function, piece):
            return derived, True
    try:
        return by_definition(function, piece)
    except Untraceable:
        if is_gradient and (derived := by_derivative(function, piece)):
            return derived, True
        raise


def as_before(arguments: Any, before: dict[int, Tensor]) -> Any:
    return mapped(lambda it: before.get(id(it), it), arguments)
