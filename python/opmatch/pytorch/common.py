"""What the torch backend's algorithms share: refusals, declarations and accumulating."""

from __future__ import annotations

import functools
import re
from typing import Any, Callable

import torch
from torch.utils.dlpack import from_dlpack

from ..case import Case
from ..catalogue import TYPES
from ..registry import Function, algorithm
from ..tensor import DLPACK_CUDA, Unsupported
from ..tensor import Tensor as Described
from .files import ALL_DTYPES

VERSION = tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])

# How PyTorch says that it lacks something, as opposed to failing at it.
LACKS = re.compile(
    r"not implemented for|not supported|does not support|doesn't support|only supported|unsupported"
    r"|No available kernel|No viable backend|does not have a deterministic|requires all the params"
    r"|must have same dtype, device, and layout|check_fast_path_restrictions",
    re.IGNORECASE,
)

# These may be f32 where the case's type is a half one.
WIDE = {"mean", "rstd", "loss", "lse", "sinks", "running_mean", "running_var"}

LONGEST_CHAIN = 65536  # as in plugin.h


def is_half(case: Case) -> bool:
    return case.dtype in ("f16", "bf16")


def on_gpu(case: Case) -> bool:
    return next(iter(case.tensors.values())).device[0] == DLPACK_CUDA


def rounds(case: Case, steps: int) -> str:
    """For an op that is several of PyTorch's, or whose statistics it keeps in the case's type."""
    return f"rounds={steps}" if is_half(case) else ""


def half_sums(case: Case, times: int) -> str:
    """For a CPU kernel that adds into a tensor of the case's type so many times."""
    return f"half_partials={times}" if is_half(case) and not on_gpu(case) and times > 1 else ""


def long_sums(case: Case, terms: int) -> str:
    """For a CPU kernel that may put all of a sum's terms in one accumulator."""
    return f"long_sums={terms}" if terms > LONGEST_CHAIN and not on_gpu(case) else ""


def uses_atomics(case: Case) -> str:
    return (
        "nondeterministic"
        if on_gpu(case) and not torch.are_deterministic_algorithms_enabled()
        else ""
    )


@functools.lru_cache(maxsize=None)
def cast_saturates() -> bool:
    """To e4m3. Older versions give NaN for what is too large."""
    return bool(torch.tensor(1e3, device="cpu").to(torch.float8_e4m3fn).float().isfinite())


def mixed_types(case: Case) -> str | None:
    for name, tensor in case.tensors.items():
        wide = name in WIDE or (
            case.op.startswith("batchnorm") and name not in ("x", "y", "dx", "dy")
        )
        if TYPES[tensor.dtype].is_small:
            return f"it does not take {name}.dtype={tensor.dtype}"
        usual = "f32" if wide and is_half(case) else case.dtype
        if not tensor.dtype.startswith("i") and tensor.dtype != usual:
            return f"PyTorch needs {name} in {usual} here"
    return None


def missing_type(case: Case) -> str | None:
    for name, tensor in case.tensors.items():
        if tensor.as_array().dtype not in ALL_DTYPES.values():
            return f"this PyTorch has no type for {name}.dtype={tensor.dtype}"
    return None


def array_of(tensor: Described) -> torch.Tensor:
    """PyTorch had the floats of eight bits before its DLPack did."""
    kind = TYPES[tensor.dtype]
    if kind.bits == 8 and kind.kind == "f":
        return from_dlpack(tensor.as_bits()).view(getattr(torch, kind.library_name))
    return from_dlpack(tensor)


def torch_algorithm(
    *ops: str,
    name: str | None = None,
    declares: tuple[Callable[[Case], str], ...] = (),
    refuses: Callable[[Case], str | None] = lambda _: None,
    since: tuple[int, int] = (0, 0),
    any_types: bool = False,
    pack: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """With `any_types`, it is left to `refuses` to say which types go together."""

    def refusal(case: Case) -> str | None:
        if since > VERSION:
            return f"it needs PyTorch {since[0]}.{since[1]}"
        return (missing_type if any_types else mixed_types)(case) or refuses(case)

    def register(function: Function) -> Function:
        @functools.wraps(function)
        def call(case: Case, /, **tensors: torch.Tensor) -> Any:
            try:
                return function(case, **tensors)
            except RuntimeError as error:
                if isinstance(error, NotImplementedError) or LACKS.search(str(error)):
                    raise Unsupported(f"PyTorch says: {str(error).splitlines()[0]}") from error
                raise

        algorithm(
            *ops,
            name=name,
            arrays=array_of,
            refuses=refusal,
            revision=4,
            pack=pack,
            declares=lambda case: ",".join(each(case) for each in declares),
        )(call)
        return function

    return register


def accumulated(case: Case, result: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    if case.beta in (0, 1):
        return result + old if case.beta else result
    # In a half type, PyTorch would round the factor too.
    return torch.add(widened(result), old, alpha=case.beta).to(result.dtype)


def widened(value: torch.Tensor) -> torch.Tensor:
    return value if value.dtype == torch.float64 else value.float()
