"""libopmatch, through ctypes."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, Callable, ClassVar

from .. import abi
from ..home import PREFIX
from ..tensor import Unsupported
from ..worker import interruptions

ON_DEVICE, EVEN_IF_STALE, GUESS = 1, 2, 256

Interpret = CFUNCTYPE(ctypes.c_int, c_char_p, c_char_p, POINTER(c_void_p), c_void_p)


class Settings(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("options", POINTER(abi.Option)),
        ("option_count", c_size_t),
        ("interpret", Interpret),
    )


class Choice(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("problem", c_void_p),
        ("backend", c_char_p),
        ("algorithm", c_char_p),
        ("declares", c_char_p),
        ("guessed_from", c_char_p),
        ("workspace", c_uint64),
        ("packed", c_uint64),
        ("flags", c_uint32),
    )


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    it = ctypes.CDLL(str(PREFIX / "lib" / "libopmatch.so"))
    it.om_dispatch_describe.restype = POINTER(Choice)
    it.om_dispatch_pack.argtypes = [c_void_p] * 6
    it.om_dispatch_run.argtypes = [c_void_p] * 5
    return it


def call(function: Callable[..., int], *arguments: Any) -> str:
    """Adds the message as the last argument. Gives its text, or raises it."""
    why = ctypes.create_string_buffer(abi.MESSAGE_SIZE)
    status = function(*arguments, why)
    if interruptions:
        raise interruptions.pop()
    text = why.value.decode(errors="replace")
    if status != abi.OK:
        raise (Unsupported if status == abi.UNSUPPORTED else RuntimeError)(text)
    return text


class Handle:
    """A table or a plan of the library's, and what must outlive it.

    The collector may strike within a Python backend's run, and a release there would wait for that
    run for ever. So each waits until the next table or plan is made.
    """

    unwanted: ClassVar[collections.deque[tuple[Any, c_void_p, object]]] = collections.deque()

    def __init__(self, release: Callable[[c_void_p], None], needs: object) -> None:
        self.pointer, self.release, self.needs = c_void_p(), release, needs
        with contextlib.suppress(IndexError):
            while True:
                function, pointer, _kept = self.unwanted.popleft()
                function(pointer)

    def __del__(self) -> None:
        self.unwanted.append((self.release, self.pointer, self.needs))
