load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "onednn",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    linkopts = ["-fopenmp"],
    deps = [
        "//plugins/common",
        "//plugins/common:fusion",
        "@toolchain//:dnnl",
    ],
)
