#!/usr/bin/env bash
# Checking kernels against PyTorch references: pytest's tests of the API, and `opmatch compare`.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/python-environment.yml") || exit
export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1 PATH=$root/bazel-bin/bin:$python/bin:$PATH
export OMP_NUM_THREADS=2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
cd "$scratch" || exit

run_pytest() {
  PYTHONPATH=$root/bazel-bin/lib/opmatch/python python -m pytest -q -p no:cacheprovider "$root/tests/python/$1_test.py"
}

test_the_python_api() {
  run_pytest compare
}

test_running_a_table_from_python() {
  run_pytest table
}

test_tensors_of_eight_and_four_bits() {
  run_pytest small
}

test_traced_references() {
  run_pytest trace
}

test_triton_kernels() {
  run_pytest triton
}

cat >problem.py <<'END'
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear, self.dropout = nn.Linear(width, width), nn.Dropout(0.1)

    def forward(self, x):
        return self.dropout(self.linear(x)).softmax(-1)

batch_size = 1 << 30
width = 1 << 20
shape = (batch_size, width)

def get_inputs():
    return [torch.rand(shape)]

def get_init_inputs():
    return [width]
END

# solve EXPRESSION OPTION...: checks a ModelNew that gives this for the logits h.
solve() {
  cat >solution.py <<END
import os, torch

class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        h = self.linear(x)
        return $1
END
  opmatch compare problem.py solution.py --with batch_size=6 --with width=40 --with training=0 "${@:2}" >said 2>&1
}

test_a_solution_to_kernelbench_is_judged_in_a_worker() {
  solve 'h.log_softmax(-1).exp()' --grad --declares=rounds_logits
  grep '3 cases: 3 pass' said
  solve 'h.exp() / h.exp().sum(-1, True)' -o naive.jsonl && exit 1
  grep '"verdict":"wrong"' naive.jsonl
  bash -c "$(python -c 'import json; print(json.loads(open("naive.jsonl").readlines()[1])["repeat"])')" >again && exit 1
  grep '0 pass, 1 wrong' again
  opmatch replay -q -b cpu_ref opmatch-failures/model-*.safetensors >replayed && exit 1
  grep 'stored .* wrong' replayed
  solve 'h.softmax(-1).bfloat16().float()' && exit 1
  grep 'add --declares=' said
  solve 'os.abort()' --shrink=0 && exit 1
  grep '1 crash' said
}

test_a_mistake_in_the_command_is_named() {
  solve 'h.softmax(-1)' --with widht=3 || [[ $? == 2 ]]
  grep 'has only batch_size, width, shape' said
  solve 'h.softmax(-1)' --with training=1 || [[ $? == 2 ]]
  grep 'which is random, at problem.py:10' said
}

test_a_definition_of_flashinfer_takes_a_python_file_or_a_solution() {
  python <<'END'
import json
reference = """import torch
def run(x, ends, scale):
    return torch.stack([x[a:b].float().sum(0) * scale for a, b in zip(ends[:-1], ends[1:])]).to(x.dtype)
"""
solution = """def run(x, ends, scale, y):
    for i in range(len(y)):
        y[i] = x[ends[i] : ends[i + 1]][:4].float().sum(0) * scale
"""
json.dump({
    "op_type": "segment_sum", "reference": reference, "constraints": ["len_ends == batch + 1"],
    "axes": {**{it: {"type": "var"} for it in ("rows", "len_ends", "batch")}, "width": {"type": "const", "value": 24}},
    "inputs": {"x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
               "ends": {"shape": ["len_ends"], "dtype": "int32"}, "scale": {"shape": None, "dtype": "float32"}},
    "outputs": {"y": {"shape": ["batch", "width"], "dtype": "bfloat16"}},
}, open("definition.json", "w"))
json.dump({
    "name": "at_most_4", "spec": {"language": "python", "entry_point": "src/main.py::run"},
    "sources": [{"path": "src/main.py", "content": solution}],
}, open("solution.json", "w"))
open("right.py", "w").write(reference)
END
  opmatch compare definition.json right.py --with scale=0.5 --with 'ends=[0,2,7]'
  opmatch compare definition.json solution.json --with scale=0.5 --with 'ends=[0,3,7]'
  opmatch compare definition.json solution.json --with scale=0.5 --with 'ends=[0,2,7]' >said && exit 1
  grep 'at_most_4  *wrong' said
  opmatch compare definition.json right.py --with scale=0.5 2>said && exit 1
  grep 'ends cannot be made up' said
}

test_a_decorated_function_states_its_keys_and_layouts_and_keeps_state() {
  cat >decorated.py <<'END'
import numpy as np, opmatch
plans = []

@opmatch.algorithm("reduce", arrays=np.asarray, keys={"fn": "sum", "axes": None}, layouts="contiguous")
def squeezed(case, x):
    if not case.state:
        case.state["plan"] = plans.append(case)
    assert len(plans) == 1
    return x.sum(case.axes)
END
  opmatch check -b ./decorated.py "reduce x=3x4x5 axes=1 fn={sum,max} layout={nchw,nhwc}" >said
  grep '1 pass, 0 wrong, 3 unsupported' said
  grep 'does not take fn=max' said
  grep 'only tensors that are contiguous' said
}

run_tests
