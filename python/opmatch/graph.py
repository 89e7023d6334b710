"""The steps of a defined op, as opmatch/graph.h has them."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from . import abi
from .catalogue import TYPE_NAMES

# In place of an op's name: every op that a suite or the library defines.
DEFINED = "*"


@dataclass(eq=False, repr=False)
class Node:
    """docs/graphs.md lists the kinds of node, with their operands and keys."""

    op: str
    dtype: str
    shape: tuple[int, ...]
    operands: tuple[Node | None, ...]  # None for one that is left out before another
    keys: dict[str, Any]
    same_as: Node | None  # of a function: the same values, from simpler steps
    tensor: str | None  # the name of an input or an output
    gradient_of: Node | None

    def __repr__(self) -> str:
        return f"<{self.tensor or self.op} {self.dtype} {self.shape}>"


def keys_at(problem: int, at: int, count: int) -> list[abi.Key]:
    size = abi.Problem.from_address(problem).key_size
    return [abi.Key.from_address(problem + at + i * size) for i in range(count)]


def read_keys(problem: int, at: int, count: int) -> dict[str, Any]:
    return {key.name.decode(): value_of(key, problem) for key in keys_at(problem, at, count)}


def value_of(key: abi.Key, problem: int) -> object:
    address = problem + key.value_at
    if key.type == abi.REAL:
        return ctypes.c_double.from_address(address).value
    if key.type == abi.WORD:
        return ctypes.string_at(address).decode()
    integers = tuple((ctypes.c_int64 * key.count).from_address(address))
    return integers if key.is_list else integers[0]


def read_graph(problem: int, at: int, tensors: list[str]) -> list[Node]:
    graph = abi.Graph.from_address(problem + at)
    nodes: list[Node] = []

    def linked(index: int) -> Node | None:
        return nodes[index] if index >= 0 else None

    for i in range(graph.node_count):
        it = abi.Node.from_address(problem + graph.nodes_at + i * graph.node_size)
        operands = [linked(index) for index in it.operands]
        while operands and operands[-1] is None:
            operands.pop()
        nodes.append(
            Node(
                it.op.decode(),
                TYPE_NAMES[it.dtype],
                tuple(it.dims[: it.rank]),
                tuple(operands),
                read_keys(problem, it.keys_at, it.key_count),
                linked(it.same_as),
                tensors[it.tensor] if it.tensor >= 0 else None,
                linked(it.gradient_of),
            )
        )
    return nodes
