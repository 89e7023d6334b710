load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "onednn",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    deps = [
        "//plugins/common",
        "@toolchain//:dnnl",
    ],
)
