"""A kernel with its own signature, as an algorithm of the op that a case names."""

from __future__ import annotations

import contextlib
import inspect
from dataclasses import replace
from typing import Any, Callable

from torch.utils.dlpack import from_dlpack

from ..case import Case
from ..catalogue import OPS, REVISION
from ..graph import DEFINED
from ..plan import Wrong
from ..registry import Algorithm, algorithms
from .kernel import CallersPlan


def parameters_of(kernel: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):  # one that is written in C has no signature
        all_of_them = inspect.signature(getattr(kernel, "forward", kernel)).parameters
        return {
            name: it
            for name, it in all_of_them.items()
            if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)
        }
    return {}


def adapted(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Tensors go by name if it has a parameter for each input, and else in the op's order."""
    parameters = parameters_of(kernel)

    def call(case: Case, /, **tensors: Any) -> Any:
        inputs = [name for name, it in case.tensors.items() if it.is_input]
        given = [] if set(inputs) <= set(parameters) else [tensors[name] for name in inputs]
        known = {**case.keys, **dict.fromkeys(OPS.get(case.op, ())), **tensors}
        named = {name: known[name] for name in list(parameters)[len(given) :] if name in known}
        returned = kernel(*given, **named)
        outputs = [name for name, it in case.tensors.items() if it.is_output]
        count = len(returned) if isinstance(returned, (tuple, list, dict)) else 1
        if returned is not None and count < len(set(outputs) - set(named) - set(inputs)):
            hint = "; add stats=0 to the case to leave out the statistics" * ("stats" in case.keys)
            raise Wrong(f"it returned {count} of the outputs {', '.join(outputs)}{hint}")
        return returned

    return call


def algorithm_for(name: str, kernel: Callable[..., Any]) -> Algorithm:
    """A decorated function keeps what its decorator says."""
    for each in reversed(algorithms):
        if each.function is kernel:
            return replace(each, name=name, plan=CallersPlan)
    function = kernel if next(iter(parameters_of(kernel)), "") == "case" else adapted(kernel)
    return Algorithm(
        (*OPS, DEFINED), name, function, from_dlpack, revision=REVISION, plan=CallersPlan
    )
