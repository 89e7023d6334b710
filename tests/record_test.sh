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

is_wrong() {
  local op
  for op; do grep -E "^step [0-9]+, (.*, )?$op: wrong, in run/" said; done
}

has_case() {
  sed 's/ # on .*//' run/cases.suite | grep -xF -- "$1"
}

test_every_op_is_read_rightly_and_the_program_is_undisturbed() {
  "$python" "$root/tests/python/menagerie.py" >alone
  record 0 -- "$python" "$root/tests/python/menagerie.py"
  ends_with 'every judged op is right to rounding: judged .* and 9.*% of their time; not judged: compiled code'
  [[ $(head -n 1 said) == $(cat alone) ]]
  grep -E 'not be (read|traced)|metadata' said && exit 1
  mentions 'Adagrad.step was judged call by call'
  mentions 'torch.compile was switched off'
  # On a CPU, PyTorch makes RMS norm's two ops of smaller ones.
  (($(grep -cE '^  [a-z_.]+ +[0-9.]+ +[1-9][0-9]* +0' said) >= 32))
  has_case 'conv.fwd x=2x4x8x8 w=6x4x3x3 pad=1 bias=1 layout=nhwc x.layout=nchw name=Conv2d'
  has_case 'conv.dgrad x=2x6x16x16 w=4x3x3x3 stride=2 pad=1 groups=2 name=ConvTranspose2d'
  has_case 'conv.fwd x=1x7x5x5 w=2x7x1x1'
  "$opmatch" replay -q -b "torch,python=$python,algo=!(compile)" run/step1-*
}

test_the_weights_of_a_model_in_inference_are_constant() {
  cat >serve.py <<'END'
import sys, torch
from torch import nn
model = nn.Sequential(nn.Conv1d(2, 3, 1), nn.Linear(4, 5)).train(sys.argv[1] == "enable_grad")
with getattr(torch, sys.argv[1])():
    model(torch.randn(1, 2, 4))
END
  for mode in no_grad inference_mode; do
    record 0 -- "$python" serve.py "$mode"
    has_case 'conv.fwd x=1x2x4 w=3x2x1 bias=1 constant=w name=0'
    has_case 'gemm a=3x4 b=4x5 tb=1 bias=1 constant=b name=1'
  done
  record 0 -- "$python" serve.py enable_grad
  has_case 'gemm a=3x4 b=4x5 tb=1 bias=1 name=1'
}

