"""A case with the tensors that a program gave it and got from it, as opmatch reads them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Iterator

from torch import Tensor

from ..pytorch.files import bytes_of, header_of, size_of


@dataclass
class Recording:
    """`op` is what the user is told. Recordings of one `kind` count as one case."""

    op: str
    kind: str
    metadata: dict[str, str]
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]

    def place(self, layer: str, step: int) -> None:
        name = re.sub(r'["\\$]', r"\\\g<0>", layer)
        self.metadata["case"] += f' name="{name}"' * bool(name)
        self.metadata["step"] = str(step)

    def tensors(self) -> dict[str, Tensor]:
        return {**self.inputs, **{f"out.{name}": it for name, it in self.outputs.items()}}

    def size(self) -> int:
        tensors = self.tensors()
        return len(header_of(tensors, self.metadata)) + sum(map(size_of, tensors.values()))

    def parts(self) -> Iterator[Any]:
        """The bytes of its file."""
        tensors = self.tensors()
        yield header_of(tensors, self.metadata)
        yield from map(bytes_of, tensors.values())
