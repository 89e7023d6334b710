"""FlashInfer-Bench's problems: a definition in JSON, and a solution in JSON or Python."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Callable

import torch

from ..caller import Misuse
from ..pytorch.files import read_tensors
from .problem import Problem, Request, function_in, run_module

USUAL_SIZE = 7  # of a variable axis; no block size divides it


def read_json(file: Path, kind: str, **fields: type) -> Any:
    try:
        read = json.loads(file.read_bytes())
    except ValueError as error:
        raise Misuse(f"{file}: it is not JSON: {error}") from error
    for name, wanted in fields.items():
        if not isinstance(read, dict) or not isinstance(read.get(name), wanted):
            raise Misuse(f"{file}: it has no `{name}`, so it is no {kind} of FlashInfer-Bench")
    return read


def dtype_of(name: str, described: Any) -> torch.dtype:
    dtype = getattr(torch, described["dtype"], None)
    if not isinstance(dtype, torch.dtype):
        raise Misuse(f"{name} is {described['dtype']}, which this PyTorch lacks")
    return dtype


def given_inputs(request: Request, inputs: dict[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if request.inputs:
        try:
            given = read_tensors(request.inputs)
        except (ValueError, KeyError, TypeError, RuntimeError) as error:
            raise Misuse(f"{request.inputs}: it is no whole safetensors file") from error
    if strangers := set(given) - set(inputs):
        raise Misuse(f"{request.inputs}: {min(strangers)} is none of {', '.join(inputs)}")
    given.update((name, it) for name, it in request.settings.items() if name in inputs)
    for name, it in given.items():
        try:
            tensor = torch.as_tensor(it, dtype=dtype_of(name, inputs[name]))
            if inputs[name]["shape"] is not None:
                given[name] = tensor
            elif not isinstance(it, float):  # which keeps all its digits
                given[name] = tensor.item()
        except (TypeError, ValueError, RuntimeError) as error:
            raise Misuse(f"{name} cannot be {it!r:.60}: {error}") from error
    return given


def sizes_of(request: Request, definition: Any, given: dict[str, Any]) -> dict[str, int]:
    """An axis takes its size from --with, the definition, a given tensor, or else the default."""
    axes = definition["axes"]
    sizes = {name: it["value"] for name, it in axes.items() if it["type"] == "const"}
    sizes.update((name, it) for name, it in request.settings.items() if name in axes)
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise Misuse(f"{name}={size!r}: the size of an axis is a whole number above 0")
    for name, it in given.items():
        own, shape = definition["inputs"][name]["shape"] or [], tuple(getattr(it, "shape", ()))
        fitting = tuple(sizes.setdefault(axis, size) for axis, size in zip(own, shape))
        if len(own) != len(shape) or fitting != shape:
            wanted = ", ".join(f"{axis}={sizes[axis]}" if axis in sizes else axis for axis in own)
            raise Misuse(f"{name} has the shape {shape}, and should have ({wanted})")
    for constraint in definition.get("constraints", []):  # such as len_indptr == batch_size + 1
        left, _, right = constraint.partition(" == ")
        more = right.endswith(" + 1") and right[:-4]
        if more in axes and more not in sizes and left in sizes:
            sizes[more] = sizes[left] - 1
    return {name: sizes.get(name, USUAL_SIZE) for name in axes}


def drawn(name: str, described: Any, sizes: dict[str, int]) -> torch.Tensor:
    dtype = dtype_of(name, described)
    if described["shape"] is None or not dtype.is_floating_point:
        example = "VALUE" if described["shape"] is None else "[0,3,7], or in --inputs FILE"
        about = f" ({described['description']})" if described.get("description") else ""
        raise Misuse(f"{name} cannot be made up{about}; give it as --with {name}={example}")
    return torch.randn([sizes[axis] for axis in described["shape"]]).to(dtype)


def solution_in(file: Path) -> tuple[str, Callable[..., Any], bool | None]:
    """Gives its name, its function, and whether that is passed its outputs, if the file says."""
    if file.suffix.lower() != ".json":
        return "run", function_in(run_module(file, "opmatch_candidate", {}, {}), "run", file), None
    solution = read_json(file, "solution", name=str, spec=dict, sources=list)
    spec = solution["spec"]
    if spec["language"].lower() not in ("python", "triton"):
        raise Misuse(
            f"{file}: it is in {spec['language']}; give a Python file whose `run` calls it"
        )
    sources = {"__init__.py": "", **{it["path"]: it["content"] for it in solution["sources"]}}
    with tempfile.TemporaryFile() as nameless:  # which leaves nothing on the disk
        archive = f"/proc/self/fd/{os.dup(nameless.fileno())}"
    with zipfile.ZipFile(archive, "w") as files:
        for path, text in sources.items():
            files.writestr(f"opmatch_solution/{path}", text)
        for folder in {it for path in sources for it in Path(path).parents if it.name}:
            files.writestr(f"opmatch_solution/{folder}/", "")  # or it would be no package
    sys.path[:0] = archive, f"{archive}/opmatch_solution"
    path, _, entry = spec["entry_point"].partition("::")
    module = importlib.import_module(
        ".".join(["opmatch_solution", *Path(path).with_suffix("").parts])
    )
    return (
        solution["name"],
        function_in(vars(module), entry, file),
        spec.get("destination_passing_style", True),
    )


def with_outputs(
    function: Callable[..., Any], likes: list[torch.Tensor], device: torch.device
) -> Callable[..., Any]:
    def run(*inputs: Any) -> list[torch.Tensor]:
        outputs = [torch.empty_like(it, device=device) for it in likes]
        for output in outputs:
            output.view(-1).view(torch.uint8).fill_(255)
        function(*inputs, *outputs)
        return outputs

    return run


def problem_from(request: Request, definition: Any) -> Problem:
    inputs, device = definition["inputs"], request.device.device
    request.allow_only([*definition["axes"], *inputs])
    given = given_inputs(request, inputs)
    sizes = sizes_of(request, definition, given)
    torch.manual_seed(request.seed)
    values = {
        name: given[name] if name in given else drawn(name, it, sizes)
        for name, it in inputs.items()
    }
    likes = [
        torch.empty(
            [sizes[axis] for axis in it["shape"] or []], dtype=dtype_of(name, it), device="meta"
        )
        for name, it in definition["outputs"].items()
    ]
    variables: dict[str, Any] = {"__name__": "opmatch_reference"}
    exec(compile(definition["reference"], "reference", "exec", dont_inherit=True), variables)
    entry, candidate, takes_outputs = solution_in(request.candidate)
    if takes_outputs is None:
        parameters = inspect.signature(candidate).parameters.values()
        required = [
            it
            for it in parameters
            if it.default is it.empty and it.kind <= it.POSITIONAL_OR_KEYWORD
        ]
        takes_outputs = len(required) == len(inputs) + len(likes)
    candidate = with_outputs(candidate, likes, device) if takes_outputs else candidate
    reference = function_in(variables, "run", request.reference)
    # A tool may have sorted the file's keys.
    order = [it for it in inspect.signature(reference).parameters if it in values]
    ordered = map(values.get, order if len(order) == len(values) else values)
    examples = [it.to(device) if isinstance(it, torch.Tensor) else it for it in ordered]
    return Problem(definition["op_type"], reference, entry, candidate, examples)


def read(request: Request) -> Problem:
    fields = {"op_type": str, "axes": dict, "inputs": dict, "outputs": dict, "reference": str}
    definition = read_json(request.reference, "definition", **fields)
    for name, it in {**definition["inputs"], **definition["outputs"]}.items():
        if not isinstance(it, dict) or not {"shape", "dtype"} <= set(it):
            raise Misuse(f"{request.reference}: {name} needs a `shape` and a `dtype`")
        if unknown := set(it["shape"] or []) - set(definition["axes"]):
            raise Misuse(
                f"{request.reference}: {name} has the axis {unknown.pop()}, which `axes` lacks"
            )
    return problem_from(request, definition)
