"""opmatch.compare and opmatch.check on tensors of eight and four bits."""

import opmatch
import pytest
import torch

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def verdict(kernel, reference, *examples):
    return opmatch.compare(kernel, reference, *examples).verdict


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def quantize(x, limit=448, dtype=E4M3, times=1):
    scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-6) / limit
    return (x.float() / (scale * times)).clamp(-limit, limit).to(dtype), scale


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_fp8_result_is_held_to_its_rounding(dtype):
    def by_reciprocal(x):
        scale = quantize(x)[1]
        return (x.float() * (1 / scale)).clamp(-448, 448).to(E4M3), scale

    def truncating(x):
        scale = quantize(x)[1]
        bits = (x.float() / scale).clamp(-448, 448).view(torch.int32) & -(1 << 20)
        return bits.view(torch.float32).to(E4M3), scale

    x = torch.randn(6, 100).to(dtype)
    assert verdict(by_reciprocal, quantize, x) == "pass"
    assert verdict(truncating, quantize, x) == "wrong"
    assert verdict(lambda x: quantize(x, times=1.01), quantize, x) == "wrong"
    assert verdict(lambda x: quantize(x, dtype=E5M2), quantize, x) == "wrong"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cast_within_a_reference_leaves_a_bound_that_catches_a_scale(dtype):
    def reference(x, w, w_scale):
        codes, scale = quantize(x)
        return torch._scaled_mm(codes, w.T, scale, w_scale, out_dtype=dtype)

    def kernel(x, w, w_scale, times=1):
        codes, scale = quantize(x)
        return (codes.float() @ w.float().T * (scale * times) * w_scale).to(dtype)

    examples = torch.randn(5, 512).to(dtype), torch.randn(16, 512).to(E4M3), torch.rand(1, 16) + 1
    assert verdict(reference, reference, *examples) == "pass"
    assert verdict(kernel, reference, *examples) == "pass"
    assert verdict(lambda *it: kernel(*it, times=1.03), reference, *examples) == "wrong"
    assert verdict(lambda x, w, s: kernel(x, w, s.roll(1)), reference, *examples) == "wrong"


def test_an_fp8_argument_is_redrawn():
    def forgets_nan(x):
        return x.float().nan_to_num(480)

    x = torch.randn(4, 40).to(E4M3).T
    assert verdict(lambda x: x.half().float(), lambda x: x.float(), x) == "pass"
    assert verdict(forgets_nan, lambda x: x.float(), x) == "wrong"


def test_int8_arguments_and_results():
    def reference(a, b, scale, rounds=torch.round):
        return rounds(torch._int_mm(a, b) * scale / 500).clamp(-128, 127).to(torch.int8)

    def weights(x, w, scales):
        return x @ w.float().T * scales

    a, b = (torch.randint(-60, 60, it, dtype=torch.int8) for it in ((8, 32), (32, 16)))
    scale = torch.rand(16) + 0.5
    assert verdict(reference, reference, a, b, scale) == "pass"
    assert verdict(lambda *it: reference(*it, torch.floor), reference, a, b, scale) == "wrong"
    examples = torch._weight_int8pack_mm, torch.randn(3, 32), b.T.contiguous(), scale
    assert verdict(weights, *examples) == "pass"
    assert verdict(lambda x, w, s: weights(x, w.view(torch.uint8), s), *examples) == "wrong"


def test_a_gradient_is_checked_beside_fp8_but_not_through_it():
    def linear(x, w):
        return x @ w.float()

    x, w = torch.randn(3, 8), torch.randn(8, 4).to(E4M3)
    assert opmatch.compare(linear, linear, x, w, grad=True)
    with pytest.raises(opmatch.Untraceable, match="float8_e4m3fn, with a gradient"):
        opmatch.compare(torch.clone, lambda x: x.to(E4M3).float(), x, grad=True)


def test_a_case_gives_float8_tensors_and_takes_float4_pairs():
    assert opmatch.check(lambda x: x.float(), "copy x=4x6 x.dtype={e4m3,e5m2,e8m0}")
    pairs = "copy x=4x6 x.dtype=e2m1 y.dtype=e2m1"
    assert opmatch.check(lambda x: x.clone().view(torch.float4_e2m1fn_x2), pairs)
    assert opmatch.check(lambda x: x >> 4 | x << 4, pairs).verdict == "wrong"
