"""JAX on the CPU, compiled as a model's layers would be. It declares nothing."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import opmatch


def array_of(tensor):
    """JAX takes no strides, so each call copies from this view."""
    if tensor.dtype == "bf16":
        return np.asarray(dataclasses.replace(tensor, dtype="f16")).view(jnp.bfloat16)
    return np.asarray(tensor)


def algorithm(op, **keys):
    """For cases of one type, in which the keys have these values."""

    def refuses(case):
        for key, value in keys.items():
            if case.keys[key] != value:
                return f"it needs {key}={value}"
        if case.dtype == "f64" or {it.dtype for it in case.tensors.values()} != {case.dtype}:
            return "it takes one type, of at most 32 bits"
        return None

    def register(function):
        @functools.wraps(function)
        def call(case, **arrays):
            if "compiled" not in vars(case):
                case.compiled = jax.jit(functools.partial(function, case))
            return case.compiled(**arrays).block_until_ready()

        return opmatch.algorithm(op, name="jit", arrays=array_of, refuses=refuses, revision=3)(call)

    return register


@algorithm("gemm", alpha=1, beta=0, bias=0)
def gemm(case, a, b):
    return a @ b


@algorithm("conv.fwd", beta=0, bias=0)
def convolution(case, x, w):
    return jax.lax.conv_general_dilated(
        x,
        w,
        case.stride,
        list(zip(case.pad, case.pad_end)),
        rhs_dilation=case.dilation,
        feature_group_count=case.groups,
    )


@algorithm("softmax.fwd")
def softmax(case, x):
    return (jax.nn.log_softmax if case.log else jax.nn.softmax)(x, case.axis)


@algorithm("act.fwd")
def activation(case, x):
    if case.fn == "leaky_relu":
        return jax.nn.leaky_relu(x, case.slope)
    if case.fn.startswith("gelu"):
        return jax.nn.gelu(x, approximate=case.fn == "gelu_tanh")
    return getattr(jax.nn, case.fn)(x)


@algorithm("reduce")
def reduction(case, x):
    return getattr(jnp, case.fn)(x, case.axes, keepdims=True)


def attend(case, mask, *arrays):
    if case.dtype == "f16" or arrays[1].shape != arrays[2].shape:
        raise opmatch.Unsupported("it takes no f16 on the CPU, and no other width for v")
    return jax.nn.dot_product_attention(
        *(each.swapaxes(1, 2) for each in arrays),
        bias=mask,
        scale=case.scale,
        is_causal=bool(case.causal),
        key_value_seq_lengths=None
        if "key_lengths" in case.defaults
        else jnp.array(case.key_lengths),
        local_window_size=(case.window - 1, 0) if case.window else None,
    ).swapaxes(1, 2)


@algorithm("attention.fwd", align="start", softcap=0, sinks=0, lse=0)
def attention(case, q, k, v, mask):
    return attend(case, mask, q, k, v)
