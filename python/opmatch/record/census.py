"""Counts each call as its cases, for the suite."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable

from torch import Tensor

from ..pytorch.files import is_plain
from ..tensor import Unsupported
from .functions import Function, Inputs
from .graph import view_of
from .journal import Journal, Site
from .reading import read
from .seen import Seen

MOST_SIGNATURES = 20_000
# The input that a backend may pack.
WEIGHTS = {"conv.fwd": "w", "conv.dgrad": "w", "gemm": "b", "gemm.small": "b"}


def storages_of(tensors: Iterable[Tensor]) -> set[int]:
    return {view_of(it)[0] for it in tensors if is_plain(it)}


def line_of(seen: Seen, constants: frozenset[int]) -> str:
    name = WEIGHTS.get(seen.op)
    is_constant = name and (seen.is_prepacked or storages_of([seen.inputs[name]]) & constants)
    return seen.line() + (f" constant={name}" if is_constant else "")


def signature(function: Function, arguments: dict[str, Any], inputs: Inputs) -> Any:
    """All that a call's cases depend on, CTC's lengths apart."""
    others = repr([arguments[name] for name in function.other_names])
    kinds = [type(arguments[name]) for name in function.tensor_names]
    views = [
        (name, it.shape, it.stride(), it.storage_offset() % 128, it.dtype, it.is_cpu)
        for name, it in inputs
    ]
    return (function, others, *kinds, *views)


class Census:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.known: dict[Any, list[Site | None]] = {}  # by signature, since reading is slow

    def sites_of(
        self,
        function: Function,
        arguments: dict[str, Any],
        inputs: Inputs,
        result: Any,
        node: str,
        layer: str,
        constants: frozenset[int],
    ) -> list[Site | None]:
        key = layer, node, constants, signature(function, arguments, inputs)
        sites = None if "ctc" in function.name else self.known.get(key)
        if sites is None:
            if len(self.known) > MOST_SIGNATURES:
                self.known.clear()
            sites = []
            if all(is_plain(it) for it in arguments.values() if isinstance(it, Tensor)):
                with contextlib.suppress(Unsupported):
                    parts = [
                        it for it in read(function.stem, arguments, result, node) if it.counted
                    ]
                    sites = [
                        self.journal.site(line_of(it, constants), layer, it.ran_on) for it in parts
                    ]
            self.known[key] = sites
        return sites

    def count(self, sites: list[Site | None], step: int, sampled: bool) -> None:
        for site in sites:
            if site:
                site.count(step, sampled)
            else:
                self.journal.unlisted += 1
