# shellcheck shell=bash
# Sourced by the scripts beside it: installs the pinned toolchain and defines `bazel` on top of it.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/opmatch

die() {
  echo "opmatch: $*" >&2
  exit 2
}

# Prints the path of a program that can create conda environments.
find_installer() {
  type -P micromamba || type -P mamba || type -P conda || type -P "$cache/micromamba" && return
  local url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
  local sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
  echo "opmatch: found no micromamba, mamba or conda; fetching $url" >&2
  curl -fsSL -o "$cache/download" "$url" &&
    sha256sum --check --status <<<"$sha256  $cache/download" &&
    install "$cache/download" "$cache/micromamba" && echo "$cache/micromamba"
}

# Prints the folder of the environment that file $1 describes, creating it if it is missing.
environment() (
  prefix=$cache/env-$(sha256sum <"$1" | cut -c1-12)
  mkdir -p "$cache" || die "cannot write to $cache"
  exec 9>"$cache/lock" && flock 9
  if [[ ! -e $prefix/.complete ]]; then
    installer=$(find_installer) || die "install micromamba, mamba or conda, and try again"
    echo "opmatch: installing the packages in ${1#"$root"/} to $prefix, once" >&2
    rm -rf "$prefix"
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$installer" env create --quiet --prefix "$prefix" --file "$1" >&2 </dev/null ||
      die "$installer could not install them"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)

[[ $(uname -sm) == "Linux x86_64" ]] || die "only Linux on x86-64 is supported"
toolchain=$(environment "$root/tools/environment.yml") || exit

# shellcheck source=tools/find-cuda.sh
source "$root/tools/find-cuda.sh"

# The package's own `bazel` script splits arguments at spaces, so this calls the program behind it.
bazel() (
  # With this, a second checkout or an unpacked archive builds in seconds. Unless told, Bazel takes
  # only the last step's files from a cache, and the linter needs generated headers too.
  shared=()
  [[ $1 != @(build|test|run) ]] ||
    shared=(--disk_cache="$toolchain/share/built" --experimental_disk_cache_gc_max_size=2G --remote_download_outputs=all)
  cd "$root" &&
    OPMATCH_TOOLCHAIN=$toolchain JAVA_HOME=$toolchain/lib/jvm OPMATCH_CUDA_HOME=$cuda_home \
      OPMATCH_CUDA_HEADERS=$cuda_headers OPMATCH_CUDA_VERSION=$cuda_version OPMATCH_CUDNN_HEADERS=$cudnn_headers \
      "$toolchain/bin/bazel-real" --output_user_root="$toolchain/share/bazel" "$1" "${shared[@]}" "${@:2}" </dev/null
)

# Builds the program, its plugins and suites, laid out as an install under $root/bazel-bin.
build() {
  local said=$root/bazel-bin/cuda-absence
  [[ -e $root/bazel-bin/bin/opmatch ]] || echo "opmatch: building, which takes a few minutes" >&2
  if [[ $(cat "$said" 2>/dev/null) != "$cuda_absence" ]]; then
    [[ -z $cuda_absence ]] || echo "opmatch: $cuda_absence" >&2
    rm -rf "$root"/bazel-bin/lib/opmatch/{plugins,python} # Bazel leaves behind what it no longer builds
  fi
  bazel build --config=quiet //:opmatch >&2 || die "the build failed"
  echo "$cuda_absence" >"$said"
}
