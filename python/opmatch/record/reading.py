"""From a call of ATen to cases: the table of calls, and then whatever its op needs besides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, List

from torch import Tensor

from ..pytorch.calls import CALLS_OF, Call, unmet
from ..tensor import Unsupported
from .seen import Seen


@dataclass
class Made:
    """A call that has been made. `node` names the gradient that autograd was computing, if any."""

    call: Call
    arguments: dict[str, Any]  # by ATen's names
    node: str


Reader = Callable[[Seen, Made], List[Seen]]
readers: dict[str, Reader] = {}


def reads(*ops: str) -> Callable[[Reader], Reader]:
    """For a function that completes what the table gives, or raises Unsupported with some words
    to follow the ATen function's name."""

    def register(reader: Reader) -> Reader:
        readers.update(dict.fromkeys(ops, reader))
        return reader

    return register


def read(function: str, arguments: dict[str, Any], result: Any, node: str) -> list[Seen]:
    calls = CALLS_OF[function]
    call = next((it for it in calls if not unmet(it, arguments)), None)
    if call is None:
        raise Unsupported(f"with {unmet(calls[0], arguments)[0]}")
    results = result if isinstance(result, (tuple, list)) else [result]
    outputs = {name: it for name, it in zip(call.results, results) if it is not None}
    seen = Seen(call.op, dict(call.keys), {}, outputs)
    for theirs, ours in call.arguments.items():
        value = arguments.get(theirs)
        if value is not None and not ours.startswith("_"):
            (seen.inputs if isinstance(value, Tensor) else seen.keys)[ours] = value
    reader = readers.get(call.op)
    return reader(seen, Made(call, arguments, node)) if reader else [seen]


def per_axis(seen: Seen, axes: int, *keys: str) -> None:
    """ATen lets one value stand for all."""
    for key in keys:
        if key in seen.keys:
            value = seen.keys[key]
            values = (value,) if isinstance(value, int) else tuple(value)
            seen.keys[key] = values * axes if len(values) == 1 else values
