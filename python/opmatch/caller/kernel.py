"""A kernel with its own signature, as an algorithm of its reference's definition."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch import Tensor

from ..case import Case
from ..catalogue import REVISION
from ..graph import DEFINED
from ..plan import Plan, Wrong
from ..pytorch.common import array_of
from ..registry import Algorithm
from ..trace.draft import held_as
from .arguments import Slot, counterpart, held_by, twin_of
from .reference import Reference, results_in

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def describe(tensor: Tensor) -> str:
    return (
        f"{str(tensor.dtype).rpartition('.')[2]} of shape {tuple(tensor.shape)} on {tensor.device}"
    )


def same_bits(a: Tensor, b: Tensor) -> bool:
    return torch.equal(*(it.contiguous().view(-1).view(torch.uint8) for it in (a, b)))


class CallersPlan(Plan):
    def __init__(self, algorithm: Algorithm, case: Case) -> None:
        super().__init__(algorithm, case)
        self.kept: dict[str, list[Any]] = {}
        self.remark = ""

    def spoil(self, value: Any, tensor: Any) -> None:
        """A kernel may return what it means to keep, so its memory is withheld from the others
        instead, through a probe's run and its repeat."""
        before = self.kept.get(tensor.name, [])[-1:]
        self.kept[tensor.name] = [*before, value]
        if before and isinstance(value, Tensor) and before[0].data_ptr() == value.data_ptr():
            self.remark = f"each call overwrites the {tensor.name} that the one before returned"

    def results(self, returned: Any) -> dict[str, Any]:
        named = super().results(returned).items()
        return {name: it.detach() if isinstance(it, Tensor) else it for name, it in named}


