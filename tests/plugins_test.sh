#!/usr/bin/env bash
# New backends in C and Python, and the torch backend, as a user meets them.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/python-environment.yml") || exit
export OMP_WAIT_POLICY=passive CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc
# PyTorch has other kernels, and so other faults, on other processors.
export OMP_NUM_THREADS=2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
opmatch=$root/bazel-bin/bin/opmatch
odd=python,python=$python,module=$root/tests/python/oddities.py
cd "$scratch" || exit

# Installs from the sources in $1, removes them, and follows docs/plugins.md and docs/python.md.
follow_the_docs() {
  "$1/tools/install" "$1-install"
  (cd "$1" && bash -c 'source tools/setup.sh && bazel clean --expunge') 2>/dev/null
  rm -rf "$1"
  mkdir "$1-work" && cd "$1-work"
  PATH=$1-install/bin:$python/bin:$PATH
  opmatch new-plugin mine
  (($(wc -l <mine/mine.c) < 60))
  make -C mine
  opmatch check -q -b ./mine/mine.so quick
  awk '/^```python/ && !seen++ { on = 1; next } /^```/ { on = 0 } on' "$root/docs/python.md" >kernels.py
  opmatch bench -q -b ./mine/mine.so -b python,module=kernels.py "softmax.fwd x={4,400}x100" -o mine.jsonl
  opmatch pick mine.jsonl -o table.json | tee picked
  grep 'as fast as mine alone$' picked
  grep 'as fast as python alone$' picked
  sed -i 's/expf(x\[i\] - largest)/expf(x[i])/' mine/mine.c && make -C mine
  opmatch check -q -b ./mine/mine.so "softmax.fwd x=32x1000" >caught && exit 1
  grep 'probe "levels"' caught
}

test_new_plugins_from_an_archive_which_has_all_that_a_clone_has() {
  git -C "$root" archive --prefix=packed/ HEAD | tar x
  git clone -q "file://$root" cloned
  diff -r --exclude=.git packed cloned
  follow_the_docs "$scratch/packed"
}

test_the_cuda_plugin_builds_and_nothing_is_overwritten() {
  "$opmatch" new-plugin --cuda gpu
  "$opmatch" new-plugin gpu 2>said && exit 1
  grep 'Makefile exists already' said
  [[ -n $cuda_home ]] || skip "$cuda_absence"
  make -C gpu NVCC="$cuda_home/bin/nvcc" NVCCFLAGS="-ccbin ${CC%gcc}g++"
  CUDA_VISIBLE_DEVICES='' "$opmatch" backends -b ./gpu/gpu.so 2>said && exit 1
  grep -E 'no NVIDIA driver|finds no GPU' said
}

test_a_missing_library_is_named() {
  "$opmatch" new-plugin needy
  "$CC" -shared -x c /dev/null -o libgone.so
  make -C needy CFLAGS="-Wl,--no-as-needed -L.. -lgone"
  "$opmatch" backends -b ./needy/needy.so 2>said && exit 1
  grep 'it needs the library libgone.so' said
  "$opmatch" backends -b "./needy/needy.so,libs=$PWD"
}

test_a_wrapper_runs_the_worker_with_no_time_limit() {
  printf '#!/bin/sh\necho wrapped >&2; "$@"; sleep 1; echo last words >&2\n' >wrapper && chmod +x wrapper
  "$opmatch" check --wrap ./wrapper --timeout 0.1 -b "$root/bazel-bin/tests/plugins/faulty.so,inner=$root/bazel-bin/lib/opmatch/plugins/cpu_ref.so,algo=sleepy,delay=100" "copy x=4" 2>said
  [[ $(cat said) == $'wrapped\nlast words' ]]
}

test_no_python_is_started_unless_it_is_named() {
  env -i PATH=/nowhere "$opmatch" check -q "copy x=4" 2>&1 | tee said
  grep -i python said && exit 1
  env -i PATH=/nowhere "$opmatch" backends -b torch 2>said && exit 1
  grep 'no python3 on the path' said
}

