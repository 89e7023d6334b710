"""Scores opmatch and torch.allclose on KernelBench's problems, at reduced sizes.

python kernelbench.py run FILE... >>rows.jsonl     # the files of its level1 and level2
python kernelbench.py sum rows.jsonl
"""

import collections
import copy
import json
import re
import sys
import time
from pathlib import Path

import opmatch
import torch
from opmatch.caller.checking import Settings, compare_all
from opmatch.problems.problem import run_module
from torch.utils._python_dispatch import TorchDispatchMode

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 1e-2}  # KernelBench's


class Smaller:
    """In place of --with: it shrinks every size, and keeps equal sizes equal."""

    def __init__(self, source):
        self.side = 8 if "3d" in source.lower() else 19
        self.is_image = bool(re.search(r"(Conv|Pool|Transpose)[23]d|height|dim1", source))
        self.is_square = "Hinge" in source  # it broadcasts a batch's targets along its rows

    def get(self, name, value):
        if isinstance(value, tuple):
            is_made_of_sizes = "shape" in name and name != "input_shape"
            return value if is_made_of_sizes else tuple(self.get(name, it) for it in value)
        if self.is_square and isinstance(value, int):
            return min(value, 72)
        if not isinstance(value, int) or "kernel" in name:
            return value
        if "batch" in name or "heads" in name or "group" in name:
            return min(value, 4)
        if self.is_image and re.search("channel|features", name):
            return min(value, 16)
        if self.is_image or name in ("b", "i", "j"):
            return value if value <= self.side else self.side
        return value if value <= 136 else 72 + 16 * (value.bit_length() % 5)


class Planted(TorchDispatchMode):
    """Changes the first call of some of ATen's functions."""

    def __init__(self, pattern, change):
        super().__init__()
        self.pattern, self.change, self.done = pattern, change, False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if self.done or not re.fullmatch(self.pattern, func.overloadpacket.__name__):
            return func(*args, **(kwargs or {}))
        self.done = True
        return self.change(lambda *given: func(*given, **(kwargs or {})), *args)


def without_last(tensor, axis):
    tensor = tensor.clone()
    tensor.select(axis, -1).zero_()
    return tensor


def drops_a_term(call, *args):
    """The last along a product's inner axis, or the last tap of a convolution's last channel."""
    if len(args) > 3:
        weights = args[1].clone()
        weights.flatten(2)[:, -1, -1] = 0
        return call(args[0], weights, *args[2:])
    return call(*args[:-1], without_last(args[-1], max(args[-1].dim() - 2, 0)))


def repeats_a_term(call, x, axes=None, *rest):
    """A reduction reads the last but one in place of the last."""
    axis = axes if isinstance(axes, int) else axes[-1] if axes else -1
    x = x.clone()
    x.select(axis, -1).copy_(x.select(axis, max(x.shape[axis] - 2, 0)))
    return call(x, *([] if axes is None else [axes]), *rest)


def drops_the_bias(call, *args):
    at = 2 if len(args) > 3 else 0
    return call(
        *args[:at], None if args[at] is None else torch.zeros_like(args[at]), *args[at + 1 :]
    )


ACTIVATIONS = "relu_?|leaky_relu|gelu|silu|mish|hardswish|hardtanh|elu|softplus|clamp|tanh|sigmoid"
IN_STEPS = {
    "drops a term": ("mm|addmm|bmm|mv|convolution", drops_a_term),
    "repeats a term": ("sum|mean|amax|max|min|argmax|argmin|logsumexp|cumsum", repeats_a_term),
    "drops the bias": ("addmm|convolution", drops_the_bias),
    "skips an activation": (ACTIVATIONS, lambda _, x, *rest: x.clone()),
    "has a larger epsilon": (r"native_\w+_norm", lambda call, *args: call(*args[:-1], 1e-3)),
    "flips a filter": ("convolution", lambda call, x, w, *rest: call(x, w.flip(-1), *rest)),
}


def with_tail(y, count, repeated):
    flat = y.contiguous().view(-1).clone()
    flat[-count:] = flat[-count - 1] if repeated and len(flat) > count else 0
    return flat.view(y.shape)


def narrowed(x):
    """To the next shorter type, as far as its digits go."""
    if not isinstance(x, torch.Tensor) or not x.is_floating_point():
        return x
    kept = 11 if x.dtype == torch.float32 else 4
    fraction, exponent = torch.frexp(x.double())
    return torch.ldexp((fraction * 2**kept).round(), exponent - kept).to(x.dtype)


