# What tools/lint needs beyond environment.yml.
channels:
  - conda-forge
dependencies:
  - biome=2.4.10
  - buildifier=8.5.1
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang=22.1.0 # for its own headers, which clang-tidy reads
  - llvm-openmp
  - shellcheck=0.11.0
