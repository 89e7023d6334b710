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

# Imports a public model, and prints how many convolutions and matrix products it gave.
products_in() {
  "$opmatch" import model.onnx "$@" | awk -F 'count=' '/^(conv|gemm)/ { total += $2 ? $2 : 1 } END { print total }'
}

download() {
  curl -sSfL --max-time 120 -o model.onnx "https://huggingface.co/$1/resolve/main/$2" || skip "$1 could not be downloaded"
}

test_a_quantised_encoder_gives_all_its_products() {
  download Xenova/all-MiniLM-L6-v2 onnx/model_quantized.onnx
  [[ $(products_in --with sequence_length=128) == 48 ]]
}

test_a_voice_whose_length_depends_on_data_gives_all_its_products() {
  download rhasspy/piper-voices en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx
  [[ $(products_in --with phonemes=50 --with Range=200) == 158 ]]
}

run_tests
