#!/usr/bin/env bash
# Other people's libraries, dropped in as Python backends that declare nothing.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/libraries-environment.yml") || exit
export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1
opmatch=$root/bazel-bin/bin/opmatch
halves=("act.fwd x=3x37 fn={sigmoid,gelu,silu} dtype={f16,bf16}" "softmax.fwd x=5x70 dtype={f16,bf16}")
cd "$scratch" || exit

# Prints the habits in these results, with commas between. Fails if a failure has none.
habits_in() {
  "$python/bin/python" - "$1" <<'END'
import json, sys
results = [it for it in map(json.loads, open(sys.argv[1])) if it["type"] == "result"]
failures = [it for it in results if it["verdict"] not in ("pass", "unsupported")]
bugs = [it for it in failures if "right_if" not in it]
assert failures and not bugs, bugs
assert sum(it["verdict"] == "pass" for it in results) > 20
print(",".join(word for it in failures for word in it["right_if"]))
END
}

has_only_habits() {
  local backend=$root/tests/python/$1_backend.py,python=$python habits
  "$opmatch" check -q -b "$backend" quick "${halves[@]}" -o "$1.jsonl" && exit 1
  habits=$(habits_in "$1.jsonl")
  "$opmatch" check -q -b "$backend,declares=\"$habits\"" quick "${halves[@]}"
}

test_onnx_runtime_is_right_once_its_habits_are_declared() {
  has_only_habits onnxruntime
}

test_jax_is_right_once_its_habits_are_declared() {
  has_only_habits jax
}

test_onnx_runtimes_one_pass_variance_is_no_habit() {
  "$opmatch" check --shrink=0 -b "$root/tests/python/onnxruntime_backend.py,python=$python" \
    "layernorm.fwd x=8x768 stats=0" >said && exit 1
  grep 'probe "large mean"' said
  ! grep 'right if' said
}

test_a_function_gets_a_new_key_only_if_it_names_the_revision() {
  cat >norms.py <<'END'
import numpy as np, opmatch
def norm(case, x, scale):
    x = x.astype("f8")
    return (x / np.sqrt((x * x).mean(-1, keepdims=True) + case.eps) * scale).astype("f4")
opmatch.algorithm("rmsnorm.fwd", name="old", arrays=np.asarray)(norm)
opmatch.algorithm("rmsnorm.fwd", name="new", arrays=np.asarray, revision=2)(norm)
END
  "$opmatch" check -b "./norms.py,python=$python" "rmsnorm.fwd x=4x8 stats=0" | tee said
  grep ' new  *pass' said
  ! grep ' old ' said
}

test_a_copy_that_is_asked_of_dlpack_is_a_copy() {
  cat >copies.py <<'END'
import numpy as np, opmatch
@opmatch.algorithm("act.fwd")
def in_its_copy(case, x):
    x = np.from_dlpack(x, copy=True)
    return np.maximum(x, 0, out=x)
END
  "$opmatch" check -b "./copies.py,python=$python" "act.fwd x=4x8 fn=relu x.strides=10,1"
}

test_every_code_converts_as_in_ml_dtypes() {
  "$toolchain/bin/x86_64-conda-linux-gnu-gcc" -O2 -shared -fPIC -I"$root/core/include" -x c - -o elements.so -lm <<'END'
#include <opmatch/elements.h>
double load(int dtype, const void *data, int64_t at) { return om_load(dtype, data, at); }
void store(int dtype, void *data, int64_t at, double value) { om_store(dtype, data, at, value); }
END
  "$python/bin/python" "$root/tests/python/conversions.py" ./elements.so
}

test_every_small_type_reaches_numpy_and_comes_back() {
  local backend=$root/tests/python/small_backend.py,python=$python
  "$opmatch" check -q --require-support -b "$backend" "copy x=2x6x4 layout={nchw,nhwc} y.dtype={e4m3,e5m2,e2m1,e8m0}" \
    "copy x=6x4 x.strides=1,10 x.offset=2 x.dtype={e4m3,e5m2,e2m1,e8m0,i8,u8,i4,u4}"
  "$opmatch" check --shrink=0 -b "$backend" "gemm a=3x8 b=8x6 tb={0,1} b_scale=1x6 b.dtype={i4,i8}" >said && exit 1
  (($(grep -c 'low_bits_first  *pass' said) == 2 && $(grep -c 'high_bits_first  *wrong' said) == 2))
  grep 'b is i8, and it takes f32, i4' said
}

run_tests
