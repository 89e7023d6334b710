exports_files([
    "cuda.BUILD",
    "toolchain.BUILD",
])
