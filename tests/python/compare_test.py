"""compare, assert_matches, bench and check, on a GPU if there is one."""

import copy
import dataclasses
import os
import signal
import subprocess
import time

import opmatch
import pytest
import torch
import torch.nn.functional as F
from opmatch.home import PROGRAM
from torch import nn


def layer(x, w):
    return F.gelu(x @ w)


def in_f64(x, w):
    return layer(x.double(), w.double()).to(x.dtype)


def with_tanh(x, w):
    return F.gelu(x @ w, approximate="tanh")


def is_bug(result):
    return result.verdict == "wrong" and not result.right_if


def test_a_right_kernel_passes_and_a_near_one_does_not(randn):
    x, w = randn(8, 100), randn(100, 32)
    assert opmatch.compare(in_f64, layer, x, w).verdict == "pass"
    result = opmatch.compare(with_tanh, layer, x, w)
    assert not result and 'probe "examples": y[' in result.reason
    assert not torch.equal(with_tanh(**result.inputs), layer(**result.inputs))
    assert opmatch.compare(with_tanh, layer, x, w).reason == result.reason


def test_a_bug_that_the_examples_hide_is_caught_with_the_inputs_that_show_it(randn):
    def naive(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    with pytest.raises(AssertionError, match=r"(?s)naive: wrong.*probe.*seed=5.*softmax\(x"):
        opmatch.assert_matches(naive, lambda x: x.softmax(-1), randn(4, 50), seed=5)
    inputs = opmatch.compare(naive, lambda x: x.softmax(-1), randn(4, 50)).inputs
    assert naive(inputs["x"]).isnan().any()


def test_a_habit_is_named_and_can_be_declared(randn):
    def narrow(x):
        return x.bfloat16().float().sigmoid()

    result = opmatch.compare(narrow, torch.sigmoid, randn(500))
    assert result.right_if == ["inputs=bf16"]
    assert opmatch.compare(narrow, torch.sigmoid, randn(500), declares=result.right_if)
    with pytest.raises(ValueError, match="tf33"):
        opmatch.compare(narrow, torch.sigmoid, randn(500), declares="tf33")


def test_the_references_types_say_where_it_may_round(randn):
    def stores_the_sum(x, r):
        return (x + r).float().softmax(-1).to(x.dtype)

    def keeps_the_sum(x, r):
        return (x.float() + r.float()).softmax(-1).to(x.dtype)

    x, r = randn(2, 8, 100, dtype=torch.bfloat16)
    assert opmatch.compare(keeps_the_sum, stores_the_sum, x, r)
    assert opmatch.compare(stores_the_sum, keeps_the_sum, x, r).verdict == "wrong"


def test_kernels_may_return_several_tensors_or_write_into_arguments(randn):
    def reference(x, residual, *, out, scale):
        residual += x
        torch.mul(residual, scale, out=out)
        return {"peak": x.amax(-1), "place": x.argmax(-1)}

    def forgets_the_residual(x, residual, *, out, scale):
        return reference(x, residual.clone(), out=out, scale=scale)

    x, residual, out = randn(4, 30), randn(4, 30), randn(4, 30)
    before = residual.clone(), out.clone()
    opmatch.assert_matches(reference, reference, x, residual, out=out, scale=0.5)
    result = opmatch.compare(forgets_the_residual, reference, x, residual, out=out, scale=0.5)
    assert is_bug(result) and "new_residual" in result.reason
    assert torch.equal(residual, before[0]) and torch.equal(out, before[1])


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: (x * 2).double(), "float64"),
        (lambda x: (x * 2)[0], "shape (9,)"),
        (lambda x: (x * 2, x), "returned 2 values"),
        (lambda x: None, "returned 0 values"),
        (lambda x: x.mul_(2).clone(), "changed an input"),
    ],
)
def test_what_cannot_be_right_is_wrong(kernel, words, randn):
    result = opmatch.compare(kernel, lambda x: x * 2, randn(4, 9))
    assert is_bug(result) and words in result.reason


