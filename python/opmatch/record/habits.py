"""What PyTorch's kernels may do in a call that was traced, as declarations."""

from __future__ import annotations

import re

import torch
from torch import Tensor

from ..pytorch.common import LONGEST_CHAIN
from ..pytorch.products import f32_precision
from ..result import Untraceable

PRODUCTS = {"gemm": r"@|attention\(", "conv": r"conv(_transpose)?\("}
MANY_LINES = 20
LANES = 8  # in which a CPU sums the squares of a norm, however long it is


def works_in_bf16(op: str) -> bool:
    """On a CPU, for f32 tensors. Which of them are then narrowed is up to oneDNN."""
    return f32_precision(op, False) == "bf16" and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def of_products(definition: str, dtype: torch.dtype, on_gpu: bool) -> list[str]:
    words = []
    for op in (op for op, pattern in PRODUCTS.items() if re.search(pattern, definition)):
        if dtype == torch.float32 and not on_gpu and works_in_bf16(op):
            raise Untraceable("may work in bf16, by the program's settings")
        words += ["tf32"] * (dtype == torch.float32 and f32_precision(op, on_gpu) == "tf32")
        words += ["truncating"] * (on_gpu and dtype.itemsize == 2)
        words += ["transform=16"] * (on_gpu and op == "conv")
    return words


def most_terms(inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> int:
    """That one element gets from a kernel which adds into its output, or a guess above that."""
    spread = max(it.numel() for it in inputs.values()) // min(it.numel() for it in outputs.values())
    indices = [it for it in inputs.values() if it.dtype in (torch.int32, torch.int64)]
    repeats = [int(torch.unique(it, return_counts=True)[1].max()) for it in indices]
    return max(repeats or [8, 4 * spread])


def habits_of(
    definition: str,
    dtype: torch.dtype,
    inputs: dict[str, Tensor],
    outputs: dict[str, Tensor],
    derived: bool,
) -> str:
    on_gpu = any(it.is_cuda for it in outputs.values())
    words = of_products(definition, dtype, on_gpu)
    if dtype.itemsize == 2:
        # Many kernels are written in the half type's own arithmetic, which rounds every step.
        words.append(f"rounds={4 if len(definition.splitlines()) > MANY_LINES else 2}")
        if (
            "scatter_add(" in definition
            or (derived and "take(" in definition)
            or "weights" in inputs
        ):
            words.append(f"half_partials={most_terms(inputs, outputs)}")
    if re.search(r"(sqrt|pow)\(sum\(|sum\(abs\(", definition) and not on_gpu:
        x = max(inputs.values(), key=Tensor.numel)
        chain = x.numel() // min(it.numel() for it in outputs.values())
        chain //= LANES if x.is_contiguous() and "sqrt" in definition else 1
        words += [f"long_sums={chain}"] * (chain > LONGEST_CHAIN)
    return ",".join(dict.fromkeys(words))
