"""Linking each backward op to its forward one, for its layer and to see that its tensors have kept.

Autograd numbers its nodes as it makes them, just before their ops run. It does check that what a
node saved is unchanged, but is blind to writes through `.data`, NumPy or the storage.
"""

from __future__ import annotations

import weakref
import zlib
from dataclasses import dataclass, field
from typing import Any, Tuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .functions import Function
from .journal import Journal, Moment
from .nonfinite import total
from .saving import bytes_of

MOST_NODES = 100_000  # in a generation

# Their gradients need none of their tensors.
FORGETFUL = {"add", "sub", "cat", "stack", "clone", "copy", "_to_copy", "sum", "mean", "neg"}

# And theirs only their output.
FROM_OUTPUT = {"relu", "sigmoid", "tanh", "exp", "_softmax", "_log_softmax"}

View = Tuple[int, int, torch.Size, Tuple[int, ...], torch.dtype]


def view_of(tensor: Tensor) -> View:
    storage: int = tensor.untyped_storage()._cdata
    return storage, int(tensor.storage_offset()), tensor.shape, tensor.stride(), tensor.dtype


def unread(function: Function, arguments: dict[str, Any]) -> set[str]:
    """The arguments that a gradient needs only for their shape, or not at all."""
    name = function.name
    if name == "convolution_backward":
        dx, dw, _ = arguments["output_mask"]
        return {it for it, needed in (("weight", dx), ("input", dw)) if not needed}
    if "batch_norm" in name and arguments.get("train", arguments.get("training", True)):
        return {"running_mean", "running_var"}
    shapely = (
        function.stem in FROM_OUTPUT
        or "pool" in name
        or "_pad" in name
        or name.startswith(("nll_loss", "new_"))
    )
    return {"self"} if shapely or name.endswith("_like") else set()


@dataclass
class Print:
    role: str
    total: str  # as text, so that NaN equals NaN
    checksum: int | None  # at sampled steps, since a total misses a change of order
    storage: StorageWeakRef  # keeps its address from being used again

    def fits(self, tensor: Tensor) -> bool:
        exact = self.checksum is None or self.checksum == zlib.crc32(bytes_of(tensor))
        return exact and self.total == repr(total(tensor))


@dataclass
class Node:
    moment: Moment
    prints: dict[View, Print] = field(default_factory=dict)

    def keep(self, role: str, tensor: Tensor, exactly: bool, known: float | None = None) -> None:
        if not tensor.is_complex() and (
            tensor.element_size() > 1 or not tensor.is_floating_point()
        ):
            self.prints[view_of(tensor)] = Print(
                role,
                repr(total(tensor) if known is None else known),
                zlib.crc32(bytes_of(tensor)) if exactly else None,
                StorageWeakRef(tensor.untyped_storage()),  # type: ignore[no-untyped-call]
            )


class Graph:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.nodes: dict[int, Node] = {}
        self.older: dict[int, Node] = {}
        self.next = 0
        self.open: tuple[Node, list[weakref.ref[Tensor]]] | None = None
        self.writers: dict[int, Moment] = {}  # the last to write in place, by storage
        self.found = False

    def age(self) -> None:
        """A graph may outlive one optimizer's step, as a GAN's does."""
        self.older, self.nodes = self.nodes, {}
        self.writers.clear()

    def node(self, number: int) -> Node | None:
        return self.nodes.get(number) or self.older.get(number)

    def grow(self, moment: Moment, exactly: bool) -> Node | None:
        """Before a forward op. Returns its node, if autograd has just made one."""
        first, self.next = self.next, torch._C._autograd._get_sequence_nr()
        # Forward-mode gradients are off within a custom Function's forward, and hardly elsewhere.
        custom = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        if first != self.next or not custom:
            self.close(exactly)
        if first == self.next:
            return None
        if len(self.nodes) > MOST_NODES:
            self.age()
        node = Node(moment._replace(op="a custom Function") if custom else moment)
        self.nodes.update(dict.fromkeys(range(max(first, self.next - 8), self.next), node))
        self.open = (node, []) if custom else None
        return None if custom else node

    def touch(self, tensors: list[Tensor]) -> None:
        """What a custom Function uses is printed only once it has finished with it."""
        if self.open:
            self.open[1].extend(map(weakref.ref, tensors))

    def close(self, exactly: bool) -> None:
        if self.open:
            (node, used), self.open = self.open, None
            for tensor in {id(it): it for it in (ref() for ref in used) if it is not None}.values():
                node.keep("a tensor that it used", tensor, exactly)

    def check(
        self,
        node: Node,
        function: Function,
        arguments: dict[str, Any],
        inputs: list[tuple[str, Tensor]],
    ) -> None:
        """Before one of the node's backward ops."""
        skipped = unread(function, arguments)
        for name, tensor in inputs:
            kept = None if name in skipped else node.prints.pop(view_of(tensor), None)
            if kept and name not in function.written and not kept.fits(tensor):
                self.report(node, kept, tensor)

    def report(self, node: Node, kept: Print, tensor: Tensor) -> None:
        writer = self.writers.get(view_of(tensor)[0])
        culprit = "No op that was watched wrote there"
        if writer and writer > node.moment:
            culprit = f"The last to write there was {writer}"
        shape = "x".join(map(str, tensor.shape)) or "1"
        detail = f"{kept.role.capitalize()}, {shape}, changed after the forward pass. {culprit}"
        if not self.found:
            self.journal.find(node.moment, "overwritten before the backward pass", detail)
        self.found = True
