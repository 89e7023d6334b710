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
from torch.nn import Parameter

from ..pytorch.files import bytes_of
from .functions import Function, Inputs, tensors_in
from .journal import Journal, Moment
from .nonfinite import total

MOST_NODES = 100_000  # in a generation
FEW_LABELS = 4096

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
    prints: dict[View | int, Print] = field(default_factory=dict)  # a weight's also by its id

    def keep(self, role: str, tensor: Tensor, exactly: bool, known: float | None = None) -> None:
        floating = tensor.is_floating_point()
        if tensor.is_complex() or (floating and tensor.element_size() == 1):
            return
        exactly |= not floating and tensor.numel() <= FEW_LABELS
        self.prints[view_of(tensor)] = kept = Print(
            role,
            repr(total(tensor) if known is None else known),
            zlib.crc32(bytes_of(tensor)) if exactly else None,
            StorageWeakRef(tensor.untyped_storage()),  # type: ignore[no-untyped-call]
        )
        if isinstance(tensor, Parameter):  # whose `.data` may be replaced
            self.prints[id(tensor)] = kept


class Graph:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.nodes: dict[int, Node] = {}
        self.older: dict[int, Node] = {}
        self.next = 0
        self.open: tuple[Node, list[weakref.ref[Tensor]]] | None = None
        self.writers: dict[int, Moment] = {}  # the last to write in place, by storage
        # The tensors that the running node has brought out and not yet read, by storage.
        self.met: dict[int, list[tuple[Print, Tensor]]] = {}
        self.running: Node | None = None
        self.found = False

    def age(self) -> None:
        """A graph may outlive one optimizer's step, as a GAN's does."""
        self.older, self.nodes = self.nodes, {}
        self.writers, self.met = {}, {}

    def node(self, number: int) -> Node | None:
        return self.nodes.get(number) or self.older.get(number)

    def is_concerned(self) -> bool:
        """Whether a call that computes nothing could matter."""
        gradient = torch._C._current_autograd_node()
        if gradient:
            node = self.node(gradient._sequence_nr())
            if node and node.prints:
                return True
        return bool(self.open) or self.next != torch._C._autograd._get_sequence_nr()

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
        for number in range(max(first, self.next - 8), self.next):
            self.nodes.setdefault(number, node)
        self.open = (node, []) if custom else None
        return None if custom else node

    def wrap(self, node: Node) -> None:
        """After an op has written to a view, autograd puts its node inside a new one."""
        self.nodes[self.next] = node

    def touch(self, tensors: list[Tensor]) -> None:
        """What a custom Function uses is printed only once it has finished with it."""
        if self.open:
            self.open[1].extend(map(weakref.ref, tensors))

    def close(self, exactly: bool) -> None:
        if self.open:
            (node, used), self.open = self.open, None
            for tensor in tensors_in({id(it): it for it in (ref() for ref in used)}):
                node.keep("a tensor that it used", tensor, exactly)

    def check(
        self,
        node: Node,
        function: Function,
        arguments: dict[str, Any],
        inputs: Inputs,
    ) -> None:
        """Before one of the node's backward ops. Taking a view is not yet reading."""
        if node is not self.running:
            self.running, self.met = node, {}
        skipped = unread(function, arguments)
        for name, tensor in inputs:
            view = view_of(tensor)
            if name in function.written and not function.idle:  # so the node is refilling it
                self.met.pop(view[0], None)
                stale = [it for it in node.prints if isinstance(it, tuple) and it[0] == view[0]]
                for each in stale:
                    del node.prints[each]
            elif name not in skipped:
                if kept := node.prints.pop(view, None) or node.prints.get(id(tensor)):
                    self.met.setdefault(view[0], []).append((kept, tensor))
                for kept, whole in () if function.idle else self.met.pop(view[0], ()):
                    if not kept.fits(whole):
                        self.report(node, kept, whole)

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
