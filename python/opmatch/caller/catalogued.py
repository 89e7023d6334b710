"""A kernel with its own signature, as an algorithm of the op that a case names."""

from __future__ import annotations

from dataclasses import replace
from inspect import Parameter
from typing import Any, Callable

from ..case import Case
from ..catalogue import OPS, REVISION
from ..graph import DEFINED
from ..plan import Wrong
from ..pytorch.common import array_of
from ..registry import Algorithm, algorithms
from .arguments import parameters_of
from .kernel import CallersPlan


def keywords_of(kernel: Callable[..., Any]) -> list[str]:
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return [it.name for it in parameters_of(kernel) if it.kind in named]


def adapted(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Tensors go by name if it has a parameter for each input, and else in the op's order."""
    parameters = keywords_of(kernel)

    def call(case: Case, /, **tensors: Any) -> Any:
        inputs = [name for name, it in case.tensors.items() if it.is_input]
        given = [] if set(inputs) <= set(parameters) else [tensors[name] for name in inputs]
        known = {**case.keys, **dict.fromkeys(OPS.get(case.op, ())), **tensors}
        named = {name: known[name] for name in parameters[len(given) :] if name in known}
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
    function = kernel if keywords_of(kernel)[:1] == ["case"] else adapted(kernel)
    return Algorithm((*OPS, DEFINED), name, function, array_of, revision=REVISION, plan=CallersPlan)
