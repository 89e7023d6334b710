"""What a check from Python gives back, and how that is shown."""

from __future__ import annotations

import html
import re
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any, Hashable, Iterator, Mapping, Sequence


class Untraceable(Exception):
    """The reference does something that no definition can say. The message names it."""


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda it: ascii(it[0])[1:-1], text)


def spell_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


def html_table(results: Sequence[Result], notes: Sequence[str]) -> str:
    columns = {
        "kernel": [it.name for it in results],
        "case": [it.case for it in results],
        "verdict": [it.verdict for it in results],
        "time": [spell_time(it.seconds) for it in results],
        "right if it declares": [",".join(it.right_if) for it in results],
        "reason": [it.reason for it in results],
    }
    shown = {head: cells for head, cells in columns.items() if any(cells)}

    def row(tag: str, cells: Any) -> str:
        start = f'<{tag} style="text-align: left; white-space: pre-wrap">'
        return f"<tr>{''.join(f'{start}{html.escape(it)}</{tag}>' for it in cells)}</tr>"

    rows = [row("th", shown), *(row("td", cells) for cells in zip(*shown.values()))]
    return f"<table>{''.join(rows)}</table>" + "".join(f"<p>{html.escape(it)}</p>" for it in notes)


@dataclass(frozen=True, repr=False)
class Result:
    """It is true if the verdict is `pass`. docs/pytest.md has the attributes."""

    name: str
    case: str
    verdict: str
    reason: str = ""
    right_if: list[str] = field(default_factory=list)
    seed: int = 1
    definition: str = ""
    seconds: float | None = None
    bound_width: float | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    error: BaseException | None = None
    notes: list[str] = field(default_factory=list)
    parts: list[Result] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    @property
    def suite(self) -> str:
        """The text of a suite file with the definition and the cases."""
        cases = dict.fromkeys(part.case for part in self.parts or [self])
        return "\n".join([*filter(None, [self.definition]), *cases, ""])

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.verdict}", self.reason]
        if self.right_if:
            lines.append(f'right if it declares that: pass declares="{",".join(self.right_if)}"')
        lines += [f"case: {self.case}", *(f"note: {it}" for it in self.notes)]
        lines += [f"repeat: with seed={self.seed}"] * (not self)
        return printable("\n".join(filter(None, lines))).replace("\n", "\n  ")

    def _repr_html_(self) -> str:
        definition = f"<pre>{html.escape(self.definition)}</pre>" * bool(self.definition)
        return html_table(self.parts or [self], self.notes) + definition

    def explanation(self) -> str:
        """With the definition, unless that is too long to be of help."""
        shown = 0 < self.definition.count("\n") <= 20
        return repr(self) + f"\n  reference:\n{textwrap.indent(self.definition, '    ')}" * shown


def combined(parts: list[Result], notes: list[str]) -> Result:
    """A bug comes before a habit, and that before a pass."""
    order = sorted(parts, key=lambda it: (it.verdict == "unsupported", bool(it), bool(it.right_if)))
    needed = dict.fromkeys(word for it in parts for word in it.right_if if order[0].right_if)
    return replace(order[0], right_if=list(needed), notes=notes, parts=parts)


@dataclass(frozen=True, repr=False)
class Race(Mapping[Hashable, Result]):
    """Each kernel's result, under the key that it was given by, or else under the kernel."""

    results: dict[Hashable, Result]
    reference: Result

    def __getitem__(self, key: Hashable) -> Result:
        return self.results[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def passed(self) -> list[Any]:
        """The keys of the kernels that are right, the fastest first."""
        return sorted((key for key in self if self[key]), key=lambda key: self[key].seconds or 0)

    @property
    def winner(self) -> Any:
        """The first of those, or None."""
        return next(iter(self.passed), None)

    def rows(self) -> list[Result]:
        return sorted([*self.values(), self.reference], key=lambda it: (not it, it.seconds or 0))

    def __repr__(self) -> str:
        width = max(len(it.name) for it in self.rows())
        lines = [self.reference.case]
        for it in self.rows():
            why = it.right_if and f"right if it declares {','.join(it.right_if)}"
            why = why or it.reason.rpartition("\n")[2]
            lines.append(f"  {it.name:{width}}  {it.verdict:5}  {spell_time(it.seconds):>9}  {why}")
        lines += [f"note: {it}" for it in self.reference.notes]
        return printable("\n".join(line.rstrip() for line in lines))

    def _repr_html_(self) -> str:
        return html_table(self.rows(), self.reference.notes)
