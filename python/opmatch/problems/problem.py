"""What the readers of problem sets take, and what they give."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import re
import sys
from collections import UserDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable

import torch

from ..caller import Misuse
from ..caller.device import Device


@dataclass
class Problem:
    name: str
    reference: Callable[..., Any]
    entry: str  # the candidate's name
    candidate: Callable[..., Any]
    examples: list[Any]


def value_from(text: str) -> Any:
    """A shape as in a case, a Python literal, or else a word."""
    if re.fullmatch(r"\d+([xX]\d+)+", text):
        return tuple(map(int, text.lower().split("x")))
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


@dataclass
class Request:
    reference: Path
    candidate: Path
    settings: dict[str, Any]  # from --with
    inputs: Path | None
    device: Device
    seed: int

    @classmethod
    def of(
        cls,
        reference: Path,
        candidate: Path,
        withs: list[str],
        inputs: Path | None,
        device: str | None,
        seed: int,
    ) -> Request:
        pairs = [it.partition("=") for it in withs]
        for name, _, value in pairs:
            if not value.strip():
                raise Misuse(f"--with {name}: expected NAME=VALUE")
        settings = {name.strip(): value_from(value.strip()) for name, _, value in pairs}
        device = (device or ("cuda" if torch.cuda.is_available() else "cpu")).lower()
        if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise Misuse("--device takes cpu, cuda or cuda:N")
        if device != "cpu":
            if not torch.cuda.is_available():
                raise Misuse(f"PyTorch {torch.__version__} finds no GPU")
            torch.cuda.set_device(int(device.partition(":")[2] or 0))
        return cls(reference, candidate, settings, inputs, Device(device), seed)

    def allow_only(self, names: Iterable[str]) -> None:
        known = list(names)
        for name in self.settings:
            if name not in known:
                raise Misuse(f"--with {name}: {self.reference} has only {', '.join(known)}")


class Overriding(UserDict):  # type: ignore[type-arg]
    """A module's variables while it runs. Those with a setting get that, whatever it assigns."""

    def __init__(self, variables: dict[str, Any], settings: dict[str, Any]) -> None:
        self.data, self.settings = variables, settings

    def __setitem__(self, name: str, value: Any) -> None:
        setting = self.settings.get(name, value)
        if isinstance(setting, str) and isinstance(value, (int, float, tuple, list)):
            raise Misuse(f"--with {name}={setting}: expected a value like {value}")
        self.data[name] = setting


def run_module(
    file: Path, name: str, settings: dict[str, Any], known: dict[str, Any]
) -> dict[str, Any]:
    """It starts with the `known` variables, and may import its neighbours."""
    spec = importlib.machinery.ModuleSpec(name, None, origin=str(file.resolve()))
    spec.has_location = True
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))
    variables = vars(module)
    variables.update({key: it for key, it in known.items() if not key.startswith("__")})
    code = compile(file.read_bytes(), str(file.resolve()), "exec", dont_inherit=True)
    exec(code, variables, Overriding(variables, settings))
    return variables


def function_in(variables: dict[str, Any], name: str, file: Path) -> Any:
    if not callable(variables.get(name)):
        raise Misuse(f"{file} has no {name}")
    return variables[name]
