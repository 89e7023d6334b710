"""An om_device whose memory is PyTorch's, on the CPU or a GPU.

So a tensor that a kernel keeps stays valid after the check, and a GPU needs no CUDA toolkit.
"""

from __future__ import annotations

import ctypes
import time
from typing import Any

import torch

from .. import abi
from ..catalogue import TYPES
from ..tensor import DLPACK_CPU, DLPACK_CUDA, Tensor, Unsupported
from ..worker import guarded

ALIGNMENT = 256
MARGIN = 1 << 20  # around a block, so that an overrun of its last guard zone does no harm


def host_bytes(address: int, size: int) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)


class Device:
    def __init__(self, device: Any) -> None:
        self.device = torch.empty(0, device=device).device
        if self.device.type not in ("cpu", "cuda"):
            raise ValueError(f"tensors on {self.device} cannot be checked, only on cpu and cuda")
        self.is_gpu = self.device.type == "cuda"
        self.dlpack = (DLPACK_CUDA, self.device.index) if self.is_gpu else (DLPACK_CPU, 0)
        self.hardware = torch.cuda.get_device_name(self.device) if self.is_gpu else "CPU"
        self.blocks: dict[int, torch.Tensor] = {}
        self.started: Any = None
        fields: Any = abi.Device._fields_[1:]
        callbacks = [
            kind(self.free if name == "free" else guarded(getattr(self, name)))
            for name, kind in fields
        ]
        self.table = abi.Device(ctypes.sizeof(abi.Device), *callbacks)

    def bytes_at(self, address: int, size: int) -> torch.Tensor:
        start = max(it for it in self.blocks if it <= address)
        return self.blocks[start][address - start :][:size]

    def lend(self, tensor: Tensor) -> torch.Tensor:
        tensor = tensor.as_array()
        dtype = getattr(torch, TYPES[tensor.dtype].library_name)
        elements = self.bytes_at(tensor.pointer, tensor.span).view(dtype)
        return elements.as_strided(tensor.shape, tensor.strides)

    def allocate(self, _state: int, size: int, memory: Any, _why: int) -> None:
        try:
            block = torch.empty(size + 2 * MARGIN, dtype=torch.uint8, device=self.device)
        except RuntimeError as error:
            raise Unsupported(str(error).splitlines()[0]) from error
        block = block[MARGIN - block.data_ptr() % ALIGNMENT :]
        memory[0] = block.data_ptr()
        self.blocks[block.data_ptr()] = block

    def free(self, _state: int, memory: int) -> None:
        del self.blocks[memory]

    def upload(self, state: int, to: int, source: int, size: int, why: int) -> None:
        if not self.is_gpu:
            ctypes.memmove(to, source, size)
        elif size:
            self.bytes_at(to, size).copy_(host_bytes(source, size))
            self.synchronize(state, why)

    def download(self, _state: int, to: int, source: int, size: int, _why: int) -> None:
        if not self.is_gpu:
            ctypes.memmove(to, source, size)
        elif size:
            host_bytes(to, size).copy_(self.bytes_at(source, size))

    def fill(self, state: int, to: int, byte: int, size: int, why: int) -> None:
        if not self.is_gpu:
            ctypes.memset(to, byte, size)
        else:
            self.bytes_at(to, size).fill_(byte)
            self.synchronize(state, why)

    def synchronize(self, _state: int, _why: int) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.device)

    def evict(self, _state: int, _why: int) -> None:
        raise Unsupported("it cannot empty the caches")

    def now(self) -> Any:
        if not self.is_gpu:
            return time.perf_counter_ns()
        event: Any = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record(torch.cuda.current_stream(self.device))
        return event

    def start_timer(self, _state: int, _stream: int, _why: int) -> None:
        self.started = self.now()

    def stop_timer(self, state: int, _stream: int, nanoseconds: Any, why: int) -> None:
        self.synchronize(state, why)  # a kernel's work on other streams counts too
        stopped = self.now()
        self.synchronize(state, why)
        elapsed = (
            1e6 * self.started.elapsed_time(stopped) if self.is_gpu else stopped - self.started
        )
        nanoseconds[0] = elapsed
