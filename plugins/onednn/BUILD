load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "onednn",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    deps = ["@toolchain//:dnnl"],
)
