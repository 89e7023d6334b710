"""Checking kernels against PyTorch references (docs/pytest.md), writing backends in Python
(docs/python.md), and running a table's winners (docs/choosing.md)."""

from .api import assert_matches, bench, check, compare, pin
from .case import Case
from .dispatch import Plan, Table, aligned
from .graph import DEFINED, Node
from .registry import Backend, Unsupported, algorithm, on_open
from .result import Race, Result, Untraceable
from .tensor import Tensor

__all__ = [
    "DEFINED",
    "Backend",
    "Case",
    "Node",
    "Plan",
    "Race",
    "Result",
    "Table",
    "Tensor",
    "Unsupported",
    "Untraceable",
    "algorithm",
    "aligned",
    "assert_matches",
    "bench",
    "check",
    "compare",
    "on_open",
    "pin",
]
