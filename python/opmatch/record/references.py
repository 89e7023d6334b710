"""The PyTorch functions that --reference gives for custom ops and autograd Functions."""

from __future__ import annotations

import runpy
from typing import Any, Callable

from ..result import Untraceable
from .functions import Function


class References:
    def __init__(self, given: dict[str, list[str]]) -> None:
        """`given` has a file and a function's name for each."""
        self.given = {
            name.replace("aten::", "").replace("::", "."): it for name, it in given.items()
        }
        self.troubles: dict[str, str] = {}
        self.files: dict[str, dict[str, Any]] = {}
        self.used: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def find(self, name: str) -> Any:
        """A file is run only once it is needed, by when the program has set itself up."""
        path, function = self.given[name]
        if path not in self.files:
            self.files[path] = runpy.run_path(path)
        if function not in self.files[path]:
            raise Untraceable(f"has no function {function} in {path}")
        return self.files[path][function]

    def stand_in(self, function: Function, arguments: dict[str, Any]) -> Callable[..., Any]:
        """What can be run in a call's place, with no effect on the program."""
        if function.name in self:
            reference: Callable[..., Any] = self.find(function.name)
            return reference
        if "c10d" in function.name:
            raise Untraceable("exchanges tensors with other processes")
        if not function.is_aten:
            raise Untraceable("is a custom op with no --reference")
        if function.is_random(arguments):
            raise Untraceable("is random")
        return function.overload

    def note(self, name: str, trouble: str | None) -> None:
        """A reference that judges nothing must not look like one that found nothing."""
        if name in self and trouble is None:
            self.used.add(name)
        elif name in self and name not in self.used:
            self.troubles[name] = trouble or ""

    def misuse(self) -> str | None:
        for name in self.given.keys() - self.used:
            why = self.troubles.get(name, "the program made no such call at a sampled step")
            return f"--reference {name} judged nothing: {why}"
        return None
