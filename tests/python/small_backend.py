"""Casts by ml_dtypes, and a product whose weights are packed two to a byte."""

import ml_dtypes
import numpy as np
import opmatch

FOUR_BITS = {"e2m1": ml_dtypes.float4_e2m1fn, "i4": ml_dtypes.int4, "u4": ml_dtypes.uint4}


def unpacked(array, tensor, shifts=(0, 4)):
    if tensor.dtype not in FOUR_BITS:
        return array
    codes = np.stack([array >> it & 15 for it in shifts], tensor.packed_axis + 1)
    return codes.reshape(tensor.shape).view(FOUR_BITS[tensor.dtype])


@opmatch.algorithm("copy", arrays=np.asarray, revision=4)
def cast(case, x, y):
    values, to = unpacked(x, case.tensors["x"]).astype("f4"), case.tensors["y"]
    if to.dtype not in FOUR_BITS:
        return values.astype(y.dtype)
    codes = values.astype(FOUR_BITS[to.dtype]).view("u1").swapaxes(0, to.packed_axis)
    return (codes[::2] | codes[1::2] << 4).swapaxes(0, to.packed_axis)


@opmatch.algorithm("copy", arrays=np.asarray, revision=3)
def too_old(case, x):
    raise AssertionError


@opmatch.algorithm("gemm", arrays=np.asarray, revision=4, dtypes=["f32", "i4"])
def low_bits_first(case, a, b, b_scale):
    return a @ (unpacked(b, case.tensors["b"]).astype("f4") * b_scale)


@opmatch.algorithm("gemm", arrays=np.asarray, revision=4, dtypes=["f32", "i4"])
def high_bits_first(case, a, b, b_scale):
    return a @ (unpacked(b, case.tensors["b"], (4, 0)).astype("f4") * b_scale)
