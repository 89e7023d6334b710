"""A definition while it is being written: its inputs, its lines, and at last its text."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Iterable

import torch
from torch import Tensor

from ..catalogue import OPS, TYPES
from ..pytorch.files import ALL_DTYPES, DTYPES, FLOAT8
from ..result import Untraceable

# A word that is not a function's name, an argument's name or an attribute.
VARIABLE = re.compile(r"(?<![\w.])[a-z_]\w*\b(?![(=])")
RESERVED = {
    *"op end if else none inf pi true false let include cross all functions".split(),
    *"dtype layout constant name count algo backend inplace beta index".split(),
    *TYPES,
}
MOST_OUTPUTS, MOST_TENSORS = 8, 32
LONGEST_NAME = 20  # with room for a number, and for the "d" of a gradient


@dataclass(frozen=True)
class Value:
    """`text` needs no brackets around it. A tensor with no axes has the shape (1,)."""

    text: str
    shape: tuple[int, ...]
    dtype: torch.dtype


@dataclass(eq=False)
class Input:
    name: str
    example: Tensor
    varies: bool  # the probes redraw it
    has_gradient: bool
    domain: str = ""
    limit: float = math.inf  # the shortest axis that it helps to index

    @property
    def dtype(self) -> torch.dtype:
        return held_as(self.example.dtype)


@dataclass(eq=False)
class Line:
    """One with a `fault` stands for a step that cannot be traced, and its text is not used."""

    text: str
    dtype: torch.dtype
    varies: bool
    has_gradient: bool
    fault: str = ""


def held_as(dtype: torch.dtype) -> torch.dtype:
    """The type of opmatch's that holds each of its values."""
    if not dtype.is_floating_point:
        return torch.int64
    return dtype if dtype in DTYPES or dtype in FLOAT8 else torch.float32


def type_for(*tensors: Tensor) -> torch.dtype:
    """Of a case: that of the first float in which kernels compute."""
    return next(
        (it.dtype for it in tensors if it.is_floating_point() and it.dtype in DTYPES), torch.float32
    )


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape) or (1,)


def spell(it: Any) -> str:
    if isinstance(it, Value):
        return it.text
    if isinstance(it, (list, tuple)):
        return spell(it[0]) if len(it) == 1 else f"({', '.join(map(spell, it))})"
    if isinstance(it, complex) or it != it:
        raise Untraceable(f"with the number {it}")
    return str(int(it) if isinstance(it, bool) else it).lower()


def reshaped(value: Value, shape: Iterable[int]) -> Value:
    shape = tuple(shape) or (1,)
    text = value.text if shape == value.shape else f"reshape({value.text}, {spell(shape)})"
    return Value(text, shape, value.dtype)


def word_from(name: str, otherwise: str) -> str:
    word = re.sub(r"[^a-z0-9]+", "_", name.lower())[-LONGEST_NAME:].lstrip("_0123456789")
    return word.rstrip("_") or otherwise


