#!/usr/bin/env bash
# `opmatch record` on real PyTorch programs.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/python-environment.yml")/bin/python || exit
export OMP_WAIT_POLICY=passive OMP_NUM_THREADS=2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2
opmatch=$root/bazel-bin/bin/opmatch
networks=$root/examples/networks
planted=$root/tests/python/planted.py
cd "$scratch" || exit
seq 9999 | head -c $((16 + 8 * 784)) | gzip >images.gz

# Runs `record` into the folder `run`, and requires exit status $1. What it printed is in `said`.
record() {
  local status=0
  "$opmatch" record --overwrite -o run "${@:2}" >said 2>&1 || status=$?
  cat said
  ((status == $1))
}

ends_with() {
  tail -n 1 said | grep -x -- "$1"
}

mentions() {
  [[ $(tr -s ' \n' ' ' <said) == *"$1"* ]]
}

has_case() {
  sed 's/ # on .*//' run/cases.suite | grep -xF -- "$1"
}

test_every_op_is_read_rightly_and_the_program_is_undisturbed() {
  "$python" "$root/tests/python/menagerie.py" >alone
  record 0 -- "$python" "$root/tests/python/menagerie.py"
  ends_with 'every recorded op is right to rounding'
  [[ $(head -n 1 said) == $(cat alone) ]]
  grep -E 'not be read|Sampled but not' said && exit 1
  mentions 'Adagrad.step (3)'
  mentions 'torch.compile was switched off'
  # On a CPU, PyTorch makes RMS norm's two ops of smaller ones.
  (($(grep -cE '^  [a-z_.]+ +[0-9.]+ +[1-9][0-9]* +0' said) >= 32))
  has_case 'conv.fwd x=2x4x8x8 w=6x4x3x3 pad=1 bias=1 layout=nhwc x.layout=nchw name=Conv2d'
  has_case 'conv.dgrad x=2x6x16x16 w=4x3x3x3 stride=2 pad=1 groups=2 name=ConvTranspose2d'
  has_case 'conv.fwd x=1x7x5x5 w=2x7x1x1'
  "$opmatch" replay -q -b "torch,python=$python" run/step1-*
}

test_the_examples_for_a_gpu_run_on_the_host_too() {
  record 0 -- "$python" "$root/examples/gpu/autocast.py" cpu
  "$opmatch" bench -q -b cpu_ref "gemm a=256x128 b=128x64" -o gemm.jsonl
  "$opmatch" pick -q gemm.jsonl -o table.json
  "$python" "$root/examples/gpu/dispatch.py" "$root/bazel-bin/lib/libopmatch.so" table.json cpu | grep 'is right'
}

test_the_five_networks_are_covered() {
  covered() {
    record 0 -- "$python" "$networks/$1.py" --steps 1 "${@:3}"
    grep 'Sampled but not' said && exit 1
    sed -n '/^Calls outside/,/^$/p' said | grep -iE 'conv|norm|pool|relu|gelu|sigmoid|tanh|loss|entropy|step' && exit 1
    local op
    for op in conv.{fwd,dgrad,wgrad} act.{fwd,bwd} $2; do grep "^$op " run/cases.suite >/dev/null; done
  }
  covered wavenet 'cross_entropy adam' --length 50
  has_case 'conv.wgrad x=2x8x50 w=8x8x3 pad=2048 dilation=2048 bias=1 name=blocks.0.12.gate'
  covered dgcnn 'batchnorm.fwd batchnorm.bwd maxpool.fwd maxpool.bwd topk gather scatter_add sgd' --points 24
  has_case 'batchnorm.bwd x=2x64x24x20 layout=nhwc name=edges.1.norm'
  covered densenet 'batchnorm.fwd avgpool.fwd avgpool.bwd copy cross_entropy sgd' --layers 2 --batch 2
  covered ctc 'layernorm.fwd layernorm.bwd ctc adam'
  grep "^  ctc .*native kernel" said
  covered autoencoder 'maxpool.bwd maxunpool.fwd maxunpool.bwd bce rmsprop' --batch 2 --images images.gz
  has_case 'maxunpool.bwd x=2x32x7x7 y=2x32x14x14 name=unpool1'
}

test_a_misplaced_epsilon_is_named() {
  record 1 -- "$python" "$networks/autoencoder.py" --steps 1 --batch 2 --images images.gz --ported
  ends_with 'first fault: step 1, encoder1.0.weight, rmsprop: wrong, in run/step1-[0-9]*-rmsprop.safetensors'
  grep eps_inside=1 said
  "$opmatch" replay -b cpu_ref "$(tail -n 1 said | sed 's/.* //')" >replayed && exit 1
  grep 'stored .* wrong' replayed
}

test_a_shared_buffer_is_named_at_a_step_that_is_not_sampled() {
  record 1 --steps 2 -- "$python" "$networks/densenet.py" --steps 1 --layers 2 --batch 2 --share-memory
  ends_with 'first fault: step 1, block3.0.norm2, native_batch_norm: overwritten before the backward pass'
  mentions 'copy_ in block3.1'
}

