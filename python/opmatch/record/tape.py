"""The calls that a piece of the program made, to be made again on other tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Hashable, NamedTuple, Sequence

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..caller.arguments import twin_of
from ..nested import mapped
from ..pytorch.files import is_plain
from ..result import Untraceable
from ..trace.draft import MOST_TENSORS
from ..trace.memory import geometry_of
from ..trace.tracer import ESCAPES, tensors_in
from .formula import reason_of
from .functions import Function
from .references import References

MOST_CALLS = 2000


@dataclass(frozen=True)
class Slot:
    """It stands for a tensor, without keeping its memory."""

    geometry: Hashable


class Entry(NamedTuple):
    function: Callable[..., Any]
    arguments: Any  # args and kwargs, with slots
    results: list[Slot]


def slot_of(tensor: Tensor) -> Slot:
    if not is_plain(tensor):
        raise Untraceable("takes unusual tensors")
    return Slot(geometry_of(tensor))


class Tape:
    """Running the piece itself again would repeat its effects, and its random numbers would not."""

    def __init__(self, references: References) -> None:
        self.references = references
        self.entries: list[Entry] = []
        self.sources: dict[Slot, Tensor] = {}  # copies of those that no entry made
        self.known: set[Slot] = set()
        self.fault = ""  # why it has stopped

    def take(self, tensor: Tensor) -> Slot:
        slot = slot_of(tensor)
        if slot not in self.known:
            if len(self.sources) == MOST_TENSORS:
                raise Untraceable(f"reads more than {MOST_TENSORS} tensors")
            self.known.add(slot)
            self.sources[slot] = twin_of(tensor)
        return slot

    def with_slots(self, arguments: Any) -> Any:
        return mapped(lambda it: self.take(it) if isinstance(it, Tensor) else it, arguments)

    def begin(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Entry | None:
        """Before a call."""
        if self.fault:
            return None
        try:
            if len(self.entries) == MOST_CALLS:
                raise Untraceable(f"makes more than {MOST_CALLS} calls")
            given = function.bind(args, kwargs)
            if function.only_draws(given):
                return Entry(drawn, None, [])
            stand_in = self.references.stand_in(function, given)
            return Entry(stand_in, self.with_slots((args, kwargs)), [])
        except Exception as error:
            self.fault = f"calls {function.name}, which {reason_of(error)}"
            return None

    def end(self, entry: Entry, result: Any) -> None:
        results = tensors_in(result)
        if not all(map(is_plain, results)):
            self.fault = "makes unusual tensors"
            return
        if entry.function is drawn:
            numbers = Slot(object())
            self.sources[numbers] = twin_of(result)
            into = slot_of(result) if slot_of(result) in self.known else None
            entry = Entry(drawn, ((numbers, into), {}), [])
        entry.results.extend(map(slot_of, results))
        self.known.update(entry.results)
        self.entries.append(entry)

    def play(
        self,
        sources: Sequence[Tensor],
        wanted: Sequence[Slot],
        convert: Callable[[Any], Any] = lambda it: it,
    ) -> list[Tensor]:
        """`sources` take the place of its own, in order. `convert` is for the other arguments."""
        tensors = dict(zip(self.sources, sources))
        for function, arguments, results in self.entries:
            args, kwargs = filled(mapped(convert, arguments), tensors)
            tensors.update(zip(results, tensors_in(function(*args, **kwargs))))
        return [tensors[it] for it in wanted]

    def play_in_f64(self, wanted: Sequence[Slot]) -> list[Tensor]:
        def widened(it: Any) -> Any:
            return torch.float64 if isinstance(it, torch.dtype) and it.is_floating_point else it

        sources = [it.to(widened(it.dtype), copy=True) for it in self.sources.values()]
        return self.play(sources, wanted, widened)


def filled(arguments: Any, tensors: dict[Slot, Tensor]) -> Any:
    return mapped(lambda it: tensors[it] if isinstance(it, Slot) else it, arguments)


def drawn(numbers: Tensor, into: Tensor | None) -> Tensor:
    """In the place of a call that drew these."""
    return numbers.clone() if into is None else into.copy_(numbers)


class Leaks(TorchFunctionMode):
    """Puts on a tape the calls that hand values to code that ATen does not see."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_programs = torch._C._len_torch_dispatch_stack()  # the watcher is off it while it works
        if is_programs and getattr(func, "__name__", "") in ESCAPES and is_plain(args[0]):
            if (slot := slot_of(args[0])) in self.tape.known:
                self.tape.entries.append(Entry(func, ((slot,), {}), []))
        return func(*args, **(kwargs or {}))
