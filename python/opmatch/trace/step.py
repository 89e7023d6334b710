"""One call of ATen, as its formula sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Optional, Sequence, Union

import torch
from torch import Tensor

from ..pytorch.files import ALL_DTYPES
from ..result import Untraceable
from .draft import Draft, Value, reshaped, shape_of, spell


@dataclass
class Step:
    """Each argument is an attribute, with a Value in place of each tensor."""

    draft: Draft
    arguments: dict[str, Any]
    real: dict[str, Any]  # the same, with the tensors themselves
    result: Tensor  # the first
    updates: dict[str, Value] = field(default_factory=dict)  # new values of arguments

    def __getattr__(self, name: str) -> Any:
        return self.arguments.get(name)

    def fill(self, template: str, **more: Any) -> str:
        """Each {name} is an argument."""
        known = {**self.arguments, **more}
        return template.format_map({name: Spelt(it) for name, it in known.items()})

    def stored(self, text: str) -> str:
        """Within a formula, a value that may be rounded to the result's type."""
        own = self.result.dtype
        return f"cast({text})" if own == self.draft.dtype else f"cast({text}, {ALL_DTYPES[own]})"

    def shaped(self, text: str, shape: Iterable[int], dtype: torch.dtype | None = None) -> Value:
        """For a formula that gives the result's elements in another shape."""
        named = self.draft.let(text, shape, dtype or self.result.dtype)
        return reshaped(named, shape_of(self.result))


@dataclass
class Spelt:
    it: Any

    def __format__(self, _: str) -> str:
        return spell(self.it)


# For each result: an expression, a value that is named already, or None if it is not known.
Spelling = Optional[Union[str, Value]]
Formula = Callable[[Step], Union[Spelling, Sequence[Spelling]]]


def require(condition: object, otherwise: str) -> None:
    """The words follow the function's name in a message."""
    if not condition:
        raise Untraceable(otherwise)


def registrar(table: dict[str, Formula]) -> Callable[..., Callable[[Formula], Formula]]:
    def named(*names: str) -> Callable[[Formula], Formula]:
        def register(formula: Formula) -> Formula:
            table.update(dict.fromkeys(names, formula))
            return formula

        return register

    return named


OF_OPS: dict[str, Formula] = {}  # by the op that the table of calls gives; arguments have our names
OF_FUNCTIONS: dict[str, Formula] = {}  # by ATen's name, for calls that are no op of the catalogue
spells_op, spells = registrar(OF_OPS), registrar(OF_FUNCTIONS)
