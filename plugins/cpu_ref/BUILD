load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "cpu_ref",
    srcs = glob([
        "**/*.c",
        "**/*.h",
    ]),
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    deps = [
        "//core/graph",
        "//core/ops",
        "//plugins/common",
        "@toolchain//:openblas",
    ],
)
