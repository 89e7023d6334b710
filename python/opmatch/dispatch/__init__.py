"""Running the winners of a table from `opmatch pick` on PyTorch or NumPy tensors."""

from .arrays import aligned
from .table import Plan, Table

__all__ = ["Plan", "Table", "aligned"]
