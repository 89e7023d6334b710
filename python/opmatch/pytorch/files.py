"""PyTorch's tensors in opmatch's terms: their types, and safetensors files of them."""

from __future__ import annotations

import ctypes
import json
import struct
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..catalogue import TYPES

ALL_DTYPES = {
    getattr(torch, it.library_name): name
    for name, it in TYPES.items()
    if hasattr(torch, it.library_name) and not it.is_packed
}
DTYPES = {dtype: name for dtype, name in ALL_DTYPES.items() if not TYPES[name].is_small}
FLOAT8 = {dtype: name for dtype, name in ALL_DTYPES.items() if name in ("e4m3", "e5m2")}
STORED_NAMES = {
    dtype: "F8_" * (dtype.is_floating_point and dtype not in DTYPES) + name.upper()
    for dtype, name in ALL_DTYPES.items()
}
STORED_TYPES = {name: dtype for dtype, name in STORED_NAMES.items()}
STORED_TYPES.update(BOOL=torch.bool, I16=torch.int16)


def is_plain(tensor: Tensor) -> bool:
    """Whether it is ordinary memory, which can be read without running anyone's code."""
    return (
        tensor.layout == torch.strided
        and (tensor.is_cpu or tensor.is_cuda)
        and not (tensor.is_nested or tensor.is_quantized or tensor._is_zerotensor())
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and (tensor.untyped_storage().nbytes() > 0 or not tensor.numel())  # it can be freed
    )


def size_of(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def bytes_of(tensor: Tensor) -> Any:
    """In logical order."""
    dense = tensor
    if not (tensor.is_cpu and tensor.is_contiguous()) or tensor.is_neg() or tensor.is_conj():
        dense = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
    array: Any = (ctypes.c_char * size_of(dense)).from_address(dense.data_ptr())
    array.owner = dense
    return array


def header_of(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    header: dict[str, Any] = {"__metadata__": metadata}
    at = 0
    for name, it in tensors.items():
        span = [at, at := at + size_of(it)]
        header[name] = {"dtype": STORED_NAMES[it.dtype], "shape": it.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def write_tensors(path: Path, header: bytes, tensors: dict[str, Tensor]) -> None:
    with path.open("wb") as file:
        file.write(header)
        file.writelines(map(bytes_of, tensors.values()))


def typed(data: Tensor, dtype: str, shape: list[int]) -> Tensor:
    """e2m1 stays in pairs, along the last axis if that has an even size."""
    if dtype == "F4":
        return data if shape[-1] % 2 else data.view(*shape[:-1], -1)
    return data.view(STORED_TYPES[dtype]).view(shape)


def read_tensors(path: Path) -> dict[str, Tensor]:
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    everything = torch.frombuffer(data, dtype=torch.uint8)[start:]
    return {
        name: typed(everything[slice(*it["data_offsets"])].clone(), it["dtype"], it["shape"])
        for name, it in header.items()
    }
