"""Checking kernels from Python. PyTorch is imported only when one of these is called."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Hashable, Iterable, Mapping, Sequence, TypeVar, Union, cast

from .caller import Pinned
from .result import Race, Result

Kernel = Callable[..., Any]
Declarations = Union[str, Sequence[str]]
Argument = TypeVar("Argument")


def pin(argument: Argument) -> Argument:
    """Marks a float tensor among the examples, or a list of them, as one not to redraw."""
    return cast(Argument, Pinned(argument))


def compare(
    kernel: Kernel,
    reference: Kernel,
    /,
    *examples: Any,
    grad: bool = False,
    declares: Declarations = "",
    seed: int = 1,
    **keywords: Any,
) -> Result:
    """Checks that the kernel computes what the reference does. Both take the examples."""
    from .caller.checking import Settings, compare_all, name_of

    settings = Settings("check", declares, seed)
    return compare_all({name_of(kernel): kernel}, reference, examples, keywords, grad, settings)[0]


def assert_matches(
    kernel: Kernel,
    reference: Kernel,
    /,
    *examples: Any,
    grad: bool = False,
    declares: Declarations = "",
    seed: int = 1,
    **keywords: Any,
) -> None:
    """As `compare`, but raises AssertionError unless the verdict is `pass`."""
    __tracebackhide__ = True  # for pytest
    result = compare(
        kernel, reference, *examples, grad=grad, declares=declares, seed=seed, **keywords
    )
    if not result:
        raise AssertionError(result.explanation()) from result.error
    for note in result.notes:
        warnings.warn(f"opmatch: {note}", stacklevel=2)


def bench(
    kernels: Mapping[Any, Kernel] | Iterable[Kernel] | Kernel,
    reference: Kernel,
    /,
    *examples: Any,
    grad: bool = False,
    declares: Declarations = "",
    seed: int = 1,
    **keywords: Any,
) -> Race:
    """Checks each kernel, and times those that are right against each other and the reference."""
    from .caller.checking import Settings, compare_all, name_of

    keyed: dict[Hashable, Kernel]
    if isinstance(kernels, Mapping):
        keyed = dict(kernels)
    else:
        keyed = {it: it for it in ([kernels] if callable(kernels) else kernels)}
    named: dict[str, Kernel] = {}
    for number, (key, kernel) in enumerate(keyed.items(), 1):
        name = name_of(key)
        named[f"{name} ({number})" if name in (*named, "reference") else name] = kernel
    named["reference"] = reference
    settings = Settings("bench", declares, seed)
    *results, own = compare_all(named, reference, examples, keywords, grad, settings)
    return Race(dict(zip(keyed, results)), own)


def check(
    kernel: Kernel, case: str, /, *, device: Any = "cpu", declares: Declarations = "", seed: int = 1
) -> Result:
    """Checks a kernel on a case of a catalogue op, or on any other INPUT of `opmatch check`."""
    from .caller.checking import Settings, check_cases

    return check_cases(kernel, case, device, Settings("check", declares, seed))