def test_zeros_for_indices_are_no_habit(randn):
    def zeros(x):
        return torch.zeros_like(x.argmax(1))

    result = opmatch.compare(zeros, lambda x: x.argmax(1), randn(4, 9), declares="saturates")
    assert is_bug(result)


def test_the_kernel_gets_the_examples_strides(randn):
    def assumes_dense(x):
        return x.as_strided(x.shape, (x.shape[1], 1)).relu()

    assert opmatch.compare(assumes_dense, torch.relu, randn(6, 9))
    assert is_bug(opmatch.compare(assumes_dense, torch.relu, randn(9, 6).T))


def test_integers_masks_and_pinned_tensors_stay(randn):
    def reference(x, lengths, mask, scale):
        rows = [x[i, : length.item()].sum() for i, length in enumerate(lengths)]
        return torch.stack(rows).masked_fill(mask, 0) * scale.item()

    def kernel(x, given, mask, factor):
        assert given.tolist() == [3, 9, 1] and mask.tolist() == [0, 0, 1] and factor == 0.5
        return reference(x, given, mask, factor)

    x = randn(3, 9)
    lengths = torch.tensor([3, 9, 1], device=x.device)
    scale = torch.tensor(0.5, device=x.device)
    opmatch.assert_matches(kernel, reference, x, lengths, lengths == 1, opmatch.pin(scale))
    with pytest.raises(opmatch.Untraceable, match=r"\.item\(\).*opmatch.pin.*compare_test.py:"):
        opmatch.compare(kernel, reference, x, lengths, lengths == 1, scale)


def test_no_probe_leaves_the_references_domain(randn):
    def clamps(x):
        return x.abs().log()

    assert opmatch.compare(clamps, torch.log, randn(100).abs())
    assert is_bug(opmatch.compare(lambda x: (x + 1e-6).log(), torch.log, randn(100).abs()))


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: torch.fft.rfft(x).real, "fft"),
        (lambda x: x.cumprod(0), "aten.cumprod"),
        (lambda x: x.to(torch.float8_e4m3fnuz), "float8_e4m3fnuz"),
        (lambda x: F.dropout(x, 0.5), "which is random"),
        (lambda x: x if x.sum() > 0 else -x, "probes redraw"),
        (lambda x: x.new_tensor(x.tolist()), "tolist"),
        (lambda x: x[x > 0], "mask that depends on the inputs"),
        (lambda x: [x + i for i in range(9)], "9 outputs"),
    ],
)
def test_what_cannot_be_traced_is_named(reference, words, randn):
    with pytest.raises(opmatch.Untraceable, match=words):
        opmatch.compare(reference, reference, randn(8))


def test_gradients_are_checked_with_any_strides(randn):
    def cube(slope):
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x**3

            @staticmethod
            def backward(context, dy):
                return slope(*context.saved_tensors, dy)

        return opmatch.compare(Cube.apply, lambda x: x**3, randn(5, 7), grad=True)

    assert cube(lambda x, dy: 3 * x * x * dy)
    assert "dx[" in cube(lambda x, dy: 3 * x * x.abs() * dy).reason
    result = cube(lambda x, dy: 3 * x * x * dy.as_strided((5, 7), (7, 1)))
    assert is_bug(result) and "dy.strides" in result.case


@pytest.mark.parametrize("finish", [torch.clone, torch.sum])
def test_a_function_must_keep_what_it_saves_through_another_call(randn, finish):
    def square(keeper):
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                keeper(context).kept = x
                return finish(x * x)

            @staticmethod
            def backward(context, dy):
                return 2 * keeper(context).kept * dy

        return opmatch.compare(Square.apply, lambda x: finish(x * x), randn(5, 7), grad=True)

    assert square(lambda context: context)
    assert is_bug(square(type))


