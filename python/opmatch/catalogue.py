"""The core's types and ops, as the build has written them down."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Type:
    number: int
    bits: int
    kind: str  # "f" for floats, "i" for signed integers and "u" for unsigned ones
    also_called: str

    @property
    def library_name(self) -> str:
        """As NumPy and PyTorch spell it."""
        return self.also_called.split()[0]

    @property
    def is_small(self) -> bool:
        return self.bits <= 8

    @property
    def is_packed(self) -> bool:
        return self.bits < 8


@dataclass(frozen=True)
class TensorRule:
    shaped_by: str | None  # the key that gives its shape
    only_with: str | None  # the switch without which there is none
    holds_indices: bool
    is_wide: bool  # it is f32 in a case of a narrower type


WRITTEN = json.loads(Path(__file__).with_suffix(".json").read_text())
REVISION: int = WRITTEN["revision"]
TYPES = {name: Type(**fields) for name, fields in WRITTEN["types"].items()}
TYPE_NAMES = {it.number: name for name, it in TYPES.items()}
OPS = {
    op: {name: TensorRule(**fields) for name, fields in tensors.items()}
    for op, tensors in WRITTEN["ops"].items()
}


def type_named(name: str) -> str | None:
    """opmatch's name for a type, given that or another library's."""
    names = (own for own, it in TYPES.items() if name.lower() in [own, *it.also_called.split()])
    return next(names, None)