class Draft:
    def __init__(self, name: str, dtype: torch.dtype, differentiates: bool) -> None:
        self.name = word_from(name, "reference")
        if self.name in RESERVED or any(op.partition(".")[0] == self.name for op in OPS):
            self.name += "_op"
        self.dtype, self.differentiates = dtype, differentiates
        self.inputs: dict[str, Input] = {}
        self.lines: dict[str, Line] = {}
        self.taken = set(RESERVED)

    def new_name(self, wish: str) -> str:
        word = word_from(wish, "x")
        for name in itertools.chain([word], (f"{word}{n}" for n in itertools.count(1))):
            own = {name, f"d{name}"} if self.differentiates else {name}
            if not own & self.taken:
                break
        self.taken |= own
        return name

    def add_input(self, wish: str, example: Tensor, varies: bool, has_gradient: bool) -> Value:
        name = self.new_name(wish)
        self.inputs[name] = Input(name, example, varies, has_gradient)
        return Value(name, shape_of(example), example.dtype)

    def constant(self, tensor: Tensor, wish: str = "constant") -> Value:
        """The tensor must not change later."""
        if tensor.numel() == 1 and not math.isnan(tensor.item()):
            text = f"expand({spell(tensor.item())}, {spell(shape_of(tensor))})"
            return Value(text, shape_of(tensor), tensor.dtype)
        return self.add_input(wish, tensor, False, False)

    def sources(self, text: str) -> list[Input | Line]:
        found = (self.inputs.get(word) or self.lines.get(word) for word in VARIABLE.findall(text))
        return [each for each in found if each]

    def varies(self, value: Value) -> bool:
        return any(each.varies for each in self.sources(value.text))

    def has_gradient(self, value: Value) -> bool:
        sources = self.sources(value.text)
        return value.dtype.is_floating_point and any(each.has_gradient for each in sources)

    def let(self, text: str, shape: Iterable[int], dtype: torch.dtype, fault: str = "") -> Value:
        """Lines have names that no input can have, until `text` numbers those that are needed."""
        name, unnamed = f"_{len(self.lines)}", Value(text, tuple(shape) or (1,), dtype)
        varies = bool(fault) or self.varies(unnamed)
        self.lines[name] = Line(text, dtype, varies, self.has_gradient(unnamed), fault)
        return Value(name, unnamed.shape, dtype)

    def behind(self, values: Iterable[Value]) -> set[Input | Line]:
        found: set[Input | Line] = set()
        texts = [value.text for value in values]
        while texts:
            new = set(self.sources(texts.pop())) - found
            found |= new
            texts += [each.text for each in new if isinstance(each, Line)]
        return found

    def use_as_index(self, value: Value, length: int) -> None:
        for each in self.behind([value]):
            if isinstance(each, Input):
                each.limit = min(each.limit, length)

    def typed(self, name: str, dtype: torch.dtype, *properties: str) -> str:
        stated = (
            ALL_DTYPES[held_as(dtype)] if dtype.is_floating_point and dtype != self.dtype else ""
        )
        words = " ".join(filter(None, [stated, *properties]))
        return f"{name}: {words}" if words else name

    def parameter(self, it: Input) -> str:
        if not it.example.is_floating_point():
            limit = max(min(it.limit, int(it.example.long().max()) + 1), 1)
            return f"{it.name}: index({2 if it.example.dtype == torch.bool else limit})"
        nograd = "nograd" * (self.differentiates and not it.has_gradient)
        return self.typed(it.name, it.dtype, it.domain, nograd)

    def needed_lines(self, inputs: list[Input], values: Iterable[Value]) -> dict[str, Line]:
        """Raises if one of them could not be traced."""
        needed = self.behind(values)
        lines = {name: line for name, line in self.lines.items() if line in needed}
        for line in lines.values():
            if line.fault:
                raise Untraceable(f"cannot trace the reference: it uses {line.fault}")
        only_f64 = {it.dtype for it in inputs} - {torch.int64} == {torch.float64}
        if only_f64 and any(line.dtype == torch.float32 for line in lines.values()):
            raise Untraceable("cannot trace the reference: it takes only f64, but computes in f32")
        return lines

    def require_room(self, inputs: list[Input], outputs: list[torch.dtype]) -> None:
        tensors = len(inputs) + len(outputs) + sum(it.has_gradient for it in inputs)
        if len(outputs) > MOST_OUTPUTS or tensors > MOST_TENSORS:
            raise Untraceable(
                f"the reference has {len(outputs)} outputs and {tensors} tensors in all, with its "
                f"parameters and gradients; the limits are {MOST_OUTPUTS} and {MOST_TENSORS}. "
                "Check its parts one at a time"
            )

    def statements(self, inputs: list[Input], outputs: dict[str, Value]) -> list[str]:
        """An output takes the place of its last step, which may then be rounded only once."""
        lines = self.needed_lines(inputs, outputs.values())
        texts = {name: line.text for name, line in lines.items()}
        all_text = " ".join([*texts.values(), *(value.text for value in outputs.values())])
        uses, names = Counter(VARIABLE.findall(all_text)), {}
        dtypes = {name: line.dtype for name, line in lines.items()}
        for name, value in outputs.items():
            text, words = value.text, [it for it in VARIABLE.findall(value.text) if it in lines]
            last = words[0] if len(words) == 1 and dtypes[words[0]] == value.dtype else ""
            if text == last and last not in names:
                names[last] = name
                continue
            # A gradient may be computed from the stored step.
            if last and uses[last] == 1 and not self.differentiates:
                step = texts.pop(last)
                step = step if f"({last}," in text else f"({step})"
                text = re.sub(rf"\b{last}\b", step, text)
            texts[name], dtypes[name], names[name] = text, value.dtype, name
        spare = (name for n in itertools.count(1) if (name := f"h{n}") not in self.taken)
        names.update({name: next(spare) for name in texts if name not in names})
        return [
            f"{self.typed(names[name], dtypes[name])} = "
            + VARIABLE.sub(lambda word: names.get(word[0], word[0]), text)
            for name, text in texts.items()
        ]

    def text(self, inputs: list[Input], outputs: dict[str, Value]) -> str:
        results = (
            self.typed(name, it.dtype) if it.dtype.is_floating_point else f"{name}: index"
            for name, it in outputs.items()
        )
        head = f"op {self.name}({', '.join(map(self.parameter, inputs))}) -> {', '.join(results)}"
        return "\n  ".join([head, *self.statements(inputs, outputs)]) + "\nend"