class KernelPlan(CallersPlan):
    def __init__(self, reference: Reference, algorithm: Algorithm, case: Case) -> None:
        super().__init__(algorithm, case)
        self.reference, self.kernel = reference, algorithm.function
        self.is_backward = case.op.endswith(".bwd")
        held = held_by(self.kernel)
        self.buffers = {
            it.name: counterpart(reference.held[it.held], it.held, held)
            for it in reference.outputs
            if it.held
        }
        self.parameters = {
            id(it): counterpart(it, name, held) for name, it in reference.parameters.items()
        }
        # Each call must find them as the reference did, and the user must too.
        tracer = reference.tracer
        written = {id(tracer.captured[it]): tracer.captured[it] for it in tracer.originals}
        names = {name for name, it in reference.held.items() if id(it) in written}
        own = [it for name, it in held.items() if name in names or name.endswith(STATISTICS)]
        self.state = [(it, it.detach().clone()) for it in (*written.values(), *own)]
        self.private = {
            slot: twin_of(slot.example) for slot in reference.slots if self.is_private(slot)
        }
        self.tensors: dict[str, Tensor] = {}
        self.given: dict[Slot, Tensor] = {}

    def match_parameters(self) -> None:
        """It takes the examples' arguments."""

    def is_private(self, slot: Slot) -> bool:
        """Whether the kernel gets a copy of the example, and no tensor of the case."""
        example, name = slot.example, slot.written_as or slot.read_as
        is_held = example.is_floating_point() and held_as(example.dtype) == example.dtype
        stays = not slot.varies and not slot.written_as
        return (
            stays
            or name not in self.case.tensors
            or not is_held
            or example.device != self.reference.device
        )

    def bind(self) -> None:
        """A cache may go by a tensor's identity, since PyTorch never saw its values change."""
        self.tensors = {name: array_of(it) for name, it in self.case.tensors.items()}
        for slot in self.reference.slots:
            name = slot.written_as or slot.read_as
            own = self.private[slot].detach() if slot in self.private else self.tensor(name, slot)
            self.given[slot] = own
            if slot in self.reference.differentiated and slot.read_as:
                self.tensors[slot.read_as] = self.tensor(slot.read_as, slot).requires_grad_()
                self.given[slot] = own if slot.written_as else self.tensors[slot.read_as]
        self.refilled = [
            slot for slot in self.given if slot.written_as or (slot in self.private and slot.varies)
        ]
        self.bound = self.reference.arguments.bind(self.kernel, self.given)

    def tensor(self, name: str, slot: Slot) -> Tensor:
        return self.tensors[name] if slot.example.dim() else self.tensors[name].view(()).detach()

    def call(self) -> Any:
        with torch.set_grad_enabled(self.reference.grad):
            for slot in self.refilled:
                self.given[slot] = self.given[slot].detach()
                if slot.read_as:
                    self.given[slot].copy_(self.tensor(slot.read_as, slot))
            if self.refilled:
                self.bound = self.reference.arguments.bind(self.kernel, self.given)
            returned = self.bound()
            if not self.is_backward:
                return returned
            outputs = self.outputs(returned)
            if self.is_second_backward():
                self.run_decoy()
            return self.gradients(outputs)

    def is_second_backward(self) -> bool:
        """That case's incoming gradients lie oddly in memory, and its time is not reported."""
        seeds = (self.tensors.get(f"d{it.name}") for it in self.reference.outputs)
        return any(
            it is not None and (it.data_ptr() % 256 or not it.is_contiguous()) for it in seeds
        )

    def run_decoy(self) -> None:
        """A model may call the kernel again before the first call's backward pass."""
        given = {slot: twin_of(slot.example) for slot in self.given}
        for slot in self.reference.differentiated:
            leaf = given[slot].requires_grad_()
            given[slot] = leaf.clone() if slot.written_as else leaf
        self.reference.arguments.bind(self.kernel, given)()

    def outputs(self, returned: Any) -> dict[str, Tensor]:
        reference = self.reference
        written = [self.given[it.slot] for it in reference.outputs if it.slot]
        results, expected = results_in(returned, written), reference.constants
        if len(results) != len(expected):
            names = ", ".join(it.slot.name for it in reference.outputs if it.slot)
            raise Wrong(
                f"it returned {len(results)} value{'s' * (len(results) != 1)}, and the reference "
                f"returns {len(expected)}" + f" and writes into {names}" * bool(names)
            )
        for it, constant in zip(results, expected):
            if (
                not isinstance(it, Tensor)
                if constant is None
                else isinstance(it, Tensor) or it != constant
            ):
                wanted = "a tensor" if constant is None else repr(constant)
                raise Wrong(f"it returned {it!r:.60} where the reference returns {wanted}")
        arrays = [it for it in results if isinstance(it, Tensor)] + written
        arrays += [it.detach().clone() for it in self.buffers.values() if it is not None]
        for it, output in zip(arrays, reference.outputs):
            like = output.example
            if (it.dtype, it.shape, it.device) != (like.dtype, like.shape, like.device):
                raise Wrong(
                    f"{output.name} is {describe(it)}, and the reference's is {describe(like)}"
                )
        return {output.name: it for output, it in zip(reference.outputs, arrays)}

    def gradients(self, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        live = [it.name for it in self.reference.outputs if it.example.requires_grad]
        if dead := [name for name in live if not outputs[name].requires_grad]:
            raise Wrong(f"{dead[0]} has no gradient, and the reference's has one")
        leaves = {}
        for it in self.reference.inputs:
            if it.has_gradient:
                own = self.parameters.get(id(it.example))
                leaves[f"d{it.name}"] = self.tensors[it.name] if own is None else own
        seeds = [self.tensors[f"d{name}"] for name in live]
        found = torch.autograd.grad(
            [outputs[name] for name in live],
            list(leaves.values()),
            [it if outputs[name].dim() else it.view(()) for name, it in zip(live, seeds)],
            allow_unused=True,
        )
        return {
            name: torch.zeros_like(leaf) if it is None else it.to_dense()
            for (name, leaf), it in zip(leaves.items(), found)
        }

    def results(self, returned: Any) -> dict[str, Any]:
        for slot, it in self.private.items():
            if not (slot.written_as or slot.varies or same_bits(it, slot.example)):
                self.private[slot] = twin_of(slot.example)
                raise Wrong(f"it changed its input {slot.name}")
        named = returned if self.is_backward else self.outputs(returned)
        tensors = self.case.tensors
        return {
            name: it.detach().to(held_as(it.dtype))
            for name, it in named.items()
            if it.data_ptr() != tensors[name].pointer
        }

    def deliver(self) -> None:
        try:
            super().deliver()
        finally:
            self.copies_on_the_clock, self.case.note = False, self.remark  # PyTorch is never lazy
            self.restore()
            self.bind()

    def restore(self) -> None:
        for tensor, original in self.state:
            tensor.data.copy_(original)


def algorithm_for(name: str, kernel: Callable[..., Any], reference: Reference) -> Algorithm:
    declares = "nondeterministic" * (
        "empty(" in reference.definition
    )  # in what it leaves unwritten
    plan = functools.partial(KernelPlan, reference)
    return Algorithm((DEFINED,), name, kernel, declares=declares, revision=REVISION, plan=plan)
