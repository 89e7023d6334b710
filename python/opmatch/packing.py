"""What a backend's `pack` function returned, kept for the runs that follow."""

from __future__ import annotations

import ctypes
from typing import Any

from .nested import leaves_of
from .plan import Wrong, library_of


def content_of(value: Any) -> bytes | None:
    """None unless it is an array whose bytes can be read."""
    library = library_of(value)
    if library != "torch":
        return bytes(value.tobytes()) if library else None
    if str(value.layout) != "torch.strided":
        return None
    dense = value.detach().contiguous().cpu()
    return ctypes.string_at(dense.data_ptr(), dense.numel() * dense.element_size())


class Packed:
    def __init__(self, value: Any, owner: int, watched: bool) -> None:
        self.value = value
        self.owner = owner  # the plan that packed it
        self.contents = self.read() if watched else None

    def read(self) -> list[bytes | None]:
        return [content_of(each) for each in leaves_of(self.value)]

    def examine(self) -> None:
        """Only once, since reading it would evict it between timed turns."""
        before, self.contents = self.contents, None
        if before is not None and before != self.read():
            raise Wrong("it changed what pack returned, which it may only read")
