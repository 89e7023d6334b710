"""Any defined op, as the module that its graph stands for: eagerly, and with torch.compile."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Sequence

import torch
from torch import Tensor, fx

from ..case import Case
from ..catalogue import TYPES
from ..graph import DEFINED, Node
from ..plan import LIBRARY_NAMES
from ..tensor import Unsupported
from .common import is_half, on_gpu, torch_algorithm
from .files import ALL_DTYPES
from .nibbles import codes_in, pairs_of
from .products import f32_precision, stray_nan
from .steps import MOVES, NUMBERS, STEPS, fits, rounds_once

Program = Callable[..., Sequence[Tensor]]


def type_named(name: str) -> Any:
    return getattr(torch, LIBRARY_NAMES[name])


def codes_for(x: Tensor, dtype: str) -> Tensor:
    """A byte for each, in any type."""
    if TYPES[dtype].kind == "f":
        return x.to(type_named(dtype))
    return x.round().to(torch.int8 if TYPES[dtype].kind == "i" else torch.uint8)


def round_to(x: Tensor, dtype: str) -> Tensor:
    """The gradient passes through it."""
    return codes_for(x.detach(), dtype).to(x.dtype) + (x - x.detach())


def type_without_cast(case: Case) -> str | None:
    known = {*ALL_DTYPES.values(), "i4", "u4"}
    lacking = [it.dtype for it in case.graph if it.dtype not in known]
    return f"PyTorch has no casts for {lacking[0]}" if lacking else None


def resolved(node: Node) -> Node:
    """The node that PyTorch runs for it."""
    while node.same_as and not (node.op in STEPS and fits(node)):
        node = node.same_as
    return node


def operands_of(node: Node) -> list[Node | None]:
    return [each and resolved(each) for each in node.operands]


def users_in(graph: list[Node], results: list[Node]) -> dict[Node, list[Node]]:
    """Has only the nodes that the results need, in their order."""
    users: dict[Node, list[Node]] = {result: [] for result in results}
    for node in reversed(graph):
        for operand in operands_of(node) if node in users else []:
            if operand:
                users.setdefault(operand, []).append(node)
    return {node: users[node] for node in graph if node in users}


class Writer:
    """Within an expression values are f32. A line of one step runs in the type that it is stored
    in, as it would in a model."""

    def __init__(self, case: Case, device: torch.device, backward: bool) -> None:
        self.graph = fx.Graph()
        self.device = device
        self.backward = backward
        self.wide = (
            "f64" if any(it.dtype == "f64" and not it.tensor for it in case.graph) else "f32"
        )
        self.held: dict[Node, str] = {}  # the type that each value is computed in
        self.values: dict[tuple[Node, str], fx.Node] = {}

    def value(self, node: Node, dtype: str) -> fx.Node:
        if (node, dtype) not in self.values:
            own = self.values[node, self.held[node]]
            self.values[node, dtype] = self.graph.call_method("to", (own, type_named(dtype)))
        return self.values[node, dtype]

    def call(self, name: str, function: Any, *operands: Any, **keys: Any) -> fx.Node:
        def step(*values: Any) -> Any:
            return function(*values, **keys)

        step.__name__ = step.__qualname__ = f"{name}_{len(self.graph.nodes)}"
        return self.graph.call_function(step, operands)

    def step(self, node: Node, users: list[Node]) -> tuple[str, fx.Node]:
        operands = operands_of(node)
        numbers = {
            place: each.keys["value"]
            for place, each in enumerate(operands)
            if each
            and each.op == "constant"
            and NUMBERS.get(node.op) == place
            and node.dtype != "i64"
        }
        tensors = {place: it for place, it in enumerate(operands) if it and place not in numbers}
        indices = 1 if node.op in ("gather", "take", "scatter") else None
        types = {self.held[it] for place, it in tensors.items() if place != indices}
        stores = {user.dtype if user.op in ("cast", "output") else "" for user in users}
        dtype = node.dtype
        if rounds_once(node, self.backward) and len(types) == 1 and stores == types:
            (dtype,) = types
        given = self.wide if dtype == "i64" and types != {"i64"} else dtype
        arguments: list[Any] = [numbers.get(place) for place in range(len(operands))]
        for place, each in tensors.items():
            as_it_is = place == indices or (node.op == "where" and place == 0)
            arguments[place] = self.value(
                each, self.held[each] if as_it_is else dtype if node.op == "where" else given
            )
        return dtype, self.call(node.op, STEPS[node.op], *arguments, **node.keys)

    def write(self, node: Node, users: list[Node]) -> tuple[str, fx.Node]:
        first = next(iter(operands_of(node)), None)
        if first and TYPES[node.dtype].is_small:
            function = codes_for if node.op == "output" else round_to
            value = self.call(node.op, function, self.value(first, self.wide), dtype=node.dtype)
            return node.dtype if node.op == "output" else self.wide, value
        made = {"dtype": type_named(node.dtype), "device": self.device}
        if node.op == "constant":
            number = int(node.keys["value"]) if node.dtype == "i64" else node.keys["value"]
            return node.dtype, self.graph.call_function(torch.full, ((), number), made)
        if node.op == "iota":
            return node.dtype, self.graph.call_function(torch.arange, node.shape, made)
        if first and node.op in ("cast", "output"):
            return node.dtype, self.value(first, node.dtype)
        if first and node.op in MOVES:
            keys = {"shape": node.shape} if node.op in ("reshape", "expand") else node.keys
            dtype = node.dtype if node.op == "expand" else self.held[first]  # its gradient sums
            return dtype, self.call(node.op, MOVES[node.op], self.value(first, dtype), **keys)
        return self.step(node, users)


def module_for(case: Case, inputs: list[Node], results: list[Node], device: torch.device) -> Any:
    writer = Writer(case, device, backward=any(node.gradient_of for node in case.graph))
    for number, node in enumerate(inputs):
        writer.held[node] = node.dtype
        writer.values[node, node.dtype] = writer.graph.placeholder(f"input_{number}")
        if TYPES[node.dtype].is_small:  # PyTorch computes little in those
            writer.value(node, writer.wide)
            writer.held[node] = writer.wide
    for node, users in users_in(case.graph, results).items():
        if node not in writer.held:
            writer.held[node], value = writer.write(node, users)
            writer.values[node, writer.held[node]] = value
    writer.graph.output(tuple(writer.value(node, node.dtype) for node in results))
    return fx.GraphModule(torch.nn.Module(), writer.graph)


def program_for(case: Case, device: torch.device, compiles: bool) -> Program:
    """It takes the case's inputs, and gives its outputs. Gradients are autograd's own."""
    inputs = [node for node in case.graph if node.op == "input" and not node.gradient_of]
    seeded = [resolved(it.gradient_of) for it in case.graph if it.op == "input" and it.gradient_of]
    outputs = [node for node in case.graph if node.op == "output"]
    module = module_for(case, inputs, seeded or outputs, device)
    forward: Program = (
        torch.compile(module.forward, fullgraph=True, dynamic=False) if compiles else module
    )

    def backward(*given: Tensor) -> tuple[Tensor, ...]:
        asked = {output.gradient_of for output in outputs}
        leaves = [each.detach().requires_grad_(node in asked) for each, node in zip(given, inputs)]
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        pairs = zip(forward(*leaves), given[len(inputs) :])
        live = [(y, dy.reshape(y.shape).to(y.dtype)) for y, dy in pairs if y.requires_grad]
        found: Any = [None] * len(wanted)
        if live:
            found = torch.autograd.grad(
                [y for y, _ in live], wanted, [dy for _, dy in live], allow_unused=True
            )
        return tuple(
            (torch.zeros_like(leaf) if gradient is None else gradient).to(type_named(output.dtype))
            for leaf, gradient, output in zip(wanted, found, outputs)
        )

    return backward if seeded else forward


def has(case: Case, *ops: str) -> bool:
    return any(node.op in ops for node in case.graph)


def products(case: Case) -> str:
    """Products within an expression are f32 ones, in a case of any type."""
    kinds = {"gemm": ("product",), "conv": ("conv_fwd", "conv_dgrad")}
    precisions = {f32_precision(op, on_gpu(case)) for op, ops in kinds.items() if has(case, *ops)}
    words = ["tf32"] * ("tf32" in precisions) + ["inputs=bf16"] * ("bf16" in precisions)
    if precisions and on_gpu(case) and is_half(case):
        words.append("truncating")
    return ",".join(words + [stray_nan(case)] * has(case, *kinds["conv"]))


def atomics(case: Case, compiles: bool) -> str:
    adds = has(case, "scatter") or (on_gpu(case) and has(case, "conv_dgrad", "conv_wgrad"))
    racing = (on_gpu(case) or compiles) and not torch.are_deterministic_algorithms_enabled()
    return "nondeterministic" if adds and racing else ""


def add_algorithm(name: str, compiles: bool) -> None:
    programs: weakref.WeakKeyDictionary[Case, Program] = weakref.WeakKeyDictionary()

    @torch_algorithm(
        DEFINED,
        name=name,
        declares=(products, functools.partial(atomics, compiles=compiles)),
        refuses=type_without_cast,
        since=(2, 1),
        any_types=True,
    )
    def run(case: Case, /, **tensors: Tensor) -> Sequence[Tensor]:
        given = [
            codes_in(tensors[name], it) for name, it in case.tensors.items() if not it.is_output
        ]
        outputs = [it for it in case.tensors.values() if it.is_output]
        if case not in programs:
            programs[case] = program_for(case, given[0].device, compiles)
        try:
            return [pairs_of(y, it) for y, it in zip(programs[case](*given), outputs)]
        except RuntimeError as error:
            if "InvalidCxxCompiler" not in f"{type(error).__name__} {error}":
                raise
            raise Unsupported("torch.compile needs a C++ compiler, and finds none") from error


add_algorithm("eager", compiles=False)
add_algorithm("compile", compiles=True)
