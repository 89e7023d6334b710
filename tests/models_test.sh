#!/usr/bin/env bash
# `import`, held to the models, the shape inference and the conformance data of the onnx package.
# shellcheck disable=SC2329 # the tests are called by name
set -uo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../tools/setup.sh"
# shellcheck source=tests/tap.sh
source "$root/tests/tap.sh"

python=$(environment "$root/tools/onnx-environment.yml") || exit
data=$python/lib/python3.11/site-packages/onnx/backend/test/data
opmatch=$root/bazel-bin/bin/opmatch
cd "$scratch" || exit

compare() {
  "$python/bin/python" -B "$root/tests/python/onnx_data.py" "$1" "$opmatch" "$data"
}

convolutions_in() {
  "$opmatch" import "$data/light/light_$1.onnx" | "$opmatch" cases - |
    awk -F 'count=' '/^conv.fwd / { total += $2 ? $2 : 1 } END { print total }'
}

test_resnet50_and_densenet121_give_all_their_convolutions() {
  [[ $(convolutions_in resnet50) == 53 ]]
  [[ $(convolutions_in densenet121) == 121 ]]
}

test_networks_get_the_shapes_that_onnx_infers() {
  compare networks
}

test_nodes_get_the_shapes_of_their_stored_outputs() {
  compare nodes
}

test_cases_compute_the_stored_outputs() {
  compare record
  "$opmatch" replay -q -b cpu_ref ./*.safetensors
}

run_tests
