"""What the program has done so far, in a file that opmatch reads however the program ends."""

from __future__ import annotations

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

MOST_CASES = 100_000
TOKEN = "OPMATCH_RECORD_TOKEN"


class Moment(NamedTuple):
    order: int  # among all ops
    step: int
    layer: str
    op: str

    def __str__(self) -> str:
        return f"{self.op} in {self.layer}" if self.layer else self.op


@dataclass
class Site:
    """One case in one layer."""

    case: str
    layer: str
    ran_on: str
    times: int = 0
    steps: int = 0  # in which it ran
    last_step: int = 0
    saved: bool = False

    def count(self, step: int) -> None:
        self.times += 1
        self.steps += step != self.last_step
        self.last_step = step


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.json"
        self.token = ""
        self.caveats: dict[str, None] = {}  # sentences on what was not seen
        self.clear()

    def clear(self) -> None:
        self.sites: dict[tuple[str, str], Site] = {}
        self.outside: Counter[str] = Counter()  # calls that are no case
        self.unsaved: Counter[str] = Counter()  # cases at sampled steps, by the reason
        self.recordings: list[dict[str, Any]] = []
        self.findings: list[dict[str, Any]] = []

    def claim(self) -> bool:
        """Of a program's processes, the first to ask is recorded, and the others are counted. But
        until it has trained, the first of its children to ask takes its place."""
        self.token = os.environ.get(TOKEN, "first")
        try:
            self.path.with_name(self.token).touch(exist_ok=False)
        except FileExistsError:
            self.stand_aside()
            return False
        except FileNotFoundError:  # it has outlived opmatch
            return False
        os.environ[TOKEN] = f"heir-of-{os.getpid()}"
        return True

    def is_claimed(self) -> bool:
        return self.path.with_name("first").exists()

    def claim_provisionally(self) -> bool:
        """It gives way to any other claim."""
        try:
            self.path.with_name("provisional").touch(exist_ok=False)
        except OSError:
            return False
        return not self.is_claimed()

    def stand_aside(self) -> None:
        self.path.with_name(f"{os.getpid()}.unwatched").touch()

    def keep_claim(self) -> None:
        os.environ[TOKEN] = self.token

    def has_heir(self) -> bool:
        return self.path.with_name(f"heir-of-{os.getpid()}").exists()

    def site(self, case: str, layer: str, ran_on: str) -> Site | None:
        if (case, layer) not in self.sites and len(self.sites) < MOST_CASES:
            self.sites[case, layer] = Site(case, layer, ran_on)
        return self.sites.get((case, layer))

    def find(self, moment: Moment, what: str, detail: str, harmless: bool = False) -> None:
        self.findings.append(dict(moment._asdict(), what=what, detail=detail, harmless=harmless))

    def write(self, **more: Any) -> None:
        draft = self.path.with_suffix(".draft")
        sites = [vars(site) for site in self.sites.values()]
        lists = {"sites": sites, "recordings": self.recordings, "findings": self.findings}
        tallies = {"outside": self.outside, "unsaved": self.unsaved, "caveats": list(self.caveats)}
        draft.write_text(json.dumps({**more, **lists, **tallies}, sort_keys=True))
        draft.replace(self.path)
