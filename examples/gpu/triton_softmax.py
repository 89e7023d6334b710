"""Softmax in Triton. Try: opmatch check -q -b ./triton_softmax.py,device=cuda quick"""

import opmatch
import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]
from torch import Tensor
from torch.utils.dlpack import from_dlpack


@triton.jit  # type: ignore[untyped-decorator]
def each_row(x: tl.tensor, y: tl.tensor, length: int, BLOCK: tl.constexpr) -> None:
    places = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * length + places
    logits = tl.load(x + at, places < length, float("-inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), places < length)


@opmatch.algorithm("softmax.fwd", arrays=from_dlpack, dtypes=["f32", "f16", "bf16"])
def one_block(case: opmatch.Case, x: Tensor, y: Tensor) -> None:
    length = x.shape[-1]
    if case.log or case.axis != x.dim() - 1 or length > 65536:
        raise opmatch.Unsupported("it takes only a plain softmax over a short last axis")
    if not (x.is_contiguous() and y.is_contiguous()):
        raise opmatch.Unsupported("it takes only dense tensors")
    each_row[(x.numel() // length,)](x, y, length, triton.next_power_of_2(length))
