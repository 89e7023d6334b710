"""The case that a call on some tensors is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from ..catalogue import OPS, TYPES, type_named
from ..plan import FLOAT4_PAIRS
from ..tensor import Tensor
from .arrays import describe


def by_name(names: Sequence[str], tensors: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Tensors that are given by position take the names in order."""
    if len(tensors) > len(names):
        listed = ", ".join(names) or "none of a defined op's"
        raise TypeError(f"{len(tensors)} tensors are given by position, which takes {listed}")
    for name in names[: len(tensors)]:
        if name in named:
            raise TypeError(f"{name} is given twice")
    given = {**dict(zip(names, tensors)), **named}
    return {name: it for name, it in given.items() if it is not None}


def joined(value: Any, separator: str) -> str:
    parts = value if isinstance(value, (tuple, list)) else [value]
    return separator.join(str(int(it) if isinstance(it, bool) else it) for it in parts)


def storage_of(tensor: Tensor, layout: str) -> dict[str, str]:
    """A view that no case can describe will be copied."""
    if tensor.is_dense(layout) or min(tensor.strides) < 0:
        return {}
    other = "nchw" if layout == "nhwc" else "nhwc"
    if tensor.is_dense(other):
        return {f"{tensor.name}.layout": other}
    return {f"{tensor.name}.strides": joined(tensor.strides, ",")}


def unpacked(name: str, array: Any, keys: dict[str, Any]) -> Tensor:
    """Bytes hold two elements each if their type or a key says so."""
    it = describe(name, array)
    is_pairs = str(array.dtype).endswith(FLOAT4_PAIRS)
    dtype = "e2m1" if is_pairs else type_named(str(keys.get(f"{name}.dtype")))
    if it.dtype != "u8" or not dtype or not TYPES[dtype].is_packed:
        return it
    axis = it.packed_axis
    return replace(
        it,
        dtype=dtype,
        shape=tuple(size * (2 if at == axis else 1) for at, size in enumerate(it.shape)),
        strides=tuple(step * (1 if at == axis else 2) for at, step in enumerate(it.strides)),
    )


def spell(op: str, arrays: dict[str, Any], keys: dict[str, Any]) -> str:
    """The first tensor gives the case its type and its layout. Keys have the last word."""
    rules = OPS.get(op)
    tensors = [unpacked(name, it, keys) for name, it in arrays.items()]
    if rules:
        unknown = [it.name for it in tensors if it.name not in rules]
        if unknown:
            raise TypeError(f"{op} has no tensor {unknown[0]}, only {', '.join(rules)}")
        tensors.sort(key=lambda it: list(rules).index(it.name))
    floats = [it for it in tensors if TYPES[it.dtype].kind == "f"]
    typed = [it for it in tensors if it in floats or TYPES[it.dtype].is_small]
    floats = [it for it in floats if not TYPES[it.dtype].is_small]
    is_last = typed and typed[0].is_dense("nhwc") and not typed[0].is_dense("nchw")
    layout = keys.get("layout", "nhwc" if is_last else "nchw")
    if rules:  # a scale's type says nothing of the result's
        floats = [it for it in floats if it is typed[0] or not it.name.endswith(("scale", "zero"))]
    words = {"layout": layout, **({"dtype": floats[0].dtype} if floats else {})}
    for tensor in tensors:
        rule = rules[tensor.name] if rules else None
        shape_key = rule.shaped_by if rule else tensor.name
        if shape_key:
            words.setdefault(shape_key, joined(tensor.shape, "x"))
        if rule and rule.only_with:
            words.setdefault(rule.only_with, "1")
        if tensor in typed or (rule and tensor.dtype == "i32" and not rule.holds_indices):
            words[f"{tensor.name}.dtype"] = tensor.dtype
        words.update(storage_of(tensor, layout))
    shapes = {rule.shaped_by for rule in (rules or {}).values()}
    words.update((key, joined(it, "x" if key in shapes else ",")) for key, it in keys.items())
    return " ".join([op, *(f"{key}={it}" for key, it in words.items())])
