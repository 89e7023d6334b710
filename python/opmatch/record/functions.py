"""What the schema of one of PyTorch's functions says about it."""

from __future__ import annotations

import re
from typing import Any, Callable, List, Tuple

import torch
from torch import Tensor

from ..pytorch.files import is_plain

# These compute nothing, and may leave memory uninitialised.
IDLE = re.compile(r"(new_)?empty.*|resize.*|set|_unsafe_view|record_stream|is_.*|sym_.*|profiler.*")
# These return scratch memory too, after their result.
UNTIDY = re.compile(r".*(ctc_loss|attention|rnn|rnn_layer|lstm|gru|log_sigmoid_forward)(_for_cpu)?")


Inputs = List[Tuple[str, Tensor]]  # the plain ones, by the name of their argument

BUNCHES = list, tuple, dict


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value] if is_plain(value) else []
    items = value.values() if isinstance(value, dict) else value
    return [it for item in items for it in tensors_in(item)] if isinstance(value, BUNCHES) else []


def is_composite(function: Any) -> bool:
    """Whether it only calls others. Autograd takes it apart, but inference mode does not."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    own = "CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    name = function.name()
    return (
        torch._C._dispatch_has_kernel(name)
        and has(name, "CompositeImplicitAutograd")
        and not any(has(name, key) for key in own)
    )


class Function:
    def __init__(self, function: Any) -> None:
        schema = function._schema
        space, name = schema.name.split("::")
        self.overload: Callable[..., Any] = function
        self.is_aten = space == "aten"
        self.name: str = name if self.is_aten else f"{space}.{name}"
        self.stem = self.name[:-1] if re.search("[^_]_$", self.name) else self.name
        self.names = [it.name for it in schema.arguments]
        self.tensor_names = [it.name for it in schema.arguments if "Tensor" in str(it.type)]
        self.other_names = [name for name in self.names if name not in self.tensor_names]
        self.defaults = {it.name: it.default_value for it in schema.arguments}
        aliases = {it.name: it.alias_info for it in schema.arguments if it.alias_info}
        self.written = [name for name, alias in aliases.items() if alias.is_write]
        views = bool(aliases and not self.written) or torch.Tag.inplace_view in function.tags
        self.idle = views or bool(IDLE.fullmatch(self.stem))
        self.untidy = bool(UNTIDY.fullmatch(self.stem))
        self.seeded = torch.Tag.nondeterministic_seeded in function.tags
        self.composite = is_composite(function)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.names, args)), **kwargs}

    def is_random(self, arguments: dict[str, Any]) -> bool:
        return self.seeded and arguments.get("dropout_p") != 0

    def only_draws(self, arguments: dict[str, Any]) -> bool:
        """Whether it makes random numbers that depend on no tensor's values."""
        read = {name for name, _ in self.inputs(arguments)} - set(self.written)
        return self.seeded and (not read or self.name.endswith("_like"))

    def copies(self, arguments: dict[str, Any]) -> dict[int, Tensor]:
        """By id, of the inputs that a call may change."""
        written = [arguments.get(name) for name in (*self.written, "running_mean", "running_var")]
        storages = {it.untyped_storage()._cdata for it in tensors_in(written)}
        inputs = (it for _, it in self.inputs(arguments))
        return {id(it): it.clone() for it in inputs if it.untyped_storage()._cdata in storages}

    def inputs(self, arguments: dict[str, Any]) -> Inputs:
        return [(name, it) for name in self.tensor_names for it in tensors_in(arguments[name])]

    def outputs(self, arguments: dict[str, Any], result: Any) -> list[Tensor]:
        if result is None:
            result = [arguments[name] for name in self.written]
        return tensors_in(result)[:1] if self.untidy else tensors_in(result)
