"""A function for each thing that a user's may do."""

import sys
import time

import numpy as np
import opmatch
import torch

copy = opmatch.algorithm


@copy("copy", arrays=np.asarray, dtypes=["f32"])
def writes(case, x, y):
    y[...] = x
    case.note = f"{x.strides} {case.tensors['x'].strides}"


@copy("copy", arrays=torch.from_dlpack)
def writes_through_dlpack(case, x, y):
    y.copy_(x)


@copy("copy", dtypes=["f32"])
def returns_by_name(case, x):
    return {"y": np.from_dlpack(x).copy()}


class SlowToCopy(np.ndarray):
    def reshape(self, *shape):
        time.sleep(0.05)
        return np.asarray(self).reshape(*shape)


@copy("copy", arrays=np.asarray, last_resort=True)
def slow_to_copy(case, x):
    return x.copy().view(SlowToCopy)


compiled = []


@copy("copy", arrays=np.asarray, last_resort=True)
def compiles(case, x):
    time.sleep(0 if compiled else 1.5)
    compiled.append(True)
    return x


def bad(function):
    return copy("binary", arrays=np.asarray)(function)


@bad
def raises(case, a):
    return a[case.nothing]


@bad
def exits(case):
    sys.exit(3)


@bad
def wrong_type(case, a):
    return a.astype(np.float64)


@bad
def wrong_shape(case, a):
    return a[:1]


@bad
def forgets(case, a, b):
    np.subtract(a, b)


@bad
def adds(case, a, b):
    return a + b


@bad
def inherits_the_answer(case, a):
    return np.empty_like(a)


@bad
def misnames(case, left, right):
    return left + right


@bad
def refuses(case):
    raise opmatch.Unsupported("not today")


@bad
def refuses_late(case, a, b):
    if not np.isfinite(a + b).all():
        raise opmatch.Unsupported("not those")
    return a + b


@opmatch.algorithm("conv.fwd", refuses=lambda case: f"{case.stride} {case.groups} {case.beta}")
def shows_keys(case):
    pass
