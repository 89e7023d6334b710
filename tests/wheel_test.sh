#!/usr/bin/env bash
# pip's ways to install opmatch, each into a new environment outside the checkout.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/python-environment.yml") || exit
export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1 PIP_NO_INDEX=1 PIP_NO_CACHE_DIR=1
export ONEDNN_MAX_CPU_ISA=AVX2 # past which oneDNN has faults that `quick` finds
unset PYTHONPATH
cd "$scratch" || exit

# blocks PAGE: prints its Python.
blocks() {
  awk '/^```python/ { on = 1; next } /^```/ { on = 0 } on' "$root/$1"
}

# follow_the_docs ENVIRONMENT: with nothing on the path that could stand in for it.
follow_the_docs() {
  mkdir "$1-work" && cd "$1-work"
  blocks docs/pytest.md >docs_test.py
  "$1/bin/python" -m pytest -q docs_test.py | tee said
  grep '^5 passed' said
  blocks README.md >readme.py
  "$1/bin/python" readme.py 2>said && exit 1
  grep -A1 '^AssertionError: layer_norm: wrong' said | grep 'probe "large mean"'
  env PATH=/usr/bin:/bin "$1/bin/opmatch" bench -q --budget=0.01 "${@:2}" quick
  env PATH=/usr/bin:/bin "$1/bin/opmatch" check -b torch "gemm a=8x8 b=8x8"
}

test_the_wheel_installs_with_no_pytorch_and_works_beside_one() {
  "$python/bin/python" -m pip wheel -q "$root"
  "$python/bin/python" -m venv --without-pip bare
  "$python/bin/python" -m pip --python bare install -q opmatch-*-manylinux_2_28_x86_64.whl
  bare/bin/python -c 'import opmatch; opmatch.compare'
  bare/bin/opmatch new-plugin mine
  CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc make -C mine
  bare/bin/opmatch check -b ./mine/mine.so "softmax.fwd x=4x9"
  echo 'import opmatch; verdict: int = opmatch.compare(abs, abs).verdict' >typed.py
  "$python/bin/mypy" --python-executable bare/bin/python --cache-dir=/dev/null typed.py >said && exit 1
  grep 'has type "str"' said

  "$python/bin/python" -m venv --without-pip --system-site-packages beside
  "$python/bin/python" -m pip --python beside install -q opmatch-*.whl
  beside/bin/python >loaded <<'END'
import opmatch, torch
opmatch.assert_matches(torch.mm, torch.matmul, torch.randn(4, 4), torch.randn(4, 4))
print(open("/proc/self/maps").read())
END
  [[ $(grep -o "$scratch/beside/.*" loaded | sort -u | xargs -n1 basename) == worker.so ]]
  follow_the_docs "$scratch/beside"
}

test_a_git_url_installs() {
  "$python/bin/python" -m venv --without-pip --system-site-packages cloned
  "$python/bin/python" -m pip --python cloned install -q "git+file://$root"
  follow_the_docs "$scratch/cloned" --shard=1/4
}

run_tests
