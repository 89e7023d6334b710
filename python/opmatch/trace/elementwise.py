"""The formulas of functions that work element by element, and of those that make tensors."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import torch

from ..pytorch.files import DTYPES
from .draft import Value, shape_of, spell
from .memory import expanded
from .step import OF_FUNCTIONS, Spelling, Step, require, spells, spells_op

ALIKE = """abs sign floor ceil trunc exp expm1 exp2 log log1p log2 sqrt rsqrt reciprocal sin cos erf
mish hardswish hardsigmoid""".split()
SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%"}
TESTS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
TRUTHS = {
    "not": "{self} == 0",
    "and": "{self} & {other}",
    "or": "{self} | {other}",
    "xor": "({self} != 0) != ({other} != 0)",
}

TEMPLATES = {
    **{name: f"{name}({{self}})" for name in ALIKE},
    **{name: f"{{self}} {sign} {{other}}" for name, sign in {**SIGNS, **TESTS}.items()},
    **{f"logical_{name}": template for name, template in TRUTHS.items()},
    "neg": "-{self}",
    "sgn": "sign({self})",
    "pow": "power({self}, {exponent})",
    "log10": "log({self}) / log(10)",
    "tan": "sin({self}) / cos({self})",
    "erfc": "1 - erf({self})",
    "minimum": "minimum({self}, {other})",
    "clamp": "clamp({self}, {min}, {max})",
    "clamp_min": "maximum({self}, {min})",
    "clamp_max": "minimum({self}, {max})",
    "hardtanh": "hardtanh({self}, {min_val}, {max_val})",
    "log_sigmoid_forward": "-softplus(-{self})",
    "where": "where({condition}, {self}, {other})",
    "masked_fill": "where({mask}, {value}, {self})",
    "xlogy": "where(({self} == 0) & ({other} <= inf), 0, {self} * log({other}))",
    "isnan": "({self} <= inf) == 0",
    "isinf": "abs({self}) == inf",
}
OF_FUNCTIONS.update(
    {name: functools.partial(Step.fill, template=it) for name, it in TEMPLATES.items()}
)

# PyTorch brings the operands of these to one type first. Others keep a number's precision.
PROMOTING = {
    *TESTS,
    *"add sub rsub clamp clamp_min clamp_max hardtanh maximum minimum remainder fmod".split(),
    "floor_divide",
    "threshold",
}


def promote(name: str, step: Step) -> None:
    """Lets an operand be rounded to the type of the tensors that it meets."""
    tensors = [it for it in step.real.values() if isinstance(it, torch.Tensor)]
    floats = {it.dtype for it in tensors if it.is_floating_point() and it.dim()}
    common = floats.pop() if len(floats) == 1 else None
    if common not in (torch.float16, torch.bfloat16):
        return
    for key, it in step.real.items():
        if isinstance(it, torch.Tensor):
            rounds = it.dtype not in (common, torch.bool) and name in (*PROMOTING, "mul", "div")
        else:
            is_number = isinstance(it, (int, float)) and name in PROMOTING and key != "alpha"
            rounds = is_number and torch.tensor(it, dtype=torch.float64).to(common).item() != it
        if rounds:
            text = f"cast({spell(step.arguments[key])}, {DTYPES[common]})"
            step.arguments[key] = Value(text, getattr(step.arguments[key], "shape", ()), common)


def is_wide_enough(step: Step) -> bool:
    """Whole numbers never wrap around in a definition."""
    return step.result.is_floating_point() or step.result.element_size() >= 4


@spells_op("binary")
def binary(step: Step) -> str:
    if step.result.dtype == torch.bool:
        return step.fill("{a} & {b}" if step.fn == "mul" else "{a} | {b}")
    require(is_wide_enough(step), f"on {step.result.dtype}")
    return step.fill("maximum({a}, {b})" if step.fn == "max" else f"{{a}} {SIGNS[step.fn]} {{b}}")


@spells("add", "sub", "rsub")
def scaled_sum(step: Step) -> str:
    require(is_wide_enough(step), f"on {step.result.dtype}")
    first, second = (step.other, step.self) if step.function == "rsub" else (step.self, step.other)
    scaled = spell(second)
    if step.alpha != 1:
        scaled = f"{spell(step.alpha)} * {scaled}"
        scaled = step.stored(scaled) if step.result.is_floating_point() else scaled
    return f"{spell(first)} {'+' if step.function == 'add' else '-'} {scaled}"


@spells("div")
def whole_quotient(step: Step) -> str:
    if step.rounding_mode == "floor":
        return step.fill("{self} // {other}")
    quotient = step.fill("{self} / {other}")
    if step.result.is_floating_point():
        return f"trunc({step.stored(quotient)})"
    return step.fill("sign({self}) * sign({other}) * (abs({self}) // abs({other}))")


@spells("fmod")
def fmod(step: Step) -> str:
    if step.result.is_floating_point():
        return step.fill("{self} - trunc({self} / {other}) * {other}")
    return step.fill("sign({self}) * (abs({self}) % abs({other}))")


@spells(*(f"bitwise_{name}" for name in TRUTHS))
def bitwise(step: Step) -> str:
    require(step.result.dtype == torch.bool, "on integers")
    return step.fill(TRUTHS[step.function.partition("_")[2]])


@spells("round")
def rounded(step: Step) -> str:
    require(not step.decimals, "with decimals")
    return step.fill("round({self})")


@spells_op("act.fwd")
def activation(step: Step) -> str:
    return step.fill("{fn}({x}, {slope})" if step.fn == "leaky_relu" else "{fn}({x})")


@spells("elu")
def elu(step: Step) -> str:
    require(step.input_scale == 1, "with input_scale")
    return step.fill("elu({self}, {alpha})" + " * {scale}" * (step.scale != 1))


@spells("softplus")
def softplus(step: Step) -> str:
    """Past a high enough threshold, its two branches round to the same."""
    smooth = "softplus({self})" if step.beta == 1 else "softplus({self} * {beta}) / {beta}"
    if math.exp(-max(step.threshold, 0)) < torch.finfo(step.result.dtype).eps / 8:
        return step.fill(smooth)
    return step.fill(f"where({{self}} * {{beta}} > {{threshold}}, {{self}}, {smooth})")


def conversion(step: Step) -> Spelling:
    x, to = expanded(step.x, shape_of(step.result)), step.result.dtype
    if to == x.dtype:
        return x
    if to == torch.bool:
        return f"{x.text} != 0"
    if x.dtype.is_floating_point:
        return x.text if to.is_floating_point else f"cast({x.text}, i64)"
    if to.is_floating_point:
        return step.stored(x.text)
    require(is_wide_enough(step) or x.dtype == torch.bool, f"to {to}")
    return replace(x, dtype=to)


spells_op("copy")(conversion)


@spells(
    *(
        f"{new}{name}{like}"
        for name in ("zeros", "ones", "full", "empty")
        for new, like in (("", ""), ("new_", ""), ("", "_like"))
    )
)
@spells("scalar_tensor", "fill", "zero", "empty_strided", "new_empty_strided")
def filled(step: Step) -> Spelling:
    shape, dtype = shape_of(step.result), step.result.dtype
    if "empty" in step.function:
        return f"empty({spell(shape)})"
    given = [it for it in (step.fill_value, step.value, step.s) if it is not None]
    number = given[0] if given else int("ones" in step.function)
    if isinstance(number, Value):
        step.arguments["x"] = number
        return conversion(step)
    exact = torch.tensor(number, dtype=dtype).item()
    text = f"expand({spell(number if dtype.is_floating_point else exact)}, {spell(shape)})"
    return (
        Value(f"expand({spell(exact)}, {spell(shape)})", shape, dtype) if exact == number else text
    )


@spells("arange")
def arange(step: Step) -> str:
    text = f"iota({len(step.result)})"
    text = text if step.step in (None, 1) else f"{text} * {spell(step.step)}"
    text = f"{text} + {spell(step.start)}" if step.start else text
    return step.stored(text) if step.result.is_floating_point() else text


@spells("tril", "triu")
def triangle(step: Step) -> str:
    rows, columns = step.self.shape[-2:]
    edge = f"iota({rows})[:, none]" + f" + {step.diagonal}" * bool(step.diagonal)
    test = f"iota({columns}) {'<=' if step.function == 'tril' else '>='} {edge}"
    return f"where({test}, {step.self.text}, 0)"
