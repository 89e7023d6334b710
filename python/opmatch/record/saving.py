"""Which steps are sampled, and saving their ops as recordings within the disk's budget."""

from __future__ import annotations

import re
from pathlib import Path

from torch import Tensor

from ..pytorch.files import header_of, size_of, write_tensors
from ..tensor import Unsupported
from .journal import Journal, Moment
from .seen import Seen, shaped


class Saver:
    """What a recording must leave of the budget depends on how new it is. So a small budget goes
    first to one of each case, then to one of each layer, and the rest is spread over the steps."""

    def __init__(self, folder: Path, budget: int, steps: list[int], journal: Journal) -> None:
        self.folder, self.budget, self.steps, self.journal = folder, budget, steps, journal
        self.left = self.for_later_steps = budget
        self.sampled = False  # the present step
        self.layers_saved: dict[str, set[str]] = {}  # by case

    def begin(self, step: int) -> None:
        """By default steps 1, 3, 10, 30 and so on are sampled."""
        to_come = sum(later >= step for later in self.steps) if self.steps else 3
        self.for_later_steps = self.left - self.left // max(to_come, 1)
        self.sampled = step in self.steps if self.steps else str(step).rstrip("0") in ("1", "3")

    def has(self, case: str, layer: str) -> bool:
        return layer in self.layers_saved.get(case, ())

    def clear(self) -> None:
        """Removes what an earlier run had saved, or a process that this one has replaced."""
        for path in self.folder.iterdir():
            if re.fullmatch(r"step\d+-\d{5,}-[a-z_.]+\.safetensors", path.name):
                path.unlink()
        self.left = self.budget
        self.journal.recordings.clear()
        self.layers_saved.clear()

    def reserve(self, case: str, layer: str) -> int:
        if case not in self.layers_saved:
            return 0
        for_new_cases = min(self.budget // 2, self.for_later_steps)
        return self.for_later_steps if self.has(case, layer) else for_new_cases

    def save(self, seen: Seen, case: str, moment: Moment, before: dict[int, Tensor]) -> None:
        """`case` is the suite's. `before` has, by id, copies of the inputs that the op changed."""
        try:
            self.write(seen.judged() if seen.judged else seen, case, moment, before)
        except Unsupported as reason:
            self.journal.unsaved[f"{seen.op}: {reason}"] += 1
        except OSError as error:
            self.journal.unsaved[f"cannot write: {error.strerror}"] += 1

    def write(self, seen: Seen, case: str, moment: Moment, before: dict[int, Tensor]) -> None:
        tensors = {name: shaped(before.get(id(it), it)) for name, it in seen.inputs.items()}
        tensors.update((f"out.{name}", shaped(it)) for name, it in seen.outputs.items())
        name = re.sub(r'["\\$]', r"\\\g<0>", moment.layer)
        line = seen.line() + f' name="{name}"' * bool(name)
        metadata = {"case": line, "declares": seen.declarations(), "step": str(moment.step)}
        header = header_of(tensors, metadata)
        size = len(header) + sum(map(size_of, tensors.values()))
        if self.left - size < self.reserve(case, moment.layer):
            self.journal.unsaved["there was no room (see --disk)"] += 1
            return
        number = len(self.journal.recordings) + 1
        path = self.folder / f"step{moment.step}-{number:05}-{seen.op}.safetensors"
        draft = self.folder / "recording.draft"
        try:
            write_tensors(draft, header, tensors)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        self.left -= size
        self.layers_saved.setdefault(case, set()).add(moment.layer)
        self.journal.recordings.append(dict(moment._asdict(), op=seen.op, file=path.name))
