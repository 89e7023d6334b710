"""Attention: PyTorch's fused kernels, FlexAttention, and the plain steps that take every key."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import math
import warnings
from typing import Any, Callable, Optional, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import Case
from ..tensor import Unsupported
from .calls import aten
from .common import VERSION, half_sums, is_half, on_gpu, torch_algorithm, uses_atomics, widened
from .products import tensor_cores

# A kernel that declines warns too, at length.
warnings.filterwarnings(
    "ignore",
    ".*(not used because|fused kernels|runtime disabled|attention requires)",
    module=__name__,
)
warnings.filterwarnings("ignore", "flex_attention called without torch.compile")

Answer = Tuple[Tensor, Optional[Tensor]]  # y and lse


def set_key(case: Case, *keys: str) -> str | None:
    """A refusal, if the case has one of these keys or tensors."""
    found = [key for key in keys if case.keys.get(key) or key in case.tensors]
    return f"it takes no {found[0]}" if found else None


def has_short_items(case: Case) -> bool:
    return case.op != "attention.ragged" and "key_lengths" not in case.defaults


def reads_padding(case: Case) -> str:
    """PyTorch has only a mask for the keys past a length, and 0 times NaN is NaN."""
    return "spreads_nan" if has_short_items(case) else ""


def in_sight(case: Case, q: Tensor, k: Tensor) -> Tensor:
    """Which keys each query sees, the additive mask aside. A model would make it only once."""
    queries, keys = q.shape[2], k.shape[2]
    name = f"seen by {queries} of {keys}"
    if name not in case.cache:
        each = case.key_lengths if has_short_items(case) else [keys]
        lengths = torch.tensor(each, device=q.device).view(-1, 1, 1, 1)
        key = torch.arange(keys, device=q.device)
        own = torch.arange(queries, device=q.device).view(-1, 1)
        own = own + lengths - queries if case.align == "end" else own
        seen = key < lengths
        seen = seen & (key <= own) if case.causal else seen
        case.cache[name] = seen & (key > own - case.window) if case.window else seen
    mask: Tensor = case.cache[name]
    return mask


def masking(case: Case, q: Tensor, k: Tensor, mask: Tensor | None) -> tuple[Tensor | None, bool]:
    """As sdpa takes it: an additive mask, or else whether it is causal from the start."""
    from_start = case.align == "start" or q.shape[2] == k.shape[2]
    is_causal = bool(case.causal and from_start and not case.window and mask is None)
    if not has_short_items(case) and (is_causal or not case.causal):
        return mask, is_causal
    seen = in_sight(case, q, k)
    return torch.where(seen, q.new_zeros(()) if mask is None else mask, -math.inf), False


def shared(q: Tensor, k: Tensor) -> Tensor:
    return k if q.shape[1] == k.shape[1] else k.repeat_interleave(q.shape[1] // k.shape[1], 1)


def by_item(attend: Callable[..., Answer], case: Case, pages: Tensor | None, **t: Any) -> Answer:
    """Takes a ragged batch one item at a time."""
    slots = 1 if pages is None else t["k"].shape[1]
    token, page, answers = 0, 0, []
    for queries, keys in zip(case.query_lengths, case.key_lengths):
        used = slice(page, page + -(-keys // slots))
        own = {"q": t["q"][token : token + queries]}
        for name in "kv":
            own[name] = (
                t[name][used] if pages is None else t[name][pages[used]].flatten(0, 1)[:keys]
            )
        own = {name: rows.transpose(0, 1)[None] for name, rows in own.items()}
        answers.append(attend(case, **{**t, **own}))
        token, page = token + queries, used.stop
    y = torch.cat([y[0].transpose(0, 1) for y, _ in answers])
    return y, torch.cat([lse[0].T for _, lse in answers if lse is not None]) if case.lse else None


def plain_steps(
    case: Case, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, sinks: Tensor | None
) -> Answer:
    scores = widened(q) @ shared(q, widened(k)).mT * case.scale
    if case.softcap:
        scores = torch.tanh(scores / case.softcap) * case.softcap
    scores = torch.where(in_sight(case, q, k), scores if mask is None else scores + mask, -math.inf)
    sink = scores.new_full((), -math.inf) if sinks is None else sinks.view(-1, 1, 1)
    logits = torch.cat([scores, sink.expand(*scores.shape[:3], 1)], -1)
    empty = logits.isneginf().all(-1, keepdim=True)
    weights = logits.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)[..., :-1]
    y = (weights @ shared(q, widened(v))).to(q.dtype)
    return y, logits.logsumexp(-1) if case.keys.get("lse") else None


def only(kernel: str | None) -> Any:
    if kernel is None:
        return contextlib.nullcontext()
    attention = importlib.import_module("torch.nn.attention")
    return attention.sdpa_kernel(getattr(attention.SDPBackend, kernel))


def sdpa_arguments(
    case: Case, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> dict[str, Any]:
    mask, is_causal = masking(case, q, k, mask)
    given = {"query": q, "key": k, "value": v, "attn_mask": mask, "is_causal": is_causal}
    if "scale" not in case.defaults:
        if VERSION < (2, 1):
            raise Unsupported("scale= needs PyTorch 2.1")
        given["scale"] = case.scale
    if q.shape[1] > k.shape[1] and VERSION >= (2, 5):
        given["enable_gqa"] = True
    else:
        given.update(key=shared(q, k), value=shared(q, v))
    return given


def fused_kernel(given: dict[str, Any]) -> str:
    """The one that sdpa would call. Only it gives an lse, or takes one."""
    q, k, mask = given["query"], given["key"], given["attn_mask"]
    names = {1: "flash", 2: "efficient", 3: "cudnn"}  # as in SDPBackend
    name = names.get(torch._fused_sdp_choice(**given)) if VERSION >= (2, 3) else None
    if name is None:
        raise Unsupported("only a fused kernel has an lse, and PyTorch has none for this case")
    if not q.is_cuda:
        return "_scaled_dot_product_flash_attention_for_cpu"
    if q.shape[3] % 8 or (mask is not None and (k.shape[2] % 8 or mask.shape[3] == 1)):
        raise Unsupported("sdpa pads these sizes before it calls its kernel")
    if mask is not None:
        given["attn_bias"] = mask.expand(*q.shape[:3], k.shape[2])
    return f"_scaled_dot_product_{name}_attention"


def call_by_names(kernel: str, known: dict[str, Any]) -> dict[str, Any]:
    """The kernels differ in which arguments and results they have, and a little in their names."""
    op = getattr(aten, kernel).default
    known = {"attn_bias": None, "dropout_p": 0.0, "compute_log_sumexp": True, **known}
    names = [each.name for each in op._schema.arguments]
    results = op(**{name: known[name.rstrip("_")] for name in names if name.rstrip("_") in known})
    named: dict[Any, Any] = {
        each.name or place: results[place] for place, each in enumerate(op._schema.returns)
    }
    return {**named, "results": results}


def sdpa(case: Case, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **_: Any) -> Answer:
    given = sdpa_arguments(case, q, k, v, mask)
    if not case.lse:
        return F.scaled_dot_product_attention(**given), None
    y, lse = call_by_names(fused_kernel(given), given)["results"][:2]
    return y, lse.flatten(2)[..., : q.shape[2]]


def sdpa_backward(case: Case, y: Tensor, lse: Tensor, dy: Tensor, **t: Any) -> Any:
    given = sdpa_arguments(case, t["q"], t["k"], t["v"], t.get("mask"))
    if given["key"].shape != t["k"].shape:
        raise Unsupported("grouped heads need PyTorch 2.5")
    if y.shape[3] > 1 and y.stride(3) != 1:
        raise Unsupported("its kernels take only a y with dense rows, as they give")
    kernel = fused_kernel(given)
    if "forward" not in case.cache:  # for the seeds and sizes that it hands on
        case.cache["forward"] = call_by_names(kernel, given)
    forward = case.cache["forward"]
    # Each has its own layout for the lse, and its own value for a row with no key.
    own_lse = forward["results"][1]
    no_key = math.inf if y.is_cuda else 0.0
    own_lse.flatten(2)[..., : y.shape[2]] = lse.masked_fill(lse.isneginf(), no_key)
    known = {**forward, **given, "out": y, "logsumexp": own_lse, "grad_out": dy}
    known["grad_input_mask"] = [True, True, True, False]
    return call_by_names(f"{kernel}_backward", known)["results"][:3]


def blocks_of_sums(case: Case) -> str:
    """The CPU kernel adds into dq for each block of keys, and into dk and dv for the queries'."""
    (_, heads, queries, _), (_, key_heads, keys, _) = (case.tensors[name].shape for name in "qk")
    block = 256 if queries >= 768 else 64 if queries >= 192 else 32
    blocks = max(math.ceil(keys / 512), heads // key_heads * math.ceil(queries / block))
    return half_sums(case, min(blocks, 256))  # more would leave nothing to check


def add_sdpa(name: str, kernel: str | None, needs_gpu: bool) -> None:
    def refusal(case: Case) -> str | None:
        if needs_gpu and not on_gpu(case):
            return "it needs a GPU"
        if case.op == "attention.ragged" and 0 in (*case.query_lengths, *case.key_lengths):
            return "it takes no empty item"
        return set_key(case, "softcap", "sinks")

    common: dict[str, Any] = {"name": name, "since": (2, 3) if kernel else (2, 0)}
    habits = (tensor_cores, reads_padding)

    @torch_algorithm(
        "attention.fwd", "attention.ragged", declares=habits, refuses=refusal, **common
    )
    def forward(case: Case, q: Tensor, k: Tensor, v: Tensor, **t: Tensor) -> Answer:
        with only(kernel):
            if case.op == "attention.ragged":
                return by_item(sdpa, case, t.get("pages"), q=q, k=k, v=v, mask=None)
            return sdpa(case, q, k, v, t.get("mask"))

    def backward(case: Case, **tensors: Tensor) -> Any:
        with only(kernel):
            return sdpa_backward(case, **tensors)

    if kernel != "MATH":
        more = (*habits, uses_atomics, blocks_of_sums)
        torch_algorithm("attention.bwd", declares=more, refuses=refusal, **common)(backward)


add_sdpa("sdpa", None, False)
add_sdpa("sdpa:flash", "FLASH_ATTENTION", False)
add_sdpa("sdpa:efficient", "EFFICIENT_ATTENTION", True)
add_sdpa("sdpa:cudnn", "CUDNN_ATTENTION", True)
add_sdpa("sdpa:math", "MATH", False)


def refusal_of_varlen(case: Case) -> str | None:
    q, k, v = (case.tensors[name].shape for name in "qkv")
    if not on_gpu(case) or not is_half(case):
        return "it needs a GPU, and f16 or bf16"
    if k != v or q[-1] % 8 or q[-1] > 256 or (len(k) == 4 and k[1] % 256):
        return "it needs k and v of one width, a multiple of 8 up to 256, and pages of 256n slots"
    if case.causal and case.align == "start":
        return "it needs align=end"
    return set_key(case, "softcap", "sinks")


def starts_of(lengths: list[int], like: Tensor) -> Tensor:
    return like.new_tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


@torch_algorithm(
    "attention.ragged", declares=(tensor_cores,), refuses=refusal_of_varlen, since=(2, 10)
)
def varlen_attn(case: Case, q: Tensor, k: Tensor, v: Tensor, pages: Tensor | None) -> Answer:
    varlen = importlib.import_module("torch.nn.attention.varlen")
    if not case.cache:
        case.cache["starts"] = starts_of(case.query_lengths, q), starts_of(case.key_lengths, q)
        case.cache["lengths"] = case.cache["starts"][1].diff()
        if pages is not None:
            counts = [-(-length // k.shape[1]) for length in case.key_lengths]
            places = starts_of(counts, q)[:-1, None] + torch.arange(max(counts), device=q.device)
            case.cache["places"] = places.clamp(max=len(pages) - 1)
    more: dict[str, Any] = {"scale": case.scale}
    if case.causal:
        more["window_size"] = case.window - 1, 0
    if pages is not None:
        more.update(block_table=pages[case.cache["places"]], seqused_k=case.cache["lengths"])
    if q.shape[1] > k.shape[-2]:
        more["enable_gqa"] = True
    missing = set(more) - set(inspect.signature(varlen.varlen_attn).parameters)
    if missing:
        raise Unsupported(f"this PyTorch's varlen_attn has no {min(missing)}")
    longest = max(case.query_lengths), max(case.key_lengths)
    y, lse = varlen.varlen_attn(
        q, k, v, *case.cache["starts"], *longest, return_aux=varlen.AuxRequest(lse=True), **more
    )
    return y, lse.T.contiguous() if case.lse else None


@torch_algorithm(
    "attention.fwd",
    declares=(tensor_cores, reads_padding),
    refuses=lambda case: set_key(case, "sinks") if case.softcap else "it is only for softcap",
    since=(2, 9),
)
def flex_attention(case: Case, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Answer:
    """It is not compiled, which would take seconds for each case."""
    flex = importlib.import_module("torch.nn.attention.flex_attention")
    scores = *q.shape[:3], k.shape[2]
    seen = in_sight(case, q, k).expand(scores)
    added = None if mask is None else mask.expand(scores)

    def modify(score: Tensor, *at: Tensor) -> Tensor:
        score = torch.tanh(score / case.softcap) * case.softcap
        return torch.where(seen[at], score if added is None else score + added[at], -math.inf)

    y, more = flex.flex_attention(
        q, k, v, modify, scale=case.scale, enable_gqa=True, return_aux=flex.AuxRequest(lse=True)
    )
    return y, more.lse if case.lse else None


@torch_algorithm(
    "attention.fwd",
    "attention.bwd",
    "attention.ragged",
    declares=(tensor_cores, reads_padding),
    since=(2, 0),
)
def matmul_softmax(case: Case, **t: Tensor) -> Any:
    """In f32 at least. Its gradients come from autograd, so their time includes a forward pass."""
    inputs = {name: t.get(name) for name in ("q", "k", "v", "mask", "sinks")}
    if case.op == "attention.ragged":
        return by_item(plain_steps, case, t.get("pages"), **inputs)
    q, k, v = (t[name].detach().requires_grad_("dy" in t) for name in "qkv")
    y, lse = plain_steps(case, q, k, v, inputs["mask"], inputs["sinks"])
    return torch.autograd.grad(y, (q, k, v), t["dy"]) if "dy" in t else (y, lse)
