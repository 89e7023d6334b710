"""Which of ATen's functions is which op, and which argument is which key or tensor.

The torch backend reads this table from case to call, `opmatch record` from call to case, and the
tracer from call to formula.
"""

from __future__ import annotations

from typing import Any

import torch

from ..case import Case

aten: Any = torch.ops.aten


class Call:
    """`arguments` has ATen's names in ATen's order: `theirs=ours`, one word where they agree, or
    `_theirs` for one that a case lacks. `keys` are those that the function stands for. `given` are
    further arguments, and the only values for which it is this op. `planes` counts spatial axes.
    """

    def __init__(
        self,
        op: str,
        function: str,
        arguments: str,
        results: str,
        given: dict[str, Any] | None = None,
        planes: int | None = None,
        **keys: Any,
    ) -> None:
        self.op, self.function, self.results = op, function, results.split()
        self.given, self.planes, self.keys = given or {}, planes, keys
        pairs = [word.split("=") for word in arguments.split()]
        self.arguments = {pair[0].lstrip("_"): pair[-1] for pair in pairs}


WINDOW = "kernel_size=kernel stride padding=pad"
MAX_WINDOW = f"{WINDOW} dilation ceil_mode=ceil"
AVG_WINDOW = f"{WINDOW} ceil_mode=ceil count_include_pad=count_pad _divisor_override"
CONV_WINDOW = "stride padding=pad dilation _transposed _output_padding groups"
BATCH_NORM = "input=x weight=scale bias=shift running_mean running_var _training"
ATTENTION = "query=q key=k value=v is_causal=causal scale"
LABELS = "log_probs=x targets input_lengths target_lengths blank zero_infinity"
UNWEIGHTED = {"weight": None, "pos_weight": None}

