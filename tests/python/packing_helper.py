"""A second file of packing.py's, on which a table then depends."""

from typing import Any


def transposed(matrix: Any) -> Any:
    return matrix.T.copy()
