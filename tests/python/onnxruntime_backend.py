"""ONNX Runtime on the CPU, with a model of one node for each case. It declares nothing."""

import numpy as np
import onnxruntime
import opmatch
from onnx import helper

ACTIVATIONS = {
    "relu": ("Relu", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
}
np.seterr(all="ignore")
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "max": "Max"}


def algorithm(op, **keys):
    """For cases of one type, in which the keys have these values."""

    def refuses(case):
        for key, value in keys.items():
            if case.keys[key] != value:
                return f"it needs {key}={value}"
        if case.dtype == "bf16" or {it.dtype for it in case.tensors.values()} != {case.dtype}:
            return "it takes one type that NumPy has"
        return None

    return opmatch.algorithm(op, name="node", arrays=np.asarray, refuses=refuses, revision=3)


def session_for(kind, inputs, attributes):
    graph = helper.make_graph(
        [helper.make_node(kind, list(inputs), ["out"], **attributes)],
        kind,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for name, it in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("out")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise opmatch.Unsupported(str(error)) from error


def run(case, kind, *arrays, **attributes):
    inputs = {f"in{i}": np.ascontiguousarray(it) for i, it in enumerate(arrays) if it is not None}
    if "session" not in vars(case):
        case.session = session_for(kind, inputs, attributes)
    return case.session.run(None, inputs)[0]


@algorithm("gemm", alpha=1, beta=0, bias=0)
def gemm(case, a, b):
    return run(case, "MatMul", a, b)


@algorithm("conv.fwd", beta=0)
def convolution(case, x, w, bias):
    window = {"strides": case.stride, "pads": case.pad + case.pad_end, "dilations": case.dilation}
    return run(case, "Conv", x, w, bias, group=case.groups, **window)


@algorithm("softmax.fwd")
def softmax(case, x):
    return run(case, "LogSoftmax" if case.log else "Softmax", x, axis=case.axis)


@algorithm("act.fwd")
def activation(case, x):
    if case.fn == "leaky_relu":
        return run(case, "LeakyRelu", x, alpha=case.slope)
    if case.fn == "silu":
        return x * run(case, "Sigmoid", x)
    kind, attributes = ACTIVATIONS[case.fn]
    return run(case, kind, x, **attributes)


@algorithm("binary")
def binary(case, a, b):
    return run(case, BINARY[case.fn], a, b)


@algorithm("layernorm.fwd", stats=0)
def layer_norm(case, x, scale, shift):
    return run(case, "LayerNormalization", x, scale, shift, axis=case.axis, epsilon=case.eps)


@algorithm("rmsnorm.fwd", stats=0)
def rms_norm(case, x, scale):
    return run(case, "RMSNormalization", x, scale, epsilon=case.eps)


@algorithm("attention.fwd", align="start", window=0, sinks=0, lse=0)
def attention(case, q, k, v, mask):
    if "key_lengths" not in case.defaults:
        raise opmatch.Unsupported("this version of the node takes no lengths")
    mask = None if mask is None else np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
    keys = {"is_causal": case.causal, "scale": case.scale, "softcap": case.softcap}
    return run(case, "Attention", q, k, v, mask, **keys)
