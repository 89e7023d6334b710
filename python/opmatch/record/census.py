"""Counts each call as its cases, for the suite."""

from __future__ import annotations

import contextlib
from typing import Any

from torch import Tensor

from ..pytorch.files import is_plain
from ..tensor import Unsupported
from .functions import Function, Inputs
from .journal import Journal, Site
from .reading import read

MOST_SIGNATURES = 20_000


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
    ) -> list[Site | None]:
        key = layer, node, signature(function, arguments, inputs)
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
                    sites = [self.journal.site(it.line(), layer, it.ran_on) for it in parts]
            self.known[key] = sites
        return sites

    def count(self, sites: list[Site | None], step: int, sampled: bool) -> None:
        for site in sites:
            if site:
                site.count(step, sampled)
            else:
                self.journal.unlisted += 1