test_python_functions_write_or_return_on_the_real_strides() {
  "$opmatch" check -b "$odd" "copy x=3x4 x.strides=1,8 y.strides=9,2" "copy x=5 dtype=bf16" "conv.fwd x=1x1x4 w=1x1x1" | tee said
  grep '4 pass, 0 wrong, 1 unsupported' said
  grep -F '(4, 32) (1, 8)' said
  grep -F '(1,) 1 0.0' said
}

test_what_goes_wrong_in_python_is_told() {
  "$opmatch" check --shrink=0 -b "$odd" "binary a=3x4 b=3x4 fn=add" -o bad.jsonl && exit 1
  told() { grep "\"algorithm\":\"$1\",\"verdict\":\"$2\".*${3:-}" bad.jsonl; }
  told raises error "Traceback.*oddities.py.*in raises.*binary has no key 'nothing'"
  told exits error SystemExit
  told wrong_type error 'returned float64'
  told wrong_shape error 'shape (1, 4)'
  told forgets wrong 'never written'
  told adds pass
  told inherits_the_answer wrong
  told misnames error 'left, right was None, since this case has only a, b, y'
  told refuses unsupported 'not today'
  told refuses_late error 'not those'
  echo 'def (' >broken.py
  "$opmatch" backends -b "./broken.py,python=$python" 2>said && exit 1
  grep 'broken.py.*line 1.*SyntaxError' <<<"$(tr -d '\n' <said)"
}

test_compiling_is_no_hang_and_copying_a_result_is_off_the_clock() {
  "$opmatch" check --timeout 0.5 -b "$odd,algo=compiles" "copy x=4" | grep 'returns a view'
  "$opmatch" bench --budget 0.01 -b "$odd,algo=slow_to_copy" "copy x=4" -o slow.jsonl
  # Each turn's copy sleeps for 50 ms, which would leave room for one call in a turn.
  grep -E '"calls":[0-9]{2,}' slow.jsonl
}

test_an_edit_to_a_neighbouring_module_is_another_version() {
  mkdir two && cd two
  echo 'def copied(x): return x.copy()' >worker.py
  printf '%s\n' 'import numpy, opmatch, worker' '@opmatch.algorithm("copy", arrays=numpy.asarray)' \
    'def plain(case, x): return worker.copied(x)' >mine.py
  "$opmatch" check -b "./mine.py,python=$python" "copy x=4" -o mine.jsonl
  echo 'def copied(x): return -x' >worker.py
  "$opmatch" check -b "./mine.py,python=$python" "copy x=4" -o mine.jsonl --resume 2>said && exit 1
  grep 'another version' said
}

# Writes mine.py, with a function for each decorator's arguments.
write_functions() {
  local count=0 arguments
  echo 'import opmatch' >mine.py
  for arguments; do
    printf '%s\n' "@opmatch.algorithm($arguments)" "def f$((++count))(case): pass" >>mine.py
  done
}

test_no_python_function_is_passed_over_in_silence() {
  local mine=./mine.py,python=$python name
  for name in rms_norm.fwd softmax conv2d sofmax.fwd matmul; do
    write_functions '"copy"' "'$name'"
    "$opmatch" check -b "$mine" "copy x=4" 2>said && exit 1
    grep "a function for '$name', which is no op; did you mean" said
  done
  write_functions '"rmsnorm.fwd", dtypes=["float16"]' '"my_fusion", "lstm.bwd"' '"rmsnorm.fwd", refuses=lambda case: "too tired"'
  "$opmatch" check --shrink=0 -b "$mine" "rmsnorm.fwd x={4,5}x8 dtype=f16" >said 2>&1 && exit 1
  (($(grep -c 'f1  *wrong' said) == 2 && $(grep -c 'has such an op: my_fusion, lstm.bwd$' said) == 1))
  "$opmatch" explain -b "$mine" "rmsnorm.fwd x=4x8" >said
  grep 'f1 .*x is f32, and it takes f16' said
  grep 'f3 .*too tired' said
}

