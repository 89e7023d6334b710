"""Checking kernels against PyTorch references (docs/pytest.md), and writing backends in Python
(docs/python.md)."""

from .api import assert_matches, bench, check, compare, pin
from .case import Case
from .graph import DEFINED, Node
from .registry import Backend, Unsupported, algorithm, on_open
from .result import Race, Result, Untraceable
from .tensor import Tensor

__all__ = [
    "DEFINED",
    "Backend",
    "Case",
    "Node",
    "Race",
    "Result",
    "Tensor",
    "Unsupported",
    "Untraceable",
    "algorithm",
    "assert_matches",
    "bench",
    "check",
    "compare",
    "on_open",
    "pin",
]
