"""Writing an opmatch backend in Python. docs/python.md is the guide."""

from .case import Case
from .graph import DEFINED, Node
from .registry import Backend, Unsupported, algorithm, on_open
from .tensor import Tensor

__all__ = ["DEFINED", "Backend", "Case", "Node", "Tensor", "Unsupported", "algorithm", "on_open"]
