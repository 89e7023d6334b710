"""Checking a kernel in the process that holds it, which then serves opmatch as its worker."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pinned:
    argument: Any


class Misuse(ValueError):
    """The user asked for something that cannot be checked. The message is the whole story."""
