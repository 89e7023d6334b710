"""Reading the losses. PyTorch computes a loss and its gradient apart, and each is judged alone.

A case's loss is a mean (for CTC, a sum) whose own gradient is 1, so other results are rescaled.
It takes logits, and the log-probabilities that PyTorch's kernels take are logits too. Those kernels
take each row's probabilities to add up to 1, so what rounding has left over is put back. The
log-softmax that left it is judged by itself.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Callable

import torch
from torch import Tensor

from ..tensor import Unsupported
from .reading import Made, reads
from .seen import Seen

MEAN = 1  # of ATen's reductions


def later(seen: Seen, judged: Callable[[], Seen]) -> list[Seen]:
    """A suite gets one case for both passes, so it has the inputs alone."""
    return [replace(seen, outputs={}, judged=judged, counted="loss" in seen.outputs)]


def left_over(x: Tensor) -> Tensor:
    """The logarithm of each row's total, in f64."""
    terms = x.shape[-1]
    rounding = torch.finfo(x.dtype).eps * (2 + math.log(terms)) + terms * 2.0**-24
    excess = x.double().logsumexp(-1)
    if not (excess.abs() <= rounding).all():
        raise Unsupported("its input is not the log-softmax of anything")
    return excess


def as_mean(seen: Seen, made: Made, terms: int) -> dict[str, Tensor]:
    """In f64."""
    ((name, result),) = seen.outputs.items()
    divisor = 1.0 if made.arguments["reduction"] == MEAN else float(terms)
    if name == "loss":
        return {name: result.double().sum() / divisor}
    upstream = made.arguments["grad_output"].flatten()
    if upstream[0] == 0 or (upstream != upstream[0]).any():
        raise Unsupported("its terms are weighted afterwards")
    return {name: result.double() / (divisor * float(upstream[0]))}


def narrowed(seen: Seen, outputs: dict[str, Tensor]) -> Seen:
    dtype = seen.inputs["x"].dtype
    return replace(seen, outputs={name: it.to(dtype) for name, it in outputs.items()})


@reads("bce")
def binary_cross_entropy(seen: Seen, made: Made) -> list[Seen]:
    return later(seen, lambda: narrowed(seen, as_mean(seen, made, seen.inputs["x"].numel())))


@reads("cross_entropy")
def cross_entropy(seen: Seen, made: Made) -> list[Seen]:
    x, target = seen.inputs["x"], seen.inputs["target"]
    if x.dim() != 2:
        raise Unsupported("without a batch")

    def judged() -> Seen:
        excess = left_over(x)
        counts = target != seen.keys["ignore_index"]
        outputs = as_mean(seen, made, int(counts.sum()))
        if "loss" in outputs:
            outputs["loss"] += excess[counts].mean()
        if "dx" in outputs:  # log-softmax's share, whose own kernel is judged as softmax.bwd
            outputs["dx"] += x.double().softmax(1) * counts[:, None] / counts.sum()
        return narrowed(seen, outputs)

    return later(seen, judged)


@reads("ctc")
def ctc(seen: Seen, made: Made) -> list[Seen]:
    for name in {"input_lengths", "target_lengths"} & set(seen.inputs):
        seen.keys[name] = seen.inputs.pop(name).flatten().tolist()
    x, targets, lengths = seen.inputs["x"], seen.inputs["targets"], seen.keys["target_lengths"]
    if targets.dim() == 2:
        targets = torch.cat([row[:length] for row, length in zip(targets, lengths)])
    seen.inputs["targets"] = targets[: sum(lengths)].to(torch.int32, copy=True)
    on_cudnn = "cudnn" in made.call.function  # which takes the softmax again
    seen.ran_on = "cuDNN" if on_cudnn else "PyTorch's native kernel"

    def judged() -> Seen:
        frames = torch.tensor(seen.keys["input_lengths"], device=x.device)
        used = torch.arange(len(x), device=x.device)[:, None] < frames
        excess = left_over(x) * used * (not on_cudnn)
        outputs = dict(seen.outputs)
        if "loss" in outputs:
            outputs["loss"] = outputs["loss"] + excess.sum(0)
        if "grad" in made.arguments:
            upstream = made.arguments["grad"].double().view(1, -1, 1)
            skipped = (upstream == 0) & (outputs["dx"] == 0).all(0, True).all(2, True)
            if (skipped.flatten() & made.arguments["neg_log_likelihood"].isfinite()).any():
                raise Unsupported("some items' losses are dropped afterwards")
            outputs["dx"] = outputs["dx"] / upstream.masked_fill(skipped, 1)
            counts = made.arguments["neg_log_likelihood"].isfinite()
            outputs["dx"] += x.double().exp() * (-excess * counts).expm1()[..., None]
        elif seen.keys["zero_infinity"]:  # which PyTorch applies in a later op
            outputs["loss"] = outputs["loss"].masked_fill(outputs["loss"] == math.inf, 0)
        return narrowed(seen, outputs)

    return later(seen, judged)
