"""Which of the model's modules is running."""

from __future__ import annotations

import threading
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

LONGEST_NAME = 250  # characters, which a case has the bytes for


class Layers(threading.local):
    """A layer's name is its path in the outermost module that ran it. That module itself goes by
    its class, which also leads the paths in every model but the first."""

    names: Any = WeakIdKeyDictionary()  # of modules and parameters
    models: WeakKeyDictionary[type, None] = WeakKeyDictionary()

    def __init__(self) -> None:
        self.stack: list[tuple[nn.Module, str]] = []

    def current(self) -> str:
        return self.stack[-1][1] if self.stack else ""

    def learn(self, root: nn.Module) -> None:
        own = f"{self.current()}.{type(root).__name__}".lstrip(".")
        parameters = list(root.named_parameters())
        prefix = f"{own}." if self.stack or self.models else ""
        if parameters:
            self.models[type(root)] = None
        for path, part in [*root.named_modules(), *parameters]:
            name = (prefix + path if path else own)[-LONGEST_NAME:]
            self.names.setdefault(part, "".join(c if c.isprintable() else "?" for c in name))

    def enter(self, module: nn.Module) -> None:
        name = self.names.get(module)
        if name is None:
            self.learn(module)
        self.stack.append((module, name or self.names[module]))

    def leave(self, module: nn.Module) -> None:
        if self.stack and self.stack[-1][0] is module:
            self.stack.pop()