def test_a_modules_parameters_get_gradients_and_its_state_is_kept(randn):
    x = randn(6, 4, 9)
    model = nn.Sequential(nn.Conv1d(4, 8, 3, bias=False), nn.BatchNorm1d(8), nn.SiLU()).to(x.device)
    twin = copy.deepcopy(model)
    opmatch.assert_matches(twin, model, x, grad=True, declares="spreads_nan")
    for each in model, twin:
        assert each[1].num_batches_tracked == 0 and not each[1].running_mean.any()
        assert each[0].weight.grad is None
    twin[1].weight.register_hook(lambda gradient: gradient * 1.01)
    result = opmatch.compare(twin, model, x, grad=True, declares="spreads_nan")
    assert not result and "dweight1[" in result.reason


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("masking", [torch.add, lambda s, m: s.masked_fill(m < 0, m.min().item())])
def test_a_mask_of_the_least_number_hides_nothing(dtype, masking, randn):
    def attention(q, k, v, mask):
        return masking(q @ k.mT * 0.2, mask).softmax(-1, dtype=torch.float32).to(dtype) @ v

    def sees_one_more(q, k, v, mask):
        return attention(q, k, v, mask.triu(2))

    q, k, v = randn(3, 2, 17, 16).to(dtype)
    mask = opmatch.pin(q.new_full((17, 17), torch.finfo(dtype).min).triu(1))
    result = opmatch.compare(attention, attention, q, k, v, mask)
    assert result and not result.notes
    assert is_bug(opmatch.compare(sees_one_more, attention, q, k, v, mask))


def test_an_output_that_is_hardly_judged_is_no_pass(randn):
    def reference(x):
        y = torch.empty_like(x)
        y[0] = x[0]
        return y

    assert "proved nothing" in opmatch.compare(reference, reference, randn(50)).reason


@pytest.mark.parametrize(
    "reference", [torch.add, lambda a, b: (a.T, b[0]), lambda a, b: (a - b).sum()]
)
def test_outputs_and_gradients_may_be_views(reference, randn):
    assert opmatch.compare(reference, reference, randn(3, 4), randn(3, 4), grad=True)


def test_a_new_modules_ones_and_zeros_hide_nothing(randn):
    class Unscaled(nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, (30,))

    x = randn(4, 30)
    norm = nn.LayerNorm(30).to(x.device)
    assert is_bug(opmatch.compare(Unscaled(30).to(x.device), norm, x))
    assert (norm.weight == 1).all()
    with pytest.warns(UserWarning, match="is all ones or zeros"):
        opmatch.assert_matches(lambda x: F.layer_norm(x, (30,)), norm, x)


def test_a_modules_buffers_are_outputs(randn):
    x = randn(9, 8)
    norms = [nn.BatchNorm1d(8, momentum=it).to(x.device) for it in (0.1, 0.1, 0.9)]
    assert opmatch.compare(norms[1], norms[0], x)
    assert "new_running_mean" in opmatch.compare(norms[2], norms[0], x).reason


def test_a_tensor_that_is_passed_twice_is_two_unless_it_is_written(randn):
    x = randn(20)
    assert is_bug(opmatch.compare(lambda a, b: a * a, torch.mul, x, x))
    assert opmatch.compare(lambda a, b: a.mul_(2).mul_(a), lambda a, b: a.mul_(2).mul_(b), x, x)


def test_tensors_in_a_dataclass_are_redrawn(randn):
    pair = dataclasses.make_dataclass("Pair", ["a", "b"], frozen=True)

    def reference(it):
        return pair(it.a.abs(), it.b)

    x = randn(20).abs()
    assert opmatch.compare(reference, reference, pair(x, 2))
    assert is_bug(opmatch.compare(lambda it: it, reference, pair(x, 2)))


def test_a_domain_is_found_for_a_tensor_that_is_updated(randn):
    def step(p, g, v, eps=1e-4):
        p -= g / (v.mul_(0.9).addcmul_(g, g).sqrt() + eps)

    examples = randn(30), randn(30), randn(30).abs()
    assert not opmatch.compare(step, step, *examples).notes


