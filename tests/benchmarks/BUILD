load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "idle",
    testonly = True,
    srcs = ["idle.c"],
)

cc_binary(
    name = "figures",
    testonly = True,
    srcs = ["figures.c"],
    deps = [
        "//core/analysis",
        "//core/dispatch",
    ],
)

cc_binary(
    name = "plain_onednn",
    testonly = True,
    srcs = ["plain_onednn.c"],
    deps = [
        "//core/dispatch",
        "//core/results",
        "//core/timing",
        "@toolchain//:dnnl",
    ],
)
