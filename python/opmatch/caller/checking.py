"""From the arguments of `compare`, `bench` and `check` to their results."""

from __future__ import annotations

import itertools
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Callable, Sequence

import torch

from ..pytorch.files import read_tensors
from ..registry import Algorithm
from ..result import Result, combined
from . import catalogued, kernel
from .device import Device
from .parameters import stirred
from .reference import Reference, name_of, traced
from .session import Host, run

__all__ = ["Settings", "check_cases", "compare_all", "name_of"]


@dataclass(frozen=True)
class Settings:
    command: str
    declares: str | Sequence[str]
    seed: int

    @property
    def declarations(self) -> str:
        words = self.declares if isinstance(self.declares, str) else ",".join(self.declares)
        if '"' in words:
            raise ValueError(f"declares={words!r} has a quotation mark in it")
        return words

    def words(self) -> list[str]:
        backend = "caller" + f',declares="{self.declarations}"' * bool(self.declarations)
        allow = ["--allow=all"] * (self.command == "bench")
        return [self.command, f"--backend={backend}", f"--seed={self.seed}", *allow]


def result_from(line: dict[str, Any], name: str, host: Host, seed: int) -> Result:
    saved = read_tensors(Path(line["saved"])) if "saved" in line else {}
    return Result(
        name,
        line.get("shrunk", line["case"]),
        line["verdict"],
        line.get("reason", ""),
        line.get("right_if", []),
        seed,
        seconds=line["time_ns"]["median"] / 1e9 if "time_ns" in line else None,
        bound_width=line.get("bound_width"),
        inputs={key: it for key, it in saved.items() if not key.startswith("out.")},
        error=host.errors.get(name) if line["verdict"] == "error" else None,
    )


def judge(
    algorithms: list[Algorithm], device: Any, settings: Settings, inputs: list[str], folder: Path
) -> list[Result]:
    host = Host(algorithms, Device(device))
    with torch.inference_mode(False):
        lines, remarks = run([*settings.words(), *inputs], host, folder)
    doubts = (re.fullmatch(r'in "[^"]*", (.*)', it) for it in remarks)
    notes = list(dict.fromkeys(it[1] for it in doubts if it))
    return [
        combined(
            [
                result_from(line, each.name, host, settings.seed)
                for line in lines
                if line["algorithm"] in (each.name, None)
            ],
            notes + host.remarks.get(each.name, []),
        )
        for each in algorithms
    ]


def judge_kernels(
    kernels: dict[str, Callable[..., Any]], reference: Reference, settings: Settings
) -> list[Result]:
    algorithms = [kernel.algorithm_for(name, it, reference) for name, it in kernels.items()]
    with tempfile.TemporaryDirectory(prefix="opmatch-") as folder:
        names = (Path(folder, f"examples-{number}") for number in itertools.count())
        inputs = ["--examples", *map(str, reference.save(names, settings.declarations))]
        return judge(algorithms, reference.device, settings, inputs, Path(folder))


def own_failure(reference: Reference, settings: Settings) -> list[str]:
    """A kernel that calls the same PyTorch functions would share it."""
    own = judge_kernels({"reference": reference.function}, reference, settings)[0]
    needs = own.right_if and f"it is right if it declares {','.join(own.right_if)}"
    return [] if own else [f"the reference fails this check too: {needs or own.reason}"]


def compare_all(
    kernels: dict[str, Callable[..., Any]],
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    grad: bool,
    settings: Settings,
) -> list[Result]:
    for name, it in [*kernels.items(), ("the reference", function)]:
        if not callable(it):
            raise TypeError(f"{name} is a {type(it).__name__}; pass the function, not its result")
    with stirred(function, kernels.values()) as notes:
        with torch.inference_mode(False):
            reference = traced(function, args, kwargs, grad, kernels.values())
        results = judge_kernels(kernels, reference, settings)
        if not all(results) and function not in kernels.values():
            notes += own_failure(reference, settings)
    return [
        replace(
            it,
            definition=reference.definition,
            notes=reference.notes + notes + it.notes,
            seconds=it.parts[grad].seconds if it or it.right_if else None,
        )
        for it in results
    ]


def check_cases(function: Callable[..., Any], case: str, device: Any, settings: Settings) -> Result:
    algorithms = [catalogued.algorithm_for(name_of(function), function)]
    with tempfile.TemporaryDirectory(prefix="opmatch-") as folder:
        return judge(
            algorithms, device, settings, ["--shrink=0.001", "--", str(case)], Path(folder)
        )[0]
