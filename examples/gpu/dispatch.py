"""Runs a table's winner for "gemm a=256x128 b=128x64" on PyTorch's tensors, through libopmatch.

python dispatch.py PREFIX/lib/libopmatch.so table.json cuda
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p

import torch
from torch import Tensor

ON_DEVICE = 1


class Settings(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("flags", c_uint32), ("options", c_void_p), ("count", c_size_t))


class Choice(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("problem", c_void_p),
        *((name, c_char_p) for name in ("backend", "algorithm", "declares", "guessed_from")),
        ("workspace", c_uint64),
    )


library, path, device = ctypes.CDLL(sys.argv[1]), sys.argv[2], torch.device(sys.argv[3])
library.om_dispatch_describe.restype = POINTER(Choice)
why = ctypes.create_string_buffer(4096)


def check(status: int) -> None:
    if status:
        sys.exit(why.value.decode())


def allocate(size: int) -> Tensor:
    """On a 256-byte boundary, which PyTorch keeps to only on a GPU."""
    room = torch.empty(size + 256, dtype=torch.uint8, device=device)
    return room[-room.data_ptr() % 256 :][:size]


def small_integers(rows: int, columns: int) -> Tensor:
    return allocate(4 * rows * columns).view(torch.float32).view(rows, columns).random_(-3, 4)


a, b, c = small_integers(256, 128), small_integers(128, 64), small_integers(256, 64)
settings = Settings(ctypes.sizeof(Settings), ON_DEVICE if c.is_cuda else 0)
table, plan = c_void_p(), c_void_p()
check(library.om_dispatch_open(path.encode(), byref(settings), byref(table), why))
check(library.om_dispatch_prepare(table, b"gemm a=256x128 b=128x64", 0, byref(plan), why))
choice = library.om_dispatch_describe(plan).contents
workspace = allocate(choice.workspace)
data = (c_void_p * 3)(a.data_ptr(), b.data_ptr(), c.data_ptr())
check(library.om_dispatch_run(plan, data, c_void_p(workspace.data_ptr()), None, why))
right = torch.equal(c.cpu(), a.cpu() @ b.cpu())
print(choice.backend.decode(), choice.algorithm.decode(), "is right" if right else "is wrong")
library.om_dispatch_release(plan)
library.om_dispatch_close(table)
sys.exit(not right)
