#!/usr/bin/env bash
# Defined ops against PyTorch, and the page that teaches them.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/python-environment.yml") || exit
export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1 PATH=$root/bazel-bin/bin:$python/bin:$PATH
export CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc TORCHINDUCTOR_CACHE_DIR=$scratch/inductor
# PyTorch has other kernels, and so other faults, on other processors.
export OMP_NUM_THREADS=2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
cd "$scratch" || exit

# block LANGUAGE PAGE: prints the page's first block of code in that language.
block() {
  awk -v start="\`\`\`$1" '$0 == start && !seen++ { on = 1; next } /^```/ { on = 0 } on' "$root/docs/$2.md"
}

test_the_page_leads_to_a_checked_kernel_in_c_and_in_python() {
  block text defining >gate.suite
  opmatch new-plugin gate
  block c defining >gate/gate.c
  block python defining >gate.py
  make -C gate
  opmatch bench -q -b c=./gate/gate.so -b numpy=./gate.py gate.suite | grep '2 cases: 4 pass'
  sed -i 's/ + eps)/)/' gate/gate.c && make -C gate
  opmatch check -q -b ./gate/gate.so gate.suite >said && exit 1
  grep '0 pass, 2 wrong' said
  block python graphs >show.py
  opmatch check -b ./show.py gate.suite 2>said && exit 1
  grep '<rsqrt f32 (8, 1)>' said
}

test_the_library_is_what_models_compute() {
  for op in $(opmatch ops | sed -n '/^Defined/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p'); do
    example=$(opmatch ops "$op" | sed -n "s/^Example: $op//p")
    echo "$op{,.bwd}$example dtype=f32"
    echo "$op$example dtype=bf16"
  done >library.suite
  echo "linear_bias_act x=5x20 w=9x20 bias=9 fn={leaky_relu,sigmoid,tanh,gelu_tanh,silu,identity}" >>library.suite
  opmatch check -q -b "$root/tests/python/library_backend.py" -b torch,algo=eager library.suite | tee said
  grep '36 cases: 72 pass' said
}

test_bugs_that_need_several_inputs_to_change_are_caught() {
  cat >planted.suite <<'END'
op scores(x, w) -> y; h = x @ w; y = softmax(h); end
op add_relu(x, r) -> y; h = x + r; y = relu(h); end
op project_norm(x, w) -> y; y = layernorm(x @ w); end
add_rmsnorm x=16x1024 residual=16x1024 scale=1024 dtype=bf16
mse x=4x250 target=4x250
scores x=8x40 w=40x48 dtype=bf16
add_relu.bwd x=8x40 r=8x40
project_norm x=8x40 w=40x200
END
  opmatch check -q --shrink=0 -b "$root/tests/python/planted_fused.py" planted.suite >said && exit 1
  # On inputs that fit f16, the products of mse are exact.
  grep '5 cases: 0 pass, 4 wrong, 0 unsupported, 1 wrong only by habit' said
  grep 'multiplies_out.*inputs=f16' said
}

test_eager_pytorch_passes_the_blocks_of_a_transformer() {
  opmatch cases "$root/tests/graphs/blocks.suite" >all
  (grep '^op ' all && grep -v '^op ' all | sample 5) >blocks.suite
  opmatch check -q -b torch,algo=eager --require-support blocks.suite
}

test_random_graphs_do_not_accuse_pytorch() {
  "$root/bazel-bin/tests/graphs/random_graphs" 1 40 >random.suite
  opmatch check -q --shrink=0 -b torch,algo=eager -b "$root/tests/python/as_written.py" random.suite -o random.jsonl || true
  grep '"verdict":"pass"' -c random.jsonl >passes
  (($(<passes) >= 150))
  grep '"type":"result"' random.jsonl | grep -Ev '"verdict":"(pass|unsupported)"|proved nothing|_nan"\]' && exit 1
  true
}

test_torch_compile_runs_a_definition_and_its_gradient() {
  type -P g++ >/dev/null || skip "torch.compile needs g++"
  env -u CC opmatch check -q -b torch,algo=compile "swiglu{,.bwd} gate=5x70 up=5x70 dtype=bf16" | grep '2 pass'
}

run_tests
