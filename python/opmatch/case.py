"""What a function is asked to compute."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from typing import Any

from . import abi
from .catalogue import TYPE_NAMES
from .graph import Node, keys_at, read_graph, read_keys
from .tensor import Tensor


@dataclass(eq=False)
class Case:
    """Each of the op's keys is an attribute too, as in case.stride. Shapes are the tensors'.

    `note` is shown beside the result. `cache` and `state` are the function's own. The first is
    emptied whenever the tensors move, and the second lasts as long as the case.
    """

    op: str
    dtype: str
    keys: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    note: str = ""
    cache: dict[str, Any] = field(default_factory=dict)
    revision: int = 1  # the oldest that knows every key which it sets
    graph: list[Node] = field(default_factory=list)  # empty unless the op is a defined one
    definition: str = ""  # likewise; it is on one line
    state: dict[str, Any] = field(default_factory=dict)
    defaults: frozenset[str] = frozenset()  # the keys that have their default values
    constant: frozenset[str] = frozenset()  # the inputs that constant= names

    def __getattr__(self, name: str) -> Any:
        if name in self.keys:
            return self.keys[name]
        raise AttributeError(f"{self.op} has no key '{name}', only {', '.join(self.keys)}")


def read_case(problem: int, device: tuple[int, int]) -> Case:
    head = abi.Problem.from_address(problem)
    case = Case(head.op.decode(), TYPE_NAMES[head.dtype], revision=head.revision)
    case.keys = read_keys(problem, head.keys_at, head.key_count)
    keys = keys_at(problem, head.keys_at, head.key_count)
    case.defaults = frozenset(key.name.decode() for key in keys if key.is_default)
    for it in abi.tensors_of(problem):
        case.tensors[it.name.decode()] = Tensor(
            it.name.decode(),
            TYPE_NAMES[it.dtype],
            tuple(it.dims[: it.rank]),
            tuple(it.strides[: it.rank]),
            bool(it.access & abi.READ),
            bool(it.access & abi.WRITE),
            device,
        )
    case.constant = frozenset(it for i, it in enumerate(case.tensors) if head.constant >> i & 1)
    if head.graph_at:
        case.graph = read_graph(problem, head.graph_at, list(case.tensors))
        text_at = abi.Graph.from_address(problem + head.graph_at).text_at
        case.definition = ctypes.string_at(problem + text_at).decode()
    return case