test_no_process_of_a_backend_outlives_the_run() {
  cat >parent.py <<'END'
import os, subprocess, time, opmatch
@opmatch.algorithm("copy")
def starts(case):
    children = [subprocess.Popen(["/bin/sleep", "99"], **how) for how in ({"env": {}}, {"start_new_session": True})]
    with open("draft", "w") as file:
        print(*(child.pid for child in children), file=file)
    os.rename("draft", "children")
    time.sleep(99)
END
  local signal child
  for signal in INT TERM KILL; do
    rm -f children
    env --default-signal "$opmatch" check -b "./parent.py,python=$python" "copy x=4" &
    timeout 60 sh -c 'until [ -e children ]; do sleep 0.05; done'
    kill "-$signal" $!
    for child in $(<children); do
      timeout 20 sh -c "while [ -e /proc/$child/exe ]; do sleep 0.05; done"
    done
  done
}

test_a_rebuilt_library_of_a_plugins_is_another_version() {
  "$opmatch" new-plugin thin
  "$CC" -shared -x c - -o libkernel.so <<<'int kernel(void) { return 1; }'
  make -C thin CFLAGS="-Wl,--no-as-needed -L.. -lkernel -Wl,-rpath,$PWD"
  "$opmatch" check -b ./thin/thin.so "softmax.fwd x=4x8" -o thin.jsonl
  "$CC" -shared -x c - -o libkernel.so <<<'int kernel(void) { return 2; }'
  "$opmatch" check -b ./thin/thin.so "softmax.fwd x=4x8" -o thin.jsonl --resume 2>said && exit 1
  grep 'libkernel.so has other content' said
}

test_torch_has_only_its_known_faults() {
  "$opmatch" cases edges | sample 11 >edges.suite
  "$opmatch" check -q --timeout 10 --shrink=0 -b "torch,python=$python" quick edges.suite \
    --expect "$root/tests/python/torch-faults.suite" -o torch.jsonl
  (($(sed -n 's/.*"case":"\([^ ]*\) .*"verdict":"pass".*/\1/p' torch.jsonl | sort -u | wc -l) >= 36))
}

test_torch_runs_each_of_its_kernels_for_codes() {
  local weights="gemm a=3x64 b=64x16 dtype=bf16 b_scale.dtype=bf16 constant=b" name
  "$opmatch" check -q --shrink=0 -b "torch,python=$python,mkldnn=0" -o codes.jsonl "$root/suites/quantized.suite" \
    "$weights b.dtype=i8 b_scale=1x16" "$weights b.dtype=u4 b_scale=2x16 b_zero=2x16 b_zero.dtype={u4,f32}"
  for name in scaled_mm int_mm weight_int{8,4}pack_mm matmul copy_ cast decomposed; do
    grep -q "\"algorithm\":\"$name\",\"verdict\":\"pass\"" codes.jsonl
  done
}

test_definitions_with_codes_pass_on_torch_and_catch_a_wrong_scale() {
  local suite=$root/tests/python/small_definitions.suite
  "$opmatch" check -q -b "torch,python=$python,algo=eager" -b 'cpu_ref,algo=*' "$suite" 2>&1 | tee said
  grep 'depends on' said && exit 1
  cat >fake.py <<'END'
import numpy as np, opmatch
for name, scale, rounds, revision in (("right", 20, np.rint, 4), ("scaled", 20.01, np.rint, 4),
                                      ("unrounded", 20, np.array, 4), ("old", 20, np.rint, 3)):
    opmatch.algorithm("fake_int8", name=name, arrays=np.asarray, revision=revision)(
        lambda case, x, scale=scale, rounds=rounds: rounds((x * scale).clip(-128, 127)) / scale)
END
  sed -n '/^op fake_int8/,/^end/p' "$suite" >fake.suite
  "$opmatch" check --shrink=0 -b "./fake.py,python=$python" fake.suite "fake_int8 x=8x100" >said && exit 1
  grep ' right  *pass' said
  (($(grep -cE ' (scaled|unrounded) +wrong' said) == 2))
  ! grep ' old ' said
}

test_torch_says_which_path_ran() {
  "$opmatch" check -b "on=torch,python=$python" -b "off=torch,python=$python,mkldnn=0" "conv.fwd x=8x8x16x16 w=8x8x3x3" | tee said
  grep 'on .*ran on oneDNN' said
  grep -A1 '^  off' said | grep "native"
}

run_tests
