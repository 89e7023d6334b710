"""Algorithms that pack a constant b, rightly and wrongly."""

from __future__ import annotations

from typing import Any

import numpy as np
import opmatch
from packing_helper import transposed

packs: list[tuple[int, ...]] = []


def pack(case: opmatch.Case, b: Any) -> Any:
    packs.append(b.shape)
    return transposed(b)


def pack_once(case: opmatch.Case, b: Any) -> Any:
    return case.state.setdefault("b", transposed(b))


def gemm(packer: Any) -> Any:
    return opmatch.algorithm("gemm", arrays=np.asarray, dtypes="f32", keys=[], pack=packer)


@gemm(pack)
def right(case: opmatch.Case, a: Any, packed: Any) -> Any:
    case.note = f"constant: {', '.join(case.constant) or 'none'}"
    return a @ packed.T


@gemm(pack_once)
def stale(case: opmatch.Case, a: Any, packed: Any) -> Any:
    return a @ packed.T


@gemm(pack)
def scribbles(case: opmatch.Case, a: Any, packed: Any) -> Any:
    product = a @ packed.T
    packed.view(np.uint32)[0, 0] ^= 1
    return product
