"""What a function is asked to compute."""

from __future__ import annotations

import ctypes
from typing import Any

from . import abi
from .tensor import Tensor


def value_of(key: abi.Key, problem: int) -> object:
    address = problem + key.value_at
    if key.type == abi.REAL:
        return ctypes.c_double.from_address(address).value
    if key.type == abi.WORD:
        return ctypes.string_at(address).decode()
    integers = tuple((ctypes.c_int64 * key.count).from_address(address))
    return integers if key.is_list else integers[0]


class Case:
    """Each of the op's keys is an attribute too, as in case.stride. Shapes are the tensors'.

    `note` is shown beside the result. `cache` is the function's own, and is emptied whenever the
    tensors move.
    """

    def __init__(self, problem: int, device: tuple[int, int]) -> None:
        head = abi.Problem.from_address(problem)
        self.op: str = head.op.decode()
        self.dtype = abi.DTYPES[head.dtype]
        self.keys: dict[str, Any] = {}
        self.tensors: dict[str, Tensor] = {}
        self.note = ""
        self.cache: dict[str, Any] = {}
        for i in range(head.key_count):
            key = abi.Key.from_address(problem + head.keys_at + i * head.key_size)
            self.keys[key.name.decode()] = value_of(key, problem)
        for i in range(head.tensor_count):
            it = abi.Tensor.from_address(problem + head.tensors_at + i * head.tensor_size)
            self.tensors[it.name.decode()] = Tensor(
                it.name.decode(),
                abi.DTYPES[it.dtype],
                tuple(it.dims[: it.rank]),
                tuple(it.strides[: it.rank]),
                bool(it.access & abi.READ),
                bool(it.access & abi.WRITE),
                device,
            )

    def __getattr__(self, name: str) -> Any:
        if name in self.keys:
            return self.keys[name]
        raise AttributeError(f"{self.op} has no key '{name}', only {', '.join(self.keys)}")
