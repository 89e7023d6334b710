"""Holds elements.h, built as the library that the argument names, to ml_dtypes on every code."""

import ctypes
import sys
import warnings

import ml_dtypes
import numpy as np

TYPES = {
    7: ml_dtypes.float8_e4m3fn,
    8: ml_dtypes.float8_e5m2,
    9: ml_dtypes.float4_e2m1fn,
    10: ml_dtypes.float8_e8m0fnu,
    11: np.int8,
    12: np.uint8,
    13: ml_dtypes.int4,
    14: ml_dtypes.uint4,
}
PACKED = 9, 13, 14

library = ctypes.CDLL(sys.argv[1])
library.load.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_int64
library.load.restype = ctypes.c_double
library.store.argtypes = (*library.load.argtypes, ctypes.c_double)


def loaded(number, codes):
    data = codes[::2] | codes[1::2] << 4 if number in PACKED else codes
    return np.array([library.load(number, data.ctypes.data, at) for at in range(len(codes))])


def stored(number, values):
    data = np.zeros(len(values), np.uint8)
    for at, value in enumerate(values):
        library.store(number, data.ctypes.data, at, value)
    return np.stack([data & 15, data >> 4], 1).ravel()[: len(values)] if number in PACKED else data


def require_same(dtype, given, got, wanted):
    is_equal = (got == wanted) & (np.signbit(got) == np.signbit(wanted))
    wrong = ~(is_equal | (np.isnan(got) & np.isnan(wanted)))
    assert not wrong.any(), (dtype, given[wrong], got[wrong], wanted[wrong])


def trying_values(values):
    """Each number, each tie, the floats beside those, and all manner of overflow."""
    finite = np.unique(values[np.isfinite(values)])
    step = finite[-1] - finite[-2]
    beyond = finite[-1] + step * np.array([0.5, 1, 2, 1e3])
    marks = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, beyond, -beyond]).astype("f4")
    beside = [np.nextafter(marks, np.float32(to)) for to in (-np.inf, np.inf)]
    return np.concatenate([marks, *beside, [np.inf, -np.inf, np.nan, -0.0]]).astype("f4")


warnings.simplefilter("ignore")
for number, dtype in TYPES.items():
    codes = np.arange(16 if number in PACKED else 256, dtype=np.uint8)
    values = codes.view(dtype).astype("f8")
    require_same(dtype, codes, loaded(number, codes), values)

    given = trying_values(values)
    if number >= 11:  # NumPy's own cast cuts off the fraction and wraps around
        given = given[~np.isnan(given)]
        wanted = np.rint(given).clip(values.min(), values.max()).astype("i4").astype(dtype)
    else:
        if dtype is ml_dtypes.float4_e2m1fn:  # which has no NaN
            given = given[~np.isnan(given)]
        if dtype is ml_dtypes.float8_e8m0fnu:  # `copy` does not judge what lies below these
            given = given[~(given < 2 * values[0]) | (given == values[0])]
        wanted = given.astype(dtype)
    got = stored(number, given).view(dtype)
    require_same(dtype, given, got.astype("f8"), wanted.astype("f8"))
    print(f"{dtype.__name__}: {len(codes)} codes and {len(given)} values")