test_faults_are_told_in_order_and_the_suite_is_for_one_step() {
  record 1 --steps '9, 6' -- "$python" "$planted" numpy kernel nan
  grep -A99 '^step 6, o"dd .x?{a,b}, act.bwd: wrong' said | grep -A99 '^step 7, root, sqrt: the first NaN' |
    grep '^step 8, first, addmm: overwritten'
  ends_with 'first fault: step 6, .*act.bwd.safetensors'
  (($(grep -c '^adam' run/cases.suite) == 4))
  "$opmatch" cases run/cases.suite | grep -F 'act.fwd x=4x8 fn=tanh'
  sed '1,/fewer than half/d' run/cases.suite | grep '^gemm a=2x8 b=8x8'
}

test_a_change_of_order_bad_data_and_a_budget() {
  record 1 --disk 20K -- "$python" "$planted" shuffle data tf32
  grep '^Allowed for.*: tf32' said
  grep -aq '"declares": "tf32"' run/step1-00001-gemm.safetensors
  grep '^step 3, first, addmm: overwritten' said
  grep -A1 '^step 6, first, addmm: the first NaN' said | grep 'was given NaN'
  mentions 'there was no room'
  (($(cat run/*.safetensors | wc -c) <= 20480))
  ls run/step1-*-adam.safetensors
}

test_a_child_that_trains_takes_over_and_an_error_in_a_step_blinds_nothing() {
  OMP_NUM_THREADS=1 record 1 -- "$python" "$planted" child skip nan
  ends_with 'first fault: step 6, root, sqrt: the first NaN'
}

test_a_fused_step_under_a_gradient_scaler_is_judged_unless_it_is_skipped() {
  local recipe
  for recipe in clip plain; do
    record 0 -- "$python" "$root/tests/python/mixed_precision.py" fused "$recipe"
    grep -E '^  adam +[0-9.]+ +[1-9][0-9]* +0' said
  done
}

test_a_run_that_skips_its_steps_is_a_fault() {
  record 1 -- "$python" "$root/tests/python/mixed_precision.py" huge
  ends_with 'first fault: .*: no step was taken'
  record 1 -- "$python" "$root/tests/python/mixed_precision.py" late fused
  ends_with 'first fault: .*: the last 22 steps were skipped'
}

test_losses_over_a_large_vocabulary_are_judged() {
  record 0 -- "$python" -c 'import torch, torch.nn.functional as F
torch.manual_seed(0)
x, labels = (torch.randn(8, 50257) * 4).requires_grad_(), torch.arange(8)
(F.cross_entropy(x, labels) + F.ctc_loss(x.log_softmax(1)[:, None], labels[None, 1:4], [8], [3])).backward()'
  grep -E '^  cross_entropy +1 +2 +0' said
  grep -E '^  ctc +1 +2 +0' said
}

test_a_module_with_no_weights_is_recorded_unless_a_model_follows() {
  local start='import torch; torch.nn.GELU()(torch.ones(4))'
  record 0 -- "$python" -c "$start"
  has_case 'act.fwd x=4 fn=gelu name=GELU'
  record 0 -- sh -c "'$python' -c '$start'; '$python' -c '$start; torch.nn.Linear(2, 3)(torch.ones(4, 2))'"
  grep gemm run/cases.suite
  record 0 -- "$python" -c "$start; torch.nn.Linear(2, 3)(torch.ones(4, 2))"
  [[ $(grep -v '^#' run/cases.suite) == 'gemm a=4x2 b=2x3 tb=1 bias=1 name=Linear' ]]
  # A run that records nothing leaves the last one's files.
  record 2 -- false
  ls run/cases.suite run/step1-00001-gemm.safetensors
}

test_an_op_before_the_model_starts_no_step_of_its_own() {
  record 0 -- "$python" -c 'import torch
model = torch.nn.Linear(2, 3)
for _ in range(2): model(torch.randn(4, 2) * 2).sum().backward()'
  mentions 'ran 2 steps'
}

test_a_program_that_dies_is_judged_as_far_as_it_got() {
  record 2 -- sh -c "cd / && exec '$python' '$planted' abort"
  grep 'every recorded op is right' said
  grep 'stopped short' said
  ends_with 'the program exited with status 3'
}

test_the_interpreter_keeps_its_own_start_and_nothing_is_overwritten() {
  mkdir -p site run && echo 'print("mine")' >site/sitecustomize.py && echo kept >run/notes
  PYTHONPATH=site record 2 -- "$python" -c 'import sys; print([p for p in sys.path if "startup" in p])'
  [[ $(head -n 2 said) == $'mine\n[]' ]]
  ends_with 'nothing was recorded.*'
  touch run/cases.suite
  "$opmatch" record -o run -- touch ran 2>said && exit 1
  grep 'cases.suite exists already' said
  [[ ! -e ran && -s run/notes ]]
  record 2 --steps 0 -- true && ends_with '--steps 0: expected.*'
  record 2 --disk lots -- true && ends_with '--disk lots: expected.*'
}

run_tests