def test_an_epsilon_is_needed_where_all_inputs_are_zero(randn):
    def step(p, g, v, eps=1e-30):
        return p - g / ((0.9 * v + g * g).sqrt() + eps)

    examples = randn(30), randn(30), randn(30).abs()
    assert opmatch.compare(step, step, *examples)
    assert is_bug(opmatch.compare(lambda *them: step(*them, eps=0), step, *examples))


def test_notes_say_what_the_verdict_does_not(randn):
    x = randn(9)
    buffer = torch.empty_like(x)
    assert "overwrites" in opmatch.compare(lambda x: buffer.copy_(-x), torch.neg, x).notes[0]

    def hides_a_step(x):
        with torch.utils._python_dispatch._disable_current_modes():
            x.mul_(2)
        return -x

    assert "reference fails this check too" in str(
        opmatch.compare(torch.abs, hides_a_step, x).notes
    )


def test_an_exception_is_the_cause_and_an_interrupt_gets_through(randn):
    with pytest.raises(AssertionError, match="error") as raised:
        opmatch.assert_matches(lambda x: x / {}["key"], torch.relu, randn(4))
    assert isinstance(raised.value.__cause__, KeyError)

    def interrupted(x):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        opmatch.compare(interrupted, torch.relu, randn(4))
    assert opmatch.compare(torch.relu, torch.relu, randn(4))


def test_a_check_leaves_nothing_behind(randn):
    x = randn(4)
    opmatch.compare(torch.neg, torch.relu, x)
    descriptors, state = len(os.listdir("/proc/self/fd")), torch.get_rng_state()
    opmatch.compare(torch.neg, torch.relu, x)
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert torch.equal(torch.get_rng_state(), state)


def test_the_definition_works_in_a_suite(randn, tmp_path):
    def reference(x, table, rows):
        return F.layer_norm(x + table[rows], (16,))

    x = randn(5, 16)
    rows = torch.tensor([0, 6, 2, 2, 1], device=x.device)
    result = opmatch.compare(reference, reference, x, randn(7, 16), rows, grad=True)
    (tmp_path / "saved.suite").write_text(result.suite)
    said = subprocess.check_output(
        [PROGRAM, "check", "-b", "torch,algo=eager", tmp_path / "saved.suite"], text=True
    )
    assert "3 cases: 3 pass" in said


def test_bench_ranks_only_what_is_right(randn):
    def slow(x, w):
        time.sleep(0.003)
        return layer(x, w)

    kernels = {"slow": slow, "<b>": with_tanh, (64, 2): in_f64}
    race = opmatch.bench(kernels, layer, randn(8, 100), randn(100, 32))
    assert set(race.passed) == {"slow", (64, 2)} and race.winner == race.passed[0]
    assert race["slow"].seconds > 0.002 and race["<b>"].seconds is None
    assert race.reference.seconds > 0
    assert "&lt;b&gt;" in race._repr_html_() and "<b>" not in race._repr_html_()


def test_a_kernel_does_not_inherit_the_answer_of_the_one_before(randn):
    race = opmatch.bench([torch.relu, torch.empty_like], torch.relu, randn(100, 100))
    assert race.passed == [torch.relu]


def test_check_takes_a_catalogue_op(randn):
    device = randn(1).device

    def softmax(x, axis):
        return x.softmax(axis)

    assert opmatch.check(softmax, "softmax.fwd x=8x100 axis={0,1}", device=device)
    result = opmatch.check(lambda x: x.softmax(1), "softmax.fwd x=8x100 axis={1,0}", device=device)
    assert is_bug(result) and "axis=0" in result.case
    assert opmatch.check(torch.mm, "gemm a=8x9 b=9x5", device=device)
    with pytest.raises(ValueError, match=r"softmax\.fwd"):
        opmatch.check(softmax, "softmax.fdw x=8")
