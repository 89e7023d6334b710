"""A function of tensors, traced into a definition, and its results as recordings of that."""

from __future__ import annotations

import hashlib
import re
from typing import Any, Callable, Sequence

import torch
from torch import Tensor

from ..caller.arguments import twin_of
from ..caller.reference import spell_shape
from ..nested import mapped
from ..pytorch.files import ALL_DTYPES, DTYPES, is_plain
from ..result import Untraceable
from ..trace.draft import MOST_OUTPUTS, Draft, Input, Value, held_as, shape_of, word_from
from ..trace.tracer import Escapes, Tracer, tensors_in
from .habits import habits_of
from .recording import Recording


def reason_of(error: Exception) -> str:
    """Words that follow a function's name."""
    words = str(error).partition("\n")[0]
    if not isinstance(error, Untraceable):
        return f"could not be traced ({type(error).__name__}: {words[:100]})"
    words = words.replace("that the probes redraw (see opmatch.pin)", "of its inputs")
    return re.sub(r"^(cannot trace )?the reference(: it)? |, at \S+:\d+$|, with its .*", "", words)


def held(tensor: Tensor) -> Tensor:
    return tensor.detach().to(held_as(tensor.dtype)).reshape(shape_of(tensor))


class Formula:
    """`compute` takes copies of the arguments, and gives the outputs. Tracing runs it.

    The values of `fixed` tensors may decide what it does. A gradient can be derived for each of
    `differentiated`. With `in_part`, later outputs that cannot be traced are left out.
    """

    def __init__(
        self,
        compute: Callable[[Any], Sequence[Tensor]],
        arguments: Any,
        dtype: torch.dtype,
        fixed: Callable[[Tensor], bool] = lambda _: False,
        differentiated: Sequence[Tensor] = (),
        in_part: bool = False,
    ) -> None:
        self.draft = draft = Draft("traced", dtype, bool(differentiated))
        tracer = Tracer(draft, {}, set(), follows_autograd=False)
        self.given: dict[int, Input] = {}
        twins = {}
        for tensor in {id(it): it for it in tensors_in(arguments)}.values():
            if not is_plain(tensor) or tensor.is_complex() or tensor.is_neg():
                raise Untraceable("takes unusual tensors")
            twins[id(tensor)] = twin = twin_of(tensor)
            if tensor.numel():
                learns = any(it is tensor for it in differentiated)
                value = draft.add_input("x", tensor, not fixed(tensor), learns)
                self.given[id(tensor)] = draft.inputs[value.text]
                tracer.memory.add(twin, value)
        try:
            with torch.no_grad(), Escapes(tracer), tracer:
                results = compute(mapped(lambda it: twins.get(id(it), it), arguments))
        finally:
            tracer.restore()
        self.outputs: dict[int, tuple[str, Value]] = {}  # by position
        self.is_whole = True
        for at, result in enumerate(results):
            if result.numel():
                self.add_output(at, tracer.read(result), in_part)
        needed = draft.behind(value for _, value in self.outputs.values())
        inputs = [it for it in draft.inputs.values() if it in needed or it.has_gradient]
        # A definition needs an input, and the first one's type is that to which steps may round.
        if not inputs or (dtype.itemsize == 2 and all(it.dtype != dtype for it in inputs)):
            unused = draft.add_input("unused", torch.zeros(1, dtype=dtype), False, False)
            inputs.append(draft.inputs[unused.text])
        self.inputs = sorted(inputs, key=lambda it: it.dtype != dtype)
        draft.require_room(self.inputs, [value.dtype for _, value in self.outputs.values()])
        self.text = draft.text(self.inputs, dict(self.outputs.values()))

    def add_output(self, at: int, value: Value, in_part: bool) -> None:
        if in_part and self.outputs:
            faults = (getattr(it, "fault", "") for it in self.draft.behind([value]))
            if any(faults) or len(self.outputs) == MOST_OUTPUTS:
                self.is_whole = False
                return
        self.outputs[at] = self.draft.new_name("y"), value

    def forward(self, op: str, results: Sequence[Tensor]) -> Recording:
        outputs = {name: results[at] for at, (name, _) in self.outputs.items()}
        return self.recording(op, "", {}, outputs)

    def backward(
        self, op: str, upstream: Sequence[Tensor | None], gradients: dict[int, Tensor]
    ) -> Recording:
        """`upstream` goes by the outputs' positions, and `gradients` by the inputs' ids."""
        seeds = {}
        for at, (name, value) in self.outputs.items():
            if value.dtype.is_floating_point:
                seed = upstream[at]
                zeros = torch.zeros((), dtype=value.dtype).expand(value.shape)
                seeds[f"d{name}"] = zeros if seed is None else seed
        outputs = {f"d{self.given[key].name}": it for key, it in gradients.items()}
        return self.recording(op, ".bwd", seeds, outputs)

    def recording(
        self, op: str, ending: str, seeds: dict[str, Tensor], outputs: dict[str, Tensor]
    ) -> Recording:
        # Recorded indices need no limit, and one that depended on them would change the name.
        text = re.sub(r"index\(\d+\)", "index(1)", self.text)
        # One run of `replay` takes only one definition of each name.
        name = f"{word_from(op[:18], 'call')}_{hashlib.sha256(text.encode()).hexdigest()[:7]}"
        inputs = {it.name: it.example for it in self.inputs}
        keys = [f"{key}={spell_shape(it)}" for key, it in inputs.items()]
        keys.append(f"dtype={DTYPES[self.draft.dtype]}")
        inputs.update(seeds)
        keys += [
            f"{key}.dtype={ALL_DTYPES[held_as(it.dtype)]}"
            for key, it in {**inputs, **outputs}.items()
            if it.is_floating_point() and it.dtype != self.draft.dtype
        ]
        metadata = {
            "case": " ".join([name + ending, *keys]),
            "definition": text.replace(self.draft.name, name, 1),
            "declares": habits_of(text, self.draft.dtype, inputs, outputs, bool(ending)),
            "fixed": ",".join(it.name for it in self.inputs if it.dtype == torch.int64),
        }
        tensors = ({key: held(it) for key, it in each.items()} for each in (inputs, outputs))
        return Recording(op, " ".join([op, *keys]), metadata, *tensors)
