"""The decorators, and what they collect."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Collection, Mapping, Sequence, TypeVar

from .case import Case
from .catalogue import OPS, REVISION, TYPES, type_named
from .graph import DEFINED
from .tensor import Tensor, Unsupported

if TYPE_CHECKING:
    from .caller.device import Device
    from .plan import Plan

__all__ = ["Algorithm", "Backend", "Unsupported", "algorithm", "algorithms", "on_open", "openers"]

Function = TypeVar("Function", bound=Callable[..., Any])
LAYOUTS = {"contiguous": "nchw", "nchw": "nchw", "channels_last": "nhwc", "nhwc": "nhwc"}


def spell(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def is_among(value: Any, allowed: Collection[Any]) -> bool:
    """As in a case, one value stands for a list of it."""
    return value in allowed or (
        isinstance(value, tuple) and len(set(value)) == 1 and value[0] in allowed
    )


@dataclass
class Algorithm:
    ops: tuple[str, ...]
    name: str
    function: Callable[..., Any]
    arrays: Callable[[Tensor], Any] | None = None
    dtypes: Sequence[str] = ()  # empty for all
    declares: str | Callable[[Case], str] = ""
    refuses: Callable[[Case], str | None] | None = None
    last_resort: bool = False
    revision: int = 1
    keys: Mapping[str, Collection[Any] | None] | None = None  # None for all, in both places
    layouts: Sequence[str] = ()  # empty for any strides
    plan: Callable[[Algorithm, Case], Plan] | None = None  # in place of Plan
    pack: Callable[..., Any] | None = None

    def takes(self, case: Case) -> bool:
        return case.op in self.ops or bool(case.graph and DEFINED in self.ops)

    def packed_inputs(self) -> list[str]:
        return list(inspect.signature(self.pack).parameters)[1:] if self.pack else []

    def packed_size(self, case: Case) -> int:
        """That of the inputs to `pack`, if it may run off the clock, since all are constant."""
        names = set(self.packed_inputs()) & set(case.tensors)
        return sum(case.tensors[it].span for it in names) if names <= case.constant else 0

    def declarations(self, case: Case) -> str:
        return self.declares if isinstance(self.declares, str) else self.declares(case)

    def allows(self, key: str, value: Any, is_default: bool) -> bool:
        if self.keys is None:
            return True
        if key not in self.keys:
            return is_default
        allowed = self.keys[key]
        return allowed is None or is_among(value, allowed)

    def refusal(self, case: Case) -> str | None:
        if case.revision > self.revision:
            what = "has a newer key or type" if case.revision >= 4 else "sets a newer key"
            return f"the case {what}, which a function gets with revision={case.revision}"
        for name, tensor in case.tensors.items():
            is_wide = case.op in OPS and OPS[case.op][name].is_wide
            is_statistic = is_wide and tensor.dtype == "f32" and case.dtype != "f64"
            free = is_statistic or tensor.dtype in ("i32", "i64")
            if self.dtypes and not free and tensor.dtype not in self.dtypes:
                return f"{name} is {tensor.dtype}, and it takes {', '.join(self.dtypes)}"
        for key, value in case.keys.items():
            if not self.allows(key, value, key in case.defaults):
                return f"it does not take {key}={spell(value)}"
        tensors = case.tensors.values()
        if self.layouts and not any(
            all(it.is_dense(LAYOUTS[way]) for it in tensors) for way in self.layouts
        ):
            return f"it takes only tensors that are {' or '.join(self.layouts)}"
        return self.refuses(case) if self.refuses else None


@dataclass
class Backend:
    """What an on_open function is given. It must remove the `options` that it knows."""

    options: dict[str, str]
    gpu: int | None  # from device=
    version: str = ""
    settings: list[str] = field(default_factory=list)  # that bear on its times
    lender: Device | None = None  # of all memory, in place of the worker's own

    def load(self, path: str | Path) -> None:
        """Runs a file of decorated functions, which may import its neighbours."""
        file = Path(path).resolve()
        if not file.is_file():
            raise Unsupported(f"{path}: no such file")
        loaded.append(file)
        sys.path.insert(0, str(file.parent))
        run_file(file, file.stem if file.stem not in sys.modules else "opmatch_module")


algorithms: list[Algorithm] = []
loaded: list[Path] = []  # the user's files
openers: list[Callable[[Backend], None]] = []


def run_file(file: Path, name: str) -> None:
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.machinery.ModuleSpec(name, loader, origin=str(file))
    spec.has_location = True
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)


def values_by_key(keys: Sequence[str] | Mapping[str, Any]) -> dict[str, Collection[Any] | None]:
    if not isinstance(keys, Mapping):
        keys = dict.fromkeys([keys] if isinstance(keys, str) else keys)
    return {
        key.lower(): [it] if isinstance(it, (str, int, float)) else it for key, it in keys.items()
    }


def algorithm(
    *ops: str,
    name: str | None = None,
    arrays: Callable[[Tensor], Any] | None = None,
    dtypes: Sequence[str] | None = None,
    declares: str | Callable[[Case], str] = "",
    refuses: Callable[[Case], str | None] | None = None,
    last_resort: bool = False,
    revision: int = 1,
    keys: Sequence[str] | Mapping[str, Any] | None = None,
    layouts: Sequence[str] = (),
    pack: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Makes a function an algorithm of these ops. docs/python.md has the arguments."""
    if not ops or not all(isinstance(op, str) for op in ops):
        raise TypeError('name the ops, as in @opmatch.algorithm("softmax.fwd")')

    if any(op != op.strip() or not op.isprintable() or not op for op in ops):
        raise TypeError(f"{ops}: an op's name is one word")

    if not 1 <= revision <= REVISION:
        raise TypeError(f"revision={revision}: this opmatch has revisions 1 to {REVISION}")

    named = [dtypes] if isinstance(dtypes, str) else dtypes or []
    types = [known for each in named if (known := type_named(str(each)))]
    if len(types) < len(named):
        names = ", ".join(f'"{name}"' for name in TYPES if name not in ("i32", "i64"))
        raise TypeError(f"dtypes takes names, from {names}")

    ways = [it.lower() for it in ([layouts] if isinstance(layouts, str) else layouts)]
    if not set(ways) <= set(LAYOUTS):
        raise TypeError(f"layouts takes names, from {', '.join(LAYOUTS)}")

    def register(function: Function) -> Function:
        if pack and "packed" not in inspect.signature(function).parameters:
            raise TypeError(f"with pack=, {function.__name__} needs a parameter named packed")
        algorithms.append(
            Algorithm(
                tuple(op.lower() for op in ops),
                name or function.__name__,
                function,
                arrays,
                types,
                declares,
                refuses,
                last_resort,
                revision,
                None if keys is None else values_by_key(keys),
                ways,
                pack=pack,
            )
        )
        return function

    return register


def on_open(function: Callable[[Backend], None]) -> Callable[[Backend], None]:
    """Has the function called once, before any case, to take options and report a version."""
    openers.append(function)
    return function