# fmt: off
CALLS = [
    Call("gemm", "mm", "self=a mat2=b", "c"),
    Call("gemm", "bmm", "self=a mat2=b", "c"),
    Call("gemm", "addmm", "_self mat1=a mat2=b beta alpha", "c"),
    Call("gemm", "baddbmm", "_self batch1=a batch2=b beta alpha", "c"),
    Call("gemm.small", "_scaled_mm", "self=a mat2=b scale_a=a_scale scale_b=b_scale bias", "c",
         {"scale_result": None}),
    Call("gemm.small", "_int_mm", "self=a mat2=b", "c"),
    Call("gemm.small", "_weight_int8pack_mm", "self=a mat2=b scales=b_scale", "c"),
    *(Call("gemm.small", f"_weight_int4pack_mm{place}", "self=a mat2=b", "c")
      for place in ("", "_for_cpu")),
    *(call for op in ("quantize", "dequantize") for call in (
        Call(op, f"quantized_decomposed.{op}_per_tensor", "input=x", "y"),
        Call(op, f"quantized_decomposed.{op}_per_channel", "input=x", "y"))),
    Call("conv.fwd", "convolution", f"input=x weight=w bias {CONV_WINDOW}", "y"),
    Call("conv.bwd", "convolution_backward",
         f"grad_output=dy input=x weight=w _bias_sizes {CONV_WINDOW} _output_mask", "dx dw dbias"),
    *(call for kernel, mask, dy in (
        ("flash_attention_for_cpu", "attn_mask", "grad_out"),
        ("flash_attention", "attn_mask", "grad_out"),
        ("efficient_attention", "attn_bias", "grad_out_"),
        ("cudnn_attention", "attn_bias", "grad_out")) for call in (
        Call("attention.fwd", f"_scaled_dot_product_{kernel}", f"{ATTENTION} {mask}=mask", "y lse",
             {"dropout_p": 0}),
        Call("attention.bwd", f"_scaled_dot_product_{kernel}_backward",
             f"{dy}=dy {ATTENTION} {mask}=mask out=y logsumexp=lse", "dq dk dv dmask",
             {"dropout_p": 0}))),

    Call("batchnorm.fwd", "native_batch_norm", f"{BATCH_NORM} momentum eps", "y mean rstd"),
    Call("batchnorm.fwd", "cudnn_batch_norm",
         f"{BATCH_NORM} exponential_average_factor=momentum epsilon=eps", "y mean rstd"),
    Call("batchnorm.bwd", "native_batch_norm_backward",
         "grad_out=dy input=x weight=scale _running_mean _running_var save_mean=mean"
         " save_invstd=rstd _train eps _output_mask", "dx dscale dshift"),
    Call("batchnorm.bwd", "cudnn_batch_norm_backward",
         "input=x grad_output=dy weight=scale save_mean=mean save_var=rstd epsilon=eps",
         "dx dscale dshift"),
    Call("layernorm.fwd", "native_layer_norm",
         "input=x _normalized_shape weight=scale bias=shift eps", "y mean rstd"),
    Call("layernorm.bwd", "native_layer_norm_backward",
         "grad_out=dy input=x _normalized_shape mean rstd weight=scale _bias _output_mask",
         "dx dscale dshift"),
    Call("rmsnorm.fwd", "_fused_rms_norm", "input=x _normalized_shape weight=scale eps", "y rstd"),
    Call("rmsnorm.bwd", "_fused_rms_norm_backward",
         "grad_out=dy input=x _normalized_shape rstd weight=scale", "dx dscale"),
    *(call for name, log in (("_softmax", 0), ("_log_softmax", 1)) for call in (
        Call("softmax.fwd", name, "self=x dim=axis _half_to_float", "y", log=log),
        Call("softmax.bwd", f"{name}_backward_data",
             "grad_output=dy output=y dim=axis _input_dtype", "dx", log=log))),

    *(call for n in (2, 3) for call in (
        Call("maxpool.fwd", f"max_pool{n}d_with_indices", f"self=x {MAX_WINDOW}", "y indices",
             planes=n),
        Call("maxpool.bwd", f"max_pool{n}d_with_indices_backward",
             f"grad_output=dy self=x {MAX_WINDOW} indices", "dx", planes=n),
        Call("avgpool.fwd", f"avg_pool{n}d", f"self=x {AVG_WINDOW}", "y", planes=n),
        Call("avgpool.bwd", f"avg_pool{n}d_backward", f"grad_output=dy _self {AVG_WINDOW}", "dx",
             planes=n),
        Call("maxpool.fwd", f"adaptive_max_pool{n}d", "self=x", "y indices", planes=n),
        Call("maxpool.bwd", f"adaptive_max_pool{n}d_backward", "grad_output=dy self=x indices",
             "dx", planes=n),
        Call("avgpool.fwd", f"_adaptive_avg_pool{n}d", "self=x", "y", planes=n),
        Call("avgpool.bwd", f"_adaptive_avg_pool{n}d_backward", "grad_output=dy _self", "dx",
             planes=n))),
    Call("maxunpool.fwd", "max_unpool2d", "self=x indices _output_size", "y", planes=2),
    Call("maxunpool.fwd", "max_unpool3d", "self=x indices _output_size _stride _padding", "y",
         planes=3),

    *(Call("act.fwd", fn, "self=x", "y", fn=fn) for fn in ("relu", "sigmoid", "tanh", "silu")),
    Call("act.fwd", "leaky_relu", "self=x negative_slope=slope", "y", fn="leaky_relu"),
    Call("act.bwd", "threshold_backward", "grad_output=dy self=x", "dx", {"threshold": 0},
         fn="relu"),
    Call("act.bwd", "leaky_relu_backward",
         "grad_output=dy self=x negative_slope=slope _self_is_result", "dx", fn="leaky_relu"),
    Call("act.bwd", "silu_backward", "grad_output=dy self=x", "dx", fn="silu"),
    *(Call("act.bwd", f"{fn}_backward", "grad_output=dy output=y", "dx", fn=fn)
      for fn in ("sigmoid", "tanh")),
    *(call for fn, way in (("gelu", "none"), ("gelu_tanh", "tanh")) for call in (
        Call("act.fwd", "gelu", "self=x", "y", {"approximate": way}, fn=fn),
        Call("act.bwd", "gelu_backward", "grad_output=dy self=x", "dx", {"approximate": way},
             fn=fn))),

    Call("binary", "add", "self=a other=b", "y", {"alpha": 1}, fn="add"),
    Call("binary", "sub", "self=a other=b", "y", {"alpha": 1}, fn="sub"),
    Call("binary", "mul", "self=a other=b", "y", fn="mul"),
    Call("binary", "div", "self=a other=b", "y", {"rounding_mode": None}, fn="div"),
    Call("binary", "maximum", "self=a other=b", "y", fn="max"),
    *(Call("reduce", name, "self=x dim=axes _keepdim", "y", fn=fn) for name, fn in (
        ("sum", "sum"), ("mean", "mean"), ("amax", "max"), ("amin", "min"), ("max", "max"),
        ("min", "min"))),
    Call("copy", "copy", "_self src=x", "y"),
    Call("copy", "clone", "self=x", "y"),
    Call("copy", "_to_copy", "self=x", "y"),
    Call("copy", "cat", "_tensors _dim", "y"),
    Call("topk", "topk", "self=x k dim=axis largest", "y indices", {"sorted": True}),
    Call("gather", "gather", "self=x dim=axis index=indices", "y"),
    Call("scatter_add", "scatter_add", "self=y dim=axis index=indices src=x", "y"),
    Call("scatter_add", "scatter", "self=y dim=axis index=indices src=x", "y", {"reduce": None}),

    Call("ctc", "_ctc_loss", LABELS, "loss"),
    Call("ctc", "_ctc_loss_backward", f"_grad {LABELS}", "dx"),
    Call("ctc", "_cudnn_ctc_loss", LABELS, "loss dx"),
    Call("bce", "binary_cross_entropy", "self=x target", "loss", UNWEIGHTED),
    Call("bce", "binary_cross_entropy_backward", "self=x target", "dx", UNWEIGHTED),
    Call("bce", "binary_cross_entropy_with_logits", "self=x target", "loss", UNWEIGHTED, logits=1),
    Call("cross_entropy", "nll_loss_forward", "self=x target ignore_index", "loss", UNWEIGHTED),
    Call("cross_entropy", "nll_loss_backward", "self=x target ignore_index", "dx", UNWEIGHTED),
]
# fmt: on
CALLS_OF: dict[str, list[Call]] = {}
for each in CALLS:
    CALLS_OF.setdefault(each.function, []).append(each)