def wrong_kernels(right):
    def in_step(pattern, change):
        def kernel(*inputs):
            with Planted(pattern, change):
                return right(*inputs)

        return kernel

    def scaled(*inputs):
        y = right(*inputs)
        return (y * (1.001 if y.dtype == torch.float32 else 1.03)).to(y.dtype)

    return {
        **{name: in_step(*how) for name, how in IN_STEPS.items()},
        "drops a tail": lambda *inputs: with_tail(right(*inputs), 3, False),
        "repeats an element": lambda *inputs: with_tail(right(*inputs), 1, True),
        "narrows an input": lambda x, *rest: right(narrowed(x), *rest),
        "scales the output": scaled,
        "gives zeros": lambda *inputs: torch.zeros_like(right(*inputs)),
    }


def rounded_once(model, dtype, wide):
    twin = copy.deepcopy(model).to(wide)

    def cast(it, to):
        return it.to(to) if isinstance(it, torch.Tensor) and it.is_floating_point() else it

    return lambda *inputs: cast(twin(*(cast(it, wide) for it in inputs)), dtype)


def score(file, dtype, compiles):
    torch.manual_seed(1)
    problem = run_module(file, "problem", Smaller(file.read_text()), {})
    model = problem["Model"](*problem["get_init_inputs"]()).to(dtype)
    inputs = [
        it.to(dtype) if isinstance(it, torch.Tensor) and it.is_floating_point() else it
        for it in problem["get_inputs"]()
    ]
    right = {
        "eager": copy.deepcopy(model),
        "rounded once": rounded_once(model, dtype, torch.float32),
    }
    if compiles:
        torch.compiler.reset()
        right["compiled"] = torch.compile(copy.deepcopy(model))
    if dtype == torch.float32:
        right["rounded once"] = rounded_once(model, dtype, torch.float64)
    wrong = wrong_kernels(rounded_once(model, dtype, torch.float32))
    wrong["narrows an input"] = wrong_kernels(right["rounded once"])["narrows an input"]

    # A bug counts if it is three times as far off as any right result, on the problem's inputs.
    exact = rounded_once(model, torch.float64, torch.float64)(*inputs).double()
    outputs = {name: kernel(*inputs) for name, kernel in {**right, **wrong}.items()}
    errors = {
        name: (it.double() - exact).abs().nan_to_num(torch.inf).max()
        for name, it in outputs.items()
    }
    noise = max(errors[name] for name in right)
    kernels = {**right, **{name: it for name, it in wrong.items() if errors[name] > 3 * noise}}

    started = time.time()
    results = compare_all(kernels, model, inputs, {}, False, Settings("check", "", 1))
    eager, tolerance = outputs["eager"], TOLERANCES[dtype]
    return {
        "seconds": time.time() - started,
        "notes": results[0].notes,
        "kernels": {
            it.name: {
                "right": it.name in right,
                "verdict": it.verdict,
                "right_if": it.right_if,
                "reason": it.reason,
                "allclose": torch.allclose(eager, outputs[it.name], tolerance, tolerance),
            }
            for it in results
        },
    }


def run(files, compiles):
    for file in map(Path, files):
        for dtype in TOLERANCES:
            row = {"problem": f"{file.parent.name}/{file.stem}", "dtype": str(dtype)}
            try:
                with torch.no_grad():
                    row.update(score(file, dtype, compiles))
            except (opmatch.Untraceable, RuntimeError, ValueError) as error:
                row["failure"] = f"{type(error).__name__}: {error}"
            print(json.dumps(row), flush=True)


def sum_up(file):
    rows = {(it["problem"], it["dtype"]): it for it in map(json.loads, Path(file).open())}
    for dtype in map(str, TOLERANCES):
        counts = collections.Counter()
        for row in (it for it in rows.values() if it["dtype"] == dtype):
            kernels = row.get("kernels", {})
            judged = bool(kernels) and kernels["rounded once"]["verdict"] in ("pass", "wrong")
            counts.update({"problems": 1, "with a verdict": judged})
            if not judged:
                print(
                    row["problem"], dtype, row.get("failure") or kernels["rounded once"]["reason"]
                )
                continue
            for name, it in kernels.items():
                kind = "right" if it["right"] else "bugs"
                outcome = "by habit" if it["right_if"] else it["verdict"]
                counts.update([kind, f"{kind}: {outcome}"])
                counts[f"{kind}: allclose fails"] += not it["allclose"]
                if outcome not in (("pass", "by habit") if it["right"] else ("wrong", "by habit")):
                    print(row["problem"], dtype, name, it["verdict"], it["reason"])
        print(dtype, dict(sorted(counts.items())))


if __name__ == "__main__":
    if sys.argv[1] == "sum":
        sum_up(sys.argv[2])
    else:
        run(sys.argv[2:], compiles=sys.argv[1] != "run-without-compile")
