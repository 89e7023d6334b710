#!/usr/bin/env bash
# The scripts in tools/, as a user runs them. 

# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"

# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

tree="$scratch/moved tree"
"$root/tools/install" "$scratch/installed" && mv "$scratch/installed" "$tree" || exit
cd "$scratch" || exit

needs_cudnn() {
  [[ -z $cuda_absence ]] || skip "$cuda_absence"
}

test_a_moved_install_benches_with_no_environment_and_no_library_from_the_build() {
  # Past AVX2, oneDNN has faults that this suite finds.
  env -i ONEDNN_MAX_CPU_ISA=AVX2 "$tree/bin/opmatch" bench -q --budget=0.01 quick --shard=1/3 -o quick.jsonl
  head -1 quick.jsonl | grep -o '"/[^"]*\.so[^"]*"' >libraries
  grep -q "$tree/lib/opmatch/libs/libopenblas" libraries
  grep -vE "^\"($tree/|.*/(ld-|lib(c|m|dl|rt|pthread|mvec)[-.]))" libraries >strangers || true
  cat strangers
  [[ ! -s strangers ]]
}

test_the_example_builds_against_the_moved_install_whose_library_exports_only_its_own() {
  type -P pkg-config >/dev/null || skip "there is no pkg-config"
  local tools=$toolchain/bin/x86_64-conda-linux-gnu
  "$tools-nm" -D --defined-only "$tree/lib/libopmatch.so" | awk '{ print } $3 !~ /^om_/ { exit 1 }'
  "$tree/bin/opmatch" bench -q "gemm a=64x128 b=128x64" -o gemm.jsonl
  "$tree/bin/opmatch" pick gemm.jsonl -o table.json
  sed -i 's|"path":"|&/before/the/move|' table.json
  ln -s "$tree" prefix
  for compiler in gcc g++; do
    # shellcheck disable=SC2046 # the flags are several words
    "$tools-$compiler" prefix/share/opmatch/examples/dispatch.c -o dispatch \
      $(pkg-config --cflags --libs "$PWD/prefix/lib/pkgconfig/opmatch.pc")
    env -i ./dispatch table.json 64 | grep 'c.0,0. = 192'
  done
}

test_the_install_and_the_sources_pack_into_60_MB() {
  local bytes
  bytes=$( (tar -C "$tree" -cf - . && git -C "$root" archive HEAD) | gzip | wc -c)
  echo "# $bytes bytes"
  ((bytes <= 60000000))
}

# A copy of the plugin asks for the library under a name that only the pretended wheel has.
test_cudnn_is_found_among_the_wheels_of_python() {
  needs_cudnn
  type -P python3 >/dev/null || skip "there is no python3"
  local cudnn
  cudnn=$(env -i "$tree/bin/opmatch" backends -b cudnn,device=h100,env.LD_DEBUG=libs 2>&1 |
    sed -n 's/.*calling init: \(.*libcudnn.so.9\)$/\1/p')
  mkdir -p "site [1]/nvidia/cudnn/lib"
  ln -s "$(dirname "$cudnn")"/libcudnn*.so.9 "site [1]/nvidia/cudnn/lib"
  ln -s "$cudnn" "site [1]/nvidia/cudnn/lib/libcudnn.so.X"
  sed 's/libcudnn\.so\.9/libcudnn.so.X/' "$tree/lib/opmatch/plugins/cudnn.so" >renamed.so
  "$tree/bin/opmatch" backends -b ./renamed.so,device=h100 2>&1 | tee said || true
  grep "nvidia wheels" said
  PYTHONPATH="$PWD/site [1]" "$tree/bin/opmatch" backends -b ./renamed.so,device=h100 | grep "cuDNN 9"
}

test_gpu_check_says_why_nothing_can_run() {
  needs_cudnn
  CUDA_VISIBLE_DEVICES='' "$tree/tools/gpu-check" none 2>said && exit 1
  grep -A1 '^cudnn' said | grep 'cannot run here'
}

test_gpu_check_goes_on_after_failures_sums_them_up_and_resumes() {
  needs_cudnn
  mkdir plugins && cp "$root/bazel-bin/tests/cuda/copier.so" plugins
  CUDA_VISIBLE_DEVICES='' OPMATCH_PLUGIN_PATH=plugins "$tree/tools/gpu-check" --gpu 1 --seconds 15 visit && exit 1
  grep 'runs on  *GPU, Pretend B' visit/summary.txt
  grep '^check.copier-aa: exit status 1; .* error' visit/summary.txt
  grep cudaErrorIllegalAddress visit/log.txt
  grep '^resnet50.all: exit status 2; 96 cases: .* 96 unsupported' visit/summary.txt
  tail -1 visit/summary.txt | grep 'NOT CLEAN'
  [[ -s visit/check.jsonl && -s visit/check.html && -s visit/wavenet.jsonl ]]

  local ops
  ops=$(cut -d' ' -f1 visit/parts/check.suite | sort -u | wc -l)
  [[ $(head -n "$ops" visit/parts/check.suite | cut -d' ' -f1 | sort -u | wc -l) == "$ops" ]]
  head -n 100 visit/parts/check.copier-aa.jsonl >begun && cp begun visit/parts/check.copier-aa.jsonl
  CUDA_VISIBLE_DEVICES='' OPMATCH_PLUGIN_PATH=plugins "$tree/tools/gpu-check" --gpu 1 --seconds 5 visit && exit 1
  cmp -n "$(wc -c <begun)" begun visit/parts/check.copier-aa.jsonl
  (($(wc -l <visit/parts/check.copier-aa.jsonl) > 100))
}

test_with_no_toolkit_the_gpu_plugins_are_left_out_and_that_is_said_once() {
  needs_cudnn
  CUDA_HOME=$scratch "$root/tools/run" backends >first 2>&1
  CUDA_HOME=$scratch "$root/tools/run" backends >second 2>&1
  build
  [[ $(grep -c 'GPU plugins are left out' first) == 1 ]]
  [[ $(grep -c '^cpu_ref' second) == 1 && $(grep -c '^cudnn\|^cuda_native\|left out' second) == 0 ]]
}

run_tests
