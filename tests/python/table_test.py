"""opmatch.Table, on tables that the program has just measured."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import opmatch
import pytest
import torch
import torch.nn.functional as F
from opmatch.home import PROGRAM

CONV = "conv.fwd x=2x16x9x9 w=32x16x3x3 pad=1 bias=1"
GEMM = "gemm a=5x7 b=7x3"
CASES = [
    CONV + " layout={nchw,nhwc} constant={none,w}",
    GEMM + " {tb=1,beta=1,a.offset=3}",
    GEMM + " a.strides=0,1",
    "act.fwd x=10 fn=relu inplace=1",
    "layernorm.fwd x=4x6",
    "op twice(x) -> y; y = 2 * x; end",
    "twice x=3x2",
]


def program(folder: Path, *words: str) -> None:
    environment = {**os.environ, "OPMATCH_PYTHON": sys.executable}
    subprocess.run([PROGRAM, *words], cwd=folder, env=environment, check=False)


def measure(folder: Path, *words: str) -> Path:
    program(folder, "bench", "-q", "--budget=0.001", "--shrink=0", "-o", "r.jsonl", *words)
    program(folder, "pick", "-q", "r.jsonl", "-o", "table.json")
    return folder / "table.json"


def with_packing(folder: Path) -> Path:
    for file in Path(__file__).parent.glob("packing*.py"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def table(tmp_path_factory: pytest.TempPathFactory) -> opmatch.Table:
    backend = "cpu_ref,algo=!(im2col*|sgemm),env.OMP_NUM_THREADS=1"
    return opmatch.Table(measure(tmp_path_factory.mktemp("c"), "-b", backend, *CASES))


def close(got: Any, wanted: Any) -> None:
    torch.testing.assert_close(torch.as_tensor(got), torch.as_tensor(wanted), atol=2e-3, rtol=0)


def conv_inputs() -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    return torch.randn(2, 16, 9, 9), torch.randn(32, 16, 3, 3), torch.randn(32)


def test_the_case_follows_from_the_tensors(table: opmatch.Table) -> None:
    x, w, bias = conv_inputs()
    wanted = F.conv2d(x, w, bias, padding=1)
    close(table.run("conv.fwd", x, w, bias, pad=1), wanted)
    y = table.run("conv.fwd", x.numpy(), w=w.numpy(), bias=bias.numpy(), pad=(1, 1))
    assert isinstance(y, np.ndarray)
    close(y, wanted)
    x, w = (it.contiguous(memory_format=torch.channels_last) for it in (x, w))
    y = table.run("conv.fwd", x, w, bias, pad=1)
    assert y.is_contiguous(memory_format=torch.channels_last)
    close(y, wanted)
    a, b = torch.randn(5, 7), torch.randn(3, 7)
    close(table.run("gemm", a, b.T), a @ b.T)
    close(table.run("gemm", a[:1].expand(5, 7), b.T.contiguous()), (a[:1] @ b.T).expand(5, 3))
    close(table.run("twice", x=a[:3, :2].contiguous()), 2 * a[:3, :2])


def test_each_plan_keeps_its_own_constants(table: opmatch.Table) -> None:
    x, w, bias = conv_inputs()
    first = table.prepare("conv.fwd", x, w, bias, pad=1, constant="w")
    second = table.prepare(CONV + " constant=w")
    with pytest.raises(TypeError, match="call pack first, with w"):
        second(x, bias)
    second.pack(-w)
    close(first(x, bias), F.conv2d(x, w, bias, padding=1))
    close(second(x, bias), F.conv2d(x, -w, bias, padding=1))
    with pytest.raises(ValueError, match="w is not the tensor that was packed"):
        second(x, bias, w=w)
    first.pack(w=w.mul_(2))
    with ThreadPoolExecutor(3) as pool:
        for scale, y in enumerate(pool.map(lambda it: first(x * it / 9, bias), range(9))):
            close(y, F.conv2d(x * scale / 9, w, bias, padding=1))


def test_outputs_reach_the_callers_memory_however_it_lies(table: opmatch.Table) -> None:
    a, b, old = np.ones((5, 7), "f4"), np.ones((7, 3), "f4"), np.ones((5, 7), "f4")
    c = old[::-1, 1::2]
    assert table.prepare(GEMM + " beta=1")(a, b, c) is c
    assert (old[:, 1::2] == 8).all()
    assert (old[:, ::2] == 1).all()
    assert (table.prepare(GEMM + " a.offset=3")(opmatch.aligned(a), b) == 7).all()
    x = torch.arange(-5.0, 6.0)[1:]
    assert table.run("act.fwd", x, fn="relu", inplace=True) is x
    assert x.tolist() == [0, 0, 0, 0, 0, 1, 2, 3, 4, 5]
    x = torch.randn(4, 6)
    _, mean, _ = table.run("layernorm.fwd", x, torch.ones(6), torch.zeros(6))
    close(mean.flatten(), x.mean(1))


def test_aligned_copies_only_what_it_must() -> None:
    x = opmatch.aligned(torch.arange(9.0)[1:])
    assert x.data_ptr() % 256 == 0
    assert x.tolist() == list(range(1, 9))
    assert opmatch.aligned(x) is x


def test_a_miss_can_be_guessed(table: opmatch.Table) -> None:
    with pytest.raises(opmatch.Unsupported, match="is not in the table"):
        table.prepare("twice x=9x2")
    plan = table.prepare("twice x=9x2", guess=True)
    assert (plan.backend, plan.guessed_from) == ("cpu_ref", "twice x=3x2")


def test_misuse_is_named(table: opmatch.Table) -> None:
    plan, a, b = table.prepare(GEMM + " beta=1"), torch.ones(5, 7), torch.ones(7, 3)
    c, frozen = torch.ones(5, 3), np.broadcast_to(np.float32(1), (5, 3))
    shared = opmatch.aligned(a)
    for arguments, said in [
        ((a, b), "the case reads c, which is not given"),
        ((a, b.double(), c), r"b is f64 of shape \(7, 3\), and the case has f32"),
        ((a, a, c), r"b is f32 of shape \(5, 7\)"),
        ((a, [1], c), "b is no NumPy array"),
        ((a, b, frozen), "c is read-only"),
        ((a, b, c, c), "4 tensors are given by position"),
        ((a.clone().requires_grad_(), b, c), "a requires a gradient"),
        ((shared, b, shared.flatten()[:15].view(5, 3)), "c is another tensor's memory"),
    ]:
        with pytest.raises((TypeError, ValueError, RuntimeError), match=said):
            plan(*arguments)
    with pytest.raises(RuntimeError, match="No such file"):
        opmatch.Table("absent.json")


def test_a_python_backend_is_checked_as_it_packs(tmp_path: Path) -> None:
    words = "check", "-q", "--shrink=0", "-b", "./packing.py", "-o", "r.jsonl"
    program(with_packing(tmp_path), *words, GEMM + " constant={b,a,none}")
    lines = [json.loads(it) for it in (tmp_path / "r.jsonl").read_text().splitlines()]
    right, stale, scribbles, *others = (it for it in lines if "verdict" in it)
    assert (right["verdict"], right["note"], right["packed"]) == ("pass", "constant: b", 84)
    assert stale["verdict"] == "wrong"
    assert "it changed what pack returned" in scribbles["reason"]
    assert [(it["verdict"], it.get("packed")) for it in others[::3]] == [("pass", None)] * 2


def test_a_python_winner_runs_here_until_it_is_edited(tmp_path: Path) -> None:
    backend = "python,module=packing.py,algo=right"
    path = measure(with_packing(tmp_path), "-b", backend, GEMM + " constant=b")
    a, b = torch.randn(5, 7), torch.randn(7, 3)
    for _ in range(2):
        plan = opmatch.Table(path).prepare("gemm", a, b, constant="b")
        assert (plan.backend, plan.algorithm) == ("python", "right")
        close(plan(a), a @ b)
        close(plan(-a), -a @ b)
    assert sys.modules["packing"].packs == [(7, 3)]
    with pytest.raises(opmatch.Unsupported, match="python won, but it is in Python"):
        opmatch.Table(path, python=False).prepare(GEMM + " constant=b")
    with (tmp_path / "packing_helper.py").open("a") as helper:
        helper.write("# edited\n")
    with pytest.raises(opmatch.Unsupported, match="measured elsewhere"):
        opmatch.Table(path)
    with pytest.warns(UserWarning, match="measured elsewhere"):
        opmatch.Table(path, even_if_stale=True)


def test_the_torch_backend_runs_here_in_each_table(tmp_path: Path) -> None:
    path = measure(tmp_path, "-b", "torch", CONV)
    x, w, bias = conv_inputs()
    for _ in range(2):
        y = opmatch.Table(path).run("conv.fwd", x.numpy(), w.numpy(), bias.numpy(), pad=1)
        close(y, F.conv2d(x, w, bias, padding=1))


def test_tensors_of_eight_and_four_bits(tmp_path: Path) -> None:
    cases = [
        "gemm a=3x8 b=8x4 tb=1 b_scale=1x4 {a.dtype=e4m3 b.dtype=e4m3 dtype=bf16,b.dtype=u4}",
        "gemm a=3x8 b=8x4 a.dtype=i8 b.dtype=i8 c.dtype=i32",
        "quantize x=2x4 y.dtype=u4",
        "copy x=2x4 x.dtype=e2m1",
    ]
    table = opmatch.Table(measure(tmp_path, "-b", "cpu_ref", *cases))
    a, b = (torch.randint(8, shape, dtype=torch.uint8) for shape in ((3, 8), (4, 8)))
    scale, product = torch.tensor([[1, 2, 0.5, 4]]), a.float() @ b.float().T
    fp8 = [it.to(torch.float8_e4m3fn) for it in (a, b.T)]
    close(table.run("gemm", *fp8, b_scale=scale, dtype="bf16"), (product * scale).bfloat16())
    pairs = b[:, ::2] | b[:, 1::2] << 4
    got = table.run("gemm", a.float(), pairs.T, b_scale=scale, **{"b.dtype": "u4"})
    close(got, product * scale)
    integers = [it.numpy().astype(np.int8, order="C") for it in (a, b.T)]
    close(table.run("gemm", *integers, **{"c.dtype": "i32"}), product.int())
    got = table.prepare(cases[2])(torch.arange(8.0).view(2, 4), torch.ones(1, 1))
    assert got.tolist() == [[0x10, 0x32], [0x54, 0x76]]
    values = table.run("copy", got.view(torch.float4_e2m1fn_x2))
    assert values.tolist() == [[0, 0.5, 1, 1.5], [2, 3, 4, 6]]
