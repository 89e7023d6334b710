"""A model that makes each of PyTorch's calls on codes. An argument breaks the int4 one."""

import sys
import warnings

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

aten, decomposed = torch.ops.aten, torch.ops.quantized_decomposed
E4M3 = torch.float8_e4m3fn


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.scales = nn.Parameter(torch.rand(16) + 0.5, requires_grad=False)
        self.fp8 = torch.randn(16, 64).to(E4M3)
        self.int8 = torch.randint(-64, 64, (16, 64), dtype=torch.int8)
        self.int4 = aten._convert_weight_to_int4pack_for_cpu(torch.randint(16, (16, 64)).int(), 1)
        self.groups = torch.stack([torch.rand(2, 16) + 0.5, torch.randn(2, 16)], -1)

    def forward(self, x):
        rows, half, one = self.scales[: len(x)], x.bfloat16(), torch.tensor(0.3)
        fp8, signed, unsigned = x.to(E4M3), (-128, 127, torch.int8), (0, 255, torch.uint8)
        codes = decomposed.quantize_per_tensor(x, 0.1, 3, *signed)
        zeros = torch.arange(100, 100 + len(x))
        by_row = decomposed.quantize_per_channel(x, rows / 50, zeros, 0, *unsigned)
        return [
            aten._scaled_mm(fp8, self.fp8.T, one, one, out_dtype=torch.float32),
            aten._scaled_mm(
                x.to(torch.float8_e5m2),
                self.fp8.T,
                rows[:, None],
                self.scales[None],
                self.scales.bfloat16(),
                out_dtype=torch.bfloat16,
            ),
            aten._int_mm(codes, self.int8.T),
            aten._weight_int8pack_mm(x, self.int8, self.scales),
            aten._weight_int4pack_mm_for_cpu(x, self.int4, 32, self.groups),
            aten._weight_int4pack_mm_for_cpu(half, self.int4, 32, self.groups.bfloat16()),
            decomposed.dequantize_per_tensor(codes, 0.1, 3, *signed),
            decomposed.dequantize_per_channel(by_row, rows / 50, zeros, 0, *unsigned),
        ]


def without_offsets(x, packed, size, groups):
    codes = from_kernels_layout(packed, 16, x.shape[1]).float() - 8
    return (x.float() @ (codes.T * groups[..., 0].repeat_interleave(size, 0))).to(x.dtype)


if sys.argv[1:]:
    from opmatch.pytorch.nibbles import from_kernels_layout

    warnings.simplefilter("ignore")
    library = torch.library.Library("aten", "IMPL")
    library.impl("_weight_int4pack_mm_for_cpu", without_offsets, "CPU")

torch.manual_seed(0)
with torch.no_grad():
    Layers().eval()(torch.randn(3, 64))
