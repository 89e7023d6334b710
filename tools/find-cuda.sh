# shellcheck shell=bash disable=SC2034
# Sourced by setup.sh: looks for the user's CUDA toolkit and cuDNN. It leaves `cuda_home`,
# `cuda_headers` and `cudnn_headers` empty for what is missing, and then says why in `cuda_absence`.

# Prints the first folder that holds file $1.
holder() {
  local folder
  for folder in "${@:2}"; do
    [[ -z $folder || ! -e $folder/$1 ]] || { realpath "$folder" && return; }
  done
}

# Prints the number that header $1 defines as $2, or 0.
defined_in() {
  awk -v name="$2" '$1 == "#define" && $2 == name { value = $3 } END { print value + 0 }' "$1"
}

cuda_home='' cuda_version=0 cuda_headers='' cudnn_headers='' cuda_absence=''

find_cuda() {
  local nvcc home headers
  nvcc=$(type -P nvcc) && nvcc=$(dirname "$(dirname "$(realpath "$nvcc")")")
  home=$(holder bin/nvcc "${CUDA_HOME-${nvcc:-/usr/local/cuda}}")
  headers=$(holder cuda_runtime_api.h "${home:+$home/targets/x86_64-linux/include}" "${home:+$home/include}")
  [[ -z $headers ]] || cuda_version=$(defined_in "$headers/cuda_runtime_api.h" CUDART_VERSION)
  if ((cuda_version < 12050)); then
    cuda_absence="found no CUDA toolkit of 12.5 or later (set CUDA_HOME), so the GPU plugins are left out"
    return
  fi
  cuda_home=$home cuda_headers=$headers

  headers=$(holder cudnn_version.h "${CUDNN_HOME:+$CUDNN_HOME/include}" "$headers" "$home/include" \
    /usr/include{/x86_64-linux-gnu,})
  if [[ -n $headers && -e $cuda_headers/cublas_v2.h ]] &&
    (($(defined_in "$headers/cudnn_version.h" CUDNN_MAJOR) == 9)) &&
    (($(defined_in "$headers/cudnn_version.h" CUDNN_MINOR) >= 13)); then
    cudnn_headers=$headers
  else
    cuda_absence="found no headers of cuBLAS and cuDNN 9.13 or later (set CUDNN_HOME), so the cudnn plugin is left out"
  fi
}

find_cuda
