"""KernelBench's problems: a file with Model and its inputs, and one with ModelNew."""

from __future__ import annotations

from typing import Any

import torch

from ..caller import Misuse
from ..catalogue import TYPES, type_named
from ..nested import mapped
from .problem import Problem, Request, function_in, run_module


def dtype_for(request: Request) -> torch.dtype:
    word = str(request.settings.get("dtype", "f32"))
    name = type_named(word)
    if not name or TYPES[name].kind != "f" or TYPES[name].is_small:
        raise Misuse(f"--with dtype={word}: expected f32, f16, bf16 or f64")
    dtype: torch.dtype = getattr(torch, TYPES[name].library_name)
    return dtype


def read(request: Request) -> Problem:
    if request.inputs:
        raise Misuse(f"--inputs is for a JSON definition; {request.reference} has get_inputs")
    dtype, device = dtype_for(request), request.device.device
    settings = {key: it for key, it in request.settings.items() if key not in ("dtype", "training")}
    problem = run_module(request.reference, "opmatch_reference", settings, {})
    constants = [
        key for key, it in problem.items() if isinstance(it, (int, float, str, tuple, list))
    ]
    request.allow_only([*(it for it in constants if not it.startswith("__")), "dtype", "training"])
    makers = [
        function_in(problem, name, request.reference)
        for name in ("Model", "get_init_inputs", "get_inputs")
    ]
    solution = run_module(request.candidate, "opmatch_candidate", settings, problem)

    def moved(it: Any) -> Any:
        if not isinstance(it, torch.Tensor):
            return it
        return it.to(device, dtype if it.is_floating_point() else it.dtype)

    def made(maker: Any, *arguments: Any) -> Any:
        """As in KernelBench, the two models get the same weights from the same seed."""
        torch.manual_seed(request.seed)
        return maker(*arguments)

    def model_of(kind: Any) -> Any:
        model = made(kind, *mapped(moved, made(makers[1]))).to(device, dtype)
        return model if request.settings.get("training", True) else model.eval()

    reference = model_of(makers[0])
    candidate = model_of(function_in(solution, "ModelNew", request.candidate))
    return Problem("model", reference, "ModelNew", candidate, list(mapped(moved, made(makers[2]))))
