"""Writing an opmatch backend in Python. docs/python.md is the guide."""

from .case import Case
from .registry import Backend, Unsupported, algorithm, on_open
from .tensor import Tensor

__all__ = ["Backend", "Case", "Tensor", "Unsupported", "algorithm", "on_open"]
