"""Keeping some of the recordings that were judged, within the disk's budget."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from .journal import Journal
from .recording import Recording

MOST_FOR_SAMPLES = 256 << 20  # bytes
FIRST_FAILURE, FAILURE, SAMPLE = range(3)  # the first is that of an op


class Kept(NamedTuple):
    """Those that sort last are the first to give way."""

    rank: int
    size: int
    name: str


class Saver:
    def __init__(self, folder: Path, budget: int, journal: Journal) -> None:
        self.folder, self.budget, self.journal = folder, budget, journal
        self.kept: list[Kept] = []
        self.findings: dict[str, dict[str, Any]] = {}  # by the file that each names
        self.sampled: set[str] = set()  # the kinds that have had their turn
        self.failed: set[str] = set()  # ops
        self.written = 0

    def clear(self) -> None:
        """Removes what an earlier run had saved, or a process that this one has replaced."""
        for path in self.folder.iterdir():
            if re.fullmatch(r"step\d+-\d{5,}-[a-z0-9_.]+\.safetensors", path.name):
                path.unlink()
        self.kept, self.findings, self.written = [], {}, 0
        self.sampled, self.failed = set(), set()

    def keep_sample(self, recording: Recording) -> None:
        if recording.kind not in self.sampled:
            self.sampled.add(recording.kind)
            self.keep(recording, SAMPLE)

    def keep_failure(self, recording: Recording, finding: dict[str, Any]) -> None:
        name = self.keep(recording, FAILURE if recording.op in self.failed else FIRST_FAILURE)
        self.failed.add(recording.op)
        if name:
            finding["file"], self.findings[name] = name, finding

    def make_room(self, rank: int, size: int) -> bool:
        """A sample takes the place of larger ones, and a failure that of anything below it."""
        limit = min(self.budget, MOST_FOR_SAMPLES) if rank == SAMPLE else self.budget
        last = Kept(rank, size if rank == SAMPLE else self.budget, "~")
        if size + sum(it.size for it in self.kept if it < last) > limit:
            return False
        self.kept.sort()
        while size + sum(it.size for it in self.kept) > limit:
            name = self.kept.pop().name
            (self.folder / name).unlink(missing_ok=True)
            self.findings.pop(name, {}).pop("file", None)
        return True

    def keep(self, recording: Recording, rank: int) -> str | None:
        size, op = recording.size(), re.sub(r"[^a-z0-9_.]", "_", recording.op.lower())
        name = f"step{recording.metadata['step']}-{self.written + 1:05}-{op[:100]}.safetensors"
        draft = self.folder / "recording.draft"
        try:
            if not self.make_room(rank, size):
                return None
            try:
                with draft.open("wb") as file:
                    file.writelines(recording.parts())
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            self.journal.caveats[f"Some recordings could not be kept: {error.strerror}"] = None
            return None
        self.written += 1
        self.kept.append(Kept(rank, size, name))
        return name
