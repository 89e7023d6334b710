"""What the program has done so far, in a file that opmatch reads however the program ends."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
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
    sampled: bool = False

    def count(self, step: int, sampled: bool) -> None:
        self.sampled |= sampled
        self.times += 1
        self.steps += step != self.last_step
        self.last_step = step


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.json"
        self.token = ""
        self.caveats: dict[str, None] = {}  # sentences on what was not judged, and why
        self.unseen: dict[str, None] = {}  # words for what has no share in the time
        self.clear()

    def clear(self) -> None:
        self.sites: dict[tuple[str, str], Site] = {}
        self.unlisted = 0  # calls whose site there was no room for
        self.verdicts: dict[str, Counter[str]] = defaultdict(Counter)  # by op
        self.declared = 0
        self.judged = {"calls": 0, "seconds": 0.0}  # at sampled steps
        self.unjudged: dict[str, dict[str, float]] = {}  # likewise, by the call and the reason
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

    def spend(self, name: str, seconds: float, reason: str | None) -> None:
        """For a call at a sampled step, with the reason if it was not judged."""
        tally = self.judged
        if reason:
            tally = self.unjudged.setdefault(f"{name}: {reason}", {"calls": 0, "seconds": 0})
        tally["calls"] += 1
        tally["seconds"] += seconds

    def find(
        self, moment: Moment, what: str, detail: str, harmless: bool = False
    ) -> dict[str, Any]:
        self.findings.append(dict(moment._asdict(), what=what, detail=detail, harmless=harmless))
        return self.findings[-1]

    def write(self, **more: Any) -> None:
        draft = self.path.with_suffix(".draft")
        names = "findings", "unlisted", "verdicts", "declared", "judged", "unjudged"
        own = {name: getattr(self, name) for name in names}
        own.update(caveats=list(self.caveats), unseen=list(self.unseen))
        sites = [vars(site) for site in self.sites.values()]
        draft.write_text(json.dumps({**more, **own, "sites": sites}, sort_keys=True))
        draft.replace(self.path)