# For each optimizer, torch.optim's class and the names that its state has for a case's tensors.
OPTIMIZERS = {
    "sgd": ("SGD", {"m": "momentum_buffer"}),
    "rmsprop": ("RMSprop", {"v": "square_avg"}),
    "adam": ("Adam", {"m": "exp_avg", "v": "exp_avg_sq"}),
}
# The keys that are settings of the same name. Adam's `betas` holds beta1 and beta2.
SETTINGS = ("lr", "weight_decay", "momentum", "dampening", "nesterov", "alpha", "eps")


def unmet(call: Call, arguments: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in call.given.items()
        if name in arguments
        and (isinstance(arguments[name], torch.Tensor) or arguments[name] != value)
    ]


def find(case: Case, op: str) -> tuple[Any, Call]:
    planes = max(len(next(iter(case.tensors.values())).shape) - 2, 2)
    call = next(
        call
        for call in CALLS
        if call.op == op
        and call.planes in (None, planes)
        and all(case.keys[key] == value for key, value in call.keys.items())
    )
    updates = case.keys.get("inplace") or op in ("copy", "scatter_add")
    return getattr(aten, call.function + "_" * bool(updates)), call


def run(case: Case, op: str | None = None, **values: Any) -> Any:
    """Makes the first call that fits the case. `values` add to its keys, by our names."""
    if "call" not in case.cache:
        case.cache["call"] = find(case, op or case.op)
    function, call = case.cache["call"]
    values = {**case.keys, **values}
    return function(*[values[name] for name in call.arguments.values()], **call.given)
