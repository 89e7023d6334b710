"""Counts each call as its cases, or as outside the catalogue, and has sampled ones saved."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ..pytorch.calls import CALLS_OF
from ..pytorch.files import is_plain
from ..tensor import Unsupported
from .functions import Function, Inputs
from .journal import MOST_CASES, Journal, Moment, Site
from .nonfinite import Tracer
from .reading import read
from .saving import Saver
from .seen import Seen

MOST_SIGNATURES = 20_000


def signature(function: Function, arguments: dict[str, Any], inputs: Inputs) -> Any:
    """All that a call's cases depend on, CTC's lengths apart."""
    others = repr([arguments[name] for name in function.other_names])
    kinds = tuple(type(arguments[name]) for name in function.tensor_names)
    views = tuple(
        (name, it.shape, it.stride(), it.storage_offset() % 128, it.dtype, it.is_cpu)
        for name, it in inputs
    )
    return function, others, kinds, views


class Census:
    def __init__(self, journal: Journal, saver: Saver, tracer: Tracer) -> None:
        self.journal, self.saver, self.tracer = journal, saver, tracer
        self.known: dict[Any, list[Site | None] | str] = {}  # by signature, since reading is slow

    def note_call(
        self,
        function: Function,
        arguments: dict[str, Any],
        inputs: Inputs,
        result: Any,
        node: str,
        moment: Moment,
        before: dict[int, Tensor],
    ) -> None:
        if function.stem not in CALLS_OF:
            self.journal.outside[function.name] += 1
            return
        key = moment.layer, node, signature(function, arguments, inputs)
        known = None if self.saver.sampled or "ctc" in function.name else self.known.get(key)
        if known is None:
            if len(self.known) > MOST_SIGNATURES:
                self.known.clear()
            try:
                if not all(is_plain(it) for it in arguments.values() if isinstance(it, Tensor)):
                    raise Unsupported("on unusual tensors")
                parts = read(function.stem, arguments, result, node)
                sites = [self.note_case(it, it.line(), moment, before) for it in parts]
                known = [site for site, it in zip(sites, parts) if it.counted]
            except Unsupported as reason:
                known = f"{function.name} {reason}".strip()
            self.known[key] = known
        if isinstance(known, str):
            self.journal.outside[known] += 1
        else:
            self.count(known, moment)

    def note_case(
        self, seen: Seen, case: str, moment: Moment, before: dict[int, Tensor]
    ) -> Site | None:
        if self.saver.sampled:
            # Kernels differ in how far they spread these, as after a GradScaler's overflow.
            inputs = (before.get(id(it), it) for it in seen.inputs.values())
            origin = self.tracer.worst_among(inputs, moment)
            if origin and origin.is_fault():
                self.journal.unsaved["an input held NaN or had overflowed"] += 1
            else:
                self.saver.save(seen, case, moment, before)
        site = self.journal.site(case, moment.layer, seen.ran_on) if seen.counted else None
        if site:
            site.saved = self.saver.has(case, moment.layer)
        return site

    def count(self, sites: list[Site | None], moment: Moment) -> None:
        for site in sites:
            if site:
                site.count(moment.step)
            else:
                self.journal.outside[f"cases past the first {MOST_CASES:,}"] += 1