test_calls_outside_the_catalogue_are_judged_and_each_wrong_kernel_is_named() {
  local program=$root/tests/python/wrong_kernels.py
  record 0 --require-judged 100% -- "$python" "$program"
  ends_with '.*: judged 100% of the sampled calls and 100% of their time'
  record 1 -- "$python" "$program" wrong
  is_wrong embedding_dense_backward native_group_norm{,_backward} upsample_bicubic2d mse_loss \
    upsample_{bilinear,nearest}2d_backward attention.{fwd,bwd} _foreach_norm cumsum addcdiv_
  "$opmatch" replay -q -b cpu_ref -o known.jsonl run/*.safetensors && exit 1
  record 0 --expect known.jsonl -- "$python" "$program" wrong
  ends_with 'no fault but the expected: .*'
}

test_attention_is_right_with_each_of_its_arguments() {
  record 0 -- "$python" "$root/tests/python/attention.py"
  grep -E '^  attention.fwd +112 +112 +0' said
  grep -E '^  attention.bwd +112 +112 +0' said
}

test_a_custom_backward_pass_is_held_to_the_derivative_unless_it_departs_on_purpose() {
  local program=$root/tests/python/own_gradients.py name
  local references=(--reference "own::gate=$program:plain_gate" --reference "Hidden=$program:plain_square")
  "$python" "$program" >alone
  record 0 -- "$python" "$program"
  [[ $(head -n 1 said) == $(cat alone) ]]
  for name in Rotary Half Again Pair Second InPlace Dropout Softplus; do grep -E "^  $name.backward +1 +0" said; done
  for name in Reversed Rounded Spike Clamped; do mentions "$name.backward is not the derivative"; done
  for name in Hidden Scaled own.gate; do mentions "$name.backward was not held"; done
  mentions 'own.gate: it is a custom op with no --reference'
  ends_with '.*; not judged: some custom backward passes'
  record 0 "${references[@]}" -- "$python" "$program"
  for name in Hidden{,.backward} own.gate{,.backward}; do grep -E "^  $name +1 +0" said; done
  record 1 "${references[@]}" -- "$python" "$program" wrong
  is_wrong {Unturned,Unscaled,Mismasked,Undropped,Shared,Hidden}.backward own.gate
}

test_known_faults_are_accepted_by_case_or_by_call_and_no_others() {
  printf '%s\n' 'act.bwd fn=tanh others=any' 'call=sqrt layer=r*' 'call=addmm layer=last' >known
  record 1 --steps 6 --expect known -- "$python" "$planted" kernel nan numpy
  grep '^expected: step 6, .*act.bwd: wrong' said
  grep '^expected: step 7, root, sqrt' said
  ends_with 'first fault: step 8, first, addmm: overwritten.*'
  echo 'call=sqrt name=root' >known
  record 2 --expect known -- true && ends_with 'known:1: expected call=GLOB.*'
}

test_too_small_a_share_fails_and_so_does_a_reference_that_judges_nothing() {
  local program='import torch; torch.nn.Linear(2, 2)(torch.ones(2)); torch.linalg.svd(torch.eye(300) + 1)'
  record 1 --require-judged 95% -- "$python" -c "$program"
  grep -A1 '^Not judged' said | grep 'linalg_svd: it has no formula'
  ends_with 'less than the required 95% of the time was judged: .*'
  record 2 --reference "own::gait=$planted:gate" -- "$python" -c "$program"
  ends_with '--reference own.gait judged nothing.*'
  record 2 --require-judged 0.95 -- true && ends_with '.*expected a percentage.*'
  record 2 --reference own::gate -- true && ends_with '.*expected OP=FILE:FUNCTION.*'
}

test_a_program_outlives_its_judge_and_triton_is_said_to_be_unjudged() {
  cat >program.py <<'END'
import os, psutil, torch, triton, triton.language as tl
@triton.jit
def kernel(x): tl.store(x, 1.0)
model = torch.nn.Linear(2, 2)
model(torch.ones(2))
(judge,) = (it for it in psutil.Process().parent().children() if it.pid != os.getpid())
judge.kill()
kernel[(1,)](torch.ones(2))
model(torch.ones(2)), model(torch.ones(2))
END
  TRITON_INTERPRET=1 record 0 -- "$python" program.py
  grep -E '^  gemm +1 +2 +0' said
  ends_with ".*; not judged: Triton's kernels"
}

test_a_real_model_is_judged_nearly_whole() {
  curl -sSfL --max-time 120 -o resnet18.safetensors \
    https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors || skip 'resnet18 could not be downloaded'
  local precision
  for precision in f32 bf16; do
    record 0 --require-judged 95% -- "$python" "$root/tests/python/fine_tune.py" resnet18.safetensors "$precision"
    (($(du -sm run | cut -f1) < 500))
  done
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
    grep -E '% +[0-9]+ calls? ' said | grep -v 'it is random' && exit 1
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
  grep -aq '"declares": "tf32"' run/step1-*-gemm.safetensors
  grep '^step 3, first, addmm: overwritten' said
  grep -A1 '^step 6, first, addmm: the first NaN' said | grep 'was given NaN'
  grep -E '^  gemm +5 +10 +0' said
  (($(cat run/*.safetensors | wc -c) <= 20480))
  ls run/step1-*-adam.safetensors
}

test_the_budget_decides_what_is_kept_and_not_what_is_found() {
  record 1 --disk 0 -- "$python" "$planted" kernel
  ends_with 'first fault: .*act.bwd: wrong'
  record 1 --disk 2K -- "$python" "$planted" kernel
  [[ -s $(tail -n 1 said | sed 's/.* //') ]]
  (($(cat run/*.safetensors | wc -c) <= 2048))
}

test_a_child_that_trains_takes_over_and_an_error_in_a_step_blinds_nothing() {
  OMP_NUM_THREADS=1 record 1 -- "$python" "$planted" child skip nan
  ends_with 'first fault: step 6, root, sqrt: the first NaN'
  grep 'not judged: 1 other process$' said
}

test_a_fused_step_under_a_gradient_scaler_is_judged_unless_it_is_skipped() {
  local recipe
  for recipe in clip plain; do
    record 0 -- "$python" "$root/tests/python/mixed_precision.py" fused "$recipe"
    grep -E '^  adam +[0-9.]+ +[1-9][0-9]* +0' said
  done
}

test_calls_on_codes_are_judged() {
  local program=$root/tests/python/quantized_model.py
  record 0 -- "$python" "$program"
  ends_with 'every judged op is right to rounding: judged 100% of the sampled calls.*'
  grep -E '^  gemm +6 +6 +0' said
  (($(grep -cE '^  (de)?quantize +2 +2 +0' said) == 2))
  has_case 'gemm a=3x64 b=64x16 tb=1 b_scale=2x16 b_zero=2x16 b.dtype=u4 b_zero.dtype=f32 constant=b name=Layers'
  record 1 -- "$python" "$program" wrong
  grep -E '^  gemm +6 +4 +2' said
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
  grep 'every judged op is right' said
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
