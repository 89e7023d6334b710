"""Integers of four bits, which PyTorch keeps two to a byte."""

from __future__ import annotations

import torch
from torch import Tensor

from ..tensor import Tensor as Described
from .calls import aten


def codes_in(pairs: Tensor, described: Described) -> Tensor:
    """A byte for each element of an i4 or u4 tensor. Any other tensor stays as it is."""
    if described.dtype not in ("i4", "u4"):
        return pairs
    axis = described.packed_axis
    codes = torch.stack([pairs & 15, pairs >> 4], axis + 1).flatten(axis, axis + 1)
    return codes if described.dtype == "u4" else (codes ^ 8).to(torch.int8) - 8


def pairs_of(codes: Tensor, described: Described) -> Tensor:
    if described.dtype not in ("i4", "u4"):
        return codes
    axis = described.packed_axis
    low, high = torch.unflatten(codes.view(torch.uint8) & 15, axis, (-1, 2)).unbind(axis + 1)
    return low | high << 4


def kernels_layout(codes: Tensor, tiles: int) -> Tensor:
    """For the int4 product, from NxK codes of 0 to 15. A GPU takes the terms 16 * tiles at once."""
    if codes.is_cuda:
        pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8).contiguous()
        packed: Tensor = aten._convert_weight_to_int4pack(pairs, tiles)
    else:
        packed = aten._convert_weight_to_int4pack_for_cpu(codes.int().contiguous(), tiles)
    return packed


def from_kernels_layout(packed: Tensor, columns: int, terms: int) -> Tensor:
    """The layout depends on the processor. Packing each digit of the codes' positions shows where
    they go, without relying on the product that is to be judged."""

    def nibbles(it: Tensor) -> Tensor:
        pairs = it.contiguous().view(-1).view(torch.uint8)
        return torch.cat([pairs & 15, pairs >> 4])

    tiles = 2 * packed.shape[-1] if packed.is_cuda else 1
    places = torch.arange(columns * terms, dtype=torch.int32, device=packed.device)
    sources = torch.zeros_like(places)
    for shift in range(0, (len(places) - 1).bit_length(), 4):
        digits = (places >> shift & 15).view(columns, terms)
        sources |= nibbles(kernels_layout(digits, tiles)).int() << shift
    codes = torch.zeros_like(places, dtype=torch.uint8)
    codes[sources] = nibbles(packed)
    return codes.view(columns, terms)
