"""Each loss, and its gradient by autograd."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from .common import half_sums, on_gpu, rounds, torch_algorithm, uses_atomics, widened


def several_ops(case: Case) -> str:
    return rounds(case, 4)


def with_gradient(loss: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return widened(loss), torch.autograd.grad(loss, x, torch.ones_like(loss))[0]


@torch_algorithm("ctc", declares=(uses_atomics,))
def ctc_loss(case: Case, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    x = x.detach().requires_grad_()
    # cuDNN is only considered for int32 labels on the host.
    arguments = x.log_softmax(2), targets.cpu(), case.input_lengths, case.target_lengths, case.blank
    if not case.note:
        cudnn = on_gpu(case) and torch._use_cudnn_ctc_loss(*arguments)
        case.note = "ran on cuDNN" if cudnn else "ran PyTorch's native kernel"
    return with_gradient(torch.ctc_loss(*arguments, 0, bool(case.zero_infinity)), x)


@torch_algorithm("bce", declares=(several_ops,))
def binary_cross_entropy(case: Case, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    x = x.detach().requires_grad_()
    loss = F.binary_cross_entropy_with_logits if case.logits else F.binary_cross_entropy
    return with_gradient(loss(x, target), x)


def sums_of_rows(case: Case) -> str:
    """The CPU kernel adds up in the case's type, 16 terms at each of several levels."""
    rows = case.tensors["x"].shape[0]
    return half_sums(case, min(rows, 16 * math.ceil(math.log(rows, 16))))


@torch_algorithm("cross_entropy", declares=(several_ops, sums_of_rows))
def cross_entropy(case: Case, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    x = x.detach().requires_grad_()
    return with_gradient(F.cross_entropy(x, target, ignore_index=case.ignore_index), x)
