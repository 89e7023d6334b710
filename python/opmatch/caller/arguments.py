"""The tensors that a function is given, and those that it holds."""

from __future__ import annotations

import contextlib
import functools
import inspect
from dataclasses import dataclass
from typing import Any, Callable, Sequence

import torch
from torch import Tensor, nn

from ..nested import mapped
from ..pytorch.files import DTYPES, FLOAT8, is_plain
from . import Misuse, Pinned


@dataclass(eq=False)
class Slot:
    """A tensor among the arguments. The last two are its names in the definition, if it has any."""

    name: str
    example: Tensor
    pinned: bool
    read_as: str = ""
    written_as: str = ""

    @property
    def varies(self) -> bool:
        is_float = self.example.is_floating_point() and self.example.dtype in {**DTYPES, **FLOAT8}
        return is_float and not self.pinned and self.example.numel() > 0


def twin_of(tensor: Tensor) -> Tensor:
    """A copy with the same strides and alignment."""
    if not tensor.numel():
        return tensor.detach().clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    offset = offset_of(tensor)
    memory = torch.empty(offset + span, dtype=tensor.dtype, device=tensor.device)
    memory[offset:] = tensor.detach().as_strided((span,), (1,))
    return memory.as_strided(tensor.shape, tensor.stride(), offset).detach()


def offset_of(tensor: Tensor) -> int:
    return int(tensor.storage_offset()) % (256 // tensor.element_size())


def parameters_of(function: Any) -> list[inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):  # one that is written in C has no signature
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    return []


def positional_names(function: Any, count: int) -> list[str]:
    parameters = parameters_of(getattr(function, "_orig_mod", function))
    names = [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
    return (names + ["x"] * count)[:count]


class Arguments:
    def __init__(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], apart: bool
    ) -> None:
        """With `apart`, a float tensor gets a slot for each time that it is passed."""
        self.apart = apart
        self.by_id: dict[int, Slot] = {}
        names = positional_names(function, len(args))
        self.args = [self.with_slots(name, it) for name, it in zip(names, args)]
        self.kwargs = {name: self.with_slots(name, it) for name, it in kwargs.items()}
        self.slots = list(self.by_id.values())

    def with_slots(self, name: str, argument: Any, pinned: bool = False) -> Any:
        def slot_for(it: Any) -> Any:
            if isinstance(it, Pinned):
                return self.with_slots(name, it.argument, True)
            if not isinstance(it, Tensor):
                return it
            if not is_plain(it) or it.is_complex():
                raise Misuse(f"{name} must be a plain tensor of real numbers, on cpu or cuda")
            new = Slot(name, it, pinned)
            slot = self.by_id.setdefault(id(new if self.apart and new.varies else it), new)
            slot.pinned |= pinned
            return slot

        return mapped(slot_for, argument)

    def bind(self, function: Callable[..., Any], tensors: dict[Slot, Tensor]) -> Callable[[], Any]:
        given = self.args, self.kwargs
        args, kwargs = mapped(lambda it: tensors[it] if isinstance(it, Slot) else it, given)
        return functools.partial(function, *args, **kwargs)


def held_by(function: Any) -> dict[str, Tensor]:
    """A module's parameters and buffers, or the tensors and modules that a function refers to."""
    function = getattr(function, "__self__", function)
    if isinstance(function, nn.Module):
        module: Any = getattr(function, "_orig_mod", function)  # from torch.compile
        return {**dict(module.named_parameters()), **dict(module.named_buffers())}
    known: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        known = {**dict(zip(positional_names(function.func, len(function.args)), function.args))}
        known.update(function.keywords, self=function.func)
    with contextlib.suppress(TypeError, ValueError):
        variables = inspect.getclosurevars(inspect.unwrap(function))
        known = {**variables.globals, **variables.nonlocals}
    held = {name: it for name, it in known.items() if isinstance(it, Tensor)}
    modules = {name: it for name, it in known.items() if isinstance(it, nn.Module)}
    for name, each in modules.items():
        prefix = f"{name}." * (len(modules) > 1)
        held.update((prefix + own, it) for own, it in held_by(each).items())
    return held


def counterpart(tensor: Tensor, name: str, held: dict[str, Tensor]) -> Tensor | None:
    """What a kernel holds in place of one of its reference's tensors."""
    if any(it is tensor for it in held.values()):
        return tensor
    return held[name] if name in held and held[name].shape == tensor.shape else None
