"""One training step through calls that the catalogue lacks, and attention.

With the argument `wrong`, each of ATen's kernels in FAULTS is replaced by one that is a little off.
"""

import sys
import warnings

import torch
import torch.nn.functional as F
from torch import nn


def off(result):
    return result * 1.002


def one_off(at):
    return lambda results: (*results[:at], off(results[at]), *results[at + 1 :])


FAULTS = {
    "embedding_dense_backward": off,
    "native_group_norm": one_off(2),
    "native_group_norm_backward": one_off(1),
    "upsample_bicubic2d": off,
    "upsample_bilinear2d_backward": off,
    "upsample_nearest2d_backward": off,
    "mse_loss": off,
    "_scaled_dot_product_flash_attention_for_cpu": one_off(1),
    "_scaled_dot_product_flash_attention_for_cpu_backward": one_off(0),
    "_foreach_norm.Scalar": lambda norms: [*norms[:-1], off(norms[-1])],
    "cumsum": lambda sums: sums + (sums == 3),
    "addcdiv_": lambda it: it.mul_(1.002),
}

warnings.simplefilter("ignore")
library = torch.library.Library("aten", "IMPL")


def replace(name, spoil):
    kernel = torch.library.get_kernel(f"aten::{name}", "CPU")

    def spoilt(*args, **kwargs):
        return spoil(kernel.call_boxed(*args, **kwargs))

    library.impl(name, spoilt, "CPU", with_keyset=True)


for each in FAULTS.items() if "wrong" in sys.argv else ():
    replace(*each)

torch.manual_seed(0)
model = nn.ModuleDict({"table": nn.Embedding(20, 8), "norm": nn.GroupNorm(2, 4)})
optimizer = torch.optim.Adagrad(model.parameters())
x = model.norm(model.table(torch.arange(48).view(2, 4, 6) % 7))
present = torch.ones(2, 1, 1, 6, dtype=torch.bool).cumsum(3) < 5
x = F.scaled_dot_product_attention(x, x.flip(2), x.flip(3), present) + torch.ones(8).bfloat16()
for mode, size in ("bicubic", 11), ("bilinear", 7), ("nearest", 14):
    x = F.interpolate(x, size, mode=mode)
F.mse_loss(x, torch.ones_like(x)).backward()
nn.utils.clip_grad_norm_(model.parameters(), 0.01, foreach=True)
optimizer.step()
